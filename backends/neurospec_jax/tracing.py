"""A model's nodes run one after another inside a JAX trace, with any of its numbers traced too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.compiler.numbers import Given
from neurospec.compiler.scope import Scope
from neurospec.compiler.staging import Fields
from neurospec.compiler.tape import Function, Tape
from neurospec.engine.backend import Backend
from neurospec.engine.plan import Binder, Plan, Stage
from neurospec.engine.program import Reader
from neurospec.errors import InputError, NeurospecError, suggestion
from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.spaces import Space
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.policy import Policy
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.uniqueness import Proof, prove_unique
from neurospec.symbolic.structure import additive_network
from neurospec_jax.implicit import steady_state
from neurospec_jax.sensitivity import time_course
from neurospec_jax.tapes import traced


class _Tracing(Backend):
    def compile(self, tape: Tape) -> Function:
        return traced(tape)


@dataclass(frozen=True)
class Traced:
    """Fields are (sample, channel, unit), or (sample, time, channel, unit). A sample that failed is NaN in all."""

    fields: dict[str, Array]
    status: Array
    reports: dict[str, Solution]


class Cascade:
    """Make it in the trace that holds `parameters`, and use it in that trace alone."""

    def __init__(
        self, binder: Binder, parameters: Mapping[str, Array], spaces: Mapping[str, Space], keep: Sequence[str],
        arrays: Arrays, times: np.ndarray | None = None, tolerance: float | None = None,
    ) -> None:  # fmt: skip
        self.known, self.policy = binder, Policy(Settings(tolerance=tolerance), is_traced=True)
        for key in binder.graph.silent_keys & set(parameters):
            raise InputError(f"{key} is the strength of a noise, and a pure function can have none.")
        self.parameters = {key: _checked(binder.numbers, key, values) for key, values in parameters.items()}
        changed = Binder(binder.spec, binder.graph, _with_values(binder.numbers, self.parameters))
        self.plan = Plan(changed, spaces, keep, _Tracing(), arrays, times)
        self.plan.require_noiseless("gradient, and is no pure function of its input")

    def __call__(self, given: Mapping[str, Array], count: int) -> Traced:
        values, reports, status = dict(given), {}, jnp.full(count, Status.DONE, jnp.int32)
        for stage in self.plan.stages:
            node, state = stage.bound.node, None
            inputs = [values[source] for source in node.inputs.values()]
            if node.drifts:
                reports[node.name] = report = self._solve(stage, inputs, count)
                state, status = report.state, jnp.where(status == Status.DONE, report.status, status)
            values |= self._read(stage, inputs, state, count)
        fields = {name: values[name] for name in self.plan.keep}
        for field in fields.values():
            is_broken = (status == Status.DONE) & ~jnp.isfinite(field).reshape(count, -1).all(axis=1)
            status = jnp.where(is_broken, Status.NOT_FINITE, status)
        fault = self._fault(given, status)
        fields = {name: field + fault.reshape(count, *[1] * (field.ndim - 1)) for name, field in fields.items()}
        return Traced(fields, status, reports)

    def _fault(self, given: Mapping[str, Array], status: Array) -> Array:
        """0 for a sound sample. For one that failed, NaN with a NaN slope by everything, which no guard can hide."""
        moved = sum((v - jax.lax.stop_gradient(v)).sum() for v in self.parameters.values())
        moved += sum((v - jax.lax.stop_gradient(v)).sum(axis=(1, 2)) for v in given.values())
        return (jnp.where(status == Status.DONE, 0, jnp.nan) * (1 + moved)).astype(self.plan.arrays.dtype)

    def _solve(self, stage: Stage, inputs: Fields, count: int) -> Solution:
        dynamics, times = stage.bound.dynamics, self.plan.times
        if times is not None and stage.is_timed:
            return time_course(dynamics, inputs, count, times, self.policy)
        moving = {key: values for key, values in self.parameters.items() if key in stage.bound.node.keys}
        if moving:  # what is shown on the host for some values says nothing of others
            dynamics.proof = _proof_when_run(self.known, dynamics, moving)
        return steady_state(dynamics, inputs, count, self.policy)

    def _read(self, stage: Stage, inputs: Fields, state: Array | None, count: int) -> dict[str, Array]:
        read = Reader(stage)

        def at(state: Array | None, time: Array) -> dict[str, Array]:
            return read(inputs, state, time, count)

        if stage.is_timed:
            return jax.vmap(at, in_axes=(1, 0), out_axes=1)(state, jnp.asarray(self.plan.times, self.plan.arrays.dtype))
        return at(state, np.zeros((), self.plan.arrays.dtype))


def _checked(numbers: Mapping[str, Given], key: str, values: Array) -> Array:
    known = {name: given.values for name, given in numbers.items() if given.values is not None}
    if key not in known:
        raise InputError(f"The model holds no numbers under {key!r}; a formula has none.{suggestion(key, known)}")
    if (values := jnp.asarray(values, float)).shape != known[key].shape:
        raise InputError(f"{key} has shape {known[key].shape}, not {values.shape}.")
    return values


def _with_values(numbers: Mapping[str, Given], values: Mapping[str, Array]) -> dict[str, Given]:
    return {**numbers, **{key: replace(numbers[key], values=new) for key, new in values.items()}}


def _proof_when_run(known: Binder, dynamics: Dynamics, moving: Mapping[str, Array]) -> Proof | None:
    """The proof is sought on the host, for the values of each call. Its inhibition is NaN if they have none."""
    node, inputs, dtype = dynamics.scope.node, dynamics.scope.inputs, dynamics.arrays.dtype
    if (network := additive_network(node)) is None or network.rate == 0 or dynamics.forces.can_stick or node.delays:
        return None
    shapes = {key: values.shape for key, values in moving.items()}

    @lru_cache(maxsize=1)  # a loop over batches asks again and again
    def prove(*stored: bytes) -> np.float32:
        values = {key: np.frombuffer(raw).reshape(shapes[key]) for key, raw in zip(shapes, stored, strict=True)}
        try:
            proof = prove_unique(Scope(known.spec, node, inputs, _with_values(known.numbers, values), Arrays(dtype)))
        except NeurospecError:  # a value that is not finite, or a negative width
            proof = None
        return np.float32(np.nan if proof is None else proof.inhibition)

    inhibition = jax.pure_callback(
        lambda *values: prove(*(np.asarray(value, float).tobytes() for value in values)),
        jax.ShapeDtypeStruct((), np.float32),
        *jax.lax.stop_gradient(list(moving.values())),
        vmap_method="sequential",
    )
    return Proof(network, inhibition)
