"""Mutual information between two variables, two groups, or one variable and many."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurospec.errors import InputError
from neurospec.information.estimate import Estimate, Jackknife, generator
from neurospec.information.groups import group_information
from neurospec.information.marginal import columns
from neurospec.information.published import histogram_information
from neurospec.information.rbig.flow import fewest_samples
from neurospec.information.rbig.total import one_blas_thread, redundancy_by_row, require_method
from neurospec.information.tables import (
    as_column,
    as_variables,
    distinct_rows,
    monotonic,
    require_same_rows,
    require_samples,
)
from neurospec.information.two_variables import Variable, shared_by
from neurospec.uncertainty import Bound

_PAIR_METHODS, _GROUP_METHODS = ["adaptive", "histogram"], ["decoding", "rbig"]
MOST_COLUMNS = 1000
FEWEST_FOR_DECODING = 50


def mutual_information(
    x: ArrayLike, y: ArrayLike, *, method: str | None = None, seed: int = 0, groups: ArrayLike | None = None
) -> Estimate:
    """Estimate the information that two variables, or two groups of variables, share.

    Args:
        x: one variable with shape (sample,), or a group with shape (sample, column). It may hold continuous values,
            counts or labels, and labels may be text. It needs at least 50 samples.
        y: the other variable or group, with the same samples.
        method: the estimator. For two variables the default is "adaptive", a histogram that adapts to the data, and
            "histogram" is the fixed one of Gomez-Villa, Bertalmío & Malo (2020). For groups the default is
            "decoding", which tests a decoder on held-out rows. "rbig" takes a difference of total correlations.
        seed: fixes the order of tied values, the held-out rows and the resampling.
        groups: the scene or session of each row, if rows are not independent. The standard error then leaves out
            each group in turn, and the decoder holds each out whole.

    Returns:
        The mutual information. It is a measurement by "adaptive", unless it has a caveat, and a lower bound by
        "histogram" or "decoding". Between groups by "rbig" it is only nominal.

    Example:
        >>> signal, noise = np.random.default_rng(0).standard_normal((2, 10_000))
        >>> round(mutual_information(signal, signal + noise).bits, 1)
        0.5
    """
    left, right = as_variables(x, "x"), as_variables(y, "y")
    require_same_rows(x=left, y=right)
    is_pair = left.shape[1] == right.shape[1] == 1
    methods = _PAIR_METHODS * is_pair + _GROUP_METHODS
    require_method(method := methods[0] if method is None else method, methods)
    if method in _PAIR_METHODS:
        return _map(left[:, 0], right, "y", method, seed, groups)[0]
    return _by_decoding(left, right, seed, groups) if method == "decoding" else _by_rbig(left, right, seed, groups)


def _by_decoding(x: NDArray, y: NDArray, seed: int, groups: ArrayLike | None) -> Estimate:
    require_samples(x, FEWEST_FOR_DECODING, "x")
    jackknife = Jackknife(len(x), seed, groups)
    x, y = _varying(x, "x"), _varying(y, "y")
    kept, twin = distinct_rows(np.hstack([x, y]), "x and y side by side")
    require_samples(x[kept], FEWEST_FOR_DECODING, "x")
    with one_blas_thread():
        nats, caveat = group_information(x[kept], y[kept], jackknife.index[kept], seed)
    return replace(jackknife.mean(nats[twin], "decoding"), caveat=caveat, bound=Bound.LOWER)


def _varying(table: NDArray, name: str) -> NDArray:
    """Without any constant column, such as a silent neuron's, which changes nothing."""
    varies = table.min(axis=0) < table.max(axis=0)
    if not varies.any():
        raise InputError(f"{name} is constant, so it carries no information.")
    if varies.sum() > MOST_COLUMNS:
        raise InputError(f"{name} has {varies.sum()} columns that vary, and the limit is {MOST_COLUMNS}.")
    return table[:, varies]


def _by_rbig(x: NDArray, y: NDArray, seed: int, groups: ArrayLike | None) -> Estimate:
    require_samples(x, fewest_samples(x.shape[1] + y.shape[1]), "x")
    jackknife = Jackknife(len(x), seed, groups)

    def total(table: NDArray, name: str) -> Estimate:
        nats, caveat, bound = redundancy_by_row(table, name, seed)
        return replace(jackknife.mean(nats, "rbig"), caveat=caveat, bound=bound)

    within = total(x, "x") + total(y, "y")
    return total(np.hstack([x, y]), "x and y side by side") - within


def mutual_information_map(
    x: ArrayLike, others: ArrayLike, *, method: str = "adaptive", seed: int = 0, groups: ArrayLike | None = None
) -> list[Estimate]:
    """Estimate the information that one variable shares with each of many others.

    Args:
        x: one variable, with shape (sample,).
        others: a table with shape (sample, column).
        method: "adaptive" or "histogram", as for `mutual_information`.
        seed: fixes the order of tied values, and the resampling.
        groups: the scene or session of each row, if rows are not independent. The standard error then leaves out
            each group in turn.

    Returns:
        An estimate for each column of `others`. It is infinite for a monotonic function of a continuous `x`.

    Example:
        >>> signal, noise = np.random.default_rng(0).standard_normal((2, 10_000))
        >>> pairs = mutual_information_map(signal, np.column_stack([signal + noise, noise, signal]))
        >>> [round(abs(pair.bits), 1) for pair in pairs]
        [0.5, 0.0, inf]
    """
    require_method(method, _PAIR_METHODS)
    return _map(as_column(as_variables(x, "x"), "x"), as_variables(others, "others"), "others", method, seed, groups)


def _map(x: NDArray, others: NDArray, name: str, method: str, seed: int, groups: ArrayLike | None) -> list[Estimate]:
    require_same_rows(**{"x": x, name: others})
    require_samples(others, fewest_samples(2), name)
    jackknife = Jackknife(len(x), seed, groups)
    # Three columns are enough to tell a row that was drawn twice.
    kept, twin = distinct_rows(np.column_stack([x, others[:, [0, -1]]]), f"the table of x and {name}")
    require_samples(x[kept, None], fewest_samples(2), "x")
    rng = generator(seed)
    first = Variable.of(x[kept], "x", rng)

    def with_column(y: NDArray, label: str) -> Estimate:
        second = Variable.of(y, label, rng)
        if method == "adaptive":
            nats, bias_bound, caveat = shared_by(first, second, rng)
        elif first.labels is None and second.labels is None and monotonic(first.values, y):
            nats, bias_bound, caveat = np.full(len(y), np.inf), 0.0, ""
        else:
            nats, bias_bound, caveat = histogram_information(first.ranks, second.ranks), 0.0, ""
        if nats.max() == math.inf:
            return Estimate(math.inf, 0.0, seed, method, len(twin))
        # The paper's histogram blurs whatever is finer than its bins.
        bound = Bound.LOWER if caveat or method == "histogram" else Bound.NONE
        return replace(jackknife.mean(nats[twin], method, bias_bound), caveat=caveat, bound=bound)

    return [with_column(column[kept], f"Column {i} of {name}") for i, column in enumerate(columns(others))]
