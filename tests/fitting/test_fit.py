"""Each objective has a problem whose answer is known."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from typer.testing import CliRunner

import neurospec
from neurospec.analysis.fitting import Efficiency, Match, Opinions, fit
from neurospec.analysis.fitting.parameters import Coordinates, free_parameters
from neurospec.analysis.fitting.procedure import _minimise
from neurospec.analysis.quality import measure_pairs
from neurospec.cli.main import app
from neurospec.engine.backend import find_backend
from neurospec.errors import InputError

pytest.importorskip("neurospec_jax", reason="needs the jax extra")

POOLS = """# Two pools.
samples_per_degree = 1
[inputs.image]
shape = [8, 8]
[nodes.teacher]
equations = "out = 3 * pool @ image"
operators.pool = { type = "gaussian", sigma = 1.5 }
[nodes.pupil]
equations = "out = gain * pool @ image"
parameters = { gain = 1, idle = "2 * gain" }  # a guess
operators.pool = { type = "gaussian", sigma = 0.7 }
"""
NETWORK = """
[inputs.u]
shape = [2]
[nodes.early]
equations = "out = gain * u"
parameters.gain = 1
[nodes.n]
equations = '''
dx/dt = early - x - w * W @ x
out = x
'''
parameters.w = 0.1
operators.W = { type = "matrix", values = [[0, 0], [1, 0]] }
"""


def correlated(count):
    first, noise = np.random.default_rng(0).normal(size=(2, count))
    return np.c_[first, 0.8 * first + 0.6 * noise]


@pytest.mark.optimised
def test_the_command_recovers_a_width_and_writes_a_spec(tmp_path):
    (spec := tmp_path / "pools.toml").write_text(POOLS)
    words = f"fit {spec} white_noise --node pupil --match teacher --free pupil.gain,pupil.pool.sigma=0.1:5 --json"
    result = CliRunner().invoke(app, [*words.split(), "--out", str(tmp_path / "fitted.toml")], catch_exceptions=False)
    report, written = json.loads(result.stdout), neurospec.load(tmp_path / "fitted.toml").parameters
    assert (written["pupil.gain"], written["pupil.pool.sigma"]) == pytest.approx((3, 1.5), 1e-3)
    assert report["parameters"]["pupil.gain"] == {"before": 1, "after": written["pupil.gain"]}
    assert report["verdict"] == "better" and report["measures"]["mismatch, %"]["held out"]["after"] < 1e-4
    assert "# a guess" in (tmp_path / "fitted.toml").read_text() and spec.read_text() == POOLS


def test_efficient_inhibition_is_the_regression_and_removes_the_mutual_information():
    found = fit(neurospec.loads(NETWORK), "n.w", Efficiency("n", correlated(8000)))
    assert (
        found.after["n.w"] == pytest.approx(0.8, abs=0.03) and found.ending == "converged" and found.verdict == "better"
    )
    assert found.measures["ΔT, bits"]["held out"].after == pytest.approx(-np.log2(0.6), abs=0.05)


def test_the_smooth_loss_of_a_large_node_follows_the_exact_determinant():
    model = neurospec.loads("""
        samples_per_degree = 1
        [inputs.r]
        shape = [16, 16]
        [nodes.n]
        equations = "out = r / (b + pool @ abs(r))"
        parameters.b = 0.05
        operators.pool = { type = "gaussian", sigma = 1 }
    """)
    objective = Efficiency("n", np.random.default_rng(0).laplace(size=(200, 16, 16)))
    loss = objective.prepare(model, ["n.pool.sigma"], 0.5, 0)
    vars(loss)["overall"] = lambda xp, responses: 0.0
    value, slopes = find_backend("jax").differentiate(loss, "single")({"n.pool.sigma": 0.5})
    training = objective.samples.of("training")
    below, above = (model.with_parameters({"n.pool.sigma": s}).log_det("n", training).mean() for s in (0.495, 0.505))
    assert -value == pytest.approx((below + above) / 2, rel=0.025)  # the probes' noise is under 1%
    assert -slopes["n.pool.sigma"] == pytest.approx((above - below) / 0.01, rel=0.03)


def test_scores_made_by_a_known_observer_give_its_width_back(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for picture in range(4):
        reference = rng.uniform(80, 170, (16, 16))
        Image.fromarray(reference.astype(np.uint8)).save(tmp_path / f"{picture}.png")
        for k in range(6):
            noise = gaussian_filter(rng.normal(size=(16, 16)), 0.4 * k)
            distorted = reference + rng.uniform(5, 15) * noise / noise.std()
            Image.fromarray(distorted.astype(np.uint8)).save(tmp_path / f"{picture}_{k}.png")
            rows.append(f"{picture}.png,{picture}_{k}.png")
    model, scores = neurospec.loads(POOLS), tmp_path / "scores.csv"

    def write(values):
        scores.write_text("\n".join(["reference,distorted,mos", *map("{},{}".format, rows, values)]))

    write(range(len(rows)))
    write(100 - measure_pairs(model, scores, "teacher").measures["teacher"])
    found = fit(model, "pupil.pool.sigma", Opinions("pupil", scores))
    assert found.after["pupil.pool.sigma"] == pytest.approx(1.5, 0.02)
    assert found.measures["Pearson"]["held out"].after > 0.999 > found.measures["Pearson"]["held out"].before > 0
    assert found.data["held out"] == "12 pairs from 2 of the 4 references"


def test_held_out_scenes_never_reach_the_loss():
    model = neurospec.loads(POOLS)
    stimuli = model.stimuli(count=70)
    objective = Match("pupil", "teacher", stimuli)
    seen = objective.prepare(model, ["pupil.gain"], 0.5, 0).given["image"].reshape(-1, 8, 8)
    held_scenes = np.unique(stimuli.origin.scene[objective.split.is_held])
    assert 0 < len(seen) < 70
    np.testing.assert_array_equal(seen, stimuli.array()[~np.isin(stimuli.origin.scene, held_scenes)])


def test_the_search_backs_off_where_the_model_fails_and_reports_bounds():
    def loss(values):
        x = np.log(values["n.w"] / 0.1)
        return (np.nan if x > 0.6 else (x - 0.4) ** 2), {"n.w": 2 * (x - 0.4) / values["n.w"]}

    for bounds, answer, held in ((None, 0.1 * np.exp(0.4), []), ((0.05, 0.12), 0.12, ["n.w"])):
        coordinates = Coordinates(*free_parameters(neurospec.loads(NETWORK), {"n.w": bounds}))
        vector, _, ending = _minimise(loss, coordinates, 50, lambda _: None)
        assert ending == "converged" and coordinates.values(vector)["n.w"] == pytest.approx(answer, 1e-3)
        assert coordinates.at_bounds(vector) == held

    def downhill(values):
        return (-values["n.w"] if values["n.w"] < 0.2 else np.nan), {"n.w": np.array(-1.0)}

    coordinates = Coordinates(*free_parameters(neurospec.loads(NETWORK), "n.w"))
    vector, _, ending = _minimise(downhill, coordinates, 50, lambda _: None)
    assert ending == "blocked" and 0.15 < coordinates.values(vector)["n.w"] < 0.2


@pytest.mark.parametrize(
    ("spec", "free", "objective", "options", "words"),
    [
        (POOLS, "pupil.gian", Match("pupil", "teacher", None), {}, "Did you mean 'pupil.gain'"),
        (POOLS, "pupil.idle", Match("pupil", "teacher", None), {}, "is a formula"),
        (POOLS, [], Match("pupil", "teacher", None), {}, "This model has: .*pupil.gain"),
        (POOLS, {"pupil.gain": (2, 3)}, Match("pupil", "teacher", None), {}, "either side"),
        (POOLS, "pupil.gain", Match("pupil", "pupil", None), {}, "two different"),
        (POOLS, "pupil.gain", Match("pupil", "teacher", np.zeros((9, 8, 8))), {}, "0 for every sample"),
        (NETWORK, "n.w", Efficiency("early", correlated(99)), {}, "no effect on early"),
        (NETWORK, "early.gain", Efficiency("n", correlated(99)), {}, "also change early"),
        (NETWORK, "n.w", Efficiency("n", correlated(50)), {}, "at least 40 samples"),
        (NETWORK, "n.w", Efficiency("n", correlated(99)), {"held_out": 0}, "between 0 and 1"),
        (NETWORK, "n.w", Efficiency("n", correlated(99)), {"backend": "numpy"}, "gives no gradients"),
    ],
    ids=lambda value: "" if value in (POOLS, NETWORK) else None,
)
def test_mistakes_are_named(spec, free, objective, options, words):
    with pytest.raises(InputError, match=words):
        fit(neurospec.loads(spec), free, objective, **options)


@pytest.mark.parametrize(
    ("words", "message"),
    [("--free dn.b", "exactly one of"), ("--efficiency --free dn.b=3", "KEY=LOW:HIGH"), ("--efficiency", "Name the")],
)
def test_the_command_prints_one_message(words, message):
    result = CliRunner().invoke(app, f"fit three_pixel --node dn {words}".split(), catch_exceptions=False)
    assert result.exit_code != 0 and message in result.output
