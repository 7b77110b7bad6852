"""The linear stability of a node's steady states."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from neurospec.calculus.chain import BATCH_VALUES, batches, bound_node, fields_of, restoring_at, run_exactly
from neurospec.calculus.delayed import DelayedRoots, has_delayed_drift
from neurospec.calculus.spectrum import (
    DENSE_SIZE,
    ROUNDING,
    all_eigenvalues,
    fastest_rate,
    in_order,
    leading_eigenvalues,
    padded,
)
from neurospec.engine.plan import BoundNode
from neurospec.errors import ConvergenceError, InputError
from neurospec.operators.algebra import Operator
from neurospec.simulation.run import Run
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic.primitives import TIME

__all__ = ["Stability"]

LARGEST_DENSE_SIZE = 3200
ACCURACY = 1e-4  # the slowest modes lie close together, so telling them apart any better is costly
# ARPACK multiplies its start by the matrix, which erases a mode whose eigenvalue is 0. So the eigenvalues are moved by
# this share of the fastest rate.
SHIFT = 1e-3


@dataclass(frozen=True)
class Stability:
    """The linear stability of a node's steady state at some stimuli, as `Model.stability` gives it.

    Attributes:
        eigenvalues: the leading eigenvalues of the drift's Jacobian, as a complex array (sample, count) with the
            greatest real part first. With delays, they are the roots of the characteristic equation. A unit that is
            held at a kink, as the zeros of a sparse code are, returns there in a finite time and counts as `-inf`.

    Example:
        >>> import neurospec
        >>> model = neurospec.loads('inputs.r.shape = [1]\\nnodes.n.equations = "4*dx/dt = r - x"')
        >>> found = model.stability("n", [[1]])
        >>> found.is_stable.tolist(), found.time_constant.tolist()
        ([True], [4.0])
    """

    eigenvalues: np.ndarray

    @property
    def is_stable(self) -> np.ndarray:
        """For each sample, whether every eigenvalue has a negative real part."""
        return self.eigenvalues[:, 0].real < 0

    @property
    def time_constant(self) -> np.ndarray:
        """For each sample, the time constant of the slowest mode. It is infinite if that mode does not decay."""
        rate = -self.eigenvalues[:, 0].real
        return np.divide(1, rate, out=np.full(len(rate), np.inf), where=rate > 0)


def stability(model: Simulator, name: str, stimuli: Any, count: int) -> Stability:
    node = model.graph.node(name)
    if not node.drifts:
        raise InputError(f"Node {name!r} has no dynamics, so it has no stability to measure.")
    if count < 1:
        raise InputError("Ask for at least one eigenvalue.")
    run = run_exactly(model, stimuli, list(fields_of(node).values()))
    bound, found = bound_node(run, name), []
    if has_delayed_drift(node):
        return _with_delays(bound, run, count)
    size = bound.dynamics.size
    for first, fields in batches(run, max(1, BATCH_VALUES // size**2)):
        point = {symbol: fields[field] for symbol, field in fields_of(node).items()}
        held = bound.dynamics.forces.held(point | {TIME: np.zeros((1, 1, 1))})
        roots = _eigenvalues(name, restoring_at(bound, fields, first), held, count)[:, :count]
        found.append(np.broadcast_to(roots, (len(next(iter(fields.values()))), roots.shape[1])))
    return Stability(np.concatenate(found))


def _with_delays(bound: BoundNode, run: Run, count: int) -> Stability:
    roots, names, found = DelayedRoots(bound.dynamics), fields_of(bound.node), []
    for _, fields in batches(run, 1):
        point = {symbol: fields[name] for symbol, name in names.items()} | {TIME: np.zeros((1, 1, 1))}
        found.append(roots(point, count)[:count])
    return Stability(padded(found))


def _eigenvalues(name: str, restoring: Operator, held: np.ndarray, count: int) -> np.ndarray:
    size = held.shape[1]
    is_dense = held.any() and (len(held) > 1 or size <= LARGEST_DENSE_SIZE or (~held).sum() <= count + 2)
    if not is_dense and size > max(DENSE_SIZE, count + 2):
        fastest = fastest_rate(restoring)
        search = partial(leading_eigenvalues, restoring, count, free=~held[0], shift=-SHIFT * fastest)
        leading = search(ACCURACY)
        if leading is not None and np.abs(leading.real).min() < 10 * ACCURACY * SHIFT * fastest:
            leading = search(ROUNDING / SHIFT)  # to tell a neutral mode from a very slow one
        if leading is not None:
            return in_order(leading[None], ROUNDING * fastest)
        if size > LARGEST_DENSE_SIZE:
            raise ConvergenceError(f"The leading eigenvalues of {name!r} did not converge. Try a smaller patch.")
    matrices = restoring.dense()
    if not held.any():
        return all_eigenvalues(-matrices)
    roots = np.full(held.shape, -np.inf, complex)
    for own, matrix, free in zip(roots, np.broadcast_to(matrices, (*held.shape, size)), ~held, strict=True):
        own[: free.sum()] = all_eigenvalues(-matrix[np.ix_(free, free)])
    return roots
