import json
import pickle
import tracemalloc

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from neurospec.errors import InputError
from neurospec.stimuli import cone_fundamentals, find_scenes, light, patches, read_scene, scenes_from_array, tiles

WAVELENGTHS = np.arange(400.0, 721, 10)
CONES = "Stockman & Sharpe 2 Degree Cone Fundamentals"


def sampled(spectrum, wavelengths=WAVELENGTHS):
    return np.interp(wavelengths, spectrum.wavelengths, spectrum.values)


def braces(values):
    return "{" + ",\r\n".join(map(str, values)) + "}"


def adapted(scene):
    return scene.cones / scene.white[:, None, None]


@pytest.fixture(scope="module")
def checker(colour):
    """The ColorChecker as a 4×6 cube of reflectances. Its white is at row 3, column 0."""
    return np.array([sampled(s) for s in colour.SDS_COLOURCHECKERS["BabelColor Average"].values()]).reshape(4, 6, -1)


def integrated(colour, checker, illuminant, observer):
    shape = colour.SpectralShape(400, 720, 10)
    power = colour.SpectralDistribution(sampled(colour.SDS_ILLUMINANTS[illuminant]), WAVELENGTHS)
    functions = colour.MultiSpectralDistributions(colour.MSDS_CMFS[observer][WAVELENGTHS], WAVELENGTHS)
    return (
        colour.msds_to_XYZ(checker, functions, power, k=1, method="Integration", shape=shape) * 100
    )  # it scales by 1/100


@pytest.mark.parametrize("illuminant", ["A", "D65"])
def test_cones_are_those_of_colour_science(colour, checker, illuminant):
    (scene,) = scenes_from_array(checker, wavelengths="400:10:720", illuminant=illuminant.lower())
    assert_allclose(np.moveaxis(scene.cones, 0, 2), integrated(colour, checker, illuminant, CONES), rtol=1e-9)
    assert_allclose(np.tensordot(cone_fundamentals(scene.wavelengths), scene.spectrum, 1), scene.cones)


def test_luminance_follows_the_luminous_efficiency_function(colour, checker):
    efficiency = sampled(colour.SDS_LEFS["CIE 2008 2 Degree Physiologically Relevant LEF"])
    weights = efficiency * sampled(colour.SDS_ILLUMINANTS["A"])
    (scene,) = scenes_from_array(checker, wavelengths=WAVELENGTHS, illuminant="A", white="A")
    assert_allclose(scene.luminance, checker @ weights / weights.sum(), rtol=1e-5)


@pytest.mark.parametrize("white", [None, "estimated", "3:4,0:1", "the illuminant"])
def test_adaptation_removes_most_of_the_illuminant(colour, checker, white):
    a, d65 = (
        scenes_from_array(
            checker * sampled(colour.SDS_ILLUMINANTS[name]),
            wavelengths="400-720",
            white=name if white == "the illuminant" else white,
        )[0]
        for name in ("A", "D65")
    )
    before = abs(np.log(a.cones / a.white_level * d65.white_level / d65.cones)).mean()
    assert abs(np.log(adapted(a) / adapted(d65))).mean() < before / 4


def test_an_rgb_rendering_has_nearly_the_cones_of_its_spectra(colour, checker):
    xyz = integrated(colour, np.vstack([checker, checker * 0 + 1]), "D65", "CIE 1931 2 Degree Standard Observer")
    (rgb,) = scenes_from_array(colour.XYZ_to_RGB(xyz[:4] / xyz[4, 0, 1], "sRGB"), layout="colour", white=1)
    (spectral,) = scenes_from_array(checker, wavelengths=WAVELENGTHS, illuminant="D65", white=1)
    assert_allclose(adapted(rgb), adapted(spectral), rtol=0.03)
    assert_allclose(rgb.white, spectral.white / spectral.white_level, rtol=0.005)


def test_grey_has_no_colour(codes):
    grey = codes[..., 0]
    for values, options in (
        (grey, {}),
        (np.dstack([grey] * 3), {"transfer": "srgb"}),
        (np.dstack([grey] * 33), {"wavelengths": WAVELENGTHS}),
        (np.dstack([grey] * 33), {"wavelengths": WAVELENGTHS, "illuminant": "A"}),
    ):
        (scene,) = scenes_from_array(values, **options)
        for version in (scene, scene.dequantised()):
            assert_allclose(adapted(version), [version.luminance] * 3, rtol=1e-12)


def test_whites_of_an_rgb_scene(linear):
    cast = np.array([2, 1, 0.5])
    linear[:2, :3] = 1
    expected = scenes_from_array(linear, white=1)[0]
    for white in ("2,1,0.5", "0:2, 0:3"):
        (scene,) = scenes_from_array(linear * cast, white=white)
        assert_allclose(adapted(scene)[:, 0, 0], 1)
        assert scene.luminance[0, 0] == pytest.approx(1)
    assert_allclose(scenes_from_array(linear, white="D65", transfer=1)[0].white, expected.white, rtol=1e-4)


def test_weights_allow_for_uneven_and_reversed_bands(colour):
    uneven = np.r_[350:500:2, 500:900:7][::-1]
    assert_allclose(cone_fundamentals(uneven).sum(axis=1), colour.MSDS_CMFS[CONES].values.sum(axis=0), rtol=2e-3)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize(("dtype", "lines"), [("<f4", {}), (">f4", {"byte_order": 1})])
def test_envi(monkeypatch, save_envi, checker, interleave, dtype, lines):
    expected = scenes_from_array(checker, wavelengths=WAVELENGTHS)[0].cones
    monkeypatch.setattr(light, "PART_VALUES", 600)
    beyond = np.dstack([checker, np.full((4, 6, 2), np.nan)])
    path = save_envi(beyond, interleave, dtype, wavelength=braces(np.r_[WAVELENGTHS, 1400, 1900] / 1000), **lines)
    for scene in (read_scene(path), read_scene(path.with_suffix(".img"))):
        assert_allclose(scene.cones, expected, rtol=1e-6)
        assert_allclose(scene.spectrum[:33], checker.transpose(2, 0, 1), rtol=1e-6)
    assert json.loads(json.dumps(scene.assumptions))["wavelengths"][:2] == [400, 410]


def test_envi_scaled_reflectance_and_a_byte_order_by_option(save_envi, checker):
    path = save_envi(checker * 1e4, dtype=">u2", reflectance_scale_factor=1e4)
    scene = read_scene(path, wavelengths="400:720:10", byte_order="big", white="D65")
    expected = scenes_from_array(checker, wavelengths=WAVELENGTHS, illuminant="D65", white=1)[0]
    assert_allclose(scene.luminance, expected.luminance, atol=1e-4)
    with pytest.raises(InputError, match="33 bands but does not say"):
        read_scene(path)
    with pytest.raises(InputError, match="33 bands, but there are 31"):
        read_scene(path, wavelengths="400:10:700")


def test_bands_that_miss_the_cones_are_refused(checker):
    with pytest.raises(InputError, match="L cone"):
        _ = scenes_from_array(checker, wavelengths="900-1700")[0].luminance
    (scene,) = scenes_from_array(checker, wavelengths="460-780")
    assert scene.luminance.max() > 0
    with pytest.raises(InputError, match="S cone"):
        _ = scene.cones


@pytest.mark.parametrize("version", [5, 7.3])
def test_foster_and_nascimento(tmp_path, monkeypatch, colour, checker, save_mat73, version):
    def save(**arrays):
        return save_mat73(**arrays) if version == 7.3 else (savemat(tmp_path / "a.mat", arrays) or tmp_path / "a.mat")

    power = np.column_stack([WAVELENGTHS, sampled(colour.SDS_ILLUMINANTS["A"])])
    savemat(tmp_path / "light.mat", {"radiance": power})
    np.savetxt(tmp_path / "light.csv", power, delimiter=",", header="nm,power", comments="")
    expected = np.einsum("cw,yxw->cyx", cone_fundamentals(WAVELENGTHS), checker * power[:, 1])
    monkeypatch.setattr(light, "PART_VALUES", 600)
    assert_allclose(read_scene(save(hsi=checker * power[:, 1])).cones, expected)
    assert_allclose(read_scene(save(reflectances=checker, radiance=power)).cones, expected)
    for illuminant in (tmp_path / "light.mat", tmp_path / "light.csv", "A"):
        assert_allclose(read_scene(save(reflectances=checker), illuminant=illuminant).cones, expected)
    scene = pickle.loads(pickle.dumps(read_scene(save(reflectances=checker[..., 1:-1]))))
    assert (scene.wavelengths[0], scene.wavelengths[-1], scene.assumptions["illuminant"]) == (410, 710, "D65")


def test_other_mat_files(tmp_path, linear):
    savemat(path := tmp_path / "a.mat", {"left": linear, "right": linear[::-1], "title": "two"})
    with pytest.raises(InputError, match=r"left \(18×26×3\), right"):
        read_scene(path)
    assert_allclose(read_scene(path, variable="right").luminance, read_scene(path, variable="left").luminance[::-1])
    savemat(path, {"IMAGES": linear - 0.5})
    scenes = find_scenes(path)
    assert_array_equal(tiles(scenes, (18, 26)).array(), linear.transpose(2, 0, 1) - 0.5)
    assert scenes[0].signed and scenes[0].quantities == ("luminance",)


def test_a_tiff_of_bands(tmp_path, checker):
    tifffile.imwrite(tmp_path / "a.tif", checker.transpose(2, 0, 1))
    assert_array_equal(read_scene(tmp_path / "a.tif", wavelengths="400-720").spectrum, checker.transpose(2, 0, 1))


@pytest.mark.parametrize("small", [0, 10**6])
def test_spectral_patches(monkeypatch, checker, small):
    monkeypatch.setattr(patches, "SMALL_CUBE_VALUES", small)
    scenes = scenes_from_array(checker, wavelengths=WAVELENGTHS, illuminant="A")
    stimuli = tiles(scenes, (2, 3))
    assert_array_equal(stimuli.assemble(stimuli.array("spectrum")), scenes[0].spectrum)
    assert_array_equal(stimuli.wavelengths, WAVELENGTHS)
    with pytest.raises(InputError, match="same wavelengths"):
        tiles(scenes + scenes_from_array(checker, wavelengths=WAVELENGTHS + 1), 2).blocks("spectrum")


def test_a_large_cube_is_read_in_parts(monkeypatch, save_envi, colour):
    monkeypatch.setattr(light, "PART_VALUES", 2**16)
    path = save_envi(np.ones((200, 200, 100), np.float32), wavelength=braces(np.linspace(400, 720, 100)))
    tracemalloc.start()
    luminance = read_scene(path).luminance
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(luminance, 1)
    assert peak < path.with_suffix(".img").stat().st_size / 4
