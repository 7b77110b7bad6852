"""Grounds for a shortcut: proof that a network has one steady state, reached from any start.

For dx/dt = drive + local(x) + M·activity(x), let each unit's local slope be at most -d < 0 and its activity's
slope lie in [0, s]. If some positive diagonal P makes P(diag(d/s) - M) positive definite, then
Σ P ∫(activity(x) - activity(x*)) falls along every path, whatever the drive and the time constants. Any method
that finds a root has then found where the dynamics go.

Mutual inhibition through a Gaussian passes at any strength, as its kernel is nearly positive semi-definite.
Winner-take-all and excitatory-inhibitory loops fail, and are integrated in time.
"""

from dataclasses import dataclass

import numpy as np
from sympy import Expr, Symbol

from neurospec.engine.linearise import Linearisation
from neurospec.engine.numbers import Constant
from neurospec.engine.scope import Scope
from neurospec.operators.algebra import Diagonal, Operator, Product
from neurospec.operators.krylov import balancing
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import slope
from neurospec.symbolic.jacobian import Jacobians
from neurospec.symbolic.structure import AdditiveNetwork, additive_network

MARGIN = 0.95  # the loop gain must stay below this, not just below 1
EXACT_SIZE = 256
MAX_LANCZOS_STEPS = 60
MISS_ODDS = 1e4  # against Lanczos overlooking an eigenvalue above 1
MAX_DISTINCT_UNITS = 4096
_POSITIVE = np.logspace(-9, 9, 901)
STATE_GRID = np.r_[-_POSITIVE[::-1], 0, _POSITIVE]


@dataclass(frozen=True)
class Proof:
    network: AdditiveNetwork
    inhibition: float  # the loop's strongest negative gain, which bounds how large a safe step is


def prove_unique(scope: Scope) -> Proof | None:
    node = scope.node
    if (network := additive_network(node)) is None:
        return None
    x, rate = network.state, network.rate
    if rate == 0:
        return None
    if (
        network.activity is None
        and not rate.has(x)
        and not network.local.has(p.Sign, p.Greater, p.GreaterEqual, p.Call)
    ):
        return Proof(network, 0.0)  # independent linear units; the solver checks that each sample's rates are positive
    if (local := slope_range(scope, -network.local, x)) is None or (local[0].values <= 0).any():
        return None
    if network.activity is None:
        return Proof(network, 0.0)
    if (activity := slope_range(scope, network.activity, x)) is None:
        return None
    least, most = (bound.values for bound in activity)
    if ((least < -1e-12 * most) & (most > -1e-12 * least)).any():  # it both rises and falls
        return None
    space, constant = scope.space(x), scope.arrays.constant
    steepest = Constant(np.where(most > -least, most, least), activity[0].bands)
    form = Jacobians(node, x).partial(network.coupling.xreplace({p.OPERAND: x}), rows=x)
    if form is None:
        return Proof(network, 0.0)
    sides = (
        bound.by_unit(constant(values))
        for bound, values in ((local[0], 1 / local[0].values), (steepest, steepest.values))
    )
    left, right = (Diagonal(values, space, space) for values in sides)
    with np.errstate(all="ignore"):
        return _bounded(network, Product([left, Linearisation(scope, form, ())({}), right]), scope.arrays.dtype)


def _bounded(network: AdditiveNetwork, loop: Operator, dtype: type[np.floating]) -> Proof | None:
    """Try a few diagonals P. Ones suit a kernel of one sign; random probes suit any, at more cost."""
    rng, shape = np.random.default_rng(0), loop.source.shape
    for count in (0, 8):
        probes = rng.standard_normal((count, 1, *shape), dtype) if count else np.ones((1, 1, *shape), dtype)
        scales = balancing(loop, probes, rounds=2)
        balanced = Product(
            [Diagonal(scales, loop.source, loop.source), loop, Diagonal(1 / scales, loop.source, loop.source)]
        )
        if (extremes := _symmetric_extremes(balanced, dtype, rng)) is not None and extremes[1] < MARGIN:
            return Proof(network, max(0.0, -extremes[0]))
    return None


def _symmetric_extremes(
    loop: Operator, dtype: type[np.floating], rng: np.random.Generator
) -> tuple[float, float] | None:
    """The least and greatest eigenvalues of the symmetric part, once it is sure that none above 1 was missed."""
    size = loop.source.size
    if size <= EXACT_SIZE:
        matrix = loop.dense(dtype)[0].astype(float)
        return tuple(np.linalg.eigvalsh(matrix + matrix.T)[[0, -1]] / 2) if np.isfinite(matrix).all() else None
    vector = rng.standard_normal((1, *loop.source.shape), dtype) / dtype(np.sqrt(size))
    previous, diagonal, beside = np.zeros_like(vector), [], [0.0]
    for steps in range(1, MAX_LANCZOS_STEPS):
        fresh = (loop.apply(vector) + loop.adjoint(vector)) / 2 - beside[-1] * previous
        diagonal.append(float(np.vdot(fresh, vector)))
        fresh -= diagonal[-1] * vector
        length = float(np.linalg.norm(fresh))
        if not np.isfinite(length):
            return None
        values = np.linalg.eigvalsh(np.diag(diagonal) + np.diag(beside[1:], -1))
        # The next Lanczos polynomial's value at 1 is how much it would have magnified an eigenvector there.
        magnified = np.prod((1 - values) / np.maximum([*beside[1:], length], 1e-30))
        if values[-1] >= MARGIN or (steps > 2 and magnified > MISS_ODDS * np.sqrt(size)):
            return values[0], values[-1]
        previous, vector = vector, fresh / max(length, 1e-30)
        beside.append(length)
    return None


def slope_range(scope: Scope, function: Expr, x: Symbol) -> tuple[Constant, Constant] | None:
    """Each unit's least and greatest slope over all x, or None if that depends on the stimulus or is not finite.

    Secants between the points of a grid find the jumps and narrow steps that slopes at those points would miss.
    """
    names = sorted(function.free_symbols - {x}, key=str)
    if not all(map(scope.node.is_constant, names)) or function.has(p.Apply, p.Ones):
        return None
    values = [scope.constant(name) for name in names]
    layouts = {value.bands for value in values if value.values.shape[-1] > 1}
    columns = np.broadcast_arrays(
        np.zeros((1, 1, 1)), *(v.values if len(layouts) == 1 else v.by_unit() for v in values)
    )
    distinct, index = np.unique(np.reshape(columns, (len(columns), -1)), axis=1, return_inverse=True)
    if distinct.shape[1] > MAX_DISTINCT_UNITS:
        return None
    known = {name: Constant(row[None, None]) for name, row in zip(names, distinct[1:], strict=True)}
    bounds = []
    for sign in (-1, 1):
        grid, extreme = STATE_GRID[:, None] + distinct[0], np.array(-np.inf)
        for _ in range(3):  # close in on the most extreme cell
            at = known | {x: Constant(grid[None])}
            heights, slopes = (
                sign * scope.constant(e, at).values[0] + 0 * grid for e in (function, slope(function, x))
            )
            if not (np.isfinite(heights).all() and np.isfinite(slopes).all()):
                return None
            rounding = 1e-14 * np.maximum(np.abs(heights[1:]), np.abs(heights[:-1]))
            secants = (np.diff(heights, axis=0) - rounding) / np.diff(grid, axis=0)
            extreme = np.maximum(extreme, np.maximum(secants.max(axis=0), slopes.max(axis=0)))
            ends = np.take_along_axis(grid, secants.argmax(axis=0) + np.arange(2)[:, None], axis=0)
            grid = np.linspace(ends[0], ends[1], 65)
        by_unit = (sign * extreme)[index.ravel()].reshape(columns[0].shape)
        bounds.append(Constant(by_unit, next(iter(layouts)) if len(layouts) == 1 else None))
    return bounds[0], bounds[1]
