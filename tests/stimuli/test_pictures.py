import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import Imath
import numpy as np
import OpenEXR
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from scipy.io import savemat

from neurospec.errors import InputError
from neurospec.stimuli import ReadOptions, find_scenes, read_scene, scenes_from_array

LUMA = np.array([0.212639, 0.715169, 0.072192])


def save_exr(path, header=(), **channels):
    channels = {name: np.ascontiguousarray(values, np.float32) for name, values in channels.items()}
    OpenEXR.File({"type": OpenEXR.scanlineimage, **dict(header)}, channels).write(str(path))


def with_alpha(values, alpha):
    return np.dstack([values, np.full(values.shape[:2], alpha, values.dtype)])


def deep(codes):
    return codes.astype(np.uint16) * 257


WRITERS = {
    "8.png": lambda path, codes, linear: Image.fromarray(codes).save(path),
    "alpha.PNG": lambda path, codes, linear: Image.fromarray(with_alpha(codes, 255)).save(path),
    "16.png": lambda path, codes, linear: path.write_bytes(imagecodecs.png_encode(deep(codes))),
    "16a.png": lambda path, codes, linear: path.write_bytes(imagecodecs.png_encode(with_alpha(deep(codes), 65535))),
    "8.bmp": lambda path, codes, linear: Image.fromarray(codes).save(path),
    "8.ppm": lambda path, codes, linear: Image.fromarray(codes).save(path),
    "8.tif": lambda path, codes, linear: Image.fromarray(codes).save(path, compression="tiff_lzw"),
    "cmyk.tif": lambda path, codes, linear: Image.fromarray(codes).convert("CMYK").save(path),
    "16.tif": lambda path, codes, linear: tifffile.imwrite(path, (linear * 65535).round().astype(">u2")),
    "planar.tiff": lambda path, codes, linear: tifffile.imwrite(
        path, linear.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", compression="zlib"
    ),
    "big.npy": lambda path, codes, linear: np.save(path, linear.astype(">f4")),
    "fortran.npy": lambda path, codes, linear: np.save(path, np.asfortranarray(linear)),
    "a.mat": lambda path, codes, linear: savemat(path, {"picture": linear, "exposure": 2.0}),
    "a.exr": lambda path, codes, linear: save_exr(path, RGB=linear),
    "a.hdr": lambda path, codes, linear: path.write_bytes(imagecodecs.rgbe_encode(linear.astype(np.float32))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_picture_is_the_same_light_in_every_format(tmp_path, name, codes, linear):
    WRITERS[name](tmp_path / name, codes, linear)
    scene = read_scene(tmp_path / name, white=65535 if name == "16.tif" else 1)
    tolerance = 1 / 128 if name == "a.hdr" else 1e-5
    assert_allclose(scene.luminance, linear @ LUMA, atol=tolerance)
    expected = scenes_from_array(linear, white=1)[0]
    assert_allclose(scene.cones.T / scene.white, expected.cones.T / expected.white, atol=tolerance)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0.01, 0.6])
def test_a_truncated_file_is_named(tmp_path, name, share, codes, linear):
    WRITERS[name](path := tmp_path / name, codes, linear)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        _ = read_scene(path).luminance


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.gif"])
@pytest.mark.parametrize("mode", ["P", "L", "1"])
def test_palettes_and_greys(tmp_path, name, mode, codes, colour):
    (image := Image.fromarray(codes).convert(mode)).save(tmp_path / name)
    expected = colour.models.eotf_sRGB(np.asarray(image.convert("RGB")) / 255) @ LUMA
    assert_allclose(read_scene(tmp_path / name).luminance, expected, atol=1e-5)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_keeps_its_low_byte(tmp_path, channels):
    values = np.arange(1000, 1120, dtype=np.uint16).reshape(10, 12)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([values] * channels)))
    assert_allclose(read_scene(tmp_path / "a.png").luminance, values / 65535 / 12.92)


def test_tiff_whose_zero_is_white_and_tiff_of_jpegs(tmp_path, codes, linear):
    tifffile.imwrite(tmp_path / "a.tif", 255 - codes[..., 0], photometric="miniswhite")
    assert_allclose(read_scene(tmp_path / "a.tif").luminance, linear[..., 0])
    tifffile.imwrite(tmp_path / "b.tif", np.broadcast_to(codes[0, 0], (2, 16, 16, 3)), compression="jpeg")
    assert_allclose(read_scene(tmp_path / "b.tif", image=1).luminance, linear[0, 0] @ LUMA, atol=0.01)


def test_cmyk_jpeg(tmp_path, codes, linear):
    Image.fromarray(codes).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    assert_allclose(read_scene(tmp_path / "a.jpg").luminance, linear @ LUMA, atol=0.02)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.png", "RGB"), ("a.tif", "RGB"), ("a.tif", "P")])
def test_exif_orientation(tmp_path, name, mode, orientation, codes):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(codes).convert(mode).save(tmp_path / name, exif=exif)
    with Image.open(io.BytesIO((tmp_path / name).read_bytes())) as image:
        ImageOps.exif_transpose(image).convert("RGB").save(tmp_path / "upright.bmp")
    scene = read_scene(tmp_path / name)
    assert scene.shape == ((18, 26) if orientation < 5 else (26, 18))
    assert_allclose(scene.luminance, read_scene(tmp_path / "upright.bmp").luminance)


def test_an_embedded_profile_is_honoured(colour):
    path = find_scenes()[0].name.replace("astronaut.png", "rocket.jpg")  # Adobe RGB
    with Image.open(path) as image:
        expected = colour.RGB_to_XYZ(np.asarray(image) / 255, "Adobe RGB (1998)", apply_cctf_decoding=True)[..., 1]
    assert read_scene(path).assumptions["profile"] == "Adobe RGB (1998)"
    assert np.median(abs(read_scene(path).luminance / (expected + 1e-9) - 1)) < 0.01
    assert np.median(abs(read_scene(path, transfer="srgb").luminance / (expected + 1e-9) - 1)) > 0.03


def test_transfer_curves(tmp_path, codes):
    grey, path = codes[..., 0], tmp_path / "a.png"
    Image.fromarray(grey).save(path, icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    assert_allclose(read_scene(path, transfer="gamma 2.2").luminance, (grey / 255) ** 2.2)
    assert_allclose(read_scene(path, transfer="Linear").luminance, grey / np.percentile(grey, 95))
    (chunks := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", 100_000))
    Image.fromarray(grey).save(path, pnginfo=chunks)
    assert_allclose(read_scene(path).luminance, grey / 255)


def test_exr_with_its_own_primaries(tmp_path, linear, colour):
    wide = colour.RGB_COLOURSPACES["ITU-R BT.2020"]
    chromaticities = (*wide.primaries.ravel().tolist(), *wide.whitepoint.tolist())
    save_exr(tmp_path / "a.exr", {"chromaticities": chromaticities}, RGB=colour.RGB_to_RGB(linear, "sRGB", wide))
    scene, expected = read_scene(tmp_path / "a.exr"), scenes_from_array(linear)[0]
    assert_allclose(scene.luminance, expected.luminance, atol=3e-4)
    assert_allclose(scene.cones, expected.cones, atol=3e-4)


def test_exr_channels_and_layers(tmp_path, linear):
    path, luminance = tmp_path / "a.exr", linear @ LUMA
    save_exr(path, Y=luminance, A=luminance * 0)
    assert_allclose(read_scene(path, white=1).luminance, luminance, atol=1e-6)
    save_exr(path, Y=luminance, RY=linear[..., 0] / luminance - 1, BY=linear[..., 2] / luminance - 1)
    assert_allclose(read_scene(path).cones, scenes_from_array(linear)[0].cones, atol=1e-5)
    save_exr(path, **{"left.Y": luminance, "right.Y": luminance / 2})
    assert_allclose(read_scene(path, white=1, variable="right").luminance, luminance / 2, atol=1e-6)
    with pytest.raises(InputError, match="left, right"):
        read_scene(path)


def test_exr_with_subsampled_chroma(tmp_path):
    chroma = np.arange(6, dtype="f2").reshape(2, 3) / 8
    header, half = OpenEXR.Header(6, 4), Imath.PixelType(Imath.PixelType.HALF)
    header["channels"] = {"Y": Imath.Channel(half), "RY": Imath.Channel(half, 2, 2), "BY": Imath.Channel(half, 2, 2)}
    file = OpenEXR.OutputFile(str(tmp_path / "a.exr"), header)  # OpenEXR.File cannot write channels of two sizes
    file.writePixels({"Y": np.ones((4, 6), "f2").tobytes(), "RY": chroma.tobytes(), "BY": chroma.tobytes()})
    file.close()
    scene = read_scene(tmp_path / "a.exr", white=1)
    assert_allclose(scene.luminance, 1, rtol=1e-6)
    assert_array_equal(scene.stored.read(0)[0], 1 + np.kron(chroma, np.ones((2, 2))))


def test_radiance_scanned_upwards(tmp_path, linear):
    data = imagecodecs.rgbe_encode(linear.astype(np.float32))
    (tmp_path / "a.hdr").write_bytes(data)
    (tmp_path / "b.hdr").write_bytes(data.replace(b"-Y 18", b"+Y 18"))
    assert_array_equal(read_scene(tmp_path / "b.hdr").luminance, read_scene(tmp_path / "a.hdr").luminance[::-1])


@pytest.mark.parametrize("side", [12_000, 1_000_000])
def test_absurd_headers_are_refused_on_opening(tmp_path, side, codes, linear, save_envi, save_mat73):
    png = bytearray(imagecodecs.png_encode(codes))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    (tmp_path / "a.hdr").write_text(f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y {side} +X {side}\nabcd")
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (side, side)})
    tifffile.imwrite(tmp_path / "a.tif", codes, compression="zlib", metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(side)
    save_exr(exr := tmp_path / "a.exr", RGB=linear)
    exr.write_bytes(exr.read_bytes().replace(struct.pack("<2i", 25, 17), struct.pack("<2i", side - 1, side - 1)))
    save_envi(linear, lines=side, samples=side)
    save_mat73(hsi=(side, side, 33))
    for path in set(tmp_path.iterdir()) - {tmp_path / "cube.img"}:
        with pytest.raises(InputError, match=f"{path.name}.*(too large|header is wrong)"):
            read_scene(path)


def test_bad_values(linear):
    for value, cause in ((np.nan, "NaN"), (np.inf, "infinite"), (-0.5, "negative.*row 2, column 3")):
        linear[2, 3] = value
        for quantity in ("luminance", "cones"):
            with pytest.raises(InputError, match=f"mine has {cause}"):
                getattr(scenes_from_array(linear, "mine")[0], quantity)
    linear[2, 3] = -1e-3
    assert scenes_from_array(linear)[0].luminance[2, 3] == 0


@pytest.mark.parametrize("columns", [1, 2, 21, 1601, 30_000, 101 * 300])
def test_the_default_white_is_numpys_percentile(columns):
    values = np.random.default_rng(columns).lognormal(size=(1, columns))
    striped = values + 100 * (np.arange(columns) % 101 == 0)  # misleads a strided survey
    for image in (values, np.ceil(values), striped):
        assert scenes_from_array(image)[0].white_level == np.percentile(image, 95)


def test_a_layout_overrules_what_a_tiff_calls_colour(tmp_path, linear):
    tifffile.imwrite(path := tmp_path / "a.tif", linear.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    assert_array_equal(read_scene(path, layout="stack", image=2, white=1).luminance, linear[..., 2])


def test_flat_black_and_nearly_black_images_are_finite():
    assert_array_equal(scenes_from_array(np.full((9, 9), 7))[0].luminance, 1)
    black = scenes_from_array(values := np.zeros((9, 9, 3)), white="estimated")[0]
    assert_array_equal(black.cones.T / black.white, 0)
    values[0, 0] = 5
    assert scenes_from_array(values)[0].luminance.max() == pytest.approx(1)


@pytest.mark.parametrize(
    ("shape", "layout", "count", "image"),
    [
        ((3, 20, 30), None, 3, (20, 30)),
        ((100, 40, 40), None, 100, (40, 40)),
        ((40, 40, 40), None, 40, (40, 40)),
        ((20, 30, 3), None, 1, (20, 30)),
        ((5, 20, 30, 3), None, 5, (20, 30)),
        ((50, 1, 3), "stack", 50, (1, 3)),
        ((3, 20, 30), "color", 1, (20, 30)),
        ((20, 30, 6), "yxn", 6, (20, 30)),
    ],
)
def test_layouts(shape, layout, count, image):
    scenes = scenes_from_array(np.ones(shape), layout=layout)
    assert (len(scenes), scenes[-1].shape, scenes[-1].luminance.shape) == (count, image, image)


@pytest.mark.parametrize("shape", [(50, 1, 3), (3, 3, 3), (64, 64, 31), (200, 300, 20)])
def test_a_doubtful_layout_is_asked_about(shape):
    with pytest.raises(InputError, match="layout option"):
        scenes_from_array(np.ones(shape))


def test_folders_are_sorted_and_stacks_expand(tmp_path, linear):
    pages = linear.transpose(2, 0, 1)
    np.save(tmp_path / "b.npy", pages[:2])
    tifffile.imwrite(tmp_path / "a.tif", pages, photometric="minisblack")
    for page in pages:
        tifffile.imwrite(tmp_path / "c.tif", page, append=True, compression="zlib")
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "._a.tif").write_text("nor this")
    scenes = find_scenes([tmp_path], ReadOptions(white=1))
    assert_array_equal([scene.luminance for scene in scenes], pages[[0, 1, 2, 0, 1, 0, 1, 2]])
    assert scenes[4].name.endswith("b.npy[1]")
    with pytest.raises(InputError, match="stack of 2"):
        read_scene(tmp_path / "b.npy")


def test_paths_that_are_no_image(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    (tmp_path / "a.txt").write_text("x")
    (tmp_path / "a.iml").write_text("x")
    (tmp_path / "a.png").touch()
    (tmp_path / "empty").mkdir()
    causes = {"objects.npy": "not real", "object.npy": "Did you mean 'objects", "a.txt": "known image format"}
    for name, cause in (causes | {"a.iml": "truncated", "a.png": "is empty", "empty": "no images"}).items():
        with pytest.raises(InputError, match=cause):
            find_scenes(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"transfer": "sgrb"}, "Did you mean 'srgb'"),
        ({"whit": 1}, "Did you mean 'white'"),
        ({"white": "0"}, "positive"),
        ({"white": "1,2"}, "one or three"),
        ({"white": "5:2,0:1"}, "empty"),
        ({"white": "0:99,0:1"}, "outside"),
        ({"white": "D56"}, "neither a standard illuminant"),
        ({"wavelengths": "700:0:400"}, "first:step:last"),
        ({"layout": "stak"}, "Did you mean 'stack'"),
    ],
)
def test_bad_options(linear, options, cause):
    with pytest.raises(InputError, match=cause):
        _ = scenes_from_array(linear, **options)[0].luminance


def test_the_usual_path_imports_nothing_heavy():
    script = (
        "import sys, neurospec.stimuli as s; next(s.open_stimuli([]).blocks(['cones', 'white']));"
        "print([m for m in ('colour', 'pandas', 'skimage', 'scipy', 'xarray', 'h5py') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
