"""Codes, colour tags and scalings give the light that they stand for, or a refusal that names them."""

import struct

import numpy as np
import OpenEXR
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image, PngImagePlugin
from scipy.io import savemat

from neurospec.errors import InputError
from neurospec.stimuli import find_scenes, read_scene, scenes_from_array

BANDS = {"wavelength": "{" + ",".join(map(str, range(400, 721, 10))) + "}"}


def adapted(scene):
    return scene.cones / scene.white[:, None, None]


def cones_of(xyz, colour):
    return scenes_from_array(colour.XYZ_to_RGB(xyz, colour.RGB_COLOURSPACES["sRGB"]))[0].cones


def save_png(path, codes, **chunks):
    """Pillow would leave out the chunks that it does not know."""
    Image.fromarray(codes).save(path)
    data = path.read_bytes()
    with path.open("wb") as file:
        file.write(data[:33])
        for name, content in chunks.items():
            PngImagePlugin.putchunk(file, name.encode(), content)
        file.write(data[33:])
    return path


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "i2", "u2", ">u2", "u4"])
@pytest.mark.parametrize("bits", [8, 12])
def test_codes_in_a_wider_type_need_their_full_scale(tmp_path, codes, linear, dtype, bits):
    white = 2**bits - 1
    values = np.rint(codes * (white / 255)).astype(dtype)
    np.save(tmp_path / "a.npy", values)
    savemat(tmp_path / "a.mat", {"picture": values})
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"full_scale option, such as {white}"):
            read_scene(path, transfer="srgb")
        scene = read_scene(path, transfer="srgb", full_scale=str(white))
        assert_allclose(scene.cones, scenes_from_array(linear)[0].cones, atol=3e-4)


def test_codes_that_fill_their_usual_range_need_nothing(codes):
    for values in (codes, codes / 255, codes.astype(">u2") * np.uint16(257)):
        stack = np.array([values[..., 0], values[..., 0] * 0])  # a black frame has the scale of its stack
        first, black = scenes_from_array(stack, transfer=2.2)
        assert_allclose(first.luminance, (codes[..., 0] / 255) ** 2.2)
        assert not black.luminance.any()


@pytest.mark.parametrize(("dtype", "first"), [("f8", 1), ("f4", 1), ("u1", 0), ("u2", 0)])
@pytest.mark.parametrize("size", [2, 64])
def test_an_indexed_matlab_image_is_its_picture(tmp_path, save_mat73, codes, dtype, first, size):
    palette, indices = codes.reshape(-1, 3)[:size], codes[..., 0] % size
    Image.fromarray(palette[indices]).save(tmp_path / "a.png")
    expected = read_scene(tmp_path / "a.png").cones
    savemat(path := tmp_path / "a.mat", {"X": (indices + first).astype(dtype), "map": palette / 255, "caption": "A"})
    assert_allclose(read_scene(path).cones, expected)
    assert_allclose(read_scene(path, variable="X").cones, expected)
    assert_allclose(read_scene(save_mat73(X=indices + 1.0, cmap=palette / 255)).cones, expected)
    savemat(path, {"D": np.stack([indices * 0, indices], -1)[:, :, None], "map": palette / 255})
    assert_allclose(find_scenes(path)[1].cones, expected)


def test_values_that_are_no_indices(tmp_path, linear):
    savemat(path := tmp_path / "a.mat", {"X": linear[..., 0], "map": linear[0]})
    with pytest.raises(InputError, match="not all whole numbers from 1 to 26"):
        _ = read_scene(path).luminance
    assert_allclose(read_scene(path, transfer="linear", white=1).luminance, linear[..., 0])


@pytest.mark.parametrize("white", [(0.3127, 0.329), (0.4476, 0.4074), (0.28, 0.3)])
def test_an_exr_adapts_to_its_adopted_neutral(tmp_path, colour, linear, white):
    xyz = linear[..., :1] * colour.xy_to_XYZ(white)  # greys under that light
    wide = colour.RGB_COLOURSPACES["ACES2065-1"]
    header = {"chromaticities": (*wide.primaries.ravel().tolist(), *wide.whitepoint.tolist())}
    header["adoptedNeutral"] = np.array(white, np.float32)
    OpenEXR.File(header, {"RGB": (xyz @ wide.matrix_XYZ_to_RGB.T).astype("f4")}).write(str(tmp_path / "a.exr"))
    for options in ({}, {"white": 1}):
        scene = read_scene(tmp_path / "a.exr", **options)
        assert_allclose(adapted(scene), [scene.luminance] * 3, atol=1e-5)


def test_xyz_has_the_white_of_plain_rgb(tmp_path, colour, linear):
    xyz = colour.RGB_to_XYZ(linear, "sRGB").astype("f4")
    OpenEXR.File({"chromaticities": (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3)}, {"RGB": xyz}).write(
        str(tmp_path / "a.exr")
    )
    assert_allclose(adapted(read_scene(tmp_path / "a.exr")), adapted(scenes_from_array(linear)[0]), atol=1e-3)


def test_real_exrs(shared):
    carrots, rgb, xyz = find_scenes(shared / "data/exr_colour")
    assert_allclose(adapted(xyz), adapted(rgb), atol=2e-3, rtol=2e-3)
    assert (carrots.luminance == 0).sum() == 12 and carrots.cones.min() == 0


def test_stray_pixels_and_colours_outside_the_gamut_are_clipped_but_more_is_refused():
    light = np.random.default_rng(0).uniform(0.2, 1, (300, 300, 3))
    light[5, :6], light[100:140] = -0.15, (0, -0.2, 1)
    luminance = scenes_from_array(light)[0].luminance
    assert not luminance[5, :6].any() and not luminance[100:140].any() and luminance[:5].min() > 0.2
    for place, value in ((np.s_[0, 0], -2), (np.s_[0], -0.15)):
        spoilt = light.copy()
        spoilt[place] = value
        with pytest.raises(InputError, match="negative luminance"):
            _ = scenes_from_array(spoilt)[0].luminance


def test_radiance_colour_corrections_are_divided_out(tmp_path):
    def save(lines):
        header = b"#?RADIANCE\n" + lines + b"FORMAT=32-bit_rle_rgbe\n\n-Y 2 +X 2\n"
        (path := tmp_path / "a.hdr").write_bytes(header + bytes([128, 128, 128, 129]) * 4)
        return path

    expected = scenes_from_array(np.tile([1 / 8, 1 / 2, 2], (2, 2, 1)), layout="colour")[0].cones
    assert_allclose(read_scene(save(b"COLORCORR=2 1 .5\nEXPOSURE=2\nCOLORCORR= 2 1 0.5\n")).cones, expected, rtol=5e-3)
    with pytest.raises(InputError, match=r"GAMMA=2\.2"):
        read_scene(save(b"GAMMA=2.2\n"))


@pytest.mark.parametrize(("name", "number"), [("Display P3", 12), ("ITU-R BT.2020", 9), ("Adobe RGB (1998)", None)])
def test_primaries_in_png_and_tiff_tags(tmp_path, codes, linear, colour, name, number):
    space, path = colour.RGB_COLOURSPACES[name], tmp_path / "a.png"
    white_first = np.rint(np.r_[space.whitepoint, space.primaries.ravel()] * 1e5).astype(int).tolist()
    tagged = {"cHRM": struct.pack(">8I", *white_first), "gAMA": struct.pack(">I", 45455)}
    as_gamma, as_srgb = (cones_of(v @ space.matrix_RGB_to_XYZ.T, colour) for v in ((codes / 255) ** 2.2, linear))
    assert_allclose(read_scene(save_png(path, codes, **tagged)).cones, as_gamma, atol=5e-4)
    assert_allclose(read_scene(save_png(path, codes, sRGB=b"\0", **tagged)).cones, scenes_from_array(linear)[0].cones)
    if number:
        coded = save_png(path, codes, cICP=bytes([number, 13, 0, 1]), **tagged)
        assert_allclose(read_scene(coded).cones, as_srgb, atol=5e-4)
    fractions = [part for value in white_first for part in (value, 100_000)]
    tags = [(318, 5, 2, fractions[:4], True), (319, 5, 6, fractions[4:], True)]
    tifffile.imwrite(tmp_path / "a.tif", linear, photometric="rgb", extratags=tags)
    assert_allclose(read_scene(tmp_path / "a.tif").cones, as_srgb, atol=5e-4)


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [((9, 16, 0, 1), "PQ"), ((9, 18, 0, 1), "HLG"), ((1, 13, 0, 0), "range of video"), ((22, 13, 0, 1), "numbered 22")],
)
def test_a_png_for_video_is_refused_by_name(tmp_path, codes, chunk, cause):
    with pytest.raises(InputError, match=f"cICP.*{cause}"):
        read_scene(save_png(tmp_path / "a.png", codes, cICP=bytes(chunk)))


def test_a_jpeg_that_its_camera_marks_as_adobe_rgb(tmp_path, codes, colour):
    (exif := Image.Exif())[0x8769] = {0xA001: 65535, 0xA005: {1: "R03"}}
    Image.fromarray(codes).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as image:
        xyz = colour.RGB_to_XYZ(np.asarray(image) / 255, "Adobe RGB (1998)", apply_cctf_decoding=True)
    assert_allclose(read_scene(tmp_path / "a.jpg").cones, cones_of(xyz, colour), atol=5e-4)


def test_envi_gains_to_reflectance(save_envi):
    def listed(values):
        return "{" + ",".join(map(str, values)) + "}"

    counts, gains = np.random.default_rng(0).uniform(10, 100, (5, 6, 33)), np.linspace(0.002, 0.009, 33)
    lines = BANDS | {
        "data_reflectance_gain_values": listed(gains),
        "data_reflectance_offset_values": listed([0.1] * 33),
    }
    lit = scenes_from_array(counts * gains + 0.1, wavelengths="400-720", illuminant="D65")[0].cones
    assert_allclose(read_scene(save_envi(counts, **lines)).cones, lit, rtol=1e-6)
    both = save_envi(counts, data_gain_values=listed([3] * 33), **lines)
    assert_allclose(read_scene(both).spectrum, 3 * np.moveaxis(counts, 2, 0), rtol=1e-6)
    assert_allclose(read_scene(both, illuminant="D65").cones, lit, rtol=1e-6)


@pytest.mark.parametrize("line", [{"file_type": "ENVI Classification"}, {"file_compression": 1}])
def test_envi_files_that_are_not_plain_light(save_envi, line):
    with pytest.raises(InputError, match=next(iter(line)).replace("_", " ")):
        read_scene(save_envi(np.ones((5, 6, 1)), **line))


@pytest.mark.parametrize(
    "key", ["reflectance_scale_factor", "header_offset", "byte_order", "data_ignore_value", "bbl", "file_compression"]
)
@pytest.mark.parametrize("blank", ["", "{}"])
def test_an_empty_envi_line_says_nothing(save_envi, key, blank):
    scene = read_scene(save_envi(np.full((5, 6, 33), 2), **BANDS, **{key: blank}))
    assert_allclose(scene.spectrum, 2)
