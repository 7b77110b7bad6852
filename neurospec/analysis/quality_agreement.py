"""How well measures agree with opinion scores, with bootstrap intervals.

Distortions of one picture are not independent, so whole references are resampled. Every measure sees the same
resamples, so the interval of a difference is paired.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neurospec.errors import InputError, suggestion
from neurospec.stimuli.options import choice
from neurospec.stimuli.sets import whole_number
from neurospec.uncertainty import Measured, student_reach

__all__ = ["Agreement", "correlate"]

KINDS = ("pearson", "spearman")
RESAMPLED = ("references", "pairs")
LEAST_PAIRS = 4
MAX_RESAMPLES = 10**6
VALUES_AT_ONCE = 2**18
NEARLY_ONE = 1 - 1e-6  # a perfect correlation has an infinite Fisher transform


class Resampling(NamedTuple):
    units: int  # how many references or pairs were drawn each time
    draws: dict[str, np.ndarray]  # by measure: (resample, kind)


@dataclass(frozen=True, eq=False)
class Agreement:
    """The correlations of several measures with opinion scores. A measure that agrees with the observers is positive.

    Attributes:
        values: Pearson's and Spearman's correlation, in that order, by measure.
        resamplings: the bootstrap's correlations, from resampling "pairs" and, if there are several, "references".
        higher_is_better: whether a high score was taken to mean good quality.
    """

    values: dict[str, np.ndarray]
    resamplings: dict[str, Resampling]
    higher_is_better: bool

    def correlation(self, measure: str, kind: str = "spearman") -> Measured:
        """Give the correlation of one measure with the scores.

        Args:
            measure: the measure's name, such as a node or "SSIM".
            kind: "spearman" or "pearson".

        Returns:
            The correlation and its 95% interval, which unpack as `value, low, high`. They are NaN for a constant
            measure, and for Pearson's correlation of a measure that is infinite for some pair.
        """
        value, draws = self._of(measure, kind)
        centre, reach = _fisher(value), self._reach([_fisher(drawn) for drawn in draws])
        low, high = np.tanh([centre - reach, centre + reach])
        return Measured(value, float(np.minimum(low, value)), float(np.maximum(high, value)))

    def difference(self, measure: str, other: str, kind: str = "spearman") -> Measured:
        """Give the amount by which one measure correlates better than another.

        Args:
            measure: the name of the first measure.
            other: the name of the measure whose correlation is subtracted.
            kind: "spearman" or "pearson".

        Returns:
            The difference and its paired 95% interval, which unpack as `value, low, high`.
        """
        (value, draws), (other_value, other_draws) = self._of(measure, kind), self._of(other, kind)
        change, reach = value - other_value, self._reach([a - b for a, b in zip(draws, other_draws, strict=True)])
        return Measured(change, change - reach, change + reach).within(-2, 2)

    def _of(self, measure: str, kind: str) -> tuple[float, list[np.ndarray]]:
        if measure not in self.values:
            raise InputError(f"There is no measure {measure!r}.{suggestion(measure, self.values)}")
        column = KINDS.index(choice("correlation", kind, KINDS))
        return float(self.values[measure][column]), [r.draws[measure][:, column] for r in self.resamplings.values()]

    def _reach(self, draws: Sequence[np.ndarray]) -> float:
        """Student's t times the standard error, since percentiles of a few references' resamples are too close.

        A few references can also agree by luck, so the interval is never narrower than for independent pairs.
        """
        reaches = []
        for (units, _), drawn in zip(self.resamplings.values(), draws, strict=True):
            defined = drawn[np.isfinite(drawn)]
            error = defined.std(ddof=1) * np.sqrt(units / (units - 1)) if len(defined) > 1 else np.nan
            reaches.append(student_reach(error, units))
        return float(np.max(reaches))


def correlate(
    measures: Mapping[str, ArrayLike],
    scores: ArrayLike,
    references: ArrayLike | None = None,
    *,
    similarities: Collection[str] = (),
    higher_is_better: bool | None = None,
    resample: str = "references",
    resamples: int = 2000,
    seed: int = 0,
) -> Agreement:
    """Correlate measures, which may come from several models, with the opinion scores of the same pairs of images.

    Args:
        measures: one value for each pair, by the measure's name.
        scores: the observers' score for each pair.
        references: a label for each pair's reference picture. Without these, single pairs are resampled.
        similarities: the names of the measures that fall with distortion, as SSIM does. The others are distances.
        higher_is_better: whether a high score means good quality. By default this is inferred from the measures.
        resample: "references" for intervals that generalise to other pictures, or "pairs" for these pictures only.
        resamples: the number of bootstrap resamples, from 100 to 1,000,000.
        seed: the seed of the bootstrap.

    Returns:
        An `Agreement`, which gives each correlation and each difference with its 95% interval.

    Example:
        >>> round(correlate({"v1": [1, 2, 4, 3, 5]}, [10, 20, 30, 40, 50]).correlation("v1").value, 6)
        0.9
    """
    opinions = checked_scores(scores)
    if whole_number("number of resamples", resamples, 100) > MAX_RESAMPLES:
        raise InputError(f"There may be {MAX_RESAMPLES:,} resamples, not {resamples:,}.")
    distances = {name: np.asarray(m, float) * (-1 if name in similarities else 1) for name, m in measures.items()}
    groups = {"pairs": np.arange(len(opinions))}
    if choice("unit of resampling", resample, RESAMPLED) == "references" and references is not None:
        groups["references"] = np.unique(references, return_inverse=True)[1]
    for name, given in (distances | groups).items():
        if given.shape != opinions.shape:
            raise InputError(f"There are {len(opinions)} scores, but {name!r} has shape {given.shape}.")
    values = {name: found[0] for name, found in _correlations(distances, opinions, np.ones((1, len(opinions)))).items()}
    if higher_is_better is None:
        higher_is_better = bool(np.nansum([spearman for _, spearman in values.values()]) < 0)
    sign = -1 if higher_is_better else 1
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    resamplings = {
        unit: _resampled(distances, sign * opinions, labels, resamples, rng)
        for unit, labels in groups.items()
        if labels.max() > 0
    }
    return Agreement({name: sign * value for name, value in values.items()}, resamplings, higher_is_better)


def checked_scores(scores: ArrayLike) -> np.ndarray:
    opinions = np.asarray(scores, float)
    if opinions.ndim != 1 or len(opinions) < LEAST_PAIRS:
        raise InputError(f"A correlation needs a list of at least {LEAST_PAIRS} scores, and there are {opinions.size}.")
    if not np.isfinite(opinions).all() or not np.ptp(opinions):
        raise InputError("The scores must be finite, and not all the same.")
    return opinions


def _resampled(
    distances: Mapping[str, np.ndarray], scores: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator
) -> Resampling:
    units, step = int(labels.max()) + 1, max(1, VALUES_AT_ONCE // len(scores))
    parts = []
    for start in range(0, count, step):
        times_drawn = rng.multinomial(units, np.full(units, 1 / units), min(step, count - start))
        parts.append(_correlations(distances, scores, times_drawn[:, labels].astype(float)))
    return Resampling(units, {name: np.concatenate([part[name] for part in parts]) for name in distances})


def _correlations(measures: Mapping[str, np.ndarray], scores: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """(resample, kind), where `counts` says how many times each resample holds each pair. Nothing is sorted again."""
    weights = counts / counts.sum(axis=1, keepdims=True)

    def standardised(values: np.ndarray) -> np.ndarray:
        both = np.stack([np.broadcast_to(values, counts.shape), _ranks(values, counts)])
        both -= np.einsum("krn,rn->kr", both, weights)[..., None]
        spread = np.sqrt(np.einsum("krn,krn,rn->kr", both, both, weights))
        spread[:, ~(spread[1] > 1e-6) | np.isnan(values).any()] = np.nan  # ranks tell a constant without rounding
        return both / spread[..., None]

    with np.errstate(invalid="ignore"):
        weighted = standardised(scores) * weights
        return {name: np.einsum("krn,krn->rk", standardised(m), weighted).clip(-1, 1) for name, m in measures.items()}


def _ranks(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each value's rank within each resample, up to a constant. Ties share their mean rank."""
    order = np.argsort(values)
    below = np.zeros((len(counts), len(values) + 1))
    np.cumsum(counts[:, order], axis=1, out=below[:, 1:])
    first, last = (np.searchsorted(values[order], values, side) for side in ("left", "right"))
    return (below[:, first] + below[:, last]) / 2


def _fisher(correlation: float | np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlation, -NEARLY_ONE, NEARLY_ONE))
