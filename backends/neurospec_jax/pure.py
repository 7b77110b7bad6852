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
    """What `PureFunction.solve` gives.

    Attributes:
        responses: what calling the function gives.
        status: a `Status` for each sample. It is `DONE`, or else the first thing that went wrong.
        reports: for each node with dynamics, by name, a `Solution` with its state, status, residual, steps and route.
    """

    responses: Any
    status: Array  # a `Status` for each sample: DONE, or the first thing that went wrong
    reports: dict[str, Solution]  # by dynamical node: state, status, residual, steps and route


class PureFunction:
    """A model as a pure JAX function, from stimuli and parameters to responses.

    `jit`, `grad`, `jacfwd` and `vmap` work with respect to both. Steady states are differentiated implicitly, and time
    courses through their steps, in reverse mode only.

    Args:
        model: the model.
        keep: one node or `node.variable`, to get an array, or a list of them, to get a dict.
        precision: "single" or "double". Double needs JAX's x64 mode, and is the default while that is on.
        time: a duration or a list of times, to get a time course instead of steady states.
        tolerance: the residual at which a state is steady.

    Example:
        >>> import neurospec
        >>> model = neurospec.loads('inputs.r.shape = [2]\\nnodes.n = { equations = "out = a*r**2", parameters.a = 3 }')
        >>> respond = PureFunction(model, "n")
        >>> jax.grad(lambda r: respond(r).sum())(jnp.array([1.0, 2.0])).tolist()
        [6.0, 12.0]
        >>> respond([1.0, 2.0], {"n.a": 10}).tolist()
        [10.0, 40.0]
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
        """Compute the responses. A sample that diverges, oscillates or is not finite is NaN, as are its gradients.

        Args:
            stimuli: an array, or a dict of arrays by the names of inputs. The sample axis is optional.
            parameters: values to use instead of the model's own, under their keys in `model.parameters`.

        Returns:
            The responses, in the shapes that `simulate` gives. If the stimulus has no sample axis, neither have they.
        """
        return self.solve(stimuli, parameters).responses

    def solve(self, stimuli: Any = None, parameters: Mapping[str, Array] | None = None) -> Outcome:
        """Compute the responses, and report on each sample.

        Args:
            stimuli: an array, or a dict of arrays by the names of inputs. The sample axis is optional.
            parameters: values to use instead of the model's own, under their keys in `model.parameters`.

        Returns:
            The responses, with each sample's status and a report for each node with dynamics.
        """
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
