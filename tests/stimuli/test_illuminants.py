"""Lamps with narrow lines, and cubes that keep their illuminant in a file of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.io import savemat

from neurospec.errors import InputError
from neurospec.stimuli import ReadOptions, cone_fundamentals, find_scenes, read_scene, scenes_from_array

BANDS = np.arange(400.0, 721, 10)
CONES = "Stockman & Sharpe 2 Degree Cone Fundamentals"
# The illuminant's name, the cube's and its bands. The collection spells one scene in two ways.
SCENES = [
    ("crown3", "crown3bb_reg1", 33),
    ("cbrufefields", "cbrufefields1bb_reg1", 32),
    ("riebira1", "ribeira1bbb_reg1", 33),
]


def at(spectrum, wavelengths):
    return np.interp(wavelengths, spectrum.wavelengths, spectrum.values)


def test_a_flat_cube_under_fl11():
    (scene,) = scenes_from_array(np.ones((2, 2, 33)), wavelengths="400:10:720", illuminant="FL11")
    assert scene.cones[2, 0, 0] / scene.cones[0, 0, 0] == pytest.approx(0.314, abs=5e-4)


@pytest.mark.parametrize("lamp", ["FL2", "FL11", "HP1", "LED-RGB1", "D65"])
@pytest.mark.parametrize(("bands", "error"), [(BANDS, 0.015), (np.r_[730:395:-7, 900], 0.015), (BANDS[::2], 0.03)])
def test_cones_under_a_lamp_are_those_at_every_nanometre(colour, lamp, bands, error):
    chips, cones = colour.SDS_COLOURCHECKERS["BabelColor Average"].values(), colour.MSDS_CMFS[CONES]
    light = np.array([at(chip, cones.wavelengths) for chip in chips]) * at(
        colour.SDS_ILLUMINANTS[lamp], cones.wavelengths
    )
    (scene,) = scenes_from_array([[at(chip, bands) for chip in chips]], wavelengths=bands, illuminant=lamp)
    assert_allclose(scene.cones[:, 0].T, light @ cones.values, rtol=error)
    assert_allclose(np.tensordot(cone_fundamentals(bands), scene.spectrum, 1), scene.cones)


def test_lines_narrower_than_a_nanometre(tmp_path, colour):
    fine, lines = np.arange(380, 780, 0.05), [435.8, 546.1, 577.0]
    power = sum(np.exp(-0.5 * ((fine - line) / 0.1) ** 2) for line in lines)
    np.save(tmp_path / "mercury.npy", np.column_stack([fine, power]))
    expected = colour.MSDS_CMFS[CONES][lines].sum(axis=0)
    (cube,) = scenes_from_array(np.ones((2, 2, 33)), wavelengths=BANDS, illuminant=tmp_path / "mercury.npy")
    (picture,) = scenes_from_array(np.ones((9, 9, 3)), white=tmp_path / "mercury.npy")
    for white in (cube.white, picture.white):
        assert_allclose(white / white[0], expected / expected[0], rtol=2e-3)


def save_scene(folder, number):
    """As the collection of 2004 unpacks. Gives the cones of the cube under its own light."""
    lamp, cube, bands = SCENES[number]
    folder.mkdir(exist_ok=True)
    reflectances, power = np.random.default_rng(number).random((6, 7, bands)), np.linspace(1, number / 2 + 0.2, 33)
    savemat(folder / f"ref_{cube}.mat", {"reflectances": reflectances / 2})
    savemat(folder / f"ref_{cube}_lax.mat", {"reflectances": reflectances})
    savemat(folder / f"radiance_by_reflectance_{lamp}.mat", {"radiance": np.column_stack([BANDS, power])})
    savemat(folder / "ref_n7.mat", {"ref_n7": np.column_stack([BANDS, BANDS * 0 + 0.4])})
    Image.new("RGB", (7, 6)).save(folder / f"{cube}.bmp")
    return np.einsum("cw,yxw->cyx", cone_fundamentals(BANDS[:bands]), reflectances * power[:bands])


@pytest.mark.parametrize("together", [False, True])
def test_each_of_fosters_cubes_has_its_own_light(tmp_path, together):
    folders = [tmp_path / ("all" if together else f"scene{number}") for number in range(3)]
    expected = {f"ref_{SCENES[n][1]}_lax.mat": save_scene(folder, n) for n, folder in enumerate(folders)}
    scenes = find_scenes(set(folders))
    assert len(scenes) == 3
    for scene in scenes:
        assert_allclose(scene.cones, next(cones for name, cones in expected.items() if scene.name.endswith(name)))
    assert len({round(scene.white[2] / scene.white[0], 2) for scene in scenes}) == 3
    assert find_scenes(folders[0], ReadOptions(illuminant="A"))[0].assumptions["illuminant"] == "A"


def test_an_illuminant_that_may_be_anothers_is_asked_about(tmp_path):
    save_scene(tmp_path, 2)
    savemat(tmp_path / "ref_other.mat", {"reflectances": np.ones((6, 7, 33))})
    with pytest.raises(InputError, match=r"Cannot tell whether .*riebira1\.mat is the illuminant"):
        read_scene(tmp_path / "ref_other.mat")
