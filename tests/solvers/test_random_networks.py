"""Random networks against a tight `solve_ivp`. None may end in the wrong state, or be said to oscillate."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import neurospec

UNITS = 4
ACTIVITIES = {
    "relu(u)": lambda u: np.maximum(u, 0),
    "tanh(u)": np.tanh,
    "sigmoid(30*(u - 0.5))": lambda u: (1 + np.tanh(15 * (u - 0.5))) / 2,
}


def reached(activity, weights, drive, tau, strength, start):
    """Where each network goes, in units of its own scale. They are integrated as one system, for speed."""

    def drift(_, flat):
        x = flat.reshape(drive.shape)
        return ((drive - x - strength * (activity(x) @ weights.T)) / tau).ravel()

    band = {"lband": UNITS - 1, "uband": UNITS - 1}
    end = solve_ivp(drift, (0, 1e4), start.ravel(), "LSODA", [1e4], rtol=1e-9, atol=1e-11, **band).y[:, 0]
    assert np.abs(drift(0, end)).max() < 1e-7
    return end.reshape(drive.shape)


def networks(activity, count, seed):
    """Symmetric inhibition, so that every path settles. A third are weak contests, and a third are near ties."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.4, 0.6, (UNITS, UNITS)) * (1 - np.eye(UNITS))
    weights, kind = weights + weights.T, np.arange(count)[:, None] % 3
    strength = np.where(kind == 0, rng.uniform(1.0, 1.3, (count, 1)), rng.uniform(1.5, 4, (count, 1)))
    tau = np.exp(rng.uniform(-1.5, 1.5, (count, UNITS)) * rng.choice([0.05, 1], (count, 1)))
    drive, start = rng.uniform(0.8, 1.2, (count, UNITS)), rng.normal(0, 0.3, (count, UNITS)) * (kind == 1)
    ties = kind[:, 0] == 2
    low, high = np.full(ties.sum(), 0.0), np.full(ties.sum(), 4.0)
    for _ in range(12):  # the drive at which the first unit starts to win, to 0.1%
        drive[ties, 0] = (low + high) / 2
        wins = reached(activity, weights, drive[ties], tau[ties], strength[ties], start[ties]).argmax(axis=1) == 0
        low, high = np.where(wins, low, drive[ties, 0]), np.where(wins, drive[ties, 0], high)
    return weights, drive, tau, strength + 0 * drive, start


def model_of(activity, size, coupling, operators=""):
    inputs = "".join(f"inputs.{name}.shape = [{size}]\n" for name in ("drive", "tau", "strength", "start", "scale"))
    return neurospec.loads(f"""{inputs}
    [nodes.n]
    equations = '''
    f(u) = {activity}
    tau * dx/dt = drive - x - strength * scale * ({coupling})
    '''
    initial.x = "start"
    {operators}
    """)


@pytest.mark.parametrize("activity", ACTIVITIES)
def test_small_networks_at_any_scale(activity):
    weights, drive, tau, strength, start = networks(ACTIVITIES[activity], 180, seed=len(activity))
    scale = 10 ** np.random.default_rng(0).uniform(-6, 6, (len(drive), 1)) + 0 * drive
    model = model_of(
        activity, UNITS, "W @ f(x/scale)", f"operators.W = {{type = 'matrix', values = {weights.tolist()}}}"
    )
    given = {"drive": scale * drive, "tau": tau, "strength": strength, "start": scale * start, "scale": scale}
    found = model.simulate(given, "n").arrays["n"]
    expected = reached(ACTIVITIES[activity], weights, drive, tau, strength, start)
    assert len(np.unique(expected.argmax(axis=1))) > 2 and (expected.argmax(axis=1) != drive.argmax(axis=1)).any()
    np.testing.assert_allclose(found / scale, expected, atol=1e-4)


@pytest.mark.parametrize(("activity", "quiet_scale"), [("relu(u)", 1e6), ("sigmoid(30*(u - 0.5))", 1.0)])
def test_a_small_group_among_thousands_of_quiet_units(activity, quiet_scale):
    _, drive, tau, strength, start = networks(ACTIVITIES[activity], 6, seed=3)
    rng, quiet = np.random.default_rng(1), (len(drive), 2000)
    given = {
        "drive": np.c_[drive, quiet_scale * rng.uniform(0.5, 2, quiet)],
        "tau": np.c_[tau, np.exp(rng.uniform(-1, 3, quiet))],
        "strength": np.c_[strength, np.zeros(quiet)],
        "start": np.c_[start, np.zeros(quiet)],
        "scale": np.c_[1 + 0 * drive, np.zeros(quiet)],  # here it marks the group
    }
    found = model_of(activity, UNITS + 2000, "sum(scale*f(x)) - f(x)").simulate(given, "n").arrays["n"]
    expected = reached(ACTIVITIES[activity], 1 - np.eye(UNITS), drive, tau, strength, start)
    np.testing.assert_allclose(found[:, :UNITS], expected, atol=1e-4)
    np.testing.assert_allclose(found[:, UNITS:], given["drive"][:, UNITS:], rtol=1e-4)
