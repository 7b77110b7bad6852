"""Scenes carry their light in cd/m² where it is known."""

import pickle

import numpy as np
import OpenEXR
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from neurospec.errors import InputError
from neurospec.stimuli import ReadOptions, find_scenes, read_scene, scenes_from_array, whole_images

GREY = np.random.default_rng(0).uniform(10, 200, (12, 14))
SETTINGS = "CAMERA SETTINGS\r\n\r\n   7  200  16.0  30  .500E+00\r\n   8  800  5.6  15  .125E-01\r\n\r\n=====\r\n"
OFFSETS = "IMC OFFSET LIST\r\n\r\nImage numbers and corresponding offset (1 images).\r\n\r\n   7   300.5\r\n"


def absolute(scene):
    return scene.luminance * scene.white_level


@pytest.fixture
def counts(tmp_path):
    """Those of three files like van Hateren's, in a folder named scenes."""
    values = np.random.default_rng(0).integers(0, 2000, (1024, 1536)).astype(">u2")
    (tmp_path / "scenes").mkdir()
    for name in ("imk00007.iml", "imk00007.imc", "IMK00008.IMC"):
        values.tofile(tmp_path / "scenes" / name)
    return values[:, 2:-2].astype(float)


@pytest.fixture
def greys(tmp_path):
    for name in ("a.npy", "b c.npy"):
        np.save(tmp_path / name, GREY)
    return tmp_path


@pytest.mark.parametrize("place", ["scenes/camerasettings.txt", "camerasettings.txt", "elsewhere.txt"])
def test_van_hateren_has_factors_and_only_imc_files_have_offsets(tmp_path, counts, place):
    (tmp_path / place).write_bytes((SETTINGS + OFFSETS).encode())
    options = ReadOptions(calibration=tmp_path / place if place == "elsewhere.txt" else None)
    dim, lifted, plain = pickle.loads(pickle.dumps(find_scenes(tmp_path / "scenes", options)))
    assert_allclose(absolute(plain), 0.5 * counts)
    assert_allclose(absolute(lifted), 0.5 * np.maximum(counts - 300.5, 0))
    assert_allclose(absolute(dim), 0.0125 * counts)
    assert lifted.assumptions.items() >= {"units": "cd/m²", "factor": 0.5, "offset": 300.5}.items()


def test_van_hateren_without_the_list(tmp_path, counts):
    folder = tmp_path / "scenes"
    assert read_scene(folder / "imk00007.iml").units == "arbitrary"
    with pytest.raises(InputError, match=r"an offset may have been added.*camerasettings\.txt"):
        _ = read_scene(folder / "imk00007.imc").luminance
    (folder / "camerasettings.txt").write_text(SETTINGS)
    with pytest.raises(InputError, match="lacks the offsets"):
        read_scene(folder / "imk00007.imc")
    assert_allclose(absolute(read_scene(folder / "imk00007.imc", calibration="None")), counts)


def test_real_whites_span_51_to_1_where_their_counts_span_3(shared):
    listed = shared / "data/vanhateren_more/camerasettings.txt"
    raw, lit = (find_scenes(shared / "data/vanhateren", ReadOptions(calibration=given)) for given in (None, listed))
    counts, whites = (np.array([scene.white_level for scene in scenes]) for scenes in (raw, lit))
    assert (round(counts.max() / counts.min()), round(whites.max() / whites.min())) == (3, 51)
    factors = np.loadtxt(listed, skiprows=3, max_rows=4212)[:, 4]
    assert_allclose(whites / counts, [factors[int(scene.name[-9:-4]) - 1] for scene in raw])
    assert_array_equal(raw[0].luminance, lit[0].luminance)
    assert {scene.units for scene in find_scenes(listed.parent)} == {"cd/m²"}


@pytest.mark.parametrize(
    "text",
    [
        "file,factor,offset\na.npy,2.5,\nb c.npy,0.01,4",
        "\ufeffMy scenes\r\n\r\nOffset;Factor (cd/m²);File name;ISO\r\n0;2,5;A.NPY;100\r\n4;0,01;.\\b c.npy;200\r\n",
        "scene\tfactor\toffset\na\t25e-1\t0\nb c\t.01\t4\nunused\t1\t0\n",
    ],
)
def test_a_table_as_people_save_it(greys, text):
    (greys / "light.csv").write_bytes(text.encode())
    first, second = find_scenes(greys, ReadOptions(calibration=greys / "light.csv"))
    assert_allclose(absolute(first), 2.5 * GREY)
    assert_allclose(absolute(second), 0.01 * (GREY - 4))


@given(st.lists(st.floats(1e-6, 1e6), min_size=2, max_size=2))
def test_a_factor_undoes_any_exposure(tmp_path_factory, exposures):
    folder, light = tmp_path_factory.mktemp("scenes"), GREY[..., None] * [1, 0.8, 0.5]
    for name, exposure in zip("ab", exposures, strict=True):
        np.save(folder / name, light * exposure)
    pd.DataFrame({"file": ["a.npy", "b.npy"], "factor": 1 / np.array(exposures)}).to_csv(folder / "light.csv")
    scenes = find_scenes(folder, ReadOptions(calibration=folder / "light.csv", white="50 cd/m2"))
    (truth,) = scenes_from_array(light, white=50)
    for quantity in ("luminance", "cones", "white"):
        assert_allclose(whole_images(scenes).array(quantity), [getattr(truth, quantity)] * 2)
    brighter = read_scene(folder / "b.npy", calibration=3 / exposures[1])
    dimmer = read_scene(folder / "a.npy", calibration=1 / exposures[0])
    assert_allclose(brighter.under_white_of(dimmer).luminance, 3 * dimmer.luminance)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,factor\na.npy,1", r"does not list .*b c\.npy"),
        ("file,factor\na.npy,1\nA.npy,2", "line 3: A.npy is listed again"),
        ("file,factor\na.npy,0", "line 2: the factor '0' is not a number above zero"),
        ("file,factor\na.npy,1,5", "more cells"),
        ("file,factor,ofset\na.npy,1,2", "Name it offset"),
        ("file,factor,Factor\na.npy,1,2", "two columns"),
        ("a.npy,1\nb c.npy,2", "The header needs"),
        ("file,illuminant\na.npy,A", "column named white"),
    ],
)
def test_a_doubtful_table_is_refused(greys, text, cause):
    (greys / "light.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        find_scenes(greys, ReadOptions(calibration=greys / "light.csv"))


def test_files_of_one_name_are_told_apart(greys):
    (greys / "night").mkdir()
    np.save(greys / "night/a.npy", GREY)
    (table := greys / "light.csv").write_text("file,factor\na.npy,2")
    with pytest.raises(InputError, match="does not list"):
        read_scene(greys / "night/a.npy", calibration=table)
    table.write_text("file,factor\na.npy,2\nnight/a.npy,3")
    scenes = find_scenes([greys / "night", greys / "night/../a.npy"], ReadOptions(calibration=table))
    assert [scene.assumptions["factor"] for scene in scenes] == [3, 2]


def test_each_cube_has_its_own_illuminant_and_radiance_its_photometry(tmp_path, colour):
    bands = np.arange(390, 781, 5)
    for name in "abc":
        np.save(tmp_path / name, np.full((4, 5, len(bands)), 0.5))
    np.savetxt(tmp_path / "lamp.txt", np.column_stack([bands, bands / 1e5]))
    (tmp_path / "light.csv").write_text("file,illuminant,white,factor\na,A,1,\nb,lamp.txt,1,683\nc,,D65,683")
    a, b, c = find_scenes(tmp_path, ReadOptions(calibration=tmp_path / "light.csv", wavelengths=bands))
    assert_allclose(a.cones, read_scene(tmp_path / "a.npy", wavelengths=bands, illuminant="A").cones)
    assert_allclose(a.luminance, 0.5)
    assert_allclose(b.spectrum[:, 0, 0], 683 * 0.5 * bands / 1e5)
    efficiency = colour.SDS_LEFS["CIE 2008 2 Degree Physiologically Relevant LEF"]
    watts = colour.SpectralDistribution(np.full(len(bands), 0.5), bands)
    assert_allclose(absolute(c), colour.luminous_flux(watts, efficiency), rtol=1e-3)
    assert (a.units, c.units, c.white_is_estimated) == ("arbitrary", "cd/m²", False)


def test_a_plain_number_for_the_white_is_a_value_in_the_file():
    (scene,) = scenes_from_array(GREY, calibration=4, white=100)
    assert_allclose(scene.luminance, GREY / 100)
    assert scene.white_level == 400
    with pytest.raises(InputError, match="array is not calibrated"):
        scenes_from_array(GREY, white="100 cd/m²")


def test_a_display_and_an_exr_that_say_how_bright_they_are(tmp_path, codes, linear):
    Image.fromarray(codes).save(tmp_path / "a.png")
    for name, header in (("a.exr", {"whiteLuminance": 120.0}), ("copy.exr", {})):
        OpenEXR.File(header, {"RGB": linear.astype(np.float32)}).write(str(tmp_path / name))
    shown, recorded = read_scene(tmp_path / "a.png", calibration=120), read_scene(tmp_path / "a.exr")
    assert (shown.white_level, read_scene(tmp_path / "a.png").units) == (pytest.approx(120), "the display's white")
    assert_allclose(recorded.cones, shown.cones, rtol=1e-6)
    assert_allclose(recorded.under_white_of(shown).luminance, shown.luminance, rtol=1e-6)
    copy = read_scene(tmp_path / "copy.exr")
    assert_allclose(copy.under_white_of(recorded).luminance, recorded.luminance)
    assert_allclose(recorded.under_white_of(copy).luminance, copy.luminance)
