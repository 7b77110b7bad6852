"""How a steady state answers a small push."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.calculus.chain import BATCH_VALUES, batches, bound_node, fields_of, restoring_at, run_exactly
from neurospec.errors import ConvergenceError, InputError
from neurospec.operators.algebra import Operator
from neurospec.simulation.simulator import Simulator

DENSE_SIZE, LARGEST_DENSE_SIZE = 400, 3200
ACCURACY = 1e-4  # the slowest modes lie close together, so telling them apart any better is costly


@dataclass(frozen=True)
class Stability:
    eigenvalues: np.ndarray  # (sample, k) of the drift's Jacobian, the greatest real part first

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
        roots = _leading(operator, count) if size > max(DENSE_SIZE, count + 2) else None
        if roots is None and size > LARGEST_DENSE_SIZE:
            raise ConvergenceError(f"The leading eigenvalues of {name!r} did not converge. Try a smaller patch.")
        roots = np.linalg.eigvals(-operator.dense()) if roots is None else roots[None]
        # What rounding leaves of a zero must not pass for decay.
        scale = np.abs(operator.apply(np.random.default_rng(0).standard_normal((1, *operator.source.shape)))).max()
        roots = np.where(np.abs(roots.real) < 1e-11 * scale, 1j * roots.imag, roots)
        roots = np.sort(roots.astype(complex), axis=1)[:, ::-1][:, :count]
        found.append(np.broadcast_to(roots, (len(next(iter(fields.values()))), roots.shape[1])))
    return Stability(np.concatenate(found))


def _leading(restoring: Operator, count: int) -> np.ndarray | None:
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    size, shape = restoring.source.size, restoring.source.shape
    jacobian = LinearOperator((size, size), lambda v: -restoring.apply(v.reshape(1, *shape)).ravel(), dtype=float)
    start = np.random.default_rng(0).standard_normal(size)
    basis = min(size, max(40, 3 * count))
    try:
        return eigs(
            jacobian, count, which="LR", v0=start, ncv=basis, tol=ACCURACY, maxiter=200, return_eigenvectors=False
        )
    except ArpackError:
        return None
