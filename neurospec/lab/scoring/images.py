"""A model on photographs: its agreement with opinion, and the redundancy that it removes."""

from pathlib import Path

from neurospec.analysis.quality import measure_pairs
from neurospec.errors import InputError, option
from neurospec.lab.scoring.subject import Mark, Measure, Subject

SCENES = (".iml", ".imc")
PATCHES, COUPLED_PATCHES = 100, 20
MOST_UNITS = 2**15
BITS = Measure("Bits saved", "ΔT of the node on van Hateren's scenes, for each of its units", "bits", decimals=3)


def opinion(subject: Subject, scores: Path) -> list[float]:
    """As `neurospec quality` gives it."""
    ratings = measure_pairs(subject.model, scores, subject.node, **subject.settings)
    return [ratings.agreement(resamples=100).correlation(subject.node, "spearman").value]


def bits_saved(subject: Subject, scenes: list[Path]) -> list[Mark]:
    """As `neurospec info delta-t` gives it, over the number of units."""
    units = subject.model.spaces([subject.node])[subject.node].size
    if units > MOST_UNITS:
        instead = option("model.delta_t", "neurospec info delta-t")
        raise InputError(f"The bits that {units:,} units save take minutes to measure. Use `{instead}`.")
    patches = subject.model.stimuli(scenes, PATCHES)
    found = subject.model.delta_t(subject.node, patches, coupled_samples=COUPLED_PATCHES)
    return [Mark(found.bits / units, standard_error=found.standard_error / units)]
