"""A fit's loss and its gradient, compiled once, in memory that does not grow with the number of cases."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.engine.loss import Loss, LossFunction
from neurospec.operators.arrays import Array, Arrays
from neurospec_jax.arrays import full_precision
from neurospec_jax.determinant import log_det
from neurospec_jax.tracing import Cascade

VALUES_PER_CHUNK = 2**17


def differentiate(loss: Loss, arrays: Arrays) -> LossFunction:
    cases, views = next(iter(loss.given.values())).shape[:2]
    largest = Cascade(loss.binder, {}, loss.spaces, loss.keep, arrays).plan.largest_field
    chunks = min(cases, -(-cases * views * largest // VALUES_PER_CHUNK))
    order = (np.arange(chunks * -(-cases // chunks)) % cases).reshape(chunks, -1)  # the last is filled with repeats

    def of_chunk(parameters: Mapping[str, Array], given: Mapping[str, Array], key: Array) -> tuple[Array, Array]:
        given = {name: field.reshape(-1, *field.shape[2:]) for name, field in given.items()}
        cascade = Cascade(loss.binder, parameters, loss.spaces, loss.keep, arrays)
        traced, log_dets = cascade(given, order.shape[1] * views), jnp.zeros(())
        for bound in (stage.bound for stage in cascade.plan.stages if stage.bound.node.name == loss.log_det):
            node = bound.node
            point = {name: given[source] for name, source in node.inputs.items()}
            if node.drifts:
                point |= zip(node.states, bound.dynamics.stack.split(traced.reports[node.name].state), strict=True)
            log_dets = log_det(bound.scope, point, key)
        fields = {name: field.reshape(-1, views, *field.shape[1:]) for name, field in traced.fields.items()}
        return loss.of_cases(arrays.xp, fields), jnp.broadcast_to(log_dets, traced.status.shape)

    def total(parameters: Mapping[str, Array], given: Mapping[str, Array]) -> Array:
        keys = jax.random.split(jax.random.key(loss.seed), chunks)  # the same probes at each call keep it smooth
        values, log_dets = jax.lax.map(lambda chunk: jax.checkpoint(of_chunk)(parameters, *chunk), (given, keys))
        values = values.reshape(order.size, *values.shape[2:])[:cases]
        return loss.overall(arrays.xp, values) - log_dets.ravel()[: cases * views].astype(float).mean()

    compiled = jax.jit(jax.value_and_grad(total))
    with jax.enable_x64(True):
        data = {name: jnp.asarray(field.astype(arrays.dtype, copy=False)[order]) for name, field in loss.given.items()}

    def evaluate(parameters: Mapping[str, np.ndarray]) -> tuple[float, dict[str, np.ndarray]]:
        with jax.enable_x64(True), full_precision():  # for this thread and this call alone
            value, gradient = compiled({key: np.asarray(values, float) for key, values in parameters.items()}, data)
            return float(value), {key: np.array(slopes) for key, slopes in gradient.items()}

    return evaluate
