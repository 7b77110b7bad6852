from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurospec
from neurospec.analysis.calibration import calibrate
from neurospec.analysis.comparison import compare
from neurospec.errors import ConvergenceError, InputError, NumericalError, SpecError

SAMPLES = np.random.default_rng(0).uniform(0.5, 2, (40, 3))


def small(equations, parameters, more=""):
    return neurospec.loads(
        f'{more}\n[inputs.u]\nshape = [3]\n[nodes.target]\nequations = "out = sqrt(u) + 0.1*mean(u)"\n'
        f'[nodes.n]\nequations = """{equations}"""\n[nodes.n.parameters]\n{parameters}'
    )


def test_means_agree_with_the_oracle_and_the_response_uses_the_new_energy(patches, oracle):
    reference = oracle("retina_v1")
    found = calibrate(neurospec.load("retina_v1_wc", {"dn.gamma": 0.8}), patches).values
    r = neurospec.load("retina_v1_dn").simulate(patches, "v1", precision="double").arrays["v1"]
    scale = reference.per_scale(range(5))

    def means(values):
        return np.array([values[:, scale == k].mean() for k in range(5)])

    e = np.abs(r) ** 0.8
    rbar, ebar = reference.per_scale(means(np.abs(r))), reference.per_scale(means(e))
    response = 5 * rbar * e / (4 * ebar + ebar * reference.neighbourhood()(e / ebar))
    np.testing.assert_allclose(list(found.values()), [means(np.abs(r)), means(e), means(response)], rtol=2e-4)


def test_order_follows_need_and_not_the_file():
    model = small(
        "c = u - middle\nout = c / sqrt(variance) * top",
        'variance = { unit = [1], measure = "c**2" }\nmiddle = { unit = [0], measure = "u" }',
        'parameters.top = { value = 1, measure = "target" }',
    )
    found = calibrate(model, SAMPLES).values
    np.testing.assert_allclose(found["n.variance"], SAMPLES.var(axis=0), rtol=1e-4)
    np.testing.assert_allclose(found["top"], np.sqrt(SAMPLES).mean() + 0.1 * SAMPLES.mean(), rtol=1e-4)


def test_values_by_channel():
    model = neurospec.loads("""
        inputs.u = { shape = [2], channels = ["a", "b", "c"] }
        nodes.n = { equations = "out = u / m", parameters.m = { channel = [1, 1, 1], measure = "u" } }""")
    values = np.arange(1.0, 13).reshape(2, 3, 2)
    assert calibrate(model, values).values["n.m"].tolist() == values.mean(axis=(0, 2)).tolist()


def test_a_value_that_depends_on_itself_is_made_consistent():
    model = small("dx/dt = u - (1 + m)*x", 'm = { value = 1, measure = "x" }')
    root = (np.sqrt(1 + 4 * SAMPLES.mean()) - 1) / 2
    assert calibrate(model, SAMPLES).values["n.m"] == pytest.approx(root, rel=1e-3)
    with pytest.raises(ConvergenceError, match="depend on themselves"):
        calibrate(small("out = u / m", 'm = { value = 3, measure = "out" }'), SAMPLES)


def test_another_number_of_bands_is_calibrated(patches):
    found = calibrate(neurospec.load("retina_v1_wc_fitted", {"v1.pyramid.scales": 2}), patches).values
    assert [len(values) for values in found.values()] == [4, 4, 4, 10, 10, 10]


def test_a_parameter_that_an_edit_left_behind_is_left_alone():
    model = small("out = u / m", 'm = { value = 1, measure = "u" }\nold = { value = 1, measure = "gone" }')
    assert list(calibrate(model, SAMPLES).values) == ["n.m"]


@given(st.integers(0, 1000))
def test_a_fit_is_least_squares_on_the_drift(seed):
    u = np.random.default_rng(seed).uniform(0.5, 2, (12, 3))
    fit = 'unit = [0], fit = "x = target"'
    model = small("dx/dt = u - rate*x - theta", f'a = {{ {fit} }}\ntheta = {{ {fit} }}\nrate = "2*a"')
    found, x = calibrate(model, u).values, np.sqrt(u) + 0.1 * u.mean(axis=1, keepdims=True)
    expected = [np.linalg.lstsq(np.c_[2 * x[:, k], np.ones(12)], u[:, k])[0] for k in range(3)]
    np.testing.assert_allclose([found["n.a"], found["n.theta"]], np.transpose(expected), rtol=1e-4)


def test_a_static_node_can_be_fitted():
    fit = '{ value = 0, fit = "out = target" }'
    found = calibrate(small("out = a*sqrt(u) + b*mean(u)", f"a = {fit}\nb = {fit}"), SAMPLES).values
    assert [found["n.a"], found["n.b"]] == [1, 0.1]


FIT = '{ value = 1, fit = "x = target" }'


@pytest.mark.parametrize(
    ("equations", "parameters", "error", "message"),
    [
        ("out = u*a", "a = 1", InputError, "nothing to calibrate"),
        ("out = u*a", 'a = { value = 1, measure = "abs(targt)" }', SpecError, r"(?s)spec:9.*Did you mean 'target'"),
        ("out = u*a", 'a = { scale = [1], measure = "u" }', SpecError, "by scale, but this formula gives 3 units"),
        ("out = u*a", 'a = { value = 1, measure = "2" }', SpecError, "does not depend on the stimuli"),
        ("out = u*a", 'a = { value = 1, measure = "log(u - 1)" }', NumericalError, "log of a negative"),
        ("out = u/a", 'a = { value = 1, measure = "u > 9" }', InputError, "the model does not run"),
        ("out = u*a", 'a = { value = 1, measure = "u", fit = "out = u" }', SpecError, "at most one"),
        ("out = u*a", f"a = {FIT}", SpecError, "left side must be one of: out"),
        ("dx/dt = u - x**a", f"a = {FIT}", SpecError, "a cannot be fitted"),
        ("dx/dt = u - x - mean(a*x)", f"a = {FIT}", SpecError, "a cannot be fitted"),
        ("dx/dt = u - a*x - b*x", f"a = {FIT}\nb = {FIT}", InputError, "do not settle the fit"),
        ("dx/dt = u - a*x - y\ndy/dt = x - y\nout = x", f"a = {FIT}", SpecError, "state y should rest"),
        ("dx/dt = u - a*x - b", f'a = {FIT}\nb = {{ unit = [1], fit = "x = target" }}', SpecError, "same axis"),
        ("dx/dt = u - a*x", 'a = { value = 1, fit = "x = -target" }', InputError, "diverges"),
    ],
)
def test_mistakes_are_named(equations, parameters, error, message):
    with pytest.raises(error, match=message):
        calibrate(small(equations, parameters), SAMPLES)


def test_uniform_images_are_refused():
    with pytest.raises(InputError, match="uniform"):
        calibrate(neurospec.load("retina_v1_dn"), np.full((2, 40, 40), 0.3))


def test_the_fitted_mapping_points_to_its_template():
    with pytest.raises(SpecError, match="fitted_wilson_cowan"):
        neurospec.load("retina_v1_wc", {"wc.equivalent_to.mapping": "fitted"})


def test_the_shipped_fit_beats_the_null_on_other_scenes(shared):
    model, scenes = neurospec.load("retina_v1_wc_fitted"), sorted((shared / "data/vanhateren").iterdir())
    held_out = [scene for scene in scenes if Path(scene).name not in model.spec.layers[-1].text]
    assert len(held_out) == 4
    found = compare(model, model.stimuli(held_out, 100), stability_samples=0, compile=False)
    assert found.rows["retina_v1_wc_fitted:wc"].mismatch.mean < 0.6 * found.null.mean


def test_a_fresh_fit_beats_the_null_on_other_photographs():
    model, scenes = neurospec.load("retina_v1_wc_fitted"), neurospec.stimuli.find_scenes()
    fitted = calibrate(model, model.stimuli(scenes[::2], 100), only="wc").model
    found = compare(fitted, model.stimuli(scenes[1::2], 60), stability_samples=0, compile=False)
    assert found.rows["retina_v1_wc_fitted:wc"].mismatch.mean < found.null.mean
