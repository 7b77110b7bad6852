"""Paired comparisons of two nodes or models on the same scenes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from neurospec.analysis.redundancy import along_layers, usual_window
from neurospec.analysis.redundancy.samples import Advance
from neurospec.analysis.windows import Window
from neurospec.engine.backend import Backend
from neurospec.errors import InputError, suggestion
from neurospec.information import Estimate
from neurospec.model import Model
from neurospec.solvers.settings import shows_settings
from neurospec.uncertainty import Bound

__all__ = ["PairedComparison", "Share", "compare", "paired", "share_removed"]

MEASURES = ("total_correlation", "delta_t")


@dataclass(frozen=True)
class PairedComparison:
    """The difference between two estimates that were made on the same scenes, with a test of it.

    Attributes:
        first: the first estimate.
        second: the second estimate.
        difference: the first minus the second.
        interval: where the true difference lies, in bits, with 95% confidence. If the difference is only a bound, one
            end or both are infinite. `difference.measured` always has the range that sampling noise alone allows.
        p_value: the two-sided p-value for a difference of 0. It is NaN unless the difference is a measurement.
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
    """A fraction and its standard error, which unpack as a pair.

    Attributes:
        bound: whether the fraction is a measurement or only a bound. It shows when the pair is printed.
    """

    bound = Bound.NONE

    def __repr__(self) -> str:
        return self.bound.qualify(super().__repr__())


def paired(first: Estimate, second: Estimate) -> PairedComparison:
    """Test the difference between two estimates that were made on the same scenes.

    The test is Student's, with one degree of freedom fewer than there are scenes, so few scenes widen the interval.

    Args:
        first: an estimate.
        second: another, made from the same stimuli and with the same seed.

    Returns:
        The first minus the second, with its 95% interval and its p-value.

    Raises:
        InputError: if the two are not paired.

    Example:
        >>> first = Estimate.of_mean([1.0, 2.0, 3.0, 6.0], method="example")
        >>> second = Estimate.of_mean([0.4, 1.5, 2.5, 5.6], method="example")
        >>> print(paired(first, second))
        0.721 ± 0.059 bits; 95% interval 0.534 to 0.909, p = 0.0012
    """
    from scipy.special import stdtr

    _require_paired(first, second)
    difference = first - second
    bits, error = difference.bits, difference.standard_error
    p_value = float(2 * stdtr(difference.groups - 1, -abs(bits) / error)) if error else float(not bits)
    p_value = p_value if difference.bound is Bound.NONE else math.nan
    return PairedComparison(first, second, difference, difference.measured.span, p_value)


def share_removed(before: Estimate, after: Estimate) -> Share:
    """Find the fraction of an amount that has been removed, which is `1 - after / before`.

    Args:
        before: an amount that cannot be negative, such as the total correlation of a node's input.
        after: what is left of it. It must be made from the same stimuli and with the same seed.

    Returns:
        The fraction and its standard error. Both are NaN if `before` is not more than two standard errors above 0.

    Raises:
        InputError: if the two are not paired.

    Example:
        >>> before = Estimate.of_mean([3.0, 4.0, 4.0, 5.0], method="example")
        >>> after = Estimate.of_mean([1.0, 0.8, 1.0, 1.2], method="example")
        >>> [round(value, 2) for value in share_removed(before, after)]
        [0.75, 0.02]
    """
    _require_paired(before, after)
    if before.bits <= 2 * before.standard_error:
        return Share((math.nan, math.nan))  # no share of nothing
    left = after.nats / before.nats
    share = Share((1 - left, (after - before * left).standard_error / before.bits))
    share.bound = before.bound.plus(after.bound.opposite)
    return share


@shows_settings
def compare(
    first: tuple[Model, str],
    second: tuple[Model, str],
    stimuli: Any,
    measure: str = MEASURES[0],
    *,
    windows: Window | Sequence[Window] | None = None,
    samples: int | None = None,
    method: str | None = None,
    channel: str | None = None,
    wrt: str | None = None,
    rbig: bool | None = None,
    pooling_bias: bool | None = None,
    coupled_samples: int | None = None,
    seed: int = 0,
    groups: ArrayLike | None = None,
    dequantise: bool = True,
    advance: Advance = None,
    backend: str | Backend | None = None,
    precision: str | None = None,
    scheduler: Any = None,
    **settings: Any,
) -> PairedComparison:
    """Measure two nodes on the same samples, and test their difference.

    Some arguments belong to one measure, and the other refuses them. None leaves each at that measure's default.

    Args:
        first: a pair (model, node).
        second: another pair. It may have the same model.
        stimuli: `model.stimuli(...)`, or an array with samples first. Both models get them.
        measure: "total_correlation" compares the redundancy that is left in a window, as `along_layers` measures it.
            "delta_t" compares the redundancy that each node removes, as `Model.delta_t` measures it.
        windows: for total correlation, one window. By default, the one that `usual_window` gives for both nodes.
        samples: for total correlation, about how many samples to take.
        method: for total correlation, the estimator: "rbig", "linear" or "published".
        channel: for total correlation, which channel of a colour model to measure.
        wrt: for ΔT, the earlier node or input at which both chains start.
        rbig: for ΔT, whether each of the two also gets an estimate without the Jacobian.
        pooling_bias: for ΔT, whether each of the two also says what pooling the marginals would change.
        coupled_samples: for ΔT of a large node, at how many samples the costly part of the determinant is computed.
        seed: fixes which samples are taken, and the resampling.
        groups: the scene of each stimulus, for the standard errors. Patches of images know their own.
        dequantise: whether to move each pixel to a random value within its quantisation step first.
        advance: a function that each of the two measurements reports its progress to.
        backend: for total correlation, as for `Model.stream`.
        precision: for total correlation, "single" or "double".
        scheduler: for total correlation, a Dask scheduler to run the models on.
        **settings: for total correlation, the solver's `step`, `tolerance`, `threads` and `compile`.

    Returns:
        The first minus the second. A difference of ΔT is a measurement. A difference of total correlations is only
        nominal, so its interval is unbounded and its p-value is NaN.

    Example:
        Whitening two inputs with a correlation of 0.6 removes 0.3 bits, and copying them removes none.

        >>> import numpy as np
        >>> from neurospec import loads
        >>> model = loads('''
        ... inputs.r.shape = [2]
        ... nodes.copy.equations = "out = r"
        ... nodes.white.equations = "out = W @ r"
        ... nodes.white.operators.W = { type = "matrix", values = [[1, 1], [1, -1]] }
        ... ''')
        >>> r = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 5000)
        >>> round(compare((model, "white"), (model, "copy"), r, "delta_t").difference.bits, 1)
        0.3
    """
    if measure not in MEASURES:
        raise InputError(f"There is no measure {measure!r}.{suggestion(measure, MEASURES)}")
    settings |= {"backend": backend, "precision": precision, "scheduler": scheduler}
    by_measure: dict[str, dict[str, Any]] = {
        "total_correlation": {"windows": windows, "samples": samples, "method": method, "channel": channel} | settings,
        "delta_t": {"wrt": wrt, "rbig": rbig, "pooling_bias": pooling_bias, "coupled_samples": coupled_samples},
    }
    options: dict[str, Any] = {"seed": seed, "groups": groups, "dequantise": dequantise}
    if advance:
        options["advance"] = advance
    for owner, own in by_measure.items():
        given = {name: value for name, value in own.items() if value is not None}
        if given and owner != measure:
            raise InputError(f"The argument {min(given)} does not go with the measure {measure!r}.")
        options |= given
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
