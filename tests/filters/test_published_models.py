"""The shipped models, against plain SciPy everywhere, and against plenoptic where it is installed."""

import warnings

import numpy as np
import pytest
from scipy import ndimage

import neurospec

RNG = np.random.default_rng(0)
SHAPES = [(64, 64), (77, 150)]


def pictures(shape):
    noise = ndimage.gaussian_filter(RNG.standard_normal((2, *shape)), (0, 1.5, 1.5))
    return np.clip(0.4 + 1.5 * noise, 0, 1)


@pytest.fixture(scope="module")
def plenoptic():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("plenoptic", reason="compares with plenoptic, which is not a dependency")


def tensor(images):
    import torch

    return torch.as_tensor(images[:, None])


def test_on_off_equals_its_equations():
    def blur(image, sigma):
        return ndimage.gaussian_filter(image, sigma, mode="mirror", radius=15)

    image, expected = pictures((40, 50))[0], []
    for gain, centre, surround, a, wide, b, near in [
        (1.25, 1.237, 30.12, 3.2637, 76.4, 7.3405, 7.49),
        (-1.25, 0.3233, 2.184, 14.3961, 2.184, 16.7423, 2.43),
    ]:
        adapted = gain * (blur(image, centre) - blur(image, surround)) / (1 + a * blur(image, wide))
        expected.append(np.logaddexp(0, adapted / (1 + b * (np.sqrt(blur(adapted**2, near)) + 1e-6))))
    found = neurospec.load("on_off").simulate(image, "lgn", precision="double", compile=False)
    np.testing.assert_allclose(found["lgn"][0], expected, rtol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_on_off_equals_plenoptics(plenoptic, shape):
    images = pictures(shape)
    expected = plenoptic.models.OnOff(31, pretrained=True, cache_filt=True).double()(tensor(images)).detach().numpy()
    found = neurospec.load("on_off").simulate(images, "lgn", compile=False).arrays["lgn"]
    modulation = np.abs(expected - np.log(2)).max()  # a blank image gives log 2
    assert np.abs(found - expected).max() < 1e-5 * modulation
