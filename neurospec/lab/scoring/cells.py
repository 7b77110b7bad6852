"""One unit of a model beside cells of V1: the classic phenomena, and public recordings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

from neurospec.lab.scoring.subject import Experiment, Measure, Subject

PRESENT = (10.0, np.inf)  # percent, which is about 1 dB


def _phenomena(subject: Subject) -> list[float]:
    contrast, plaid, surround = map(subject.tuning, ("contrast", "cross_orientation", "surround"))
    parallel, orthogonal = (surround.indices[f"{kind}_surround_suppression"][0] for kind in ("parallel", "orthogonal"))
    crossed = plaid.indices["cross_orientation_suppression"][0]
    return [contrast.indices["c50"][0], 100 * crossed, 100 * parallel, 100 * (parallel - orthogonal)]


def _suppression(name: str, meaning: str) -> Measure:
    return Measure(name, meaning, "%", PRESENT, decimals=0)


PHENOMENA = [
    Measure("Contrast saturation", "The contrast that gives half the unit's greatest response", bounds=(-np.inf, 1)),
    _suppression("Cross-orientation suppression", "What an equal, orthogonal grating removes of the unit's response"),
    _suppression("Surround suppression", "What a parallel surround removes"),
    _suppression("Tuned surround", "How much more that is than an orthogonal surround removes"),
]
EXPERIMENTS = {"suppression": Experiment(PHENOMENA, _phenomena)}


def unexplained_contrast_response(subject: Subject, path: Path) -> list[float]:
    """The mean over cells of the percentage of variance that is left, with a gain and a baseline for each."""
    curve, left = subject.tuning("contrast").curves["contrast"], []
    for _, cell in pd.read_csv(path).groupby("Cell"):
        predicted = np.interp(cell["Contrast"], np.r_[0, curve.levels], np.r_[0, curve.responses[0]])
        left.append(1 - np.maximum(np.corrcoef(predicted, cell["Response"])[0, 1], 0) ** 2)
    return [100 * float(np.mean(left))]


def circular_variance_rank(subject: Subject, path: Path) -> list[float]:
    """The percentage of cells whose circular variance is below the unit's."""
    cells = np.asarray(loadmat(path, simplify_cells=True)["db"]["orivar"], float)
    own = subject.tuning("orientation").indices["circular_variance"][0]
    return [100 * float(np.mean(cells < own)) if np.isfinite(own) else np.nan]


def suppression_rank(subject: Subject, path: Path) -> list[float]:
    """The percentage of cells that a large grating suppresses less than the unit, from their histogram."""
    data = json.loads(path.read_text("utf-8-sig"))["cavanaugh2002a"]
    below = np.cumsum([0, *data["surround_suppression_index_hist"]])
    own = subject.tuning("surround").indices["suppression_index"][0]
    return [100 * float(np.interp(own, data["surround_suppression_index_bins"], below / below[-1]))]
