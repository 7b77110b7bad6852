"""Systems on which a plausible solver gives a wrong number or a false alarm, each against an independent answer."""

import numpy as np
import pytest
from scipy.optimize import brentq, fsolve

import neurospec
from neurospec import InputError, OscillationError
from neurospec.analysis.sweep import sweep


def steady(model, stimulus=None, **options):
    return model.simulate(stimulus, "n", **options).arrays["n"][0]


@pytest.mark.parametrize(("large", "copies"), [(1e4, 1), (1e9, 50)])
def test_a_large_unit_does_not_hide_a_small_one(one_node, backend, large, copies):
    model = one_node("dx/dt = u - x - k*x**3", (2 * copies,), k=[0, 1] * copies)
    np.testing.assert_allclose(steady(model, [large, 2] * copies, backend=backend), [large, 1] * copies, rtol=1e-4)


@pytest.mark.parametrize(("wall", "size"), [(1e4, 2), (1e7, 100)])
def test_a_steep_slope_does_not_hide_the_residual(one_node, backend, wall, size):
    model = one_node(f"dx/dt = u - x - 0.5*mean(x) - {wall}*relu(x - 1)", (size,))
    np.testing.assert_allclose(steady(model, np.ones(size), backend=backend), 2 / 3, rtol=1e-4)


@pytest.mark.parametrize(("place", "width"), [(100, 1e-3), (-7, 1e-5)])
def test_a_start_on_a_steep_step_is_left(one_node, backend, place, width):
    model = one_node(f"dx/dt = u - x - tanh((x - {place})/{width})", (), initial={"x": place})
    assert steady(model, [place + 5], backend=backend) == pytest.approx(place + 4, rel=1e-4)


@pytest.mark.parametrize(("width", "size"), [(0.05, 1), (1e-4, 1), (0.01, 80)])
def test_a_narrow_dip_in_the_drift_stops_the_state(one_node, backend, width, size):
    model = one_node(f"dx/dt = u - x - 5*exp(-((x - 100.7)/{width})**2)", (size,))
    expected = brentq(lambda x: 103 - x - 5 * np.exp(-(((x - 100.7) / width) ** 2)), 100, 100.7)
    np.testing.assert_allclose(steady(model, np.full(size, 103), backend=backend), expected, rtol=1e-6)


def test_a_narrow_notch_of_straight_lines_stops_the_state(one_node, backend):
    model = one_node("dx/dt = u - x - 5*relu(1 - abs(x - 40)/0.001)", ())
    assert steady(model, [42], backend=backend) == pytest.approx(40 - 3 / 5001, rel=1e-6)


def coder(dictionary, prior="abs(x)", beta=0.1):
    return neurospec.loads(f"""
    inputs.u.shape = [{len(dictionary)}]
    [nodes.n]
    use = "sparse_inference"
    inputs.image = "u"
    equations = "S(x) = {prior}"
    parameters = {{ beta = {beta}, sigma = 1 }}
    operators.Phi = {{ type = "matrix", values = {np.asarray(dictionary, float).tolist()} }}
    """)


CODES = [
    (np.eye(2), "relu(x) + 1e6*relu(-x)", [1, -1], [0.9, 0]),
    (np.eye(2), "1e9*relu(x) + relu(-x)", [1, -1], [0, -0.9]),
    (np.eye(2), "abs(x)", [1e7, 1], [1e7, 0.9]),
    ([[30, 0, 0], [0, 0, 0.3]], "abs(x)", [1, 1], [29.9 / 900, 0, 0.2 / 0.09]),
    ([[300, 300, 0], [0, 0, 0.3]], "abs(x)", [1, 1], [299.9 / 18e4, 299.9 / 18e4, 0.2 / 0.09]),  # twins share the work
]


@pytest.mark.parametrize(("dictionary", "prior", "signal", "expected"), CODES)
@pytest.mark.parametrize("compile", [False, True])
def test_a_sparse_code_is_right_at_mixed_scales(backend, compile, dictionary, prior, signal, expected):
    if backend != "numpy" and compile:
        pytest.skip("only the numpy backend has the choice")
    try:
        found = steady(coder(dictionary, prior), signal, backend=backend, compile=compile)
    except InputError as refusal:
        assert backend not in ("numpy", "jax") and "jumps at a kink" in str(refusal)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-3)


def fixed_point_of_the_oscillator(drive):
    def rate(v, slope, threshold):
        return 1 / (1 + np.exp(slope * (threshold - v))) - 1 / (1 + np.exp(slope * threshold))

    def drift(state):
        e, i = state
        return -e + (1 - e) * rate(16 * e - 12 * i + drive, 1.3, 4), -i + (1 - i) * rate(15 * e - 3 * i, 2, 3.7)

    return fsolve(drift, [0.25, 0.2], xtol=1e-12)[0]


def test_a_stable_focus_gets_its_steady_state(backend):
    model = neurospec.load("wilson_cowan_oscillator", set={"populations.P": 2.1})
    found = model.simulate(keep="populations", backend=backend)["populations"].item()
    assert found == pytest.approx(fixed_point_of_the_oscillator(2.1), rel=1e-6) == pytest.approx(0.26405, abs=1e-5)


def test_a_sweep_finds_where_the_oscillation_ends(tmp_path):
    drives = np.linspace(0.6, 2.4, 13)[[8, 9]]
    found = sweep("wilson_cowan_oscillator", {"populations.P": drives}, "mean", checkpoints=tmp_path)
    assert found["status"].values.tolist() == ["oscillates", "done"]
    assert found["mean"][-1] == pytest.approx(fixed_point_of_the_oscillator(1.95), rel=1e-6)


@pytest.mark.parametrize("size", [1, 40])
def test_a_spring_that_rings_for_thousands_of_cycles_settles(one_node, backend, size):
    model = one_node("dx/dt = y\ndy/dt = u - x - 2e-4*y\nout = x", (size,))
    drive = np.linspace(1, 2, size)
    np.testing.assert_allclose(steady(model, drive, backend=backend), drive, rtol=1e-6)


def test_a_spring_with_no_damping_oscillates(one_node, backend):
    with pytest.raises(OscillationError):
        steady(one_node("dx/dt = y\ndy/dt = u - x\nout = x", ()), [1.0], backend=backend)


def test_a_steady_decay_onto_a_small_cycle_is_an_oscillation(one_node):
    model = one_node("dx/dt = y\ndy/dt = -x - 0.02*y + 0.002*tanh(20*y)\nout = x", None, initial={"x": 1000})
    with pytest.raises(OscillationError):
        steady(model)


@pytest.mark.parametrize("start", [[1e5, 5], [1e12, 1e-6]])
def test_a_decay_beside_a_large_constant_is_no_oscillation(one_node, backend, start):
    found = steady(one_node("dx/dt = -k*x", None, initial={"x": start}, k=[0, 1]), backend=backend)
    assert found[0] == np.float32(start[0]) or found[0] == start[0]
    assert abs(found[1]) < 1e-9 * start[1]


@pytest.mark.parametrize("size", [64, 65, 500])
def test_a_unit_that_leaves_an_unstable_start_late_is_waited_for(one_node, backend, size):
    drive = np.r_[1e-9, np.ones(size - 1)]
    found = steady(one_node("dx/dt = u + 0.01*x - x**3", (size,)), drive, backend=backend)
    np.testing.assert_allclose(found[:2], [0.1, brentq(lambda x: 1 + 0.01 * x - x**3, 0, 2)], rtol=1e-5)


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("(301 < t < 302)", 1),
        ("(t > 301.2) * (t <= 301.2001) * 1e4", 1),
        ("exp(-((t - 301.3)/0.002)**2) / 0.002", np.sqrt(np.pi)),
        ("100*(sigmoid(1e4*(t - 301.3)) - sigmoid(1e4*(t - 301.31)))", 1),
        ("relu(1 - abs(t - 301.3)/0.01) / 0.01", 1),
        ("(cos((t - 301.3)/200) > 1 - 1e-10) * 100", 4e4 * np.arccos(1 - 1e-10)),
    ],
)
def test_a_brief_input_is_not_stepped_over(one_node, backend, pulse, area):
    model = one_node(f"dx/dt = u*{pulse} - x/1000", ())
    course = model.simulate([1.0], "n", time=[305, 1000], backend=backend)["n"][0]
    np.testing.assert_allclose(course, area * np.exp((301.4 - np.array([305, 1000])) / 1000), rtol=1e-3)


def test_each_unit_may_switch_at_a_time_of_its_own(one_node, backend):
    onsets = np.array([[10.3, 500.7, 777.7], [3.1, 3.2, 998.5]])
    course = one_node("dx/dt = u < t < u + 0.25").simulate(onsets, "n", time=[1000], backend=backend)["n"]
    np.testing.assert_allclose(course, 0.25, rtol=1e-3)


def test_a_jump_in_time_does_not_stall_the_integrator(one_node, backend):
    course = one_node("dx/dt = 300 < t < 301", None).simulate(time=1000, backend=backend)["n"][0]
    np.testing.assert_allclose(course[[60, 61, 200]], [0, 1, 1], atol=1e-6)


@pytest.mark.parametrize("end", [20, 1000])
def test_an_overshoot_is_not_blamed_on_the_equation(one_node, backend, end):
    model = one_node("dx/dt = -x\ndy/dt = x**0.5 - y\nout = y", None, initial={"x": 1})
    times = np.linspace(0, end, 201)
    expected = 2 * (np.exp(-times / 2) - np.exp(-times))
    np.testing.assert_allclose(steady(model, time=end, backend=backend), expected, atol=1e-6)
    assert abs(steady(model, backend=backend)) < 1e-9


@pytest.mark.parametrize("backend", ["numpy", "jax"])
@pytest.mark.parametrize("size", [3, 3000])
def test_a_stiff_network_settles_and_has_a_time_course_at_any_size(one_node, backend, size):
    pytest.importorskip(f"neurospec_{backend}")
    model = one_node("1e-7*dx/dt = y - x - 0.5*mean(x)\ndy/dt = u - y - 0.5*mean(y)\nout = x", (size,))
    drive = np.linspace(1, 3, size)
    final = drive - 2 + 2 / 1.5**2
    options = {"backend": backend, "precision": "double"}
    np.testing.assert_allclose(steady(model, drive, **options), final, atol=1e-6)
    early = (drive - 2) * (1 - np.exp(-1)) + 2 / 1.5**2 * (1 - np.exp(-1.5))
    np.testing.assert_allclose(steady(model, drive, time=[1.0], **options)[0], early, atol=1e-4)


@pytest.mark.parametrize("time", [None, 100])
def test_chatter_across_a_jump_is_named_long_before_the_step_limit(one_node, time):
    with pytest.raises(neurospec.ConvergenceError, match=r"chatters.*after \d{1,4} steps"):
        steady(one_node("dx/dt = u - x - 2*(mean(x) > 0.5)"), [1, 1.1, 0.9], time=time)


@pytest.mark.parametrize(
    ("well", "drive", "expected"), [("40*x**2*exp(-2*x)", 6, 0.80894), ("8*x**8/(1 + x**16)", 4.6, 0.94735)]
)
def test_long_steps_do_not_jump_a_well(one_node, well, drive, expected):
    for term in (well, f"mean({well})"):
        found = steady(one_node(f"dx/dt = u - x - {term}", (65,)), np.full(65, drive))
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_suppressed_unit_recovers_from_next_to_nothing(one_node, backend):
    model = one_node("dx/dt = x*(y - 0.5 - x)\n1000*dy/dt = u - y\nout = x", (), initial={"x": 0.1})
    assert steady(model, [1.0], backend=backend) == pytest.approx(0.5, rel=1e-6)
    dip = one_node("dx/dt = x*(t - 20)/5", None, initial={"x": 1})
    assert steady(dip, time=[40], backend=backend) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize(("pulse", "area"), [("exp(-(c - 301)**2)", np.sqrt(np.pi)), ("(301 < c < 302)", 1)])
def test_a_pulse_that_a_state_gives_is_seen(one_node, backend, pulse, area):
    model = one_node(f"dc/dt = 1\ndx/dt = u*{pulse}\nout = x", ())
    assert steady(model, [1.0], time=[1000], backend=backend) == pytest.approx(area, rel=1e-4)


@pytest.mark.parametrize(
    ("drift", "expected"),
    [
        ("1000*u*(301.3 < t < 301.301)", 1),
        ("u*2**(-((t - 301.3)/0.01)**2)", 0.01 * np.sqrt(np.pi / np.log(2))),
        ("u*relu(t - 993) - x", 6 + np.exp(-7)),
    ],
)
def test_a_large_system_places_its_inputs_as_closely_as_a_small_one(one_node, backend, drift, expected):
    found = steady(one_node(f"dx/dt = {drift}", (65,)), np.ones(65), time=[1000], backend=backend)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_fast_unit_follows_a_late_pulse(one_node, backend):
    model = one_node("1e-5*dx/dt = u*(301 < t < 302) - x\ndy/dt = x\nout = y", ())
    assert steady(model, [1.0], time=[1000], backend=backend) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize(("gate", "tau", "expected"), [("relu(a - 0.5)", 300, 0.5), ("(a > 0.5)", 1, 1)])
def test_a_unit_may_wait_at_zero_for_a_threshold(one_node, backend, gate, tau, expected):
    model = one_node(f"dx/dt = {gate} - x\n{tau}*da/dt = u - a\nout = x", ())
    assert steady(model, [1.0], backend=backend) == pytest.approx(expected, rel=1e-6)
