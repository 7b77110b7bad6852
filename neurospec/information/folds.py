"""Signs, in tables of inputs and outputs alone, that two inputs share an output.

Such a map loses information, and the formula for ΔT counts that loss as redundancy removed.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurospec.errors import InputError, SingularError
from neurospec.information.estimate import Estimate
from neurospec.information.marginal import columns
from neurospec.information.rbig.gaussianise import normal_scores
from neurospec.information.rbig.total import total_correlation

NARROW = 64  # up to this many columns, total correlation is estimated in full
ROWS_A_COLUMN = 5  # fewer cannot show how columns depend on each other
MOST_ROWS = 20_000
SLACK_BITS, SLACK_SHARE = 0.1, 0.1  # by which an estimate of the inputs' total correlation may fall short
UNEXPLAINED, UNEXPLAINED_IF_WIDE = 0.02, 0.9  # shares of an input's variance


def require_one_to_one(inputs: NDArray, outputs: NDArray, change: Estimate, groups: ArrayLike | None) -> None:
    """Refuse tables that show a fold. `change` is their ΔT by the Jacobian."""
    for index, pair in enumerate(zip(columns(inputs), columns(outputs), strict=True)):
        if _folds(*pair):
            raise SingularError(
                f"ΔT needs a one-to-one map, but column {index} of the outputs takes the same values at different "
                f"values of column {index} of the inputs, as abs(x) does."
            )
    if len(inputs) < ROWS_A_COLUMN * inputs.shape[1]:
        return
    before, after = _scores(inputs), _scores(outputs)
    unexplained = _linear_residuals(before, after)
    if unexplained.max() < UNEXPLAINED:
        return
    # A fold leaves an input that cannot be read back, and more removed than the tables show. Either alone is no fault.
    if inputs.shape[1] > NARROW:
        if unexplained.max() < UNEXPLAINED_IF_WIDE:
            return
        first, second, error = _gaussian_bits(before), _gaussian_bits(after), 0.0
    else:
        unexplained = np.minimum(unexplained, _neighbour_residuals(before, after))
        if unexplained.max() < UNEXPLAINED:
            return
        try:
            totals = [total_correlation(table, seed=change.seed, groups=groups) for table in (inputs, outputs)]
        except InputError:  # too few rows, or columns that depend on each other exactly
            return
        first, second, error = totals[0].bits, totals[1].bits, (totals[0] - totals[1]).standard_error
    slack = SLACK_BITS + SLACK_SHARE * max(first, 0) + 3 * np.hypot(change.standard_error, error)
    if change.bits <= first - second + slack:
        return
    raise SingularError(
        f"ΔT needs a one-to-one map, and this seems not to be one: column {unexplained.argmax()} of the inputs cannot "
        f"be told from the outputs, and the log-determinants give {change.bits:.3g} bits where the tables show about "
        f"{first - second:.3g}. If the map is one-to-one, check that they are in nats, and are of outputs by inputs."
    )


def _folds(x: NDArray, y: NDArray) -> bool:
    """Whether y is a function of x alone, with branches that cover the same values."""
    y = y[np.unique(x, return_index=True)[1]]
    rises = np.sign(np.diff(y))
    branches = 1 + np.count_nonzero(np.diff(rises[rises != 0]))
    if branches == 1 or branches > len(y) / 10:
        return False
    places = np.unique(y, return_index=True)[1]  # in the order of y, each value's place along x
    skips = np.abs(np.diff(np.argsort(np.argsort(places))))
    return bool(np.count_nonzero(skips > 3) > 2 * branches + 4)


def _scores(table: NDArray) -> NDArray:
    rows = table[:: 1 + len(table) // max(MOST_ROWS, 2 * ROWS_A_COLUMN * table.shape[1])]
    return normal_scores(len(rows))[rows.argsort(axis=0).argsort(axis=0)].astype(float)


def _gaussian_bits(scores: NDArray) -> float:
    return -0.5 * np.linalg.slogdet(np.atleast_2d(np.corrcoef(scores.T)))[1] / np.log(2)


def _linear_residuals(inputs: NDArray, outputs: NDArray) -> NDArray:
    residuals = inputs - outputs @ np.linalg.lstsq(outputs, inputs)[0]
    return np.square(residuals).sum(axis=0) / (len(inputs) - inputs.shape[1])


def _neighbour_residuals(inputs: NDArray, outputs: NDArray) -> NDArray:
    """From how much the inputs differ between rows whose outputs are nearest."""
    from scipy.spatial import KDTree

    rows = np.arange(0, len(inputs), 1 + len(inputs) // 500)
    nearest = KDTree(outputs).query(outputs[rows], k=2)[1]
    return np.square(inputs[nearest[:, 0]] - inputs[nearest[:, 1]]).mean(axis=0) / 2
