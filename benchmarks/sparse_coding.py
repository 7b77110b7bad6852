"""Inference and learning with |x|, side by side with SPAMS and scikit-learn, on whitened patches.

python benchmarks/sparse_coding.py [IMAGE...]            # the races
python benchmarks/sparse_coding.py [IMAGE...] --priors   # also Gabor fits under each prior, and total correlations

Without images it uses the bundled photographs.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import spams
from common import print_table, seconds
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode
from threadpoolctl import threadpool_limits

import neurospec
from neurospec import learning
from neurospec.analysis.calibration import calibrate
from neurospec.information import total_correlation

THREADS = 2
BETAS = (0.4, 1.2)
TRAINING, HELD_OUT = 200_000, 10_000
LADDER = (50, 75, 100, 150, 200, 300, 450, 700)  # updates: the first whole run to reach SPAMS's cost is timed


def whitened_patches(images: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Training and held-out patches, as (sample, pixel) at unit variance."""
    coder = learning.find_coder(neurospec.load("sparse_coding"))
    patches = coder.patches(coder.model.stimuli(images, TRAINING + HELD_OUT, seed=1)).reshape(-1, 144)
    patches = np.random.default_rng(1).permutation(patches) / patches.std()
    return patches[:TRAINING], patches[TRAINING:]


def timed(work: Callable[[], np.ndarray], repeats: int = 1) -> tuple[float, np.ndarray]:
    results = []
    return min(seconds(lambda: results.append(work())) for _ in range(repeats)), results[-1]


def cost(patches: np.ndarray, dictionary: np.ndarray, code: np.ndarray, beta: float) -> float:
    code = code.toarray().T if hasattr(code, "toarray") else code
    return (
        np.square(patches - code @ dictionary.T.astype(float)).sum() / 2 + beta * np.abs(code).sum(dtype=float)
    ) / len(code)


def spams_lasso(patches: np.ndarray, dictionary: np.ndarray, beta: float) -> np.ndarray:
    return spams.lasso(
        patches.T, D=np.asfortranarray(dictionary, patches.dtype), lambda1=beta, mode=2, numThreads=THREADS
    )


def exact_cost(patches: np.ndarray, dictionary: np.ndarray, beta: float) -> float:
    return cost(patches, dictionary, spams_lasso(patches.astype(float), dictionary, beta), beta)


def ours_learned(training: np.ndarray, beta: float, updates: int) -> np.ndarray:
    """From loading the spec on."""
    model, patches = neurospec.load("sparse_coding", {"code.beta": beta}), {"whitened": training.reshape(-1, 12, 12)}
    return learning.learn(model, patches, updates=updates, gain="unit", threads=THREADS).coder.dictionary


def inference_rows(patches: np.ndarray, dictionary: np.ndarray, beta: float) -> list[list[object]]:
    coder = learning.find_coder(neurospec.load("sparse_coding", {"code.beta": beta})).with_dictionary(dictionary)
    ours, single = partial(coder.encode, patches.reshape(-1, 12, 12), threads=THREADS), dictionary.astype(np.float32)
    solvers = {
        "spams.lasso": (partial(spams_lasso, patches, single, beta), 5),
        "neurospec": (ours, 5),
        "neurospec, tolerance=1e-3": (partial(ours, tolerance=1e-3), 5),
        "scikit-learn, lasso_cd": (
            partial(sparse_encode, patches, single.T, algorithm="lasso_cd", alpha=beta, n_jobs=THREADS),
            1,
        ),
    }
    found, exact = {name: timed(*how) for name, how in solvers.items()}, exact_cost(patches, dictionary, beta)
    return [
        [beta, name, time, f"{cost(patches, dictionary, code, beta) / exact - 1:.0e}", found["spams.lasso"][0] / time]
        for name, (time, code) in found.items()
    ]


def learning_rows(training: np.ndarray, held_out: np.ndarray, beta: float) -> list[list[object]]:
    options = {"K": 144, "lambda1": beta, "mode": 2, "batchsize": 256, "iter": 800, "verbose": False}
    reference, dictionary = timed(partial(spams.trainDL, training.T, numThreads=THREADS, **options))
    goal = exact_cost(held_out, dictionary, beta)
    rows: list[list[object]] = [[beta, "spams.trainDL", "800 × 256", reference, f"{goal:.3f}", 1.0]]
    for updates in LADDER:
        time, dictionary = timed(partial(ours_learned, training, beta, updates))
        if (reached := exact_cost(held_out, dictionary, beta)) <= goal:
            break
    name = "neurospec" if reached <= goal else "neurospec (did not reach it)"
    rows.append([beta, name, f"{updates} × 512", time, f"{reached:.3f}", reference / time])
    peer = MiniBatchDictionaryLearning(
        144, alpha=beta, batch_size=256, max_iter=1, fit_algorithm="cd", tol=0, max_no_improvement=None, random_state=0
    )
    time, dictionary = timed(lambda: peer.fit(training[: 100 * 256]).components_.T)
    return [*rows, [beta, "scikit-learn, cd", "100 × 256", time, f"{exact_cost(held_out, dictionary, beta):.3f}", ""]]


def priors(images: list[str], held_out: np.ndarray) -> None:
    specs = {"abs(x)": "sparse_coding", "log(1 + x²)": "sparse_coding_dn", "−exp(−x²)": "sparse_coding_gaussian"}
    learned = {prior: learning.learn(neurospec.load(name), images, gain="unit") for prior, name in specs.items()}
    components = learning.principal_components(held_out)
    sets = {prior: found.coder.bases for prior, found in learned.items()} | {"PCA": components.T, "pixels": np.eye(144)}
    fits = {name: learning.fit_gabors(bases.reshape(-1, 12, 12)) for name, bases in sets.items()}
    rows = ([name, f"{(fit.r_squared > 0.7).mean():.0%}", f"{fit.passes.mean():.0%}"] for name, fit in fits.items())
    print_table(["Bases", "R² above 0.7", "Also localised, oriented and band-pass"], rows)
    redundancy(images, learned["log(1 + x²)"].model)


def redundancy(images: list[str], model: neurospec.Model) -> None:
    """Each representation as it is, and through the spec's own normalisation, calibrated for it."""
    stimuli = model.stimuli(images, 20_000, seed=2, dequantise=True)
    found = model.simulate(stimuli, ["whitened", "code"], method="descent").arrays
    pixels = found["whitened"].reshape(-1, 144)
    rows = []
    for name, values in {
        "pixels": pixels,
        "PCA": pixels @ learning.principal_components(pixels),
        "sparse code": found["code"],
    }.items():
        normalised = calibrate(model, {"code": values}, "dn").model.simulate({"code": values}, "dn").arrays["dn"]
        estimates = [total_correlation(table) for table in (values, normalised)]
        rows.append([name, *(f"{e.bits / 144:.2f}" for e in estimates)])
    print_table(["Total correlation, bits a coefficient", "As it is", "Normalised"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--priors", action="store_true")
    parser.add_argument("images", nargs="*")
    options = parser.parse_args()
    training, held_out = whitened_patches(options.images)
    dictionary = ours_learned(training, 0.6, 300)  # this also loads the compiled solver
    warnings.filterwarnings("ignore", module="sklearn")
    # Each library spreads its work over two threads by itself, and BLAS's own would only get in their way.
    with threadpool_limits(1, "blas"):
        rows = (row for beta in BETAS for row in inference_rows(held_out, dictionary, beta))
        print_table(
            ["β", "Inference on 10,000 patches", "Seconds", "Cost above the exact", "Times as fast as SPAMS"], rows
        )
        rows = (row for beta in BETAS for row in learning_rows(training, held_out, beta))
        print_table(["β", "Learning 144 bases", "Batches", "Seconds", "Held-out cost", "Times as fast as SPAMS"], rows)
    if options.priors:
        priors(options.images, held_out)


if __name__ == "__main__":
    main()
