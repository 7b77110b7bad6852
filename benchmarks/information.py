"""Accuracy, coverage and speed of neurospec.information with default settings, as Markdown tables.

    python benchmarks/information.py [--seeds N] [--images FOLDER] [SECTION ...]

The section `wavelets` uses the images, or without them the bundled photographs.
"""

import argparse
import time

import numpy as np
from information_families import FURTHER, MONOTONE_MAPS, flattened, normalised, signed_power
from information_groups import GROUPS, PAIRS
from scipy import stats
from total_correlation import FAMILIES, sixty_textbook_layers

from neurospec.information import (
    delta_t,
    marginal_entropies,
    mutual_information,
    mutual_information_map,
    total_correlation,
)

SAMPLES = 10_000
WIDTHS = 3, 10, 50, 100
PUBLISHED_PERCENT = {
    "gaussian": (0.9, 1.0, 1.5, 1.6),
    "rotated_uniform": (1.7, 8.3, 7.7, 7.5),
    "student_3": (7, 33, 18, 13),
    "student_5": (27, 24, 10, 7),
}


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def trials(family, n, d, seeds):
    """The truths, errors and standard errors in nats."""
    draws = (family(n, d, np.random.default_rng([seed, d])) for seed in range(seeds))
    estimates = [(total_correlation(samples), truth) for samples, truth in draws]
    return np.transpose([(truth, e.nats - truth, e.standard_error * np.log(2)) for e, truth in estimates])


def correlated(n, d, rng, correlation=0.5, freedom=np.inf):
    joint = stats.multivariate_t(shape=correlation + (1 - correlation) * np.eye(d), df=freedom)
    return joint.rvs(n, rng), d * stats.t.entropy(freedom) - joint.entropy()


def reference(seeds):
    yield "Family", "d", "Truth (nats)", "Mean absolute error", "Allowed", "Met"
    for name, family in FAMILIES.items():
        for column, d in enumerate(WIDTHS):
            truths, errors, _ = trials(family, SAMPLES, d, seeds * (5 if d <= 10 else 1))
            truth, error = truths.mean(), abs(errors).mean()
            if name == "independent":
                allowed, share = 0.003 * d, ""
            else:
                percent = 20 if name == "rotated_uniform" and d >= 50 else max(PUBLISHED_PERCENT[name][column] / 2, 1)
                allowed, share = max(0.02, percent / 100 * truth), f" ({error / truth:.1%})"
            yield name, d, f"{truth:.2f}", f"{error:.3f}{share}", f"{allowed:.3f}", "yes" if error <= allowed else "NO"


def further(seeds):
    yield "Family", *(f"Mean error, d = {d}" for d in WIDTHS[:3])
    for name, family in FURTHER.items():
        results = [trials(family, SAMPLES, d, seeds if d <= 10 else 1) for d in WIDTHS[:3]]
        yield name, *(f"{errors.mean() / truths.mean():+.1%} of {truths.mean():.2f}" for truths, errors, _ in results)


def relations(seeds):
    tables = {width: flattened(SAMPLES, 20, np.random.default_rng(0), width) for width in (1e-1, 1e-2, 1e-4, 1e-6)}
    yield "Map of 20 columns", *(f"Narrowest axis {width:g} ({truth:.1f} nats)" for width, (_, truth) in tables.items())
    for name, function in MONOTONE_MAPS.items():
        yield name, *(f"{total_correlation(function(x)).nats / truth - 1:+.1%}" for x, truth in tables.values())
    errors = []
    for x, truth in tables.values():
        responses, log_dets = normalised(x)
        errors.append(total_correlation(responses).nats / (truth - delta_t(x, responses, log_dets).nats) - 1)
    yield "Divisive normalisation (truth from its ΔT)", *(f"{error:+.1%}" for error in errors)


def wavelets(seeds):
    """The least that is proved is the Gaussian bound, less the ΔT of the map. Four windows come from each patch."""
    from neurospec import load, stimuli
    from neurospec.analysis.windows import Window

    scenes = stimuli.find_scenes(options.images)
    patches = stimuli.random_patches(scenes, count=1500, shape=(40, 40), seed=0)
    result = load("retina_v1_dn").simulate(patches, keep=["v1"], precision="double", compile=False)
    units = Window("dense", 10).units(result.spaces["v1"].layout)
    r = result.arrays["v1"].reshape(result.count, -1)[:, units[:: len(units) // 4][:4]].reshape(-1, units.shape[1])
    bound = marginal_entropies(r).sum() - stats.norm.entropy(scale=np.linalg.eigvalsh(np.cov(r.T)) ** 0.5).sum()
    responses, log_dets = normalised(r)
    yield f"{r.shape[0]} windows of {r.shape[1]} coefficients", "Proved to be at least (bits)", "Estimate"
    for name, table, removed in [
        ("Linear", r, 0),
        ("Power of 0.6", signed_power(r, 0.6), 0),
        ("Divisive normalisation within the window", responses, delta_t(r, responses, log_dets).nats),
    ]:
        yield name, f"{(bound - removed) / np.log(2):.0f}", f"{total_correlation(table).bits:.0f}"


def coverage(seeds):
    yield "Gaussian samples", "d", "Trials", "Truth within two standard errors"
    for n, d in [(200, 3), (2000, 3), (10_000, 3), (2000, 10), (10_000, 10), (10_000, 30)]:
        _, errors, standard_errors = trials(correlated, n, d, 30 * seeds)
        yield n, d, len(errors), f"{np.mean(abs(errors) < 2 * standard_errors):.0%}"


def _against_yardstick(cases, n):
    yield "Family", "Table", "Error", "Seconds", "Sixty textbook layers", "Ratio"
    for name, d in cases:
        samples, truth = FAMILIES[name](n, d, np.random.default_rng(d))
        estimate, ours = timed(total_correlation, samples)
        _, theirs = timed(sixty_textbook_layers, samples)
        error = f"{estimate.nats / truth - 1:+.1%}"
        yield name, f"{n} × {d}", error, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×"


def speed(seeds):
    cases = [(name, d) for name in ("gaussian", "student_3", "rotated_uniform") for d in WIDTHS[1:]]
    return _against_yardstick(cases, SAMPLES)


def largest(seeds):
    return _against_yardstick([("student_3", 321)], 25_000)


def small(seeds):
    yield "Student's t, 3 columns, samples", "Milliseconds a call"
    for n in 200, 2000, 25_000:
        draws = (correlated(n, 3, np.random.default_rng(seed), freedom=3)[0] for seed in range(3 * seeds))
        yield n, f"{1000 * np.median([timed(total_correlation, samples)[1] for samples in draws]):.0f}"


def pairs(seeds):
    yield "Pair, 80,000 samples", "Truth (bits)", "Mean absolute error", "That of `histogram`"
    for freedom in np.inf, 5, 3:
        for correlation in 0, 0.5, 0.99:
            draws = [correlated(80_000, 2, np.random.default_rng(seed), correlation, freedom) for seed in range(seeds)]
            errors = (
                np.mean([abs(mutual_information(*x.T, method=method).nats - truth) for x, truth in draws]) / np.log(2)
                for method in (None, "histogram")
            )
            name = "Gaussian" if freedom == np.inf else f"Student, ν = {freedom}"
            yield f"{name}, ρ = {correlation}", f"{draws[0][1] / np.log(2):z.3f}", *(f"{e:.3f}" for e in errors)


def edges(seeds):
    yield "Pair, 5,000 samples", "Truth (bits)", "Mean error", "Truth within two standard errors"
    for name, case in PAIRS.items():
        draws = [case(5000, np.random.default_rng([seed, 1])) for seed in range(10 * seeds)]
        estimates, truth = [mutual_information(x, y) for x, y, _ in draws], draws[0][2] / np.log(2)
        errors, standard_errors = np.transpose([(e.bits - truth, e.standard_error) for e in estimates])
        yield name, f"{truth:.3f}", f"{errors.mean() / truth:+.1%}", f"{np.mean(abs(errors) < 2 * standard_errors):.0%}"


def groups(seeds):
    yield "Groups, 4,000 samples", "Truth (bits)", "Estimate", "Error", "Seconds"
    for name, case in GROUPS.items():
        x, y, truth = case(4000, np.random.default_rng(2))
        estimate, seconds = timed(mutual_information, x, y)
        yield name, f"{truth / np.log(2):.2f}", estimate.shown, f"{estimate.nats / truth - 1:+.1%}", f"{seconds:.1f}"


def maps(seeds):
    """scikit-learn treats the pairs one by one, so it is timed on every 20th and its time scaled up."""
    from sklearn.feature_selection import mutual_info_regression

    yield "Map of 400 pairs, samples", "Seconds", "scikit-learn", "Ratio"
    for n in 10_000, 80_000:
        rng, correlations = np.random.default_rng(0), np.linspace(0, 0.9, 400)
        x, scale = rng.standard_normal((n, 1)), np.sqrt(rng.chisquare(3, (n, 1)) / 3)
        others = (correlations * x + np.sqrt(1 - correlations**2) * rng.standard_normal((n, 400))) / scale
        _, ours = timed(mutual_information_map, x / scale, others)
        theirs = 20 * timed(mutual_info_regression, others[:, ::20], (x / scale).ravel())[1]
        yield n, f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}×"


def full_scale(seeds):
    rng = np.random.default_rng(0)
    r = rng.laplace(size=(5700, 10_025)).astype(np.float32) * rng.lognormal(0, 0.5, (5700, 1)).astype(np.float32)
    yield "5,700 × 10,025, single precision", "ΔT (truth 0)", "Its Jacobian term (bits)", "Seconds"
    yield "`marginal_entropies`", "", "", f"{timed(marginal_entropies, r)[1]:.1f}"
    for name, function, slope in [
        ("power of 0.6", lambda: np.sign(r) * abs(r) ** 0.6, lambda: 0.6 * abs(r) ** -0.4),
        ("asinh(5r)", lambda: np.arcsinh(5 * r), lambda: 5 / np.sqrt(1 + 25 * r**2)),
    ]:
        change, seconds = timed(delta_t, r, function(), np.log(slope()).sum(axis=1, dtype=float))
        yield f"`delta_t`, {name}", change, f"{change.jacobian.bits:.0f}", f"{seconds:.1f}"


OF_TOTAL_CORRELATION = reference, further, relations, wavelets, coverage, speed, largest, small
SECTIONS = {f.__name__: f for f in (*OF_TOTAL_CORRELATION, pairs, edges, groups, maps, full_scale)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--images")
    options = parser.parse_args()
    total_correlation(correlated(500, 3, np.random.default_rng(0), freedom=3)[0])  # Imports stay out of the timings.
    for section in options.sections:
        print(f"\n### {section}\n")
        for index, row in enumerate(SECTIONS[section](options.seeds)):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if index == 0:
                print("|---" * len(row) + "|")
