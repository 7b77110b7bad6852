"""Paired comparisons of two nodes or models on the same scenes."""

import math
from dataclasses import dataclass
from typing import Any

from neurospec.analysis.redundancy import along_layers, usual_window
from neurospec.errors import InputError, suggestion
from neurospec.information import Estimate
from neurospec.model import Model
from neurospec.uncertainty import Bound

MEASURES = ("total_correlation", "delta_t")


@dataclass(frozen=True)
class Comparison:
    """`difference` is first − second. `interval` holds the true one, in bits, with 95% confidence.

    Where the two are only bounds, the interval is open and the p-value is NaN.
    """

    first: Estimate
    second: Estimate
    difference: Estimate
    interval: tuple[float, float]
    p_value: float

    def __str__(self) -> str:
        if self.difference.bound is not Bound.NONE:
            return str(self.difference)
        low, high = self.interval
        return f"{self.difference}; 95% interval {low:.3g} to {high:.3g}, p = {self.p_value:.2g}"


class Share(tuple[float, float]):
    """A share and its standard error. It prints as a bound if it is one."""

    bound = Bound.NONE

    def __repr__(self) -> str:
        return self.bound.qualify(super().__repr__())


def paired(first: Estimate, second: Estimate) -> Comparison:
    """Compare two estimates from the same scenes. Few scenes widen the interval, by Student's t."""
    from scipy.special import stdtr

    _require_paired(first, second)
    difference = first - second
    bits, error = difference.bits, difference.standard_error
    p_value = float(2 * stdtr(difference.groups - 1, -abs(bits) / error)) if error else float(not bits)
    p_value = p_value if difference.bound is Bound.NONE else math.nan
    return Comparison(first, second, difference, difference.measured.span, p_value)


def share_removed(before: Estimate, after: Estimate) -> Share:
    """1 − after/before, for two amounts that cannot be negative."""
    _require_paired(before, after)
    if before.bits <= 2 * before.standard_error:
        return Share((math.nan, math.nan))  # no share of nothing
    left = after.nats / before.nats
    share = Share((1 - left, (after - before * left).standard_error / before.bits))
    share.bound = before.bound.plus(after.bound.opposite)
    return share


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


def _require_paired(first: Estimate, second: Estimate) -> None:
    if first.replicates is None or second.replicates is None or not first.paired_with(second):
        raise InputError("These estimates are not paired. Make both from the same stimuli, with the same seed.")
