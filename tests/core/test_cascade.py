import pickle

import numpy as np
import pytest

import neurospec
from neurospec import InputError, SpecError


@pytest.fixture(scope="module", params=["photographs", "van Hateren"])
def truth(request, plain_cascade, cascade):
    scenes = [] if request.param == "photographs" else [request.getfixturevalue("shared") / "data/vanhateren"]
    return plain_cascade.cascade(cascade.stimuli(scenes, count=48, dequantise=not scenes).array())


def test_every_node_agrees_with_the_reference(cascade, truth, errors):
    single, double = (cascade.simulate(truth["luminance"], precision=precision) for precision in ("single", "double"))
    for name, expected in truth.items():
        assert np.median(errors(single[name], expected)) < 1e-5
        assert errors(single[name], expected).max() < 1e-2
        assert errors(double[name], expected).max() < 1e-7
    assert set(single.convergence["wc"].route.values) == {"relaxation"}


def test_the_scipy_backend_agrees_with_the_reference(cascade, truth, errors):
    assert errors(cascade.simulate(truth["luminance"][:1], "wc", backend="scipy")["wc"], truth["wc"][:1]) < 1e-6


def test_the_shortcut_agrees_with_time_integration_at_low_contrast_too(cascade, patches, errors):
    stimuli = np.concatenate([patches[:2], 0.5 + 0.003 * patches[:2]])
    quick, slow = (cascade.simulate(stimuli, "wc.x", method=method) for method in (None, "adaptive"))
    assert set(slow.convergence["wc"].route.values) == {"integration"}
    assert errors(quick["wc.x"], slow["wc.x"]).max() < 1e-4


def test_a_patch_gets_one_response_in_any_company(cascade, patches, errors):
    many = np.tile(patches, (6, 1, 1))
    order = np.random.default_rng(0).permutation(len(many))
    expected = cascade.simulate(many, "wc.x", threads=1)["wc.x"].values
    assert errors(cascade.simulate(many[order], "wc.x", threads=3)["wc.x"], expected[order]).max() < 1e-4
    assert errors(cascade.simulate(patches[3], "wc.x")["wc.x"], expected[3:4]) < 1e-4


def test_fused_loops_give_the_same_bits(cascade, patches):
    """Three samples are too few for a kernel of the whole plan, which agrees only to rounding."""
    plain, fused = (cascade.simulate(patches[:3], ["dn", "wc"], compile=choice) for choice in (False, True))
    for name in plain:
        np.testing.assert_array_equal(plain[name], fused[name])


@pytest.mark.parametrize("shape", [(1, 33, 33), (2, 32, 45), (1, 150, 140)])
@pytest.mark.parametrize("level", [0, 0.5])
def test_flat_images_of_any_size_give_finite_responses(cascade, shape, level):
    result = cascade.simulate(np.full(shape, level))
    assert result["masked"].shape == shape
    assert all(np.isfinite(values).all() for values in result.arrays.values())


def test_coefficients_are_labelled(cascade, patches):
    v1 = cascade.simulate(patches[:1], "v1")["v1"]
    assert v1.dims == ("sample", "coefficient")
    unit = v1[0, 8000 + 400 + 20 * 3 + 7]
    assert [unit[axis].item() for axis in ("band", "scale", "orientation", "row", "column")] == [6, 2, 45, 3, 7]


@pytest.mark.parametrize(
    ("stimuli", "says"),
    [
        (np.full((2, 40, 40), np.nan), "Sample 0 of 'luminance' holds nan"),
        (np.ones(40), "shape"),
        ("a.png", "model.stimuli"),
    ],
)
def test_bad_stimuli_are_refused(cascade, stimuli, says):
    with pytest.raises(InputError, match=says):
        cascade.simulate(stimuli)


def test_a_result_too_large_for_memory_is_refused_before_it_starts(cascade):
    with pytest.raises(InputError, match=r"would not fit.*wc 40,100\.0 GB.*Keep fewer"):
        cascade.simulate(np.broadcast_to(0.5, (10**9, 40, 40)), "wc")


def test_a_change_to_the_normalisation_carries_over(cascade, patches, errors):
    changes = {"dn.gamma": 0.7, "dn.G.space": 0.05}
    before = cascade.simulate(patches, "wc")["wc"]
    replaced = pickle.loads(pickle.dumps(cascade.with_parameters(changes))).simulate(patches, "wc")["wc"]
    np.testing.assert_array_equal(replaced, neurospec.load("retina_v1_wc", set=changes).simulate(patches, "wc")["wc"])
    assert errors(replaced, before).min() > 0.01


POOL = np.array([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.0, 0.4, 0.6]])
EDITED = f"""
inputs.drive.shape = [3]
[nodes.gain_control]
equations = '''
power = abs(drive)**n
out = top * sign(drive) * power / (sigma**n + w*(Pool @ power) + 0.1*power) / 2
'''
parameters = {{ n = 1.3, top = [3, 2, 1], sigma = 1.5, w = 0.7, typical = [0.9, 1, 1.1] }}
operators.Pool = {{ type = "matrix", values = {POOL.tolist()} }}
[nodes.field]
equations = '''
3 * dv/dt = abs(drive)**p - v/leak - K @ tanh(v)
out = v
'''
parameters.rest = [0.3, 0.2, 0.1]
equivalent_to = {{ node = "gain_control", response = "rest", energy = "typical" }}
"""


@pytest.mark.parametrize("mapping", ["first_order", "operating_point"])
def test_the_mapping_is_derived_from_renamed_and_edited_equations(mapping):
    drive, rest, gain = np.array([0.7, -1.2, 0.4]), np.array([0.3, 0.2, 0.1]), np.array([3, 2, 1]) / 2
    model = neurospec.loads(EDITED, set={"field.equivalent_to.mapping": mapping})
    v = model.simulate(drive, "field", precision="double")["field"].values[0]
    decay = 1.5**1.3 / gain
    right = decay * np.cosh(rest) ** 2 if mapping == "first_order" else np.array([0.9, 1, 1.1]) / np.tanh(rest)
    kernel = (rest / gain)[:, None] * (0.7 * POOL + 0.1 * np.eye(3)) * right
    np.testing.assert_allclose(decay * v + kernel @ np.tanh(v), np.abs(drive) ** 1.3, rtol=1e-9)


@pytest.mark.parametrize(
    ("equation", "says"),
    [
        ("out = sign(r)*k*e/sqrt(b + H @ e)", "not linear"),
        ("out = sign(r)*k*e/(b + H @ r**2)", "not the one that it divides"),
        ("out = sign(r)*k*e/(H @ e)", "no constant term"),
        ("out = sign(r)*k*e", "not an energy divided"),
        ("e = log(1 + abs(r))", "differ in form"),
    ],
)
def test_a_normalisation_that_the_mapping_does_not_fit_is_refused(equation, says):
    with pytest.raises(SpecError, match=says):
        neurospec.load("retina_v1_wc", set={"dn.equations": equation})


def test_a_factor_that_the_user_adds_is_not_cancelled_by_the_mapping(cascade, patches, errors):
    doubled = neurospec.load("retina_v1_wc", set={"wc.equations": "dx/dt = 2*e - 2*alpha*x - 2 * W @ f(x)"})
    stronger = neurospec.load("retina_v1_wc", set={"wc.equations": "dx/dt = e - alpha*x - 2 * W @ f(x)"})
    usual = cascade.simulate(patches, "wc.x")["wc.x"]
    assert errors(doubled.simulate(patches, "wc.x")["wc.x"], usual).max() < 1e-4
    assert errors(stronger.simulate(patches, "wc.x")["wc.x"], usual).min() > 0.05


def test_the_interaction_can_be_switched_off(patches):
    model = neurospec.load("retina_v1_wc", set={"wc.equations": "dx/dt = e - alpha*x - 0 * W @ f(x)"})
    result = model.simulate(patches[:1], ["wc.x", "wc.e"])
    np.testing.assert_allclose(result["wc.x"][0, :1600], result["wc.e"][0, :1600] * 5 * 0.0479 / (4 * 0.136), rtol=1e-5)


def test_a_result_given_as_stimuli_is_simulated_afresh(cascade, patches):
    other = cascade.with_parameters({"dn.gamma": 0.7})
    stored = cascade.simulate(patches[:1, :33, :36], ["v1", "dn"])
    np.testing.assert_array_equal(other.simulate(stored, "dn")["dn"], other.simulate(patches[:1, :33, :36], "dn")["dn"])


def test_a_stiff_method_states_its_limit(cascade, patches):
    with pytest.raises(InputError, match="up to 2048 states"):
        cascade.simulate(patches[:1], "wc", backend="scipy", method="Radau")
