"""The figure of `neurospec score`: its table, in colour."""

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from neurospec.lab.scoring.board import Scoreboard
from neurospec.lab.scoring.subject import Measure
from neurospec.plots.style import COLOURS, styled

__all__ = ["plot_scoreboard"]

SHOWN, ABSENT, BEST = COLOURS[2], COLOURS[1], COLOURS[0]
VERDICTS = {True: " ✓", False: " ✗", None: ""}


@styled
def plot_scoreboard(found: Scoreboard) -> Figure:
    """Draw a scoreboard as a coloured table, with a row for each measure and a column for each model.

    A phenomenon is green where a model shows it, and orange where it does not. In the other rows, deeper blue is
    better.

    Args:
        found: a result of `neurospec.lab.score`.

    Returns:
        The figure.

    Example:
        >>> from neurospec.lab import score
        >>> figure = plot_scoreboard(score(["retina_v1_dn", "retina_v1_wc"], only=["masking"]))  # doctest: +SKIP
    """
    labels, measures = list(found.marks), found.measures
    figure = Figure(figsize=(max(6.0, 4.2 + 0.72 * len(labels)), 1.7 + 0.27 * len(measures)))
    axes = figure.subplots()
    axes.imshow([_colours(found, measure) for measure in measures], aspect="auto")
    for row, measure in enumerate(measures):
        for column, label in enumerate(labels):
            text = measure.written(found.marks[label][measure.name].value) + VERDICTS[found.shows(label, measure)]
            axes.text(column, row, text, ha="center", va="center", fontsize=8)
    names = [f"{m.name} ({m.criterion or m.unit})" if m.criterion or m.unit else m.name for m in measures]
    axes.set_yticks(range(len(measures)), names)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(labels)), labels, rotation=35, ha="left", rotation_mode="anchor")
    axes.hlines(np.arange(len(measures)) - 0.5, -0.5, len(labels) - 0.5, color="white")
    axes.vlines(np.arange(len(labels)) - 0.5, -0.5, len(measures) - 0.5, color="white")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if any(measure.bounds is None for measure in measures):
        axes.set_xlabel("Deeper blue is better within a row", fontsize=8)
    return figure


def _colours(found: Scoreboard, measure: Measure) -> list[np.ndarray]:
    if measure.bounds:
        verdicts = (found.shows(label, measure) for label in found.marks)
        return [_tint(SHOWN if verdict else ABSENT, 0 if verdict is None else 0.35) for verdict in verdicts]
    merit = np.array([marks[measure.name].value for marks in found.marks.values()])
    merit = merit if measure.ideal is None else -abs(merit - measure.ideal)
    beaten = (merit[:, None] > merit).sum(axis=1) / max(len(merit) - 1, 1)
    return [_tint(BEST, (0.08 + 0.45 * share) * np.isfinite(value)) for share, value in zip(beaten, merit, strict=True)]


def _tint(colour: str, strength: float) -> np.ndarray:
    return 1 - strength * (1 - np.array(to_rgb(colour)))
