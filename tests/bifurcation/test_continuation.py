"""Bifurcations, against closed forms and computations that share no code with the product."""

import json

import numpy as np
import pytest
from scipy.optimize import fsolve
from scipy.special import expit
from typer.testing import CliRunner

import neurospec
from neurospec import InputError, SpecError, continuation
from neurospec.cli.main import app

BRUSSELATOR = "X = x/a; Y = y/b; dx/dt = a*(2 - (p + 1)*X + X**2*Y); dy/dt = b*(p*X - X**2*Y)"
FITZHUGH_V = np.sqrt(1 - 0.064) * np.array([-1, 1])
CASES = {
    "lorenz": (
        "dx/dt = 10*(y - x); dy/dt = x*(p - z) - y; dz/dt = x*y - 8/3*z", (0, 30),
        [("branch", 1), ("hopf", 470 / 19), ("hopf", 470 / 19)],
    ),
    "fitzhugh-nagumo": (
        "dx/dt = x - x**3/3 - w + p; dw/dt = 0.08*(x + 0.7 - 0.8*w)", (2, 0),
        [("hopf", (v + 0.7) / 0.8 - v + v**3 / 3) for v in FITZHUGH_V],
    ),
    "badly scaled": (f"a = 1e-7; b = 1e6; {BRUSSELATOR}", (1, 8), [("hopf", 5)]),
    "stiff": ("dx/dt = 1e-4*(p*x - y - x**3); dy/dt = 1e-4*z; dz/dt = 1e4*(x - z)", (-1, 2), [("hopf", -1e-8)]),
    "close folds": ("dx/dt = p + 1e-3*x - x**3", (-1, 1), [("fold", way * 2 * (1e-3 / 3) ** 1.5) for way in (-1, 1)]),
    "close Hopf points behind a slow mode": (
        "m = 1e-8 - (p - 0.3)**2; dx/dt = m*x - y - x**3; dy/dt = x + m*y; dz/dt = -1e-3*z", (-1, 1),
        [("hopf", 0.2999), ("hopf", 0.3001)],
    ),
    "transcritical": ("dx/dt = p*x - x**2", (-1, 1), [("branch", 0)]),
    "imperfect pitchfork": ("dx/dt = p*x - x**3 + 1e-6", (-1, 1), [("fold", 3 * (1e-6 / 2) ** (2 / 3))]),
    "neutral saddle": ("dx/dt = y; dy/dt = x + p*y", (-1, 1), []),
    "small isola": ("dx/dt = 1e-6 - (x - 2)**2 - (p - 0.3)**2", (-1, 1), [("fold", 0.299), ("fold", 0.301)]),
    "folds at kinks": ("dx/dt = -x + min(relu(2*x + p), 1)", (-2, 1), [("fold", -1), ("fold", 0)]),
    "stability lost at a kink": ("dx/dt = -x + relu(3*x - 3*y + p); dy/dt = -y + relu(2*x)", (-1, 1), [("kink", 0)]),
}  # fmt: skip


def assert_found(diagram, expected):
    assert list(diagram.bifurcations.kind) == [kind for kind, _ in expected]
    np.testing.assert_allclose(diagram.bifurcations.value, [value for _, value in expected], rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_bifurcations_match_their_closed_forms(system, name):
    equations, span, expected = CASES[name]
    assert_found(continuation(system(equations), "n.p", span, starts=60, step=0.04), expected)


def test_the_command_locates_the_wilson_cowan_oscillators_bifurcations(tmp_path):
    def conditions(unknowns, kind):
        e, i, drive = unknowns
        up, down = expit(1.3 * (16 * e - 12 * i + drive - 4)), expit(2 * (15 * e - 3 * i - 3.7))
        rates = np.array([up - expit(-1.3 * 4), down - expit(-2 * 3.7)])
        gains = np.array([(1 - e) * 1.3 * up * (1 - up), (1 - i) * 2 * down * (1 - down)])
        jacobian = gains[:, None] * [[16, -12], [15, -3]] - np.diag(1 + rates)
        test = np.trace(jacobian) if kind == "hopf" else np.linalg.det(jacobian)
        return [*((1 - unknowns[:2]) * rates - unknowns[:2]), test]

    guesses = [("fold", [0.14, 0.03, 0.9]), ("fold", [0.05, 0, 1.1]), ("hopf", [0.25, 0.2, 1.9])]
    plot = tmp_path / "diagram.svg"
    arguments = "bifurcate wilson_cowan_oscillator --vary populations.P=0.6:2.4 --json --starts 40 --no-cycles"
    result = CliRunner().invoke(app, [*arguments.split(), "--plot", str(plot)], catch_exceptions=False)
    found = json.loads(result.output)["bifurcations"]
    assert [row["kind"] for row in found] == [kind for kind, _ in guesses] and plot.exists()
    expected = [fsolve(conditions, guess, kind, xtol=1e-12)[2] for kind, guess in guesses]
    np.testing.assert_allclose([row["value"] for row in found], expected, atol=1e-8)


def test_a_symmetric_ring_has_one_double_branch_point(one_node):
    ring = {"J": {"type": "matrix", "formula": "2*cos(2*pi*(i - j)/n)/n"}}
    model = one_node("dx/dt = -x + p * (J @ tanh(x + u))", (8,), operators=ring, p=1)
    diagram = continuation(model, "n.p", (0.5, 2), stimulus=np.zeros(8), starts=20)
    assert_found(diagram, [("branch", 1)])
    assert diagram.bifurcations.modes[0] == 2
    # Rest, and bumps centred on a unit and between two, of which only one kind is stable.
    assert sorted(branch.is_stable[-1] for branch in diagram.branches) == [False, False, True]


@pytest.mark.parametrize("where", ["a formula", "an operator", "an earlier node"])
def test_the_parameter_may_act_anywhere(where):
    gain = {"a formula": "square", "an operator": "mean(A @ one)", "an earlier node": "first"}[where]
    model = neurospec.loads(f"""
        parameters = {{ p = 1, square = "p**2", one = [1, 1] }}
        nodes.first.equations = "out = p**2"
        [nodes.n]
        equations = "dx/dt = {gain} - 2 - x**2"
        {'operators.A = { type = "matrix", formula = "p**2/n" }' * (where == "an operator")}
    """)
    assert_found(continuation(model, "p", (1, 2), step=0.1, starts=10), [("fold", np.sqrt(2))])


def test_a_large_field_is_followed_round_its_fold_without_the_matrix(one_node):
    pool = {"G": {"type": "gaussian", "sigma": 0.03}}
    model = one_node("dx/dt = p*u - x + G @ x**2", (21, 21), operators=pool, p=0)
    diagram = continuation(model, "n.p", (0, 1), stimulus=np.full((21, 21), 0.5))
    assert_found(diagram, [("fold", 0.5)])
    assert diagram.branches[0].ends == ("range", "stop_after")


def test_a_branch_that_ends_at_a_jump_says_so(system):
    diagram = continuation(system("dx/dt = p - x + (x > 0.5)"), "n.p", (-1, 1), starts=20)
    assert [branch.ends for branch in diagram.branches] == [("range", "lost"), ("lost", "range")]
    assert "could not be followed past n.p = 0.5" in diagram.notes[0] and diagram.bifurcations.empty


def test_cycles_have_their_exact_extent_and_period_even_where_rest_is_stable_too(system):
    model = system("r = x**2 + y**2; g = p + 2*r - r**2; dx/dt = g*x - 3*y; dy/dt = g*y + 3*x")
    cycles = continuation(model, "n.p", (-0.9, 3), starts=20, step=0.05).cycles
    assert cycles.values.min() < -0.8 and cycles.values.max() > 2.9
    radius = np.sqrt(1 + np.sqrt(1 + cycles.values))
    np.testing.assert_allclose([cycles.high["n.x"], -cycles.low["n.y"]], [radius, radius], rtol=2e-3)
    np.testing.assert_allclose(cycles.periods, 2 * np.pi / 3, rtol=1e-3)


@pytest.mark.parametrize(
    ("key", "span", "options", "error", "message"),
    [
        ("n.q", (0, 1), {}, SpecError, "no parameter 'q'"),
        ("n.a", (0, 1), {}, InputError, "not one number"),
        ("n.c", (0, 1), {}, InputError, "do not depend on n.c"),
        ("n.p", (1, 1), {}, InputError, "is empty"),
        ("n.p", (0, np.inf), {}, InputError, "two finite numbers"),
        ("n.p", (0, 1), {"within": {"z": (0, 1)}}, InputError, "does not name one state"),
        ("n.p", (0, 1), {"step": 0}, InputError, "share of the range"),
    ],
)
def test_mistakes_are_named(system, key, span, options, error, message):
    with pytest.raises(error, match=message):
        continuation(system("dx/dt = p - a*x; shown = c*x", a=[1, 2], c=1), key, span, **options)
