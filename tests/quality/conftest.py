import numpy as np
import pytest
from PIL import Image
from skimage import data

import neurospec


@pytest.fixture(scope="session")
def model():
    return neurospec.load("retina_v1_wc")


@pytest.fixture(scope="session")
def picture():
    return np.ascontiguousarray(data.astronaut()[40:124, 160:284])


@pytest.fixture(scope="session")
def tid(tmp_path_factory, picture):
    """Two references with three levels of noise, laid out and spelt as TID2013 is."""
    folder, rng, lines = tmp_path_factory.mktemp("tid"), np.random.default_rng(0), []
    for name in ("reference_images", "distorted_images"):
        (folder / name).mkdir()
    for number, reference in enumerate((picture[:40, :40], picture[40:80, 40:80]), 1):
        Image.fromarray(reference).save(folder / f"reference_images/I0{number}.BMP")
        for level in (1, 2, 3):
            noisy = (reference + rng.normal(0, 3**level, reference.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(noisy).save(folder / f"distorted_images/i0{number}_01_{level}.bmp")
            lines.append(f"{7 - level + number / 10} I0{number}_01_{level}.bmp\r\n")
    (folder / "mos_with_names.txt").write_bytes("".join(lines).encode())
    return folder
