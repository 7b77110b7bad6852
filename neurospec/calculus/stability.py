"""How a steady state answers a small push."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.calculus.chain import BATCH_VALUES, batches, fields_of, run_exactly, scope_of
from neurospec.engine.linearise import Linearisation
from neurospec.errors import ConvergenceError, InputError
from neurospec.operators.algebra import Operator
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic.jacobian import restoring_form

DENSE_SIZE = 400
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
    names = fields_of(node)
    run = run_exactly(model, stimuli, list(names.values()))
    scope = scope_of(run, name)
    restoring = Linearisation(scope, restoring_form(node), tuple(names))
    size = sum(scope.space(state).size for state in node.states)
    found = []
    for first, fields in batches(run, max(1, BATCH_VALUES // size**2)):
        operator = restoring({symbol: fields[field] for symbol, field in names.items()}, first)
        is_small = size <= max(DENSE_SIZE, count + 2)
        roots = np.linalg.eigvals(-operator.dense()) if is_small else _leading(operator, count, name)[None]
        roots = np.sort(roots.astype(complex), axis=1)[:, ::-1][:, :count]
        found.append(np.broadcast_to(roots, (len(next(iter(fields.values()))), roots.shape[1])))
    return Stability(np.concatenate(found))


def _leading(restoring: Operator, count: int, name: str) -> np.ndarray:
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
        raise ConvergenceError(f"The leading eigenvalues of {name!r} did not converge. Ask for fewer.") from None
