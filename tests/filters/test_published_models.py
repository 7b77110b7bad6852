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


def normalised_laplacian(image):
    model, taps, bands = neurospec.load("normalised_laplacian"), np.array([1, 4, 6, 4, 1]) / 16, []
    for _ in range(5):
        smaller = ndimage.correlate(image, np.outer(taps, taps), mode="mirror")[::2, ::2]
        spaced = np.kron(np.pad(smaller, 1, "reflect"), [[4, 0], [0, 0]])
        larger = ndimage.correlate(spaced, np.outer(taps, taps), mode="constant")
        bands.append(image - larger[2 : 2 + image.shape[0], 2 : 2 + image.shape[1]])
        image = smaller
    numbers = zip(
        [*bands, image], *(model.parameters[f"normalised.{k}"] for k in ("sigma", "neighbours.values")), strict=True
    )
    return [z / (sigma + ndimage.correlate(abs(z), weights, mode="constant")) for z, sigma, weights in numbers]


def distance(reference, distorted, **settings):
    pair = {"reference": reference, "distorted": distorted}
    return (
        neurospec.load("normalised_laplacian_distance")
        .simulate(pair, "distance", compile=False, **settings)
        .arrays["distance"]
    )


def test_the_laplacian_distance_equals_its_definition():
    pair = pictures((45, 70))
    first, second = map(normalised_laplacian, pair)
    expected = np.mean([np.sqrt(np.mean((a - b) ** 2) + 1e-10) for a, b in zip(first, second, strict=True)])
    assert distance(*pair, precision="double") == pytest.approx([expected], rel=1e-10)


@pytest.mark.parametrize("shape", [(96, 128), (77, 150)])
def test_the_laplacian_distance_equals_plenoptics(plenoptic, shape):
    images = pictures(shape)
    noisy = np.clip(images + np.array([0.01, 0.2])[:, None, None] * RNG.standard_normal(images.shape), 0, 1)
    expected = plenoptic.metric.nlpd(tensor(images), tensor(noisy)).numpy().ravel()
    np.testing.assert_allclose(distance(images, noisy), expected, rtol=1e-5)


def test_energy_is_a_gratings_contrast_squared_at_any_phase():
    model = neurospec.load("v1_energy")
    x = np.arange(128) / 32
    gratings = [
        np.tile(1 + c * np.cos(2 * np.pi * 4 * x + phase), (128, 1)) for c, phase in [(0.1, 0), (0.1, 1), (0.8, 2)]
    ]
    result = model.simulate(np.array(gratings), ["energy", "complex"], compile=False)
    energy, response = (result[name].isel(row=64, column=64) for name in ("energy", "complex"))
    np.testing.assert_allclose(energy.sel(channel="4 cpd 0 deg"), [0.01, 0.01, 0.64], rtol=1e-4)
    assert energy.sel(channel="4 cpd 90 deg").max() < 1e-6
    np.testing.assert_allclose(response, energy / (0.01 + energy.sum("channel")), rtol=0.02, atol=1e-6)
