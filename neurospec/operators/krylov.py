"""Matrix-free tools for square operators, on many vectors at once. These use NumPy alone."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from neurospec.errors import SingularError
from neurospec.operators.algebra import Blocks, Diagonal, Operator, Product, Sum
from neurospec.operators.arrays import Array
from neurospec.operators.unit_blocks import invert_by_unit, slopes_of

DENSE_SIZE = 2048  # up to here, factorising a matrix beats iterating
MANY_VECTORS = 64  # more than this at once means that the whole matrix is being built
Action = Callable[[np.ndarray], np.ndarray]


class Arnoldi:
    """Orthonormal Krylov bases of one action, for a batch of starting vectors (batch, size)."""

    def __init__(self, act: Action, start: np.ndarray, most: int) -> None:
        self.act, self.steps = act, 0
        self.norms = np.linalg.norm(start, axis=1)
        self.basis = np.empty((len(start), most + 1, start.shape[1]), start.dtype)
        self.basis[:, 0] = start / np.where(self.norms > 0, self.norms, 1)[:, None]
        self._hessenberg = np.zeros((len(start), most + 1, most))

    def extend(self) -> None:
        known = self.basis[:, : self.steps + 1]
        fresh = self.act(known[:, -1])
        length = np.sqrt(np.vecdot(fresh, fresh))
        for _ in range(2):  # a second pass, only if cancellation has spoilt the first
            overlap = known @ fresh[:, :, None]
            fresh = fresh - (overlap.swapaxes(1, 2) @ known)[:, 0]
            self._hessenberg[:, : self.steps + 1, self.steps] += overlap[:, :, 0]
            left = np.sqrt(np.vecdot(fresh, fresh))
            if (left > 0.02 * length).all():
                break
        left[left <= 10 * np.finfo(fresh.dtype).eps * length] = 0  # the subspace is invariant
        self.steps += 1
        self._hessenberg[:, self.steps, self.steps - 1] = left
        np.multiply(
            fresh, np.divide(1, left, out=np.zeros_like(left), where=left > 0)[:, None], self.basis[:, self.steps]
        )

    @property
    def hessenberg(self) -> np.ndarray:
        """(batch, steps + 1, steps)."""
        return self._hessenberg[:, : self.steps + 1, : self.steps]

    def least_squares(self, shift: float) -> tuple[np.ndarray, np.ndarray]:
        """The best solution of (shift + act) x = start in the basis, and its relative residual."""
        system = self.hessenberg + shift * np.eye(self.steps + 1, self.steps)
        weights = np.linalg.pinv(system)[:, :, :1]
        residual = np.linalg.norm((system @ weights)[:, :, 0] - np.eye(1, self.steps + 1), axis=1)
        return weights[:, :, 0] * self.norms[:, None], residual * (self.norms > 0)

    def residual_floor(self, shift: float) -> np.ndarray:
        """A lower bound on the residual of `least_squares`, which costs a tenth as much to find."""
        square = np.zeros((len(self.norms), self.steps + 1, self.steps + 1))
        square[:, :, :-1], square[:, 0, -1] = self.hessenberg + shift * np.eye(self.steps + 1, self.steps), 1
        # The last entry of R is the start's distance from the columns before it. Half of it allows for rounding.
        return abs(np.asarray(np.linalg.qr(square, "r"))[:, -1, -1]) / 2 * (self.norms > 0)


def solve(act: Action, right: np.ndarray, tolerance: float, restart: int = 40, cycles: int = 10) -> np.ndarray:
    """Restarted GMRES for (1 + act) x = right."""
    solution, remainder, size = np.zeros_like(right), right, np.linalg.norm(right, axis=1)
    for _ in range(cycles):
        arnoldi, before = Arnoldi(act, remainder, restart), np.linalg.norm(remainder, axis=1)
        while True:
            arnoldi.extend()
            if arnoldi.steps < restart and (arnoldi.residual_floor(1.0) * before > tolerance * size).any():
                continue
            weights, residual = arnoldi.least_squares(1.0)
            if arnoldi.steps == restart or (residual * before <= tolerance * size).all():
                break
        solution += (weights[:, None].astype(right.dtype) @ arnoldi.basis[:, : arnoldi.steps])[:, 0]
        remainder = right - solution - act(solution)
        after = np.linalg.norm(remainder, axis=1)
        if (after <= 10 * tolerance * size).all():
            return solution
        if (after > np.maximum(0.9 * before, 10 * tolerance * size)).any():
            break
    raise SingularError("A Jacobian is singular, or too ill-conditioned to invert without its matrix.")


def uncoupled(operator: Operator | None) -> Operator | None:
    """The operator as it would be if no unit acted on another. None stands for 0."""
    match operator:
        case Diagonal():
            return operator if operator.source.shape == operator.target.shape else None
        case Inverse():
            return uncoupled(operator.of) and operator.uncoupled
        case Sum() | Product():
            parts = [part for part in map(uncoupled, operator.parts) if part]
            is_zero = not parts or (isinstance(operator, Product) and len(parts) < len(operator.parts))
            return None if is_zero else type(operator)(parts)
        case Blocks():
            return Blocks([list(map(uncoupled, row)) for row in operator.entries], operator.rows, operator.columns)
    return None


def local_part(operator: Operator | None) -> Array:
    """The part of a square operator that joins each unit to itself alone, as (sample, channel, unit), or else 0."""
    if isinstance(operator, Blocks) and operator.rows.spaces == operator.columns.spaces:
        fields = [local_part(row[index]) for index, row in enumerate(operator.entries)]
        lead = (max(map(len, fields)),)
        return operator.rows.join(fields, lead).reshape(*lead, *operator.target.shape)
    alone = uncoupled(operator)
    return slopes_of(alone) if alone and alone.source.shape == alone.target.shape else np.zeros((1, 1, 1))


def preconditioner(operator: Operator) -> np.ndarray:
    """A diagonal D, near which the operator is D(1 + something small)."""
    local = local_part(operator)
    return np.where(local == 0, 1, local)


def balancing(operator: Operator, probes: np.ndarray, rounds: int) -> np.ndarray:
    """Scales s for which s·A/s has rows and columns of like size, and so is as near to symmetric as it can be."""
    scales = np.ones_like(probes[0])
    for _ in range(rounds):
        rows = np.square(scales * operator.apply(probes / scales)).sum(axis=0)
        columns = np.square(operator.adjoint(probes * scales) / scales).sum(axis=0)
        floor = 1e-12 * rows.mean() + np.finfo(rows.dtype).tiny
        scales = scales * np.sqrt(np.sqrt((columns + floor) / (rows + floor)))
    return scales


class Inverse(Operator):
    def __init__(self, of: Operator, dense_size: int | None = None) -> None:
        self.of, self.source, self.target, self.dense_size = of, of.target, of.source, dense_size or DENSE_SIZE
        self._matrices: np.ndarray | None = None

    def apply(self, values: np.ndarray) -> np.ndarray:
        return self._solve(values, transposed=False)

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        return self._solve(values, transposed=True)

    @cached_property
    def uncoupled(self) -> Operator:
        """The inverse if no unit acted on another. Several states of one unit still act on each other."""
        if isinstance(alone := uncoupled(self.of), Blocks):
            return invert_by_unit(alone).inverse
        return Diagonal(1 / preconditioner(self.of), self.source, self.target)

    def _solve(self, values: np.ndarray, transposed: bool) -> np.ndarray:
        size = self.source.size
        if size <= self.dense_size or np.prod(values.shape[:-3]) > MANY_VECTORS or self._matrices is not None:
            if self._matrices is None:
                try:
                    self._matrices = np.linalg.inv(self.of.dense())
                except np.linalg.LinAlgError:
                    raise SingularError("A Jacobian is singular, so it has no inverse.") from None
            matrices = self._matrices if transposed else self._matrices.swapaxes(1, 2)
            vectors = values.reshape(-1, values.shape[-3], size).swapaxes(0, 1)
            return (vectors @ matrices).swapaxes(0, 1).reshape(*values.shape[:-3], -1, *self.source.shape)
        act, near = (self.of.adjoint, self.uncoupled.adjoint) if transposed else (self.of.apply, self.uncoupled.apply)
        right = values + 0 * act(values) if values.shape[-3] == 1 else values  # one vector for each sample

        def rest(flat: np.ndarray) -> np.ndarray:
            return act(near(flat.reshape(right.shape))).reshape(flat.shape) - flat

        return near(solve(rest, right.reshape(-1, size), 1e-11).reshape(right.shape))
