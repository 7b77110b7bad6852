"""A proof, by a Lyapunov function, that a network has one steady state, reached from any start.

For dx/dt = drive + local(x) + M·activity(x), let each unit's local slope be at most -d < 0 and its activity's
slope lie in [0, s]. If some positive diagonal P makes P(diag(d/s) - M) positive definite, then
Σ P ∫(activity(x) - activity(x*)) falls along every path, whatever the drive and the time constants. Any method
that finds a root has then found where the dynamics go.

Mutual inhibition through a Gaussian passes at any strength, as its kernel is nearly positive semi-definite.
Winner-take-all and excitatory-inhibitory loops fail, and are integrated in time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy

from neurospec.compiler.linearise import Linearisation
from neurospec.compiler.numbers import Constant
from neurospec.compiler.scope import Scope
from neurospec.operators.algebra import Diagonal, Operator, Product
from neurospec.operators.krylov import balancing
from neurospec.solvers.definiteness import gain_bounds, large_pool
from neurospec.solvers.lanczos import spectra, symmetric_part
from neurospec.solvers.slopes import slope_range
from neurospec.symbolic import jacobian as forms
from neurospec.symbolic import primitives as p
from neurospec.symbolic.structure import AdditiveNetwork, additive_network

MARGIN = 0.95  # the loop gain must stay below this, not just below 1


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
    if (local := slope_range(scope, -network.local, x)) is None or not (local[0].values > 0).all():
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
    form = forms.Jacobians(node, x).partial(network.coupling.xreplace({p.OPERAND: x}), rows=x)
    if form is None:
        return Proof(network, 0.0)
    if (inhibition := _inhibition_by_structure(scope, form, local[0], steepest)) is not None:
        return Proof(network, inhibition)
    sides = (
        bound.by_unit(constant(values))
        for bound, values in ((local[0], 1 / local[0].values), (steepest, steepest.values))
    )
    left, right = (Diagonal(values, space, space) for values in sides)
    with np.errstate(all="ignore"):
        for loop in balanced(_condensed([left, Linearisation(scope, form, ())({}), right]), scope.arrays.dtype):
            if (inhibition := _strongest_inhibition(loop, scope.arrays.dtype)) is not None:
                return Proof(network, inhibition)
    return None


def _inhibition_by_structure(scope: Scope, form: forms.Form, decay: Constant, steepest: Constant) -> float | None:
    """For inhibition through one large pool, which Lanczos's method would apply some thirty times."""
    parts = form.parts if isinstance(form, forms.Product) else (form,)
    diagonals = [part for part in parts if isinstance(part, forms.Diagonal)]
    others = [part for part in parts if not isinstance(part, forms.Diagonal)]
    if len(others) != 1 or type(others[0]) is not forms.Linear:
        return None
    operator, space = scope.operator(others[0].use), scope.space(scope.node.states[0])
    if (pool := large_pool(operator)) is None or operator.source != space:
        return None
    d, s = sympy.Dummy(), sympy.Dummy()
    gains = scope.constant(-sympy.Mul(*(part.value for part in diagonals)) * s / d, {d: decay, s: steepest})
    if not ((gains.values >= 0) & (gains.values < np.inf)).all():
        return None
    most = gains.values.max(axis=(0, 1))
    if gains.bands is None and len(most) > 1:
        most = np.maximum.reduceat(most, pool.band_starts)
    bounds = gain_bounds(pool, np.broadcast_to(most, len(pool.weights)))
    return bounds.radius if bounds.least > -MARGIN else None


def _condensed(factors: list[Operator]) -> Operator:
    """Their product, with neighbouring diagonals as one: on a whole image each is a pass through memory."""
    parts: list[Operator] = []
    for part in Product(factors).parts:
        if parts and isinstance(last := parts[-1], Diagonal) and isinstance(part, Diagonal):
            part = Diagonal(last.values * part.values, part.source, parts.pop().target)
        parts.append(part)
    return Product(parts)


def balanced(loop: Operator, dtype: type[np.floating]) -> Iterator[Operator]:
    """The loop under a few diagonal scalings. Ones suit a kernel of one sign; random probes suit any, at more cost."""
    rng, shape = np.random.default_rng(0), loop.source.shape
    for count, rounds in ((0, 1), (8, 2)):
        probes = rng.standard_normal((count, 1, *shape), dtype) if count else np.ones((1, 1, *shape), dtype)
        scales = balancing(loop, probes, rounds)
        left, right = (Diagonal(values, loop.source, loop.source) for values in (scales, 1 / scales))
        yield _condensed([left, loop, right])


def _strongest_inhibition(loop: Operator, dtype: type[np.floating]) -> float | None:
    """The most negative gain of the symmetric part, once it is sure that no gain reaches 1."""
    for spectrum in spectra(partial(symmetric_part, loop), loop.source.shape, dtype):
        if spectrum.values[-1] >= MARGIN:
            break
        if spectrum.is_below(1):
            return max(0.0, -float(spectrum.values[0]))
    return None
