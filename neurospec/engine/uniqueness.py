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

from neurospec.compiler.linearise import Linearisation
from neurospec.compiler.numbers import Constant
from neurospec.compiler.scope import Scope
from neurospec.engine.slopes import slope_range
from neurospec.operators.algebra import Diagonal, Operator, Product
from neurospec.operators.krylov import balancing
from neurospec.symbolic import primitives as p
from neurospec.symbolic.jacobian import Jacobians
from neurospec.symbolic.structure import AdditiveNetwork, additive_network

MARGIN = 0.95  # the loop gain must stay below this, not just below 1
EXACT_SIZE = 256
MAX_LANCZOS_STEPS = 60
MISS_ODDS = 1e4  # against Lanczos overlooking an eigenvalue above 1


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
        return _bounded(network, _condensed([left, Linearisation(scope, form, ())({}), right]), scope.arrays.dtype)


def _condensed(factors: list[Operator]) -> Operator:
    """Their product, with neighbouring diagonals as one: on a whole image each is a pass through memory."""
    parts: list[Operator] = []
    for part in Product(factors).parts:
        if parts and isinstance(last := parts[-1], Diagonal) and isinstance(part, Diagonal):
            part = Diagonal(last.values * part.values, part.source, parts.pop().target)
        parts.append(part)
    return Product(parts)


def _bounded(network: AdditiveNetwork, loop: Operator, dtype: type[np.floating]) -> Proof | None:
    """Try a few diagonals P. Ones suit a kernel of one sign; random probes suit any, at more cost."""
    rng, shape = np.random.default_rng(0), loop.source.shape
    for count, rounds in ((0, 1), (8, 2)):
        probes = rng.standard_normal((count, 1, *shape), dtype) if count else np.ones((1, 1, *shape), dtype)
        scales = balancing(loop, probes, rounds)
        sides = (Diagonal(values, loop.source, loop.source) for values in (scales, 1 / scales))
        balanced = _condensed([next(sides), loop, next(sides)])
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
        fresh = loop.apply(vector) + loop.adjoint(vector)
        fresh /= 2
        previous *= beside[-1]
        fresh -= previous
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
        fresh /= max(length, 1e-30)
        previous, vector = vector, fresh
        beside.append(length)
    return None
