"""log|det| of a Jacobian: factor by factor, each exactly if it is small and matrix-free if not."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from neurospec.calculus.bordering import bordered
from neurospec.errors import SingularError
from neurospec.operators.algebra import Adjoint, Blocks, Diagonal, Operator, Product, Stack, Sum
from neurospec.operators.krylov import DENSE_SIZE, Arnoldi, Inverse, balancing, preconditioner, uncoupled
from neurospec.operators.unit_blocks import SINGULAR, invert_by_unit, is_square_by_unit

__all__ = ["LogDet"]

SMALL = 256  # up to this size, nothing is quicker than factorising the whole matrix
RELATIVE_TOLERANCE = 0.004
PROBES, MAX_PROBES, MAX_STEPS = 16, 4096, 120
SOLVED = 1e-3  # a null vector holds about 1/√size of a probe, which no solver can remove


@dataclass(frozen=True)
class LogDet:
    """The log-determinants of a Jacobian at some stimuli, as `Model.log_det_report` gives them.

    Each array has one value for each sample.

    Attributes:
        values: the natural log of the determinant's absolute value, in nats.
        standard_error: that of each value, in nats. It is 0 for an exact value.
        interaction: the part of each value that comes from the coupling between units. The rest is the sum of the
            logs of the units' own slopes.
        is_exact: False if any part was estimated by the matrix-free method.
        sign: the sign of the determinant. It is 0 where the matrix-free method sees that the coupling reverses some
            directions, but cannot count them.

    Example:
        >>> import neurospec
        >>> model = neurospec.loads('inputs.r.shape = [3]\\nnodes.n.equations = "out = -2*r"')
        >>> report = model.log_det_report("n", [[1, 2, 3]])
        >>> np.exp(report.values).round(6).tolist(), report.sign.tolist(), report.method
        ([8.0], [-1.0], 'exact')
    """

    values: np.ndarray
    standard_error: np.ndarray
    interaction: np.ndarray
    is_exact: bool = True
    sign: np.ndarray = field(default_factory=lambda: np.ones(1))

    @property
    def method(self) -> str:
        """How the values were found, which is "exact" or "matrix-free"."""
        return "exact" if self.is_exact else "matrix-free"

    def __add__(self, other: "LogDet") -> "LogDet":
        error = np.hypot(self.standard_error, other.standard_error)
        interaction, is_exact = self.interaction + other.interaction, self.is_exact and other.is_exact
        return LogDet(self.values + other.values, error, interaction, is_exact, self.sign * other.sign)

    def __neg__(self) -> "LogDet":
        return replace(self, values=-self.values, interaction=-self.interaction)


@dataclass(frozen=True)
class Estimator:
    """`exact` forces the dense route, or with False the matrix-free one. `tolerance` is a standard error in nats."""

    rng: np.random.Generator
    exact: bool | None = None
    tolerance: float = 0.2

    def __call__(self, operator: Operator) -> LogDet:
        if operator.source.size != operator.target.size:
            raise SingularError(f"its Jacobian is {operator.target.size}×{operator.source.size}, which is not square")
        if isinstance(operator, Inverse):
            return -self(operator.of)
        if isinstance(operator, Diagonal):
            return of_diagonal(operator.diagonal())
        if isinstance(operator, Product) and len(factors := list(_square_factors(operator))) > 1:
            return sum(map(self, factors[1:]), self(factors[0]))
        if isinstance(operator, Product) and len(operator.parts) == 1:
            return self(operator.parts[0])
        if self.exact is False or operator.source.size > SMALL:
            if (parts := bordered(operator)) is not None:
                return sum(map(self, parts.factors), self(parts.whole) + -self(parts.restoring))
            if isinstance(operator, Blocks) and is_square_by_unit(operator):
                return self._of_blocks(operator)
        local = preconditioner(operator)
        return self._of_coupled(operator, np.broadcast_to(local, (len(local), *operator.target.shape)))

    def _of_blocks(self, blocks: Blocks) -> LogDet:
        """With L the part that acts unit by unit, B·L⁻¹ differs from 1 only in the rows that hold operators."""
        coupled = [index for index, row in enumerate(blocks.entries) if any(map(_couples, row))]
        alone = uncoupled(blocks)
        assert isinstance(alone, Blocks)
        probe = np.random.default_rng(0).standard_normal((1, *blocks.source.shape))
        is_reached = blocks.apply(probe) != alone.apply(probe)  # by other units; a silent unit is not
        local = invert_by_unit(alone, adjustable=blocks.rows.split(is_reached.reshape(len(is_reached), -1)))
        found = LogDet(local.log_det, np.zeros(1), np.zeros(1), sign=local.sign)
        if not coupled:
            return found
        stack = Stack([blocks.rows.spaces[index] for index in coupled])
        rows = Blocks([blocks.entries[index] for index in coupled], stack, blocks.columns)
        columns = Blocks([[row[index] for index in coupled] for row in local.inverse.entries], blocks.columns, stack)
        return found + self._of_coupled(_BlockProduct(rows, columns), np.ones((1, *stack.space.shape)))

    def _of_coupled(self, operator: Operator, local: np.ndarray) -> LogDet:
        alone = of_diagonal(local)
        if self.exact or (self.exact is None and operator.source.size <= DENSE_SIZE):
            values, sign = _dense(operator.dense())
            return LogDet(values, np.zeros(1), values - alone.values, sign=sign)
        return alone + self._by_probes(operator, local)

    def _by_probes(self, operator: Operator, local: np.ndarray) -> LogDet:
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

        draws = np.empty((3, 0))
        while True:
            arnoldi = Arnoldi(act, signs(count).reshape(count, -1), MAX_STEPS)
            draws = np.hstack([draws, space.size * _quadrature(arnoldi, 0.05 * self.tolerance / space.size)])
            if draws.shape[1] >= PROBES:
                mean, error = _controlled_mean(draws[0], draws[1], trace)
                if error <= max(self.tolerance, RELATIVE_TOLERANCE * abs(mean)) or draws.shape[1] >= MAX_PROBES:
                    sign = np.array([float(draws[2].mean() < space.size / 2)])
                    return LogDet(np.array([mean]), np.array([error]), np.array([mean]), False, sign)


def require_regular(operator: Operator) -> None:
    """Raise SingularError unless the operator is one-to-one. Iterating, when it succeeds, is the quicker test."""
    if operator.target.size > operator.source.size:
        operator = Product([Adjoint(operator), operator])
    if operator.source.size > SMALL:
        with suppress(SingularError):
            Estimator(np.random.default_rng(0), exact=False, tolerance=np.inf)(operator)
            return
    Estimator(np.random.default_rng(0), tolerance=np.inf)(operator)


class _BlockProduct(Product):
    """Blocks of operators, times blocks of diagonals."""

    def __init__(self, rows: Blocks, columns: Blocks) -> None:
        super().__init__([rows, columns])
        self.rows, self.columns = rows, columns

    def diagonal(self) -> np.ndarray | None:
        fields = []
        for index, row in enumerate(self.rows.entries):
            pairs = zip(row, (line[index] for line in self.columns.entries), strict=True)
            terms = [Product([left, right]) for left, right in pairs if left and right]
            fields.append(Sum(terms).diagonal() if terms else np.zeros((1, 1, 1)))
        if any(values is None for values in fields):
            return None
        return self.rows.rows.join(fields, (1,)).reshape(1, *self.target.shape)


def _couples(operator: Operator | None) -> bool:
    if isinstance(operator, Sum | Product):
        return any(map(_couples, operator.parts))
    return operator is not None and (not isinstance(operator, Diagonal) or uncoupled(operator) is None)


class _Coupling(Operator):
    """operator/local − 1."""

    def __init__(self, operator: Operator, local: np.ndarray) -> None:
        self.operator, self.weights, self.source, self.target = operator, 1 / local, operator.source, operator.source

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (self.operator.apply(values) * self.weights).reshape(values.shape) - values

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        return self.operator.adjoint(values * self.weights) - values


def _quadrature(arnoldi: Arnoldi, accuracy: float) -> np.ndarray:
    """For each unit probe z: zᵀ log(1 + A) z, zᵀAz, and whether 1 + A shows a negative eigenvalue."""
    earlier, solved = np.inf, min(SOLVED, 0.1 / np.sqrt(arnoldi.basis.shape[-1]))
    while arnoldi.steps < MAX_STEPS:
        arnoldi.extend()
        if np.sqrt(np.mean(arnoldi.residual_floor(1.0) ** 2)) > 10 * solved:
            continue
        if (residual := np.sqrt(np.mean(arnoldi.least_squares(1.0)[1] ** 2))) > 10 * solved:
            continue
        roots, vectors = np.linalg.eig(arnoldi.hessenberg[:, :-1])
        weights = vectors[:, 0] * np.linalg.pinv(vectors)[:, :, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            values = (weights * np.log(1 + roots.astype(complex))).sum(axis=1).real
        if abs(values.mean() - earlier) <= accuracy and residual <= solved:
            return np.array([values, arnoldi.hessenberg[:, 0, 0], ((roots.imag == 0) & (roots.real < -1)).any(axis=1)])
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


def of_diagonal(slopes: np.ndarray) -> LogDet:
    if (slopes == 0).any():
        raise SingularError("a unit's slope is 0, so its Jacobian is singular")
    sign = (-1.0) ** np.count_nonzero(slopes < 0, axis=(-2, -1))
    return LogDet(np.log(np.abs(slopes), dtype=float).sum(axis=(-2, -1)), np.zeros(1), np.zeros(1), sign=sign)


def _dense(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logs of the determinants' sizes, and their signs."""
    from scipy.linalg import lapack

    total = np.zeros(len(matrices))
    for axis in (2, 1):  # units may differ in scale without the map being ill-conditioned
        scales = np.maximum(matrices.max(axis, keepdims=True), -matrices.min(axis, keepdims=True))
        total += of_diagonal(scales).values
        matrices /= scales
    if matrices.shape[1] <= 32:
        strengths = np.linalg.svd(matrices, compute_uv=False)
        conditions, signs = strengths[:, -1] / strengths[:, 0], np.linalg.slogdet(matrices)[0]
    else:
        strengths, (conditions, signs) = np.empty(matrices.shape[:2]), np.empty((2, len(matrices)))
        for index, matrix in enumerate(matrices):
            matrix = matrix if matrix.flags.f_contiguous else matrix.T
            norm, (factors, pivots, _) = lapack.dlange("1", matrix), lapack.dgetrf(matrix, overwrite_a=True)
            signs[index] = (-1) ** np.count_nonzero(pivots != np.arange(len(pivots))) * np.sign(
                factors.diagonal()
            ).prod()
            strengths[index], conditions[index] = np.abs(factors.diagonal()), lapack.dgecon(factors, norm)[0]
    if not (conditions > SINGULAR).all():
        raise SingularError("its Jacobian is singular")
    return total + np.log(strengths).sum(axis=1), signs
