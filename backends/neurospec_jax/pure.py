"""A model as a pure function, for users' own JAX code."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from neurospec.engine.backend import PRECISIONS
from neurospec.errors import InputError
from neurospec.operators.arrays import Array
from neurospec.simulation.simulator import Simulator, moments_of
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution
from neurospec_jax.arrays import JaxArrays, full_precision
from neurospec_jax.tracing import Cascade


class Outcome(NamedTuple):
    responses: Any
    status: Array  # a `Status` for each sample: DONE, or the first thing that went wrong
    reports: dict[str, Solution]  # by dynamical node: state, status, residual, steps and route


class PureFunction:
    """Call it with stimuli, and with any parameters by key. jit, grad and vmap work by both.

    Args:
        keep: a node or `node.variable`, which gives an array; or several, which give a dict.
        precision: "single" or "double". By default double if JAX's x64 is on, which double needs.
        time: a duration or a list of times, for a time course instead of steady states.
    """

    def __init__(
        self,
        model: Simulator,
        keep: str | Sequence[str],
        *,
        precision: str | None = None,
        time: float | Sequence[float] | np.ndarray | None = None,
        tolerance: float | None = None,
    ) -> None:
        if precision not in (None, *PRECISIONS):
            raise InputError(f"There is no precision {precision!r}. Choose from: {', '.join(PRECISIONS)}.")
        self.model, self.keep, self.precision, self.times = model, keep, precision, moments_of(time)
        self.names, self.tolerance = (
            [keep] if isinstance(keep, str) else list(keep),
            Settings(tolerance=tolerance).tolerance,
        )
        model.spaces(self.names)  # a misspelt name is reported now
        self._compiled = jax.jit(self._run)

    def __call__(self, stimuli: Any = None, parameters: Mapping[str, Array] | None = None) -> Any:
        """The responses, in the shapes that `simulate` gives. One sample without a sample axis gets none back.

        A sample that diverges, oscillates or has no finite value is NaN, and so are its gradients.
        """
        return self.solve(stimuli, parameters).responses

    def solve(self, stimuli: Any = None, parameters: Mapping[str, Array] | None = None) -> Outcome:
        """The responses, with each sample's status and each solve's report."""
        if self.precision == "double" and not jax.enable_x64.value:
            raise InputError("Double precision needs JAX's x64. Work inside `with jax.enable_x64(True):`.")
        self.model.require_stills(stimuli)
        given = {"stimuli": stimuli, "parameters": dict(parameters or {})}
        arrays = jax.tree.map(jnp.asarray, given, is_leaf=lambda x: isinstance(x, list | tuple))
        return self._compiled(**arrays)

    def _run(self, stimuli: Any, parameters: Mapping[str, Array]) -> Outcome:
        arrays = JaxArrays(PRECISIONS[self.precision or ("double" if jax.enable_x64.value else "single")])
        blanks = jax.tree.map(lambda values: np.broadcast_to(np.zeros((), values.dtype), values.shape), stimuli)
        feed = self.model.feed(blanks, self.names)
        given = stimuli if isinstance(stimuli, Mapping) else dict.fromkeys(feed.spaces, stimuli)
        is_single = all(given[name].shape == space.user_shape for name, space in feed.spaces.items())
        fields = {
            name: jnp.broadcast_to(given[name].reshape(-1, *space.shape), (feed.count, *space.shape)).astype(
                arrays.dtype
            )
            for name, space in feed.spaces.items()
        }
        with full_precision():
            cascade = Cascade(
                self.model.binder, parameters, feed.spaces, self.names, arrays, self.times, self.tolerance
            )
            traced = cascade(fields, feed.count)
        shaped = {
            name: field.reshape(*field.shape[:-2], *cascade.plan.spaces[name].user_shape)
            for name, field in traced.fields.items()
        }
        outcome = Outcome(shaped[self.keep] if isinstance(self.keep, str) else shaped, traced.status, traced.reports)
        return jax.tree.map(lambda values: values[0], outcome) if is_single else outcome
