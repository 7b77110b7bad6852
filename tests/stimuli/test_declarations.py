"""What a file declares about its values is honoured, or the file is refused."""

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from scipy.io import savemat

from neurospec.errors import InputError
from neurospec.stimuli import ReadOptions, find_scenes, read_scene, scenes_from_array

WAVELENGTHS = np.arange(400, 721, 10)


def listed(values):
    return "{" + ", ".join(map(str, values)) + "}"


def profile_of(space, **curve):
    primaries = np.column_stack([space.primaries, np.ones(3)]).ravel().tolist()
    return imagecodecs.cms_profile("rgb", whitepoint=[*space.whitepoint, 1], primaries=primaries, **curve)


@pytest.fixture
def ramps():
    """A smooth cube that is linear in wavelength."""
    rows, columns, bands = np.indices((12, 14, 33))
    return 500.0 + 31 * rows + 17 * columns + 23 * bands


@pytest.mark.parametrize(("name", "deep"), [("a.tif", True), ("a.tif", False), ("a.png", False)])
def test_a_wide_gamut_is_kept_at_any_depth(tmp_path, codes, colour, name, deep):
    wide = colour.RGB_COLOURSPACES["Display P3"]
    profile = profile_of(wide, gamma=1.8)
    if deep:
        tifffile.imwrite(tmp_path / name, codes.astype(np.uint16) * 257, iccprofile=profile)
    else:
        Image.fromarray(codes).save(tmp_path / name, icc_profile=profile)
    expected = scenes_from_array(colour.RGB_to_RGB((codes / 255) ** 1.8, wide, "sRGB"), white=1)[0]
    assert_allclose(read_scene(tmp_path / name).cones, expected.cones, atol=5e-4)
    assert_allclose(read_scene(tmp_path / name).encoded, expected.encoded, atol=5e-3)


def test_a_deep_tiff_has_the_curve_of_its_profile(tmp_path, codes, linear, colour):
    path, deep, srgb = tmp_path / "a.tif", codes.astype(np.uint16) * 257, colour.RGB_COLOURSPACES["sRGB"]
    tifffile.imwrite(path, deep, iccprofile=imagecodecs.cms_profile("srgb"))
    assert_allclose(read_scene(path).cones, scenes_from_array(linear)[0].cones)
    assert_allclose(read_scene(path, transfer="linear").cones, scenes_from_array(deep)[0].cones)
    tifffile.imwrite(path, deep, iccprofile=profile_of(srgb, gamma=1.0))
    assert_allclose(read_scene(path).luminance, scenes_from_array(deep)[0].luminance)
    tifffile.imwrite(path, linear, photometric="rgb", iccprofile=imagecodecs.cms_profile("srgb"))
    assert_allclose(read_scene(path).luminance, scenes_from_array(linear)[0].luminance)


def test_a_curve_that_is_no_gamma(tmp_path, codes):
    path, grey = tmp_path / "a.tif", codes[..., 0]
    curve = np.sin(np.linspace(0, np.pi / 2, 256)) ** 2
    profile = imagecodecs.cms_profile("gray", transferfunction=curve.astype(np.float32))
    tifffile.imwrite(path, grey, iccprofile=profile)
    assert_allclose(read_scene(path).luminance, curve[grey], atol=0.01)
    tifffile.imwrite(path, grey.astype(np.uint16), iccprofile=profile)
    with pytest.raises(InputError, match="neither the sRGB curve nor a gamma"):
        read_scene(path)


def test_the_default_photographs_are_srgb():
    assert {(scene.stored.transfer, scene.stored.chromaticities) for scene in find_scenes()} == {("srgb", None)}


def test_a_deep_ppm_keeps_its_low_bits(tmp_path, codes):
    (path := tmp_path / "a.ppm").write_bytes(b"P6 26 18 4095\n" + codes.astype(">u2").tobytes())
    assert_allclose(read_scene(path).encoded, np.moveaxis(codes, 2, 0) / 4095, atol=1e-5)


def test_a_thumbnail_before_the_picture_is_no_scene(tmp_path, codes):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(codes[::2, ::2], subfiletype=1, metadata=None)
        file.write(codes, metadata=None)
    assert read_scene(tmp_path / "a.tif").shape == (18, 26)


@pytest.mark.parametrize("names", ["XYZ", "rgb"])
def test_exr_channels_of_other_names_keep_their_colour(tmp_path, linear, colour, names):
    values = colour.RGB_to_XYZ(linear, "sRGB") if names == "XYZ" else linear
    channels = {name: values[..., n].astype(np.float32) for n, name in enumerate(names)}
    OpenEXR.File({"type": OpenEXR.scanlineimage}, channels).write(str(tmp_path / "a.exr"))
    assert_allclose(read_scene(tmp_path / "a.exr").cones, scenes_from_array(linear)[0].cones, atol=3e-4)


def test_radiance_exposures_are_divided_out(tmp_path):
    header = b"#?RADIANCE\nEXPOSURE=2\nEXPOSURE= 4.0e0\nFORMAT=32-bit_rle_rgbe\n\n-Y 2 +X 2\n"
    (path := tmp_path / "a.hdr").write_bytes(header + bytes([128, 128, 128, 129]) * 4)
    assert_allclose(read_scene(path, white=1).luminance, 1 / 8, rtol=0.005)


def test_bad_bands_are_interpolated(save_envi, ramps):
    spoilt, good = ramps.copy(), np.ones(33, int)
    spoilt[..., 14], spoilt[..., 15], good[14:16] = 1e9, np.nan, 0
    scene = read_scene(save_envi(spoilt, wavelength=listed(WAVELENGTHS), bbl=listed(good)))
    assert_allclose(scene.spectrum, np.moveaxis(ramps, 2, 0))
    assert_allclose(scene.cones, scenes_from_array(ramps, wavelengths=WAVELENGTHS)[0].cones)
    assert scene.assumptions["interpolated"] == [540, 550]


def test_pixels_with_no_data_are_not_light(save_envi, ramps):
    lines = {"wavelength": listed(WAVELENGTHS), "data_ignore_value": 65535}
    assert read_scene(save_envi(ramps, dtype="<u2", **lines)).luminance.max() < 2
    ramps[0, 0] = 65535
    with pytest.raises(InputError, match="no data, marked 65535"):
        _ = read_scene(save_envi(ramps, dtype="<u2", **lines)).luminance


@pytest.mark.parametrize("wrong", [{"samples": 13}, {"lines": 6}, {"data type": 12}])
def test_an_envi_header_that_describes_too_little(save_envi, ramps, wrong):
    with pytest.raises(InputError, match="bytes more than"):
        read_scene(save_envi(ramps, wavelength=listed(WAVELENGTHS), **wrong))


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("kind", ["u2", "f4"])
def test_big_endian_data_are_not_taken_for_little(save_envi, ramps, interleave, kind):
    expected = read_scene(save_envi(ramps, interleave, "<" + kind, wavelength=listed(WAVELENGTHS))).cones
    path = save_envi(ramps, interleave, ">" + kind, wavelength=listed(WAVELENGTHS))
    with pytest.raises(InputError, match="look big-endian"):
        read_scene(path)
    assert_allclose(read_scene(path, byte_order="big").cones, expected)


def test_an_envi_header_from_windows(save_envi, ramps):
    path = save_envi(ramps, wavelength=listed(WAVELENGTHS / 1000))
    path.write_bytes(path.read_bytes() + "wavelength units = µm\r\n".encode("cp1252"))
    assert_allclose(read_scene(path).wavelengths, WAVELENGTHS)


def test_only_reflectances_are_lit(tmp_path, ramps, codes):
    savemat(tmp_path / "hsi.mat", {"hsi": ramps})
    savemat(tmp_path / "ref.mat", {"reflectances": ramps})
    Image.fromarray(codes).save(tmp_path / "a.png")
    for name, cause in {"hsi.mat": "already lit", "a.png": "not a spectral cube"}.items():
        with pytest.raises(InputError, match=cause):
            find_scenes(tmp_path / name, ReadOptions(illuminant="A"))
    assert len(find_scenes([tmp_path / "a.png", tmp_path / "ref.mat"], ReadOptions(illuminant="A"))) == 2


def test_cones_are_not_taken_for_rgb(tmp_path, linear):
    savemat(tmp_path / "a.mat", {"LMS_Image": linear})
    with pytest.raises(InputError, match="seems to hold LMS"):
        read_scene(tmp_path / "a.mat")
    assert read_scene(tmp_path / "a.mat", layout="colour").shape == (18, 26)


def test_a_cube_of_many_bands_is_not_taken_for_a_stack():
    cube = np.broadcast_to(1.0, (512, 640, 204))
    with pytest.raises(InputError, match="spectral cube"):
        scenes_from_array(cube)
    assert len(scenes_from_array(cube, layout="stack")) == 512
