"""One-line edits of the Wilson-Cowan network keep its derived values, and settle where plain integration does."""

import json

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from typer.testing import CliRunner

import neurospec
from neurospec import SpecError
from neurospec.cli.main import app
from neurospec.solvers.exponential import ExponentialIntegrator
from neurospec.solvers.policy import Policy
from neurospec.solvers.settling import Settling
from neurospec.spec.library import shipped_specs

# Each is also read as Python, with the reference's own numbers.
EDITS = {
    "dx/dt = -alpha*x + relu(e - W @ f(x))": "-alpha*x + relu(e - W(f(x)))",
    "dx/dt = -alpha*x + f(e - W @ x)": "-alpha*x + f(e - W(x))",
    "dx/dt = e/(1 + W @ f(x)) - alpha*x": "e/(1 + W(f(x))) - alpha*x",
    "dx/dt = (1 - x/(50*xhat))*e - alpha*x - W @ f(x)": "(1 - x/(50*xhat))*e - alpha*x - W(f(x))",
    "dx/dt = e - alpha*x*(1 + W @ f(x))": "e - alpha*x*(1 + W(f(x)))",
    "dx/dt = e - alpha*x - g*(x/xhat)*(W @ f(x))": "e - alpha*x - 0.5*(x/xhat)*W(f(x))",
    "dx/dt = e - alpha*x - tanh(W @ f(x))": "e - alpha*x - tanh(W(f(x)))",
    "dx/dt = e - alpha*x - W @ f(x) - 0.3*a\n10*da/dt = x - a": "e - alpha*x - W(f(x)) - 0.3*y, (x - y)/10",
    "dx/dt = e - alpha*x - W @ y\n0.5*dy/dt = f(x) - y": "e - alpha*x - W(y), 2*(f(x) - y)",
}
STIFF = "dx/dt = e - alpha*x - W @ tanh(x)"


def edited(equations, **more):
    return neurospec.load("retina_v1_wc", set={"wc.equations": equations} | more)


@pytest.fixture(scope="module")
def v1():
    model = neurospec.load("retina_v1_wc")
    return model.simulate(model.stimuli(count=1, seed=5), "v1", precision="double").arrays["v1"]


@pytest.fixture(scope="module")
def names(plain_cascade, v1):
    o = plain_cascade
    return {
        "e": abs(v1) ** 0.6,
        "alpha": o.ALPHA,
        "xhat": o.MEAN_RESPONSE,
        "f": o.saturation,
        "W": lambda activity: o.W_LEFT * o.neighbourhood()(o.W_RIGHT * activity),
        "relu": lambda u: np.maximum(u, 0),
        "tanh": np.tanh,
    }


@pytest.fixture(scope="module", params=EDITS)
def edit(request, names):
    """The equations, and the state that they reach."""
    code, e = compile(EDITS[request.param], "edit", "eval"), names["e"]

    def drift(_, flat):
        x, y = flat.reshape(2, 1, -1)
        change = eval(code, names | {"x": x, "y": y})
        return np.ravel(change if isinstance(change, tuple) else [change, 0 * y])

    end = 150 if "10*" in request.param else 60
    return request.param, solve_ivp(drift, (0, end), np.r_[e[0], 0 * e[0]], rtol=1e-6, atol=1e-9).y[: e.size, -1]


def test_an_edit_settles_where_the_plain_equations_do(edit, v1, backend, monkeypatch):
    equations, expected = edit
    if backend == "scipy":
        options = {"tolerance": 1e-4}
    else:  # and does so without falling back on close integration
        options = {"compile": False}
        monkeypatch.setattr(Settling, "init", None)
    found = edited(equations).simulate({"v1": v1}, "wc.x", backend=backend, **options).arrays["wc.x"][0]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_the_stiff_edit_settles(v1, names):
    x = edited(STIFF).simulate({"v1": v1}, "wc.x", precision="double").arrays["wc.x"]
    slope_ratio = 0.5 * np.cosh(names["xhat"]) ** 2  # of the two saturations at the mean response
    balance = names["alpha"] * x + names["W"](slope_ratio * np.tanh(x))
    np.testing.assert_allclose(balance, names["e"], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["excitatory_inhibitory", "supralinear", "recurrent_normalisation"])
def test_shipped_interactions_are_followed_loosely_to_the_same_state(name, v1):
    model = neurospec.load(name)
    state = f"interaction.{model.graph.nodes['interaction'].states[0]}"
    run = model.stream({"v1": v1}, state)
    assert isinstance(
        next(Policy(run.settings).for_steady_state(run.plan.stages[-1].bound.dynamics))[0], ExponentialIntegrator
    )
    loose, close = run.result(), model.simulate({"v1": v1}, state, method="adaptive", tolerance=1e-6)
    assert loose.reports["interaction"]["steps"] < 40
    np.testing.assert_allclose(loose[state], close[state], rtol=2e-4, atol=2e-5)


RECTIFIED = "dx/dt = -alpha*x + relu(e - W @ f(x))"
PIXELS = np.array([[0.2, 0.3, 0.5], [0.9, 0.1, 0.4]])
SMALL = """
extends = "three_pixel"
[nodes.net]
use = "wilson_cowan"
inputs.r = "frequency"
equivalent_to.node = "dn"
parameters.xhat = [1.12, 0.02, 0.01]
"""


def respond(model):
    return model.simulate(PIXELS, "net", precision="double").arrays["net"]


def test_an_edit_keeps_the_values_of_its_latest_base_that_had_the_form():
    other_saturation = neurospec.loads(SMALL, set={"net.equations": "f(x) = tanh(x)"})
    same_drift = other_saturation.with_parameters({"net.equations": "dx/dt = -alpha*x + max(e - W @ f(x), -1e9)"})
    assert same_drift.graph.derivations["net"].is_inherited
    np.testing.assert_allclose(respond(same_drift), respond(other_saturation), rtol=1e-8)


def test_inherited_values_follow_the_normalisation_and_survive_saving():
    model = neurospec.loads(SMALL + f"equations = '{RECTIFIED}'")
    changed = model.with_parameters({"dn.gamma": 0.5})
    assert not np.allclose(respond(changed), respond(model), rtol=1e-3)
    np.testing.assert_array_equal(respond(neurospec.loads(changed.to_toml())), respond(changed))


def test_the_shipped_file_and_a_whole_copy_can_be_edited_in_place(tmp_path, v1):
    expected = edited(RECTIFIED).simulate({"v1": v1}, "wc")["wc"]
    own = shipped_specs()["retina_v1_wc"].read_text() + f"equations = '{RECTIFIED}'\n"
    CliRunner().invoke(app, ["new", str(tmp_path / "whole.toml"), "--whole"])
    whole = (tmp_path / "whole.toml").read_text().replace("dx/dt = e - alpha*x - W @ f(x)", RECTIFIED, 1)
    for text in (own, whole):
        np.testing.assert_array_equal(neurospec.loads(text).simulate({"v1": v1}, "wc")["wc"], expected)


def test_a_misspelt_name_in_an_edit_is_pointed_at():
    with pytest.raises(SpecError, match=r"Unknown name 'alpah'. Did you mean 'alpha'"):
        edited("dx/dt = -alpah*x + relu(e - W @ f(x))")


@pytest.mark.parametrize("command", ["check", "derive"])
def test_the_commands_say_where_values_came_from_and_which_are_absurd(command):
    def printed(equations, *more):
        return CliRunner().invoke(app, [command, "retina_v1_wc", "--set", f"wc.equations={equations}", *more]).output

    assert "base's equations" in printed(RECTIFIED) and "absurd" not in printed(RECTIFIED)
    assert "own equations" in printed(STIFF) and "wc.W is absurd" in printed(STIFF)
    values = {row["name"]: row for row in json.loads(printed(RECTIFIED, "--json"))["derived"]}
    assert (values["wc.gamma"]["least"], values["wc.alpha"]["most"]) == pytest.approx((0.6, 4 * 0.136 / 5 / 0.0479))
