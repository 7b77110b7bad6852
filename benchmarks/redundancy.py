"""Accuracy and speed of ΔT and windowed total correlation with default settings, as Markdown tables.

    python benchmarks/redundancy.py [--seeds N] [--patches N] [IMAGES ...]

Without images it uses the bundled photographs.
"""

import argparse
import time

import numpy as np
from scipy import stats
from scipy.special import digamma

import neurospec
from neurospec.analysis.plane import delta_t_plane
from neurospec.analysis.redundancy import along_layers
from neurospec.analysis.redundancy_comparison import paired

SAMPLES = 50_000
ELEMENT_WISE = ("sign(v1) * abs(v1)**0.6", "v1 / (0.5 + abs(v1))", "v1 + v1**3", "v1 + 3")
FOLDING = """
format = 1
inputs.r.shape = [2]
[nodes.n]
equations = "dx/dt = abs(r) - x - W @ x\\nout = sign(r) * x"
operators.W = { type = "matrix", values = [[0, 0], [1, 0]] }
"""


def show(header, rows):
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(str(cell).removesuffix(' bits') for cell in row)} |", flush=True)
    print()


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def normalised_gammas(seed):
    """Gamma variables over a common one become independent when each is divided by 1 plus those before it."""
    rng, ones = np.random.default_rng(seed), dict.fromkeys(("dn.k", "dn.b", "dn.left", "dn.right"), (1, 1, 1))
    model = neurospec.load("three_pixel", set=ones | {"dn.G.values": np.tri(3, k=-1).tolist()})
    energies = rng.gamma(4, size=(SAMPLES, 3)) / rng.gamma(2, size=(SAMPLES, 1))
    inputs = {"frequency": rng.choice([-1, 1], energies.shape) * energies ** (1 / 0.7)}
    return model.delta_t("dn", inputs, rbig=True, seed=seed)


def folded_gaussians(seed):
    rng = np.random.default_rng(seed)
    states = rng.normal([10, 0], [1, 0.3], (SAMPLES, 2))
    inputs = rng.choice([-1, 1], states.shape) * states.cumsum(axis=1)
    return neurospec.loads(FOLDING).delta_t("n", inputs, rbig=True, seed=seed)


def agreement(images, seeds):
    model = neurospec.load("three_pixel")

    def on_pixels(node, wrt=None):
        return lambda seed: model.delta_t(node, model.stimuli(images, SAMPLES, seed), wrt, rbig=True, seed=seed)

    joint = stats.dirichlet([4, 4, 4, 2]).entropy() + 4 * (digamma(14) - digamma(2))
    for name, measure, nats in [
        ("`three_pixel`: `dn`", on_pixels("dn"), None),
        ("`three_pixel`: `wc`", on_pixels("wc"), None),
        ("`three_pixel`: `luminance` to `dn`", on_pixels("dn", "luminance"), None),
        ("Normalisation of gamma ratios", normalised_gammas, 3 * stats.betaprime(4, 2).entropy() - joint),
        ("A network that folds 25%", folded_gaussians, 0.5 * np.log(1 + 1 / 0.09)),
    ]:
        theory, rbig = np.array([(change.bits, change.rbig.bits) for change in map(measure, range(seeds))]).T
        truth = "" if nats is None else f"{nats / np.log(2):.3f}"
        yield name, truth, f"{theory.mean():.3f}", f"{rbig.mean():.3f}", f"{abs(theory - rbig).max():.3f}"


def plane(images):
    model = neurospec.load("three_pixel")
    found, seconds = timed(delta_t_plane, model, "dn", model.stimuli(images, 10 * SAMPLES))
    gaps = abs(found.bits() - found.bits("rbig"))
    for least in (201, 5000):
        chosen = gaps[found.counts >= least]
        yield least, len(chosen), f"{np.median(chosen):.3f}", f"{chosen.max():.3f}", f"{seconds:.0f}"


def element_wise(images, patches):
    for formula in ELEMENT_WISE:
        model = neurospec.loads(f"format = 1\nextends = 'retina_v1_dn'\nnodes.n.equations = 'out = {formula}'")
        yield f"`{formula}`", *(model.delta_t("n", model.stimuli(images, n)) for n in (patches // 4, patches))


def full_scale(images, patches):
    model, changes = neurospec.load("retina_v1_wc"), []
    stimuli = model.stimuli(images, patches)
    for node in ("dn", "wc"):
        changes.append(change := model.delta_t(node, stimuli, pooling_bias=True))
        total = str(change).partition(" (")[0]
        yield f"`{node}`", total, change.marginal, change.jacobian, f"{change.folded:.1%}", change.pooling_bias
    yield "`wc` − `dn`, paired", paired(changes[1], changes[0]).difference, "", "", "", ""


def speed(images, patches):
    """The alternatives are timed on a few patches, and for their determinants alone."""
    model = neurospec.load("retina_v1_wc")
    few = model.stimuli(images, 40, dequantise=True)
    for node in ("dn", "wc"):
        ours = timed(model.delta_t, node, model.stimuli(images, patches))[1] / patches
        each = timed(model.log_det, node, few)[1] / len(few)
        dense = timed(model.log_det, node, few.array()[:1], method="exact")[1]
        yield f"`{node}`", f"{1e3 * ours:.1f}", f"{1e3 * each:.0f} ({each / ours:.0f}×)", f"{1e3 * dense:,.0f}"


def sparse_codes(seeds):
    """Units that are silent together share (units − 1) times the entropy of that event."""
    for units, active in [(3, 0.3), (10, 0.3), (10, 0.1), (50, 0.1)]:
        model = neurospec.loads(f"format = 1\ninputs.r.shape = [{units}]\nnodes.n.equations = 'out = r'")
        found = []
        for rng in map(np.random.default_rng, range(seeds)):
            code = (rng.random((10_000, 1)) < active) * rng.laplace(size=(10_000, units))
            found.append(along_layers(model, code, "n", white_noise=False, dequantise=False)[0].per_coefficient.bits)
        truth = stats.bernoulli(active).entropy() / np.log(2) * (units - 1) / units
        yield units, f"{active:.0%}", f"{truth:.3f}", f"{np.mean(found):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--patches", type=int, default=2000)
    images, seeds, patches = vars(parser.parse_args()).values()
    show(["ΔT in bits", "Truth", "Theory", "RBIG", "Largest gap"], agreement(images, seeds))
    show(["Cells with at least", "Cells", "Median gap in bits", "Largest gap", "CPU s, all cells"], plane(images))
    show(["Element-wise map", f"{patches // 4} patches", f"{patches} patches"], element_wise(images, patches))
    show(["Node", "ΔT", "Σ Δh", "E log det", "Folded", "Pooling bias"], full_scale(images, patches))
    show(["Units", "Active", "True bits a unit", "Estimate"], sparse_codes(min(seeds, 2)))
    show(["CPU ms a patch", "`delta_t`", "Matrix-free at every patch", "Dense"], speed(images, patches))


if __name__ == "__main__":
    main()
