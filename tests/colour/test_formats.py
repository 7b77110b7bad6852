"""The same picture gives the same response in every format, to its quantisation."""

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import scipy.io
import tifffile
from PIL import Image
from spectral import envi

from neurospec import read_scene
from neurospec.stimuli import scenes_from_array


def linear(codes):
    values = codes / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def write_exr(path, light):
    OpenEXR.File({"type": OpenEXR.scanlineimage}, {"RGB": light}).write(str(path))


def pillow(**options):
    return lambda path, codes: Image.fromarray(codes).save(path, **options)


SMOOTH = ["dn", "wc.x"]  # wc itself jumps where a coefficient of v1 changes sign
# name: (writer, the white of a linear file, the largest relative error)
EXACT = 2e-4  # single precision, after the 0.6 power
FORMATS = {
    "8.png": (pillow(), None, EXACT),
    "8.bmp": (pillow(), None, EXACT),
    "8.tif": (pillow(), None, EXACT),
    "8.ppm": (pillow(), None, EXACT),
    "8.webp": (pillow(lossless=True), None, EXACT),
    "8.jpg": (pillow(quality=100, subsampling=0), None, 0.08),
    "16.png": (lambda path, codes: imagecodecs.imwrite(path, codes.astype(np.uint16) * 257), None, EXACT),
    "16.tif": (lambda path, codes: tifffile.imwrite(path, np.rint(linear(codes) * 65535).astype(">u2")), 65535, 2e-3),
    "32.tif": (lambda path, codes: tifffile.imwrite(path, linear(codes).astype("f4"), photometric="rgb"), 1, EXACT),
    "64.npy": (lambda path, codes: np.save(path, linear(codes)), 1, EXACT),
    "64.mat": (lambda path, codes: scipy.io.savemat(path, {"image": linear(codes)}), 1, EXACT),
    "32.exr": (lambda path, codes: write_exr(path, linear(codes).astype("f4")), 1, EXACT),
    "16.exr": (lambda path, codes: write_exr(path, linear(codes).astype("f2")), 1, 5e-3),
    "8.hdr": (lambda path, codes: path.write_bytes(imagecodecs.rgbe_encode(linear(codes).astype("f4"))), 1, 0.04),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_picture_in_each_format(name, picture, colour_model, grey_model, respond, tmp_path):
    write, white, tolerance = FORMATS[name]
    write(tmp_path / name, picture)
    for model in (colour_model, grey_model):
        # Either the file's own white is given, or both sides estimate theirs.
        for given, known in ((white, 1), ("estimated", "estimated")):
            original = scenes_from_array(linear(picture), layout="colour", white=known)
            expected = respond(model, original, keep=SMOOTH)
            for node, found in respond(model, read_scene(tmp_path / name, white=given), keep=SMOOTH).items():
                assert np.linalg.norm(found - expected[node]) < tolerance * np.linalg.norm(expected[node])


@pytest.mark.parametrize("form", ["bsq", "bil", "bip", "mat", "npy"])
def test_a_cube_in_each_format(form, picture, colour_model, respond, tmp_path):
    bands = np.arange(400, 721, 10)
    cube = linear(picture) @ np.exp(-(((bands - np.array([[610], [545], [455]])) / 40) ** 2))
    path = tmp_path / f"cube.{form if form in ('mat', 'npy') else 'hdr'}"
    if form == "mat":
        scipy.io.savemat(path, {"hsi": cube})
    elif form == "npy":
        np.save(path, cube)
    else:
        envi.save_image(str(path), cube, interleave=form, metadata={"wavelength": (bands / 1000).tolist()})
    scene = read_scene(path, wavelengths="400-720" if form == "npy" else None)
    expected = respond(colour_model, scenes_from_array(cube, wavelengths=bands), keep="wc")["wc"]
    found = respond(colour_model, scene, keep="wc")["wc"]
    assert np.linalg.norm(found - expected) < EXACT * np.linalg.norm(expected)


def test_a_van_hateren_scene(picture, grey_model, tmp_path):
    codes = np.resize(picture[..., 1] * 16.0, (1024, 1536)).astype(">u2")
    codes.tofile(tmp_path / "scene.iml")
    tifffile.imwrite(tmp_path / "scene.tif", codes[:, 2:-2])
    first, second = (
        grey_model.simulate(grey_model.stimuli(tmp_path / name, 2), "wc", compile=False).arrays["wc"]
        for name in ("scene.iml", "scene.tif")
    )
    assert first.any()
    np.testing.assert_array_equal(first, second)
