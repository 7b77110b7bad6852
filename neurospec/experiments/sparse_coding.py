"""Olshausen & Field: the bases that a sparse code learns, and the histogram of its coefficients."""

from collections.abc import Mapping

import numpy as np

from neurospec.analysis.intervals import of_mean, percent_passing
from neurospec.experiments.basis_shapes import beside_cells
from neurospec.experiments.claims import Claim
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.setting import Setting, groups_of
from neurospec.learning import Coder, fit_gabors, learn, receptive_fields, spread
from neurospec.learning.statistics import codes_beside_pca, histogram, histograms_beside_gaussian
from neurospec.model import load
from neurospec.plots.dictionary import plot_bases, plot_coefficients, plot_gabors, plot_receptive_fields

OTHER_PRIORS = {"cauchy": "log(1 + x²)", "gaussian": "−exp(−x²)"}  # by the ends of their specs' names
GABOR_LIKE = "Bases whose Gabor fit is good, localised, oriented and band-pass, in %"

GABORS = Claim(
    "bases_are_gabors", "Most learned bases are localised, oriented and band-pass", "the great majority",
    GABOR_LIKE, above=75,
)  # fmt: skip
PRIORS_AGREE = Claim(
    "priors_agree", "The other two priors give qualitatively the same bases", "stated, not shown", GABOR_LIKE, above=50
)
LOW_ENTROPY = Claim(
    "low_entropy", "A sparse code's coefficients are peaked and heavy-tailed, so of low entropy",
    "shown in a sketch", "Entropy at equal variance minus that of PCA, within each scene, in bits", below=0,
)  # fmt: skip
RESTRICTED = Claim(
    "fields_are_restricted", "Receptive fields mapped with spots are more restricted than the bases", "a little",
    "The field's spread minus its basis's, as a share of the patch's", below=0,
)  # fmt: skip


def sparse_code(setting: Setting, out: Outcome) -> None:
    others = {prior: _learned(setting, f"sparse_coding_{name}").bases for name, prior in OTHER_PRIORS.items()}
    conclude(setting, _learned(setting, "sparse_coding"), others, out)


def conclude(setting: Setting, coder: Coder, others: Mapping[str, np.ndarray], out: Outcome) -> None:
    gabors = fit_gabors(coder.bases)
    out.judge(GABORS, percent_passing(gabors.passes))
    out.draw("bases", plot_bases(coder.bases, "Bases learned with S(x) = |x|"), "Each basis is scaled to its peak.")
    out.draw("bases_gabors", plot_gabors(gabors), "The Gabor function that best fits each basis.")
    _coefficients(setting, coder, out)

    fields = receptive_fields(coder)
    mapped = fields.any(axis=(1, 2))
    out.judge(RESTRICTED, of_mean(spread(fields[mapped]) - spread(coder.bases[mapped])))
    out.draw("bases_fields", plot_receptive_fields(coder.bases, fields), "Bases beside their receptive fields.")

    fits = {prior: fit_gabors(bases) for prior, bases in others.items()}
    out.judge(PRIORS_AGREE, {prior: percent_passing(fit.passes) for prior, fit in fits.items()})
    for name, (prior, bases) in zip(OTHER_PRIORS, others.items(), strict=True):
        out.draw(
            f"bases_{name}", plot_bases(bases, f"Bases learned with S(x) = {prior}"), "The bases for another prior."
        )
    beside_cells({"|x|": gabors} | fits, setting.cells, out)
    out.notes.append("Intervals on the bases are over the bases of one dictionary, not over scenes or seeds.")


def _learned(setting: Setting, spec: str) -> Coder:
    model, updates = load(spec), setting.sizes.updates
    return learn(model, setting.scenes, patches=100 * updates, updates=updates, seed=setting.seed, threads=1).coder


def _coefficients(setting: Setting, coder: Coder, out: Outcome) -> None:
    stimuli = coder.model.stimuli(setting.scenes, setting.sizes.windows, setting.seed + 1)  # not those learned from
    patches, groups = coder.patches(stimuli), groups_of(stimuli)
    codes = codes_beside_pca(coder, patches)
    scenes = (groups == group for group in np.unique(groups))
    active = [scene for scene in scenes if all(code[scene].any() for code in codes.values())]
    bits = {name: np.array([histogram(code[scene]).bits for scene in active]) for name, code in codes.items()}
    own = bits.pop("sparse code")
    out.judge(LOW_ENTROPY, {f"against {name}": of_mean(own - rival) for name, rival in bits.items()})
    out.notes.append("The prior makes any code peaked. The lead over PCA under the same prior is what the bases add.")
    found = histograms_beside_gaussian(codes)
    out.draw("histogram", plot_coefficients(found), "Coefficients of fresh patches, pooled over all the scenes.")
    rows = ((name, one.bits, one.kurtosis) for name, one in found.items())
    out.tabulate("histogram", "Pooled over all the scenes.", ["Code", "Entropy (bits)", "Excess kurtosis"], rows)


SPARSE_CODE = Experiment(
    ("bases", "histogram", "ringach"), "Olshausen & Field: sparse coding", sparse_code,
    (GABORS, PRIORS_AGREE, LOW_ENTROPY, RESTRICTED), effort=35, takes_cells=True,
)  # fmt: skip
