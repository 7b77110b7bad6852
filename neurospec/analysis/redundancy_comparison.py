"""Paired comparisons of two nodes or models on the same scenes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.analysis.redundancy import along_layers, usual_window
from neurospec.errors import InputError, suggestion
from neurospec.information import Estimate
from neurospec.model import Model

MEASURES = ("total_correlation", "delta_t")


@dataclass(frozen=True)
class Comparison:
    """`difference` is first − second. `interval` holds it, in bits, with 95% confidence."""

    first: Estimate
    second: Estimate
    difference: Estimate
    interval: tuple[float, float]
    p_value: float

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.difference}; 95% interval {low:.3g} to {high:.3g}, p = {self.p_value:.2g}"


def paired(first: Estimate, second: Estimate) -> Comparison:
    """Compare two estimates from the same scenes. Few scenes widen the interval, by Student's t."""
    from scipy.special import stdtr, stdtrit

    freedom, difference = len(_paired_replicates(first, second)[0]) - 1, first - second
    bits, error = difference.bits, difference.standard_error
    reach = float(stdtrit(freedom, 0.975)) * error
    p_value = float(2 * stdtr(freedom, -abs(bits) / error)) if error else float(not bits)
    return Comparison(first, second, difference, (bits - reach, bits + reach), p_value)


def share_removed(before: Estimate, after: Estimate) -> tuple[float, float]:
    """1 − after/before, and its standard error."""
    _paired_replicates(before, after)
    if before.bits <= 2 * before.standard_error:
        return math.nan, math.nan  # no share of nothing
    return 1 - after.nats / before.nats, (after - before * (after.nats / before.nats)).standard_error / before.bits


def compare(
    first: tuple[Model, str], second: tuple[Model, str], stimuli: Any, measure: str = MEASURES[0], **options: Any
) -> Comparison:
    """Measure two (model, node) pairs on the same samples. The options are `along_layers`'s or `Model.delta_t`'s."""
    if measure not in MEASURES:
        raise InputError(f"There is no measure {measure!r}.{suggestion(measure, MEASURES)}")
    if measure != "delta_t" and not options.get("windows"):
        spaces = (model.spaces([node])[node] for model, node in (first, second))
        options["windows"] = usual_window(dict(zip(("first", "second"), spaces, strict=True)))

    def estimate(model: Model, node: str) -> Estimate:
        if measure == "delta_t":
            return model.delta_t(node, stimuli, **options)
        row, *others = along_layers(model, stimuli, node, white_noise=False, **options)
        if others or row.per_coefficient is None:
            raise InputError("A comparison takes one window at a time.")
        return row.per_coefficient

    return paired(estimate(*first), estimate(*second))


def _paired_replicates(first: Estimate, second: Estimate) -> tuple[np.ndarray, np.ndarray]:
    if first.replicates is None or second.replicates is None or not first.paired_with(second):
        raise InputError("These estimates are not paired. Make both from the same stimuli, with the same seed.")
    return first.replicates, second.replicates
