import warnings

import numpy as np
import pytest


@pytest.fixture(scope="session")
def colour():
    with np.printoptions(), warnings.catch_warnings(action="ignore"):
        import colour
    return colour


@pytest.fixture
def codes():
    """An 8-bit RGB picture with no symmetry."""
    return np.random.default_rng(0).integers(0, 256, (18, 26, 3), dtype=np.uint8)


@pytest.fixture
def linear(codes, colour):
    return colour.models.eotf_sRGB(codes / 255)


@pytest.fixture
def save_envi(tmp_path):
    def save(cube, interleave="bsq", dtype="<f4", **lines):
        order = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
        cube.transpose(order).astype(dtype).tofile(tmp_path / "cube.img")
        header = dict(zip(("lines", "samples", "bands"), cube.shape, strict=True))
        header |= {"Interleave": interleave.upper(), "data type": {"f4": 4, "u2": 12}[dtype[1:]]} | lines
        text = "".join(f"{key.replace('_', ' ')} = {value}\r\n" for key, value in header.items())
        (tmp_path / "cube.hdr").write_text("ENVI\r\n" + text)
        return tmp_path / "cube.hdr"

    return save


@pytest.fixture
def save_mat73(tmp_path):
    def save(**arrays):
        import h5py

        path = tmp_path / "v73.mat"
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, values in arrays.items():
                shape = values[::-1] if isinstance(values, tuple) else None  # a header with no data behind it
                dataset = file.create_dataset(name, shape, "f8", None if shape else values.T, chunks=True)
                dataset.attrs["MATLAB_class"] = np.bytes_("double")
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
        return path

    return save
