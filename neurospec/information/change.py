"""ΔT: the total correlation that a one-to-one map removes, from its Jacobian."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurospec.errors import InputError
from neurospec.information.estimate import Estimate, Jackknife, generator
from neurospec.information.folds import require_one_to_one
from neurospec.information.marginal import FEWEST_SAMPLES, columns, surprisal, untied
from neurospec.information.tables import as_column, as_table, distinct_rows, require_same_rows, require_samples


@dataclass(frozen=True, kw_only=True)
class DeltaT(Estimate):
    """ΔT, the total correlation that a one-to-one map removes. It is an `Estimate`, and is the sum of two terms.

    Attributes:
        marginal: the entropy of each input minus that of its output, summed over the columns.
        jacobian: the mean of `log |det J|` over the samples.
    """

    marginal: Estimate
    jacobian: Estimate

    def as_dict(self) -> dict[str, Any]:
        """Return the estimate and its two terms as a dictionary, ready for JSON."""
        return super().as_dict() | {"marginal": self.marginal.as_dict(), "jacobian": self.jacobian.as_dict()}


def delta_t(
    inputs: ArrayLike, outputs: ArrayLike, log_dets: ArrayLike, *, seed: int = 0, groups: ArrayLike | None = None
) -> DeltaT:
    """Measure the total correlation that a one-to-one map removes, from the log-determinants of its Jacobian J.

    The formula is `T(inputs) − T(outputs) = Σ (h(input) − h(output)) + E log |det J|`, where h is the entropy of one
    column. For a node of a model, use `Model.delta_t`, which derives the Jacobian.

    Args:
        inputs: a table of continuous values with shape (sample, column), and at least 40 rows.
        outputs: the map's output for each row, with the same shape.
        log_dets: `log |det J|` for each row, in nats.
        seed: fixes the resampling.
        groups: the scene or session of each row, if rows are not independent. The standard error then leaves out
            each group in turn.

    Returns:
        ΔT, with its two terms. It is positive if the map removes redundancy.

    Raises:
        SingularError: if the tables show that two inputs share an output.

    Example:
        A function of each column by itself removes nothing.

        >>> r = np.random.default_rng(0).laplace(size=(1000, 50))
        >>> log_dets = np.log(0.6 * abs(r) ** -0.4).sum(axis=1)
        >>> abs(delta_t(r, np.sign(r) * abs(r) ** 0.6, log_dets).bits) < 1e-9
        True
    """
    change = of_one_to_one(inputs, outputs, log_dets, seed=seed, groups=groups)
    require_one_to_one(as_table(inputs, "inputs"), as_table(outputs, "outputs"), change, groups)
    return change


def of_one_to_one(
    inputs: ArrayLike, outputs: ArrayLike, log_dets: ArrayLike, *, seed: int = 0, groups: ArrayLike | None = None
) -> DeltaT:
    """`delta_t`, for a caller that has checked the map itself.

    Over 10⁴ units even a bias of 1/n in each entropy shows. It cancels exactly for a power law, and what is left for
    other maps is measured, as the change when n is halved, and made part of the standard error.
    """
    before, after = as_table(inputs, "inputs", 2 * FEWEST_SAMPLES), as_table(outputs, "outputs")
    log_dets = as_column(log_dets, "log_dets").astype(float)
    require_same_rows(inputs=before, outputs=after, log_dets=log_dets)
    n, units = before.shape
    if after.shape[1] != units:
        raise InputError(f"ΔT needs a one-to-one map, but there are {units} inputs and {after.shape[1]} outputs.")
    jackknife = Jackknife(n, seed, groups)
    # A few columns are enough to tell a row that was drawn twice.
    kept, twin = distinct_rows(before[:, :: 1 + units // 8], "inputs")
    if len(kept) < n:
        before, after = before[kept], after[kept]
        require_samples(before, 2 * FEWEST_SAMPLES, "inputs")
    in_half = generator(seed).permutation(len(kept)) % 2 == 0

    (whole_in, half_in), (whole_out, half_out) = _summed(before, in_half, "inputs"), _summed(after, in_half, "outputs")
    marginal = (whole_in - whole_out)[twin]
    rounding = np.finfo(np.float32).eps * (units + np.abs(log_dets).mean())
    bias_bound = np.hypot(half_in - half_out - (whole_in - whole_out).mean(), rounding)
    return DeltaT(
        **vars(jackknife.mean(marginal + log_dets, "analytic", bias_bound)),
        marginal=jackknife.mean(marginal, "spacings", bias_bound),
        jacobian=jackknife.mean(log_dets, "mean"),
    )


def _summed(table: NDArray, in_half: NDArray, name: str) -> tuple[NDArray, float]:
    """Each row's surprisal, summed over columns, and the sum of entropies that half as many rows give."""
    rows, halves = np.zeros(len(table)), 0.0
    for i, column in enumerate(columns(table)):
        order = column.argsort()
        ordered = untied(column[order], f"Column {i} of {name}")
        rows[order] += surprisal(ordered)
        chosen = in_half[order]
        halves += surprisal(ordered.compress(chosen)).sum() + surprisal(ordered.compress(~chosen)).sum()
    return rows, halves / len(table)
