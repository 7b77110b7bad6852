import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import expit

import neurospec
from neurospec.errors import ConvergenceError, SpecError
from neurospec.spec.library import shipped_specs

INTERACTIONS = [name for name, path in shipped_specs().items() if path.parent.name == "interactions"]


@pytest.mark.parametrize("name", INTERACTIONS)
def test_an_interaction_settles_on_real_flat_and_black_patches(name, patches):
    model = neurospec.load(name)
    assert list(model.spec.document.nodes)[-1] == "interaction"
    assert list(model.graph.wiring.predecessors("interaction")) == ["v1"]
    stimuli = np.r_[patches[:2], np.full((1, 40, 40), 0.4), np.zeros((1, 40, 40))]
    result = model.simulate(stimuli, ["v1", "interaction"], compile=False)
    r, out = result.arrays["v1"], result.arrays["interaction"]
    assert np.mean(np.sign(out[:2]) == np.sign(r[:2])) > 0.85
    assert np.abs(out[2:]).max() < 1e-3 * np.abs(out[:2]).max()
    # A flat patch drives the network with rounding error, so its count wanders. It must only not stall.
    assert all((report["steps"] < [200, 200, 1000, 1000]).all() for report in result.reports.values())


@pytest.mark.parametrize(("precision", "tolerance"), [("single", 1e-5), ("double", 1e-10)])
def test_shunting_is_normalisation(patches, precision, tolerance):
    result = neurospec.load("shunting").simulate(patches, ["dn", "interaction"], precision=precision, compile=False)
    np.testing.assert_allclose(result.arrays["interaction"], result.arrays["dn"], rtol=tolerance)


def test_shunting_is_normalisation_when_followed_in_time(patches):
    model = neurospec.load("shunting")
    result = model.simulate(patches[:1], ["dn", "interaction"], method="adaptive", precision="double", compile=False)
    np.testing.assert_allclose(result.arrays["interaction"], result.arrays["dn"], rtol=1e-7)


def test_the_orientation_only_kernel_reaches_one_place_and_scale(patches):
    model = neurospec.load("orientation_only")
    result = model.simulate(patches[:1], ["v1", "interaction"], precision="double")
    unit, pushed = 8000 + 210, result.arrays["v1"].copy()
    pushed[0, unit] *= 3
    change = model.simulate({"v1": pushed}, "interaction", precision="double").arrays["interaction"]
    moved = np.flatnonzero(np.abs(change - result.arrays["interaction"])[0] > 1e-7)
    assert moved.tolist() == [unit + 400 * orientation for orientation in range(4)]


@pytest.mark.parametrize("name", ["excitatory_inhibitory", "supralinear", "recurrent_normalisation"])
def test_a_steady_state_balances_equations_written_by_hand(name, patches, oracle):
    reference = oracle("retina_v1")
    pool, model = reference.neighbourhood(), neurospec.load(name)
    states = [f"interaction.{state}" for state in model.graph.nodes["interaction"].states]
    arrays = model.simulate(patches[:1], ["v1", *states], compile=False).arrays
    drive, first, last = np.abs(arrays["v1"]) ** 0.6 / reference.MEAN_ENERGY, arrays[states[0]], arrays[states[-1]]
    if name == "recurrent_normalisation":
        expected = [5 * drive / (4 + pool(first))]
    elif name == "supralinear":
        inputs = drive + pool(first - last), drive + pool(1.25 * first - 0.75 * last)
        expected = [0.5 * np.maximum(v, 0) ** 2 for v in inputs]
    else:
        rates = (expit(v - 1) - expit(-1) for v in (drive + pool(1.5 * first - 3 * last), pool(4 * first - last)))
        expected = [rate / (1 + rate) for rate in rates]
    for state, values in zip(states, expected, strict=True):
        np.testing.assert_allclose(arrays[state], values, rtol=1e-3, atol=1e-4)


def test_the_published_gains_agree_with_the_formula_written_by_hand(patches, oracle):
    reference = oracle("retina_v1")
    arrays = neurospec.load("retina_v1_published").simulate(patches[:2], ["v1", "dn"], precision="double").arrays
    left, right, b = map(
        reference.per_scale, ([50, 50, 0.1, 0.05, 0.01], [50, 50, 0.1, 0.05, 0.001], [0.15, 0.15, 0.2, 0.5, 0.16])
    )

    def divisor(energy):
        return b + left * reference.neighbourhood(0.02)(right * energy)

    e, mean = np.abs(arrays["v1"]) ** 0.6, reference.MEAN_ENERGY[None]
    expected = np.sign(arrays["v1"]) * reference.MEAN_AMPLITUDE * divisor(mean) / mean * e / divisor(e)
    np.testing.assert_allclose(arrays["dn"], expected, rtol=1e-8)


def test_replacing_a_formula_may_leave_a_parameter_behind_but_not_set_it():
    assert "dn.b" in neurospec.load("retina_v1_dn", {"dn.b": 1, "dn.k": 1}).parameters
    with pytest.raises(SpecError, match="Nothing in 'dn' uses 'beta'"):
        neurospec.load("retina_v1_published", {"dn.beta": 2})


def test_terms_that_cancel_inside_a_function_do_not_stop_a_network_from_settling():
    model = neurospec.loads('''
        inputs.u.shape = [1]
        nodes.n.equations = """
        dx/dt = -x + S(u - y)
        dy/dt = -y + S(x)
        out = x
        S(v) = sigmoid(v - 1) - sigmoid(-1)
        """''')
    slope = expit(1) * expit(-1)
    found = model.simulate([[1e-12], [1e-3]], "n", precision="double").arrays["n"][:, 0]
    np.testing.assert_allclose(found, [0, 1e-3 * slope / (1 + slope**2)], rtol=1e-3, atol=1e-9)


def test_the_oscillator_follows_its_limit_cycle():
    def shifted(v, slope, threshold):
        return expit(slope * (v - threshold)) - expit(-slope * threshold)

    def drift(_, state):
        e, i = state
        return (
            np.array(
                [-e + (1 - e) * shifted(16 * e - 12 * i + 1.25, 1.3, 4), -i + (1 - i) * shifted(15 * e - 3 * i, 2, 3.7)]
            )
            / 8
        )

    result = neurospec.load("wilson_cowan_oscillator").simulate(time=200)
    expected = solve_ivp(drift, (0, 200), [0, 0], t_eval=result.times, rtol=1e-10, atol=1e-12).y
    np.testing.assert_allclose([result.arrays[f"populations.{s}"][0] for s in "EI"], expected, atol=1e-5)
    assert np.ptp(expected[0, 150:]) > 0.15


def test_the_oscillator_has_a_steady_state_only_with_weak_drive():
    with pytest.raises(ConvergenceError, match="oscillates"):
        neurospec.load("wilson_cowan_oscillator").simulate()
    assert 0 < neurospec.load("wilson_cowan_oscillator", {"populations.P": 0.5}).simulate().arrays["populations"] < 0.05


def test_the_ring_sharpens_its_input_and_sweeps_to_the_new_orientation():
    rates = neurospec.load("ring_model").simulate(time=[199, 240, 800]).arrays["ring"][0]
    before, during, after = 2 * rates.argmax(axis=1)
    assert (before, after) == (60, 120)
    assert 70 < during < 110
    assert np.mean(rates[-1] > 1e-3) < 0.5  # the input alone is above threshold at every orientation
