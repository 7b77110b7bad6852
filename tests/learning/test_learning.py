import json

import numpy as np
import pytest
from scipy.io import savemat
from typer.testing import CliRunner

import neurospec
from neurospec.cli.main import app
from neurospec.errors import InputError
from neurospec.learning import coefficient_histograms, find_coder, learn, read_provenance
from neurospec.learning.network import PlasticNetwork

QUICK = {"patch_size": 5, "bases": 30, "patches": 1500, "updates": 20}


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def mixtures(dictionary, count, active, seed=1):
    rng, bases = np.random.default_rng(seed), dictionary.shape[1]
    chosen = rng.random((count, bases)).argsort(axis=1) < active
    return (chosen * rng.laplace(size=(count, bases))) @ dictionary.T + 0.02 * rng.standard_normal(
        (count, len(dictionary))
    )


@pytest.mark.parametrize(
    "cost",
    [
        "sum(error**2) / 2 + sum(beta * S(a / sigma))",
        "sum(sqrt(1 + error**2)) + sum(a**2) + sum(beta * S(a / sigma)) + sum((Phi.T @ error)**2) / 9",
    ],
)
def test_the_derived_rule_is_the_slope_of_the_settled_cost(coding, problem, monkeypatch, cost):
    monkeypatch.setattr("neurospec.learning.network.TOLERANCE", 1e-5)
    dictionary, patches = problem(5, 4, count=20)
    coder = find_coder(coding(dictionary).with_parameters({"code.equations": f"cost = {cost}"}))
    averages = PlasticNetwork(coder).respond(dictionary, patches.astype(np.float32))
    direction = np.random.default_rng(1).standard_normal(dictionary.shape)
    below, above = (coder.with_dictionary(dictionary + h * direction).cost(patches).mean() for h in (-1e-3, 1e-3))
    assert np.vdot(averages.hebbian, direction) == pytest.approx((below - above) / 2e-3, rel=5e-3)
    assert averages.cost == pytest.approx((below + above) / 2, rel=1e-4)


def test_a_sample_that_descent_leaves_is_solved_with_the_current_dictionary(coding, problem, monkeypatch):
    monkeypatch.setattr("neurospec.learning.network.TOLERANCE", 1e-5)
    (first, patches), (later, _) = problem(5, 4, count=20), problem(5, 4, seed=7)
    coder = find_coder(coding(first).with_parameters({"code.equations": "S(x) = sqrt(1 + x**2)"}))
    network = PlasticNetwork(coder)
    monkeypatch.setattr("neurospec.solvers.descent.MAX_STEPS", 1)
    for dictionary in (first, later):
        cost = coder.with_dictionary(dictionary).cost(patches).mean()
        assert network.respond(dictionary, patches.astype(np.float32)).cost == pytest.approx(cost, rel=1e-4)


@pytest.mark.parametrize(("pixels", "bases"), [(32, 32), (32, 64)])
def test_a_known_dictionary_is_recovered(coding, problem, pixels, bases):
    truth, _ = problem(pixels, bases, seed=5)
    found = learn(coding(np.eye(pixels)), mixtures(truth, 20_000, 3), bases=bases, updates=500).coder.dictionary
    assert (np.abs(truth.T @ found / np.linalg.norm(found, axis=0)).max(axis=1) > 0.95).mean() >= 0.95


def test_gain_adaptation_evens_out_the_variances(coding, problem):
    truth, _ = problem(16, 8)
    patches = mixtures(truth * np.geomspace(1, 3, 8), 10_000, 2)
    ratios = {}
    for gain in ("unit", "variance", "paper"):
        variance = learn(coding(truth, beta=0.1), patches, bases=8, updates=300, gain=gain).coder.encode(patches).var(0)
        ratios[gain] = variance.max() / variance.min()
    assert ratios["variance"] < 1.05 and ratios["paper"] < 1.3 and ratios["unit"] > 4


@pytest.mark.parametrize("prior", ["abs(x)", "sqrt(x**2 + 0.1)"])
def test_equal_variance_is_the_same_code_in_other_units(coding, problem, prior):
    truth, _ = problem(12, 20)
    model, patches = coding(truth, prior, sigma=0.7), mixtures(truth * np.geomspace(1, 3, 20), 3000, 2)
    unit, equal = (learn(model, patches, bases=20, updates=40, gain=gain).coder for gain in ("unit", None))
    lengths = np.linalg.norm(equal.dictionary, axis=0)
    np.testing.assert_allclose(np.linalg.norm(unit.dictionary, axis=0), 1, atol=1e-5)
    assert lengths.max() > 1.5 * lengths.min()
    np.testing.assert_allclose(equal.encode(patches[:20]) * lengths, unit.encode(patches[:20]), atol=2e-3)
    rivals = [coefficient_histograms(coder, patches[:200])["PCA, same prior"].bits for coder in (unit, equal)]
    assert rivals[0] == pytest.approx(rivals[1], abs=1e-3)
    again = [learn(start, patches, bases=7, updates=5).model.parameters["code.sigma"] for start in (model, equal.model)]
    np.testing.assert_allclose(*again, rtol=1e-4)


def test_a_cost_that_sees_the_lengths_keeps_them_at_one(coding, problem):
    truth, patches = problem(6, 6, count=300)
    model = coding(truth).with_parameters({"code.equations": "cost = sum(error**2 / 2) + sum(beta*S(a/sigma) + a**2)"})
    assert learn(model, patches, updates=3).origin["gain"] == "unit"
    with pytest.raises(InputError, match="Use the gain 'unit'"):
        learn(model, patches, updates=3, gain="variance")


def test_the_nodes_after_the_code_are_calibrated_on_the_new_dictionary():
    model = learn(neurospec.load("sparse_coding_dn", {"code.equations": "S(x) = abs(x)"}), **QUICK).model
    found = model.simulate(model.stimuli(count=QUICK["patches"]), ["code", "dn"]).arrays
    assert model.parameters["dn.rbar"] == pytest.approx(np.abs(found["code"]).mean(), rel=0.01)
    assert model.parameters["wc.xhat"] == pytest.approx(np.abs(found["dn"]).mean(), rel=0.01)


def test_an_interrupted_run_resumes_to_the_same_bits_on_any_number_of_threads(coding, problem, tmp_path):
    truth, _ = problem(12, 16)
    model, patches, options = coding(truth), mixtures(truth, 2000, 2), {"updates": 12, "batch": 600}
    done = []

    def interrupt(step):
        done.append(step)
        if sum(done) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn(model, patches, checkpoints=tmp_path, on_step=interrupt, threads=2, **options)
    assert learn(model, 2 * patches, checkpoints=tmp_path, **options).resumed_at == 0
    resumed, whole = learn(model, patches, checkpoints=tmp_path, **options), learn(model, patches, threads=1, **options)
    assert (resumed.resumed_at, whole.resumed_at) == (5, 0)
    assert np.array_equal(resumed.coder.dictionary, whole.coder.dictionary)
    assert np.array_equal(resumed.model.parameters["code.sigma"], whole.model.parameters["code.sigma"])
    assert np.array_equal(resumed.costs, whole.costs)
    assert not np.allclose(learn(model, patches, seed=1, **options).coder.dictionary, whole.coder.dictionary)
    assert np.array_equal(find_coder(model).dictionary, truth)


def test_the_saved_spec_runs_the_learned_model_from_any_folder(tmp_path):
    learned = learn(neurospec.load("sparse_coding", {"code.beta": 0.9}), **QUICK)
    (first := tmp_path / "first").mkdir()
    learned.save(first / "bases.nc")
    model = neurospec.load(first.rename(tmp_path / "moved") / "bases.toml")
    stimuli = model.stimuli(count=1500)
    result = model.simulate(stimuli).arrays
    assert result["luminance"].shape[1:] == (21, 21) and result["code"].shape == (1500, 30)
    assert np.square(result["whitened"]).mean() == pytest.approx(1, abs=1e-3)
    assert np.array_equal(result["code"], learned.model.simulate(stimuli).arrays["code"])
    provenance = read_provenance(tmp_path / "moved" / "bases.nc")
    assert provenance["updates"] == 20 and "beta = 0.9" in provenance["spec"]


def test_the_shipped_dictionary_came_from_the_photographs_and_the_shipped_spec():
    model = neurospec.load("sparse_coding")
    provenance = read_provenance(model.spec.document.nodes["code"].operators["Phi"].file)
    assert all(name.startswith("scikit-image: ") for name in provenance["stimuli"]["files"])
    for line in ("beta = {code[beta]}", "variance]\nvalue = {whitened[variance].value}"):
        assert (
            line.format(**{k: node.parameters for k, node in model.spec.document.nodes.items()}) in provenance["spec"]
        )


def test_whitened_images_are_not_whitened_again(tmp_path):
    savemat(path := tmp_path / "IMAGES.mat", {"IMAGES": np.random.default_rng(0).laplace(size=(64, 64, 5))})
    with pytest.raises(InputError, match="whitened already"):
        learn(neurospec.load("sparse_coding"), [path], **QUICK)
    learned = learn(neurospec.load("sparse_coding_prewhitened"), [path], **QUICK)
    assert learned.model.parameters["whitened.variance"] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bases": 10**6}, "1 to 4096 bases"),
        ({"bases": 2.5}, "whole number"),
        ({"patch_size": 65}, "64 pixels a side"),
        ({"patches": 3 * 10**7}, "can be held"),
        ({"gain": "varience"}, "Did you mean 'variance'"),
        ({"rate": float("nan")}, "positive number"),
        ({"node": "whitened"}, "has no dictionary"),
        ({"images": np.zeros((9, 21, 21))}, "blank"),
        ({"images": np.full((9, 21, 21), 0.3)}, "blank"),
        ({"images": {"whitened": 1e-3 * np.eye(25).reshape(25, 5, 5)}}, "the prior outweighs"),
        ({"images": {"whitened": np.eye(6)}}, r"are \(6, 6\), not a 5×5 image"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        learn(neurospec.load("sparse_coding"), **QUICK | options)


def test_the_command_learns_and_never_replaces_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = ("--patch-size", 5, "--patches", 1000, "--updates", 10, "--json")
    first = run("learn", "sparse_coding_cauchy", "--plot", "bases.png", *quick)
    assert json.loads(first.stdout)["bases"] == 25
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bases.png", "dictionary.nc", "dictionary.toml"]
    assert "--overwrite" in run("learn", "sparse_coding", *quick).stderr
    assert "this run reads it" in run("learn", "dictionary.toml", "--overwrite", *quick).stderr
    assert run("learn", "sparse_coding", "--overwrite", *quick).exit_code == 0
    for name in ("mine.toml", "result.nc"):
        (tmp_path / name).write_text("precious")
        refused = run("learn", "sparse_coding", "--overwrite", "--out", name.split(".")[0] + ".nc", *quick)
        assert "Choose another name" in refused.stderr and (tmp_path / name).read_text() == "precious"


def test_the_command_measures_a_dictionary(tmp_path):
    found = json.loads(run("dictionary", "sparse_coding", "--patches", 300, "--out", tmp_path, "--json").stdout)
    assert found["gabors"]["passing"] >= 0.8
    assert found["coefficients"]["sparse code"]["bits"] < found["coefficients"]["PCA"]["bits"]
    assert len(list(tmp_path.glob("*.png"))) == 4 and len((tmp_path / "gabors.csv").read_text().splitlines()) == 145
