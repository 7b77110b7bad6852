"""log|det| of a Jacobian: factor by factor, each exactly if it is small and matrix-free if not."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from neurospec.errors import SingularError
from neurospec.operators.algebra import Adjoint, Blocks, Diagonal, Operator, Product, Sum
from neurospec.operators.krylov import DENSE_SIZE, Arnoldi, Inverse, balancing, preconditioner

SINGULAR = 1e-13  # the reciprocal condition number below which a determinant is rounding noise
RELATIVE_TOLERANCE = 0.004
PROBES, MAX_PROBES, MAX_STEPS = 16, 4096, 120
SOLVED = 1e-3  # a null vector holds about 1/√size of a probe, which no solver can remove


@dataclass(frozen=True)
class LogDet:
    """In nats, for each sample. `interaction` is what the units' coupling adds to the element-wise slopes' sum."""

    values: np.ndarray
    standard_error: np.ndarray
    interaction: np.ndarray
    is_exact: bool = True

    @property
    def method(self) -> str:
        return "exact" if self.is_exact else "matrix-free"

    def __add__(self, other: "LogDet") -> "LogDet":
        error = np.hypot(self.standard_error, other.standard_error)
        return LogDet(
            self.values + other.values, error, self.interaction + other.interaction, self.is_exact and other.is_exact
        )

    def __neg__(self) -> "LogDet":
        return LogDet(-self.values, self.standard_error, -self.interaction, self.is_exact)


@dataclass(frozen=True)
class Estimator:
    """`exact` forces the dense route, or with False the matrix-free one. `tolerance` is a standard error in nats."""

    rng: np.random.Generator
    exact: bool | None = None
    tolerance: float = 0.2

    def __call__(self, operator: Operator) -> LogDet:
        if operator.source.size != operator.target.size:
            raise SingularError(f"its Jacobian is {operator.target.size}×{operator.source.size}, which is not square")
        zero = np.zeros(1)
        if isinstance(operator, Inverse):
            return -self(operator.of)
        if isinstance(operator, Diagonal):
            return LogDet(_log_product(operator.diagonal()), zero, zero)
        if isinstance(operator, Product) and len(factors := list(_square_factors(operator))) > 1:
            return sum(map(self, factors), LogDet(zero, zero, zero))
        if isinstance(operator, Product) and len(operator.parts) == 1:
            return self(operator.parts[0])
        local = np.broadcast_to(local := local_slopes(operator), (len(local), *operator.target.shape))
        if self.exact or (self.exact is None and operator.source.size <= DENSE_SIZE):
            values = _dense(operator.dense())
            return LogDet(values, zero, values - _log_product(local))
        part, error = self._by_probes(operator, local)
        return LogDet(_log_product(local) + part, np.array([error]), np.array([part]), is_exact=False)

    def _by_probes(self, operator: Operator, local: np.ndarray) -> tuple[float, float]:
        """tr log(1 + A), as the mean of zᵀ log(1 + A) z over random signs z. Each comes from Arnoldi's process.

        Unlike a power series this needs no bound on A. Balancing A, and taking its known trace as a control
        variate, leave the mean alone and cut the variance.
        """
        space = operator.source
        count = max(2, min(PROBES, 2**18 // space.size))

        def signs(number: int) -> np.ndarray:
            return self.rng.integers(0, 2, (number, 1, *space.shape), np.int8) * 2.0 - 1

        coupling = _Coupling(operator, local)
        scales = balancing(coupling, signs(min(count, 6)), rounds=2)
        diagonal = operator.diagonal()
        trace = None if diagonal is None else float((diagonal / local - 1).sum())

        def act(flat: np.ndarray) -> np.ndarray:
            return (scales * coupling.apply(flat.reshape(-1, 1, *space.shape) / scales)).reshape(flat.shape)

        draws = np.empty((2, 0))
        while True:
            arnoldi = Arnoldi(act, signs(count).reshape(count, -1), MAX_STEPS)
            draws = np.hstack([draws, space.size * _quadrature(arnoldi, 0.05 * self.tolerance / space.size)])
            if draws.shape[1] >= PROBES:
                mean, error = _controlled_mean(draws[0], draws[1], trace)
                if error <= max(self.tolerance, RELATIVE_TOLERANCE * abs(mean)) or draws.shape[1] >= MAX_PROBES:
                    return mean, error


def require_regular(operator: Operator) -> None:
    """Raise SingularError unless the operator is one-to-one. Iterating, when it succeeds, is the quicker test."""
    if operator.target.size > operator.source.size:
        operator = Product([Adjoint(operator), operator])
    if operator.source.size > 256:
        with suppress(SingularError):
            Estimator(np.random.default_rng(0), exact=False, tolerance=np.inf)(operator)
            return
    Estimator(np.random.default_rng(0), tolerance=np.inf)(operator)


class _Coupling(Operator):
    """operator/local − 1."""

    def __init__(self, operator: Operator, local: np.ndarray) -> None:
        self.operator, self.weights, self.source, self.target = operator, 1 / local, operator.source, operator.source

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (self.operator.apply(values) * self.weights).reshape(values.shape) - values

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        return self.operator.adjoint(values * self.weights) - values


def _quadrature(arnoldi: Arnoldi, accuracy: float) -> np.ndarray:
    """For each unit probe z: zᵀ log(1 + A) z, and zᵀAz."""
    earlier, solved = np.inf, min(SOLVED, 0.1 / np.sqrt(arnoldi.basis.shape[-1]))
    while arnoldi.steps < MAX_STEPS:
        arnoldi.extend()
        if np.sqrt(np.mean(arnoldi.least_squares(1.0)[1] ** 2)) > 10 * solved:
            continue
        roots, vectors = np.linalg.eig(arnoldi.hessenberg[:, :-1])
        weights = vectors[:, 0] * np.linalg.pinv(vectors)[:, :, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            values = (weights * np.log(1 + roots.astype(complex))).sum(axis=1).real
        if abs(values.mean() - earlier) <= accuracy and np.sqrt(np.mean(arnoldi.least_squares(1.0)[1] ** 2)) <= solved:
            return np.array([values, arnoldi.hessenberg[:, 0, 0]])
        earlier = values.mean()
    raise SingularError("its Jacobian is singular, or too ill-conditioned for the matrix-free method")


def _controlled_mean(values: np.ndarray, controls: np.ndarray, known: float | None) -> tuple[float, float]:
    count, centred = len(values), controls - controls.mean()
    if known is None or (spread := centred @ centred) < 1e-20:
        return values.mean(), values.std(ddof=1) / np.sqrt(count)
    gain, offset = centred @ values / spread, controls.mean() - known
    scatter = (values - gain * centred).std(ddof=2)
    return values.mean() - gain * offset, scatter * np.sqrt(1 / count + offset**2 / spread)


def _square_factors(product: Product) -> Iterator[Operator]:
    size, pending = product.source.size, []
    for part in product.parts:
        pending.append(part)
        if part.source.size < size:
            raise SingularError(f"its {size} inputs pass through only {part.source.size} values")
        if part.source.size == size:
            yield pending[0] if len(pending) == 1 else Product(pending)
            pending = []


def _log_product(slopes: np.ndarray) -> np.ndarray:
    if (slopes == 0).any():
        raise SingularError("a unit's slope is 0, so its Jacobian is singular")
    return np.log(np.abs(slopes)).sum(axis=(-2, -1))


def _dense(matrices: np.ndarray) -> np.ndarray:
    from scipy.linalg import lapack

    total = np.zeros(len(matrices))
    for axis in (2, 1):  # units may differ in scale without the map being ill-conditioned
        scales = np.maximum(matrices.max(axis, keepdims=True), -matrices.min(axis, keepdims=True))
        total += _log_product(scales)
        matrices /= scales
    if matrices.shape[1] <= 32:
        strengths = np.linalg.svd(matrices, compute_uv=False)
        conditions = strengths[:, -1] / strengths[:, 0]
    else:
        strengths, conditions = np.empty(matrices.shape[:2]), np.empty(len(matrices))
        for index, matrix in enumerate(matrices):
            matrix = matrix if matrix.flags.f_contiguous else matrix.T
            norm, factors = lapack.dlange("1", matrix), lapack.dgetrf(matrix, overwrite_a=True)[0]
            strengths[index], conditions[index] = np.abs(factors.diagonal()), lapack.dgecon(factors, norm)[0]
    if not (conditions > SINGULAR).all():
        raise SingularError("its Jacobian is singular")
    return total + np.log(strengths).sum(axis=1)


def local_slopes(operator: Operator) -> np.ndarray:
    """Each unit's slope if no unit acted on another, as (sample, channel, unit); 1 where that would be 0."""
    if not _holds_inverse(operator):
        return preconditioner(operator)
    alone = _uncoupled(operator)
    slopes = np.ones((1, 1, 1)) if alone is None else alone.apply(np.ones((1, *operator.source.shape)))
    return np.where(slopes == 0, 1, slopes)


def _holds_inverse(operator: Operator) -> bool:
    return isinstance(operator, Inverse) or any(map(_holds_inverse, getattr(operator, "parts", ())))


def _uncoupled(operator: Operator | None) -> Operator | None:
    match operator:
        case Diagonal():
            return operator
        case Inverse():
            inner = _uncoupled(operator.of)
            return inner and Inverse(inner)
        case Sum() | Product():
            parts = [part for part in map(_uncoupled, operator.parts) if part]
            is_zero = not parts or (isinstance(operator, Product) and len(parts) < len(operator.parts))
            return None if is_zero else type(operator)(parts)
        case Blocks():
            return Blocks([list(map(_uncoupled, row)) for row in operator.entries], operator.rows, operator.columns)
    return None
