"""A node's Jacobian for use in products: finite everywhere, in the run's own precision, and with no large matrix."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from sympy import Symbol

from neurospec.calculus.determinant import require_regular
from neurospec.compiler.linearise import Directions, Linearisation
from neurospec.errors import SingularError
from neurospec.operators import algebra, krylov
from neurospec.symbolic import jacobian as forms

SMALL_SYSTEM = 256  # up to this many states, a matrix is quicker than iterating, even for one product
SOLVED = {"float32": 1e-5, "float64": 1e-10}  # the residual of a linear solve, by precision


class FiniteSlopes(Linearisation):
    """A slope that is infinite or undefined counts as 0."""

    def at(
        self,
        point: Mapping[Symbol, np.ndarray],
        directions: Directions | None,
        pairs: Mapping[Symbol, np.ndarray] | None,
    ) -> tuple[algebra.Operator, int, int]:
        """The operator, and the most units at which any one slope was infinite, and undefined.

        Without `directions`, each kink chooses its own side. That is quicker, and enough to guide an optimiser.
        """
        with np.errstate(all="ignore"):
            if directions is None:
                slopes = self.tape(*(point[name] for name in self.arguments))
            else:
                slopes = self._slopes_at(point, directions, pairs)
        values: dict[Any, Any] = self._pair_matrices(point, dict(zip(self.slopes, slopes, strict=True)))
        infinite = undefined = 0
        for slope, value in zip(self.slopes, slopes, strict=True):
            is_finite = np.isfinite(value)
            if not is_finite.all():
                infinite = max(infinite, int(np.isinf(value).sum()))
                undefined = max(undefined, int(np.isnan(value).sum()))
                value = np.where(is_finite, value, 0)
            values[slope] = value.astype(self.scope.arrays.dtype, copy=False)
        return self._build(self.form, values), infinite, undefined

    def _build(self, form: forms.Form, values: Mapping[Symbol, np.ndarray]) -> algebra.Operator:
        if isinstance(form, forms.Inverse):
            return SteadyStateResponse(self._build(form.of, values), self.scope.node.name)
        return super()._build(form, values)


class SteadyStateResponse(krylov.Inverse):
    """How far a steady state moves when its drift is perturbed: the inverse of −∂drift/∂state."""

    def __init__(self, restoring: algebra.Operator, node: str) -> None:
        super().__init__(restoring)
        self.node = node

    def require_isolated(self, count: int, dtype: type[np.floating]) -> None:
        """On a line of steady states, the system has no solution for most perturbations, so a random one shows it."""
        self.apply(np.random.default_rng(0).standard_normal((count, *self.source.shape)).astype(dtype))

    def _solve(self, values: np.ndarray, transposed: bool) -> np.ndarray:
        is_many = np.prod(values.shape[:-3]) > krylov.MANY_VECTORS
        if self.source.size > (self.dense_size if is_many else SMALL_SYSTEM) and self._matrices is None:
            for dtype in dict.fromkeys([values.dtype.name, "float64"]):  # rounding may be all that is in the way
                with suppress(SingularError):
                    return self._iterate(values.astype(dtype, copy=False), transposed).astype(values.dtype, copy=False)
        if self._matrices is None and not self._is_invertible():
            raise SingularError(
                f"The steady state of {self.node!r} has no Jacobian here, or none that can be found: its dynamics "
                "conserve something, or are on the edge of stability."
            )
        return super()._solve(values, transposed).astype(values.dtype, copy=False)

    def _is_invertible(self) -> bool:
        if self.source.size <= self.dense_size:
            with suppress(SingularError):
                require_regular(self.of)
                return True
        return False

    def _iterate(self, values: np.ndarray, transposed: bool) -> np.ndarray:
        act, near = (self.of.adjoint, self.uncoupled.adjoint) if transposed else (self.of.apply, self.uncoupled.apply)

        def alone(flat: np.ndarray) -> np.ndarray:
            return near(flat.reshape(values.shape)).astype(values.dtype, copy=False)

        def rest(flat: np.ndarray) -> np.ndarray:
            return act(alone(flat)).reshape(flat.shape) - flat

        right = values.reshape(-1, self.source.size)
        size = np.abs(right).max(axis=1, keepdims=True)  # so that no square underflows
        size[size == 0] = 1
        return alone(size * krylov.solve(rest, right / size, SOLVED[values.dtype.name]))


def steady_state_responses(operator: algebra.Operator) -> Iterator[SteadyStateResponse]:
    """The steady states within a node's Jacobian."""
    if isinstance(operator, SteadyStateResponse):
        yield operator
    for part in getattr(operator, "parts", ()):
        yield from steady_state_responses(part)
