"""log|det| of a node's Jacobian, as a smooth function of its parameters."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from sympy import Symbol

from neurospec.compiler.linearise import Linearisation
from neurospec.compiler.scope import Scope
from neurospec.errors import InputError
from neurospec.operators.algebra import Diagonal, Operator, Product
from neurospec.operators.arrays import Array
from neurospec.operators.krylov import Inverse, local_part
from neurospec.solvers.linear import Action
from neurospec.symbolic import jacobian as forms
from neurospec_jax.elimination import inverse_and_log_det
from neurospec_jax.linear import DENSE_SIZE

ARNOLDI_STEPS, ROUGH_STEPS = 10, 7
CONVERGED = 2e-3  # nats a unit, between those two
_KNOTS, _WEIGHTS = np.polynomial.legendre.leggauss(32)


def log_det(scope: Scope, point: Mapping[Symbol, Array], key: Array) -> Array:
    """For each sample, by the node's one input. `point` holds the input and the states; `key` seeds the probes."""
    (by,) = scope.node.inputs
    form = forms.Jacobians(scope.node, by).total()
    if form is None or not all(_is_plain(f.of if isinstance(f, forms.Inverse) else f) for f in _factors(form)):
        raise InputError(
            f"Total correlation can be fitted across a static node, or one that reads out a single state, and "
            f"{scope.node.name!r} is neither."
        )
    return _of_operator(Linearisation(scope, form, tuple(point))(point), point[by], key)


def _factors(form: forms.Form) -> tuple[forms.Form, ...]:
    return form.parts if isinstance(form, forms.Product) else (form,)


def _is_plain(form: forms.Form) -> bool:
    return not isinstance(form, forms.Inverse | forms.Blocks) and all(map(_is_plain, forms.children(form)))


def _of_operator(operator: Operator, like: Array, key: Array) -> Array:
    if isinstance(operator, Inverse):
        return -_of_operator(operator.of, like, key)
    if isinstance(operator, Diagonal):
        return jnp.log(abs(operator.diagonal())).sum(axis=(1, 2))
    if isinstance(operator, Product) and all(part.source.size == part.target.size for part in operator.parts):
        return sum(_of_operator(part, like, key) for part in operator.parts)
    size, shape = operator.source.size, (len(like), *operator.source.shape)
    if size <= DENSE_SIZE:
        columns = jnp.eye(size, dtype=like.dtype).reshape(size, 1, *shape[1:])
        return jax.vmap(inverse_and_log_det)(operator.apply(columns).reshape(size, -1, size).swapaxes(0, 1))[1]
    local = local_part(operator).astype(like.dtype)
    local = jnp.where(local == 0, 1, local)

    def couple(flat: Array) -> Array:
        return (operator.apply(flat.reshape(shape)) / local).reshape(flat.shape) - flat

    probes = jax.random.rademacher(key, (len(like), size), like.dtype) / size**0.5
    matrices = _hessenberg(couple, probes)
    coupling, rougher = _log_form(matrices), _log_form(jax.lax.stop_gradient(matrices[:, :ROUGH_STEPS, :ROUGH_STEPS]))
    # Too few steps flatter a nearly singular map, and an optimiser would head straight for that error.
    coupling = jnp.where(abs(coupling - rougher).mean() < CONVERGED, coupling, jnp.nan)
    return jnp.log(abs(jnp.broadcast_to(local, shape))).sum(axis=(1, 2)) + size * coupling


def _hessenberg(act: Action, probes: Array) -> Array:
    """The action in each probe's Krylov basis (Arnoldi), as (sample, step, step)."""

    def extend(basis: Array, step: Array) -> tuple[Array, Array]:
        fresh = act(basis[step])
        overlaps = (basis * fresh).sum(axis=2)
        fresh -= (overlaps[:, :, None] * basis).sum(axis=0)
        squared = (fresh**2).sum(axis=1)
        is_new = squared > 1e-9 * (overlaps**2).sum(axis=0) + 1e-20  # if not, the subspace is invariant
        length = jnp.sqrt(jnp.where(is_new, squared, 1))
        basis = basis.at[step + 1].set(fresh * (is_new / length)[:, None], mode="drop")
        return basis, overlaps.at[step + 1].set(length * is_new, mode="drop")

    basis = jnp.zeros((ARNOLDI_STEPS, *probes.shape), probes.dtype).at[0].set(probes)
    return jax.lax.scan(extend, basis, jnp.arange(ARNOLDI_STEPS))[1].transpose(2, 1, 0)


def _log_form(matrices: Array) -> Array:
    """The first entry of log(1 + A) = ∫ (1 + tA)⁻¹ A dt over 0..1, which unlike eigenvectors has a gradient."""
    knots, weights = (values.astype(matrices.dtype) for values in ((_KNOTS + 1) / 2, _WEIGHTS / 2))
    t, rest = knots[:, None, None, None], matrices[None]
    for _ in range(matrices.shape[-1] - 1):  # 1 + t·rest is the Schur complement of the last entry
        rest = rest[..., :-1, :-1] - t * rest[..., :-1, -1:] * rest[..., -1:, :-1] / (1 + t * rest[..., -1:, -1:])
    return weights @ (rest / (1 + t * rest))[..., 0, 0]
