"""The PyTorch layer, and plenoptic as a peer."""

import copy
import warnings

import numpy as np
import pytest

import neurospec
from neurospec import synthesis

torch = pytest.importorskip("torch", reason="needs the torch extra")
# PyTorch and plenoptic warn of their own affairs.
pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@pytest.fixture(scope="module")
def plenoptic():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("plenoptic", reason="needs the benchmark extra")


def random(*shape):
    return torch.tensor(np.random.default_rng(0).uniform(0.1, 0.9, shape), requires_grad=True)


@pytest.mark.parametrize(
    "spec, node, shape",
    [
        ("three_pixel", "wc", (2, 3)),
        ("on_off", "lgn", (2, 1, 16, 17)),
        ("on_off", "lgn", (1, 3, 16, 16)),
        ("retina_v1_wc", "wc", (1, 1, 32, 32)),
        ("retina_v1_colour", "masked", (1, 3, 5, 6)),
    ],
)
def test_gradcheck(spec, node, shape):
    layer, images = neurospec.torch.Module(neurospec.load(spec), node), random(*shape)
    assert torch.autograd.gradcheck(layer, images, fast_mode=len(shape) > 2, check_forward_ad=True)


def test_the_response_is_the_simulations(gain_control):
    layer, images = neurospec.torch.Module(gain_control, "n"), random(2, 1, 9, 7).float()
    right = gain_control.simulate(images.detach()[:, 0].numpy(), "n").arrays["n"]
    np.testing.assert_array_equal(layer(images).detach(), right[:, None])
    np.testing.assert_array_equal(copy.deepcopy(layer)(images).detach(), right[:, None])
    distances = layer.distance(images, images[:1].detach())
    assert distances.tolist() == pytest.approx([0, np.linalg.norm(right[1] - right[0])])
    assert torch.autograd.grad(distances.sum(), images)[0].isfinite().all()


def test_negative_light_is_black_only_where_it_must_be(one_node):
    images = torch.tensor([[-4.0, 1, 4]])
    assert neurospec.torch.Module(one_node("out = sqrt(u)"), "n")(images).tolist() == [[[0, 1, 2]]]
    assert neurospec.torch.Module(one_node("out = 2 * u"), "n")(images).tolist() == [[[-8, 2, 8]]]


def test_an_empty_batch_is_refused(gain_control):
    with pytest.raises(neurospec.InputError, match="not empty"):
        neurospec.torch.Module(gain_control, "n")(random(0, 1, 4, 4))


def test_a_second_derivative_is_refused(gain_control):
    images = random(1, 1, 4, 4)
    (gradient,) = torch.autograd.grad(
        neurospec.torch.Module(gain_control, "n")(images).sum(), images, create_graph=True
    )
    with pytest.raises(neurospec.InputError, match="second derivative"):
        gradient.sum().backward()


def test_on_off_has_plenoptics_eigendistortions(plenoptic, face):
    theirs, image = plenoptic.models.OnOff(31, pretrained=True, cache_filt=True).double().eval(), face(16, 16)
    plenoptic.remove_grad(theirs)
    search = plenoptic.Eigendistortion(torch.tensor(image)[None, None], theirs)
    search.synthesize("exact")
    found = synthesis.eigendistortions(neurospec.load("on_off"), "lgn", image, method="krylov")
    np.testing.assert_allclose(found.values, search.eigenvalues[[0, -1]], rtol=1e-4)
    cosines = (found.vectors * search.eigendistortions[[0, -1], 0].numpy()).sum(axis=(1, 2))
    np.testing.assert_allclose(np.abs(cosines), 1, atol=1e-4)


def test_plenoptic_synthesises_with_our_layer(plenoptic, face):
    model, image = neurospec.load("retina_v1_wc"), face(32, 32)
    layer, pixels = neurospec.torch.Module(model, "wc"), torch.tensor(image, dtype=torch.float32)[None, None]
    torch.manual_seed(0)
    metamer = plenoptic.Metamer(pixels, layer)
    metamer.synthesize(max_iter=10)
    assert metamer.metamer.min() < 0 and metamer.losses[-1] < 0.9 * metamer.losses[0]
    search = plenoptic.Eigendistortion(pixels, layer)
    search.synthesize(max_iter=8)
    ours = synthesis.eigendistortions(model, "wc", image, least=0, method="krylov")
    assert search.eigenvalues[0].item() == pytest.approx(ours.values[0], rel=0.02)
