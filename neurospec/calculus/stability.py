"""How a steady state answers a small push."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.calculus.chain import BATCH_VALUES, batches, bound_node, fields_of, restoring_at, run_exactly
from neurospec.errors import ConvergenceError, InputError
from neurospec.operators.algebra import Operator
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic.primitives import TIME

DENSE_SIZE, LARGEST_DENSE_SIZE = 400, 3200
ACCURACY = 1e-4  # the slowest modes lie close together, so telling them apart any better is costly


@dataclass(frozen=True)
class Stability:
    # (sample, k) of the drift's Jacobian, the greatest real part first. A unit that is held at a kink returns to
    # it in a finite time, faster than any exponential, so it counts as -inf.
    eigenvalues: np.ndarray

    @property
    def is_stable(self) -> np.ndarray:
        return self.eigenvalues[:, 0].real < 0

    @property
    def time_constant(self) -> np.ndarray:
        """Of the slowest mode. It is infinite if that does not decay."""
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
    size = bound.dynamics.size
    for first, fields in batches(run, max(1, BATCH_VALUES // size**2)):
        operator = restoring_at(bound, fields, first)
        point = {symbol: fields[field] for symbol, field in fields_of(node).items()}
        held = bound.dynamics.forces.held(point | {TIME: np.zeros((1, 1, 1))})
        if held.any() and (len(held) > 1 or size <= LARGEST_DENSE_SIZE or (~held).sum() <= count + 2):
            roots = _of_free_units(operator, held)
        elif size > max(DENSE_SIZE, count + 2) and (leading := _leading(operator, count, ~held[0])) is not None:
            roots = leading[None]
        elif size > LARGEST_DENSE_SIZE:
            raise ConvergenceError(f"The leading eigenvalues of {name!r} did not converge. Try a smaller patch.")
        else:
            roots = np.linalg.eigvals(-operator.dense())
        # What rounding leaves of a zero must not pass for decay.
        scale = np.abs(operator.apply(np.random.default_rng(0).standard_normal((1, *operator.source.shape)))).max()
        roots = np.where(np.abs(roots.real) < 1e-11 * scale, 1j * roots.imag, roots)
        roots = np.sort(roots.astype(complex), axis=1)[:, ::-1][:, :count]
        found.append(np.broadcast_to(roots, (len(next(iter(fields.values()))), roots.shape[1])))
    return Stability(np.concatenate(found))


def _of_free_units(restoring: Operator, held: np.ndarray) -> np.ndarray:
    roots = np.full(held.shape, -np.inf, complex)
    matrices = np.broadcast_to(restoring.dense(), (*held.shape, held.shape[1]))
    for own, matrix, free in zip(roots, matrices, ~held, strict=True):
        own[free] = np.linalg.eigvals(-matrix[np.ix_(free, free)])
    return roots


def _leading(restoring: Operator, count: int, free: np.ndarray) -> np.ndarray | None:
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    def response(push: np.ndarray) -> np.ndarray:
        whole = np.zeros(len(free))
        whole[free] = push.ravel()
        return -restoring.apply(whole.reshape(1, *restoring.source.shape)).ravel()[free]

    size = int(free.sum())
    jacobian = LinearOperator((size, size), response, dtype=float)
    start = np.random.default_rng(0).standard_normal(size)
    basis = min(size, max(40, 3 * count))
    try:
        return eigs(
            jacobian, count, which="LR", v0=start, ncv=basis, tol=ACCURACY, maxiter=200, return_eigenvectors=False
        )
    except ArpackError:
        return None
