"""A model's dynamics at one stimulus, as a function of the states and of one parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import networkx
import numpy as np
from sympy import Expr, Symbol

from neurospec.calculus import spectrum
from neurospec.calculus.delayed import DelayedRoots, has_delayed_drift
from neurospec.compiler.kinks import SWITCHES
from neurospec.compiler.linearise import Linearisation
from neurospec.compiler.scope import Scope
from neurospec.compiler.staging import Staged
from neurospec.compiler.tape import Tape
from neurospec.errors import ConvergenceError, InputError, NoisyError, option, suggestion
from neurospec.operators.algebra import Operator
from neurospec.operators.spaces import Space
from neurospec.simulation.simulator import Simulator
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Status
from neurospec.symbolic import primitives as p
from neurospec.symbolic.jacobian import Blocks, Form, Jacobians, restoring_form
from neurospec.symbolic.node import Node, Primitive

VALUE = p.symbol("parameter()")
SPARE_ROOTS = 3  # stable ones to watch, beyond the unstable, where not all are found
ACCURACY = 1e-8  # of eigenvalues without the matrix, as a share of the fastest rate
NEUTRAL = 1e-9  # a direction that is this flat, such as the turning of a bump round a ring, is left alone
NUDGE = 1e-6  # of the parameter, where its slope is a finite difference


class Equations:
    """A node's drift and its slopes, compiled."""

    def __init__(self, scope: Scope, like: "Equations | None" = None) -> None:
        """`like` has the same node with other numbers, so nothing needs to be derived again."""
        self.scope, self.node = scope, scope.node
        self.dynamics = Dynamics(scope, lambda tape: tape)
        self.magnitudes: list[Expr] = like.magnitudes if like else self.dynamics.magnitudes
        self.form: Form = like.form if like else restoring_form(self.node)
        self.arguments = (*self.node.inputs, *self.node.states, p.TIME)

    @cached_property
    def balance(self) -> Staged:
        return self.dynamics.staged([list(self.node.drifts.values()), self.magnitudes])[0]

    @cached_property
    def restoring(self) -> Linearisation:
        return Linearisation(self.scope, self.form, self.arguments)

    @cached_property
    def by_value(self) -> Linearisation:
        slopes = Jacobians(self.node, VALUE)
        rows = tuple((slopes.of_drift(state),) for state in self.node.states)
        return Linearisation(self.scope, Blocks(rows, self.node.states, (VALUE,)), self.arguments)

    @cached_property
    def delayed_roots(self) -> DelayedRoots | None:
        return DelayedRoots(self.dynamics) if has_delayed_drift(self.node) else None

    @cached_property
    def switches(self) -> Tape:
        """Gives the side of each kink."""
        tape = self.restoring.tape
        return replace(tape, outputs=tuple(slot for slot, step in tape.steps.items() if step.operation in SWITCHES))


@dataclass(frozen=True)
class Flow:
    """The dynamics at given values of the parameter. States are (sample, size)."""

    equations: Equations
    inputs: Sequence[np.ndarray]

    @cached_property
    def _start(self) -> tuple[np.ndarray, list[np.ndarray]]:
        return self.equations.balance.start(self.inputs, max(map(len, self.inputs), default=1))

    @property
    def initial(self) -> np.ndarray:
        return np.array(self._start[0][0], float)

    def balance(self, states: np.ndarray) -> list[np.ndarray]:
        """The drift, and the size of the terms in it."""
        return self.equations.balance(states, self._start[1])

    def point(self, states: np.ndarray) -> dict[Symbol, np.ndarray]:
        return self.equations.dynamics.point(self.inputs, states, np.zeros(1))

    def restoring(self, states: np.ndarray) -> Operator:
        """-∂drift/∂state."""
        return self.equations.restoring.finite(self.point(states))

    def jacobians(self, states: np.ndarray) -> np.ndarray:
        return np.broadcast_to(-self.restoring(states).dense(), (*states.shape, states.shape[1]))

    def sides(self, state: np.ndarray) -> np.ndarray:
        """Differs between two states if the drift has a kink between them."""
        values = self.equations.switches(*self.point(state[None]).values())
        return np.concatenate([np.zeros(0), *(value.ravel() for value in values)])

    def roots(self, state: np.ndarray) -> np.ndarray:
        """The eigenvalues in order, with 0 for a real part that cannot be told from it."""
        return spectrum.in_order(*self.raw_roots(state))

    def raw_roots(self, state: np.ndarray) -> tuple[np.ndarray, float]:
        """All for a small system, and otherwise the unstable and a few more; and the least real part that counts."""
        if self.equations.delayed_roots:
            roots = self.equations.delayed_roots(self.point(state[None]), 1)
            return roots[: (roots.real >= 0).sum() + 2 * SPARE_ROOTS], 0.0
        restoring = self.equations.restoring(self.point(state[None]))
        if len(state) <= spectrum.DENSE_SIZE:
            return _eigenvalues(-restoring.dense()[0])
        fastest, count = spectrum.fastest_rate(restoring), SPARE_ROOTS
        while count < spectrum.DENSE_SIZE / 4:
            leading = spectrum.leading_eigenvalues(restoring, count, ACCURACY, shift=fastest)
            if leading is None:
                break
            if leading.real.min() < 0:
                return leading, spectrum.ROUNDING * fastest
            count *= 3
        raise ConvergenceError(
            f"The leading eigenvalues of {self.equations.node.name!r} did not converge, or too many of them are "
            "unstable. Try a smaller patch, or start where the state is stable."
        )


class System:
    """A dynamical node, together with those that feed it, at one stimulus."""

    def __init__(self, model: Simulator, node: str | None, stimulus: Any, key: str | None = None) -> None:
        """`key` names the parameter that varies, which the model holds as one number."""
        self.model, self.name, self.stimulus, self.key = model, _dynamical_node(model, node), stimulus, key
        state = f"{self.name}.{model.graph.node(self.name).states[0]}"
        run = model.stream(stimulus, state, precision="double", compile="long", time=[0])
        if len(run) != 1:
            raise InputError(f"Fixed points are found at one stimulus, and {len(run)} were given.")
        if not run.plan.stages[-1].bound.node.drifts:
            raise InputError(f"Node {self.name!r} does not run on this stimulus: give fields from before it.")
        *earlier, bound = (stage.bound for stage in run.plan.stages)
        for stage in earlier:
            if stage.noisy:
                raise NoisyError.of(stage.node.name, "one value at which to find fixed points")
        self.backend, self._scope = bound.backend, bound.noisy or bound.scope  # noise in a readout does no harm
        _require_fixed_points(self._scope)
        self._as_written = Equations(self._scope)
        whole, dynamics = self._scope.node, self._as_written.dynamics
        self.stack, self.size, self.names = dynamics.stack, dynamics.size, [str(state) for state in whole.states]
        self._inputs = self._inputs_of(model)
        self._moves_inputs = any(key in stage.node.keys for stage in earlier)
        opened = None if key is None or self._moves_inputs else _with_parameter_as_input(whole, key)
        is_used = _is_moved(opened) if opened else self._moves_inputs or key in whole.keys
        if key is not None and not is_used:
            raise InputError(f"The dynamics of {self.name!r} do not depend on {key}.")
        self._for_any_value = opened and Equations(self._bound(opened, {VALUE: Space()}))
        self._rebuilt = lru_cache(maxsize=4)(self._rebuild)

    @property
    def is_small(self) -> bool:
        return self.size <= spectrum.DENSE_SIZE

    @property
    def takes_many_values(self) -> bool:
        """Whether each sample of a batch can have its own value. Otherwise operators or inputs are built for each."""
        return self._for_any_value is not None

    def at(self, value: float | np.ndarray) -> Flow:
        if self.key is None:
            return Flow(self._as_written, self._inputs)
        if self._for_any_value:
            return Flow(self._for_any_value, [*self._inputs, np.reshape(value, (-1, 1, 1)).astype(float)])
        return self._rebuilt(float(np.ravel(value)[0]))

    def by_parameter(self, states: np.ndarray, value: float | np.ndarray, span: Sequence[float]) -> np.ndarray:
        """∂drift/∂parameter. A finite difference is taken towards the middle of `span`, where the value is valid."""
        flow = self.at(value)
        if self._for_any_value:
            slopes = self._for_any_value.by_value.finite(flow.point(states)).apply(np.ones((len(states), 1, 1)))
            return slopes.reshape(states.shape)
        nudge = np.copysign(NUDGE * (abs(value) + 1e-3 * np.ptp(span)), np.mean(span) - value)
        return (self.at(value + nudge).balance(states)[0] - flow.balance(states)[0]) / nudge

    def settled(self, value: float) -> np.ndarray | None:
        """The steady state that a simulation reaches, if it reaches one."""
        flow = self.at(value)
        solution = self.backend.steady_state(flow.equations.dynamics, flow.inputs, 1, Settings())
        return solution.state[0] if solution.status[0] == Status.DONE else None

    def fields(self, states: np.ndarray) -> dict[str, np.ndarray]:
        """From (sample, size) to each state by name, in the shape that a result gives it."""
        parts = zip(self.names, self.stack.split(states), self.stack.spaces, strict=True)
        return {name: values.reshape(len(states), *space.user_shape) for name, values, space in parts}

    def limits(self, within: Mapping[str, Sequence[float]] | None) -> np.ndarray:
        """(2, size): the least and the greatest value of each unit."""
        limits = np.tile([[-np.inf], [np.inf]], self.size)
        for name, ends in (within or {}).items():
            index = self.names.index(full_name(name, self.names))
            limits[:, self.stack.ends[index] : self.stack.ends[index + 1]] = np.sort(two_numbers(ends, name))[:, None]
        return limits

    def _inputs_of(self, model: Simulator) -> list[np.ndarray]:
        sources = self._scope.node.inputs
        if not sources:
            return []
        result = model.simulate(self.stimulus, list(sources.values()), precision="double", compile="long")
        return [result.arrays[source].reshape(1, *self._scope.inputs[name].shape) for name, source in sources.items()]

    def _bound(self, node: Node, more: Mapping[Symbol, Space]) -> Scope:
        scope = self._scope
        return Scope(scope.spec, node, {**scope.inputs, **more}, scope.numbers, scope.arrays)

    def _rebuild(self, value: float) -> Flow:
        model, scope = self.model.with_parameters({str(self.key): value}), self._scope
        inputs = self._inputs_of(model) if self._moves_inputs else self._inputs
        if self.key not in scope.node.keys:
            return Flow(self._as_written, inputs)
        scope = Scope(scope.spec, scope.node, scope.inputs, model.numbers, scope.arrays)
        return Flow(Equations(scope, self._as_written), inputs)


def _eigenvalues(jacobian: np.ndarray) -> tuple[np.ndarray, float]:
    """A real part is 0 if it is nothing beside the slowest unit's rate, or is lost in the fastest mode's rounding."""
    roots = np.linalg.eigvals(jacobian)
    return roots, max(NEUTRAL * np.abs(jacobian.diagonal()).min(), 1e-13 * np.abs(roots).max())


def full_name(name: str, names: Sequence[str]) -> str:
    """A state may be named without its node, where that is clear."""
    matches = [known for known in names if name in (known, known.partition(".")[2])]
    if len(matches) != 1:
        raise InputError(f"{name!r} does not name one state.{suggestion(name, matches or names)}")
    return matches[0]


def two_numbers(ends: Any, name: str) -> np.ndarray:
    numbers = np.asarray(ends) if isinstance(ends, Sequence | np.ndarray) else np.empty(0)
    if numbers.shape != (2,) or numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
        raise InputError(f"The range of {name} must be two finite numbers, not {ends!r}.")
    if numbers[0] == numbers[1]:
        raise InputError(f"The range of {name} is empty: both its ends are {numbers[0]:g}.")
    return numbers.astype(float)


def _dynamical_node(model: Simulator, name: str | None) -> str:
    moving = [node.name for node in model.graph.nodes.values() if node.drifts]
    if not moving:
        raise InputError(f"{model.name} has no equation for dx/dt, so it has no fixed points.")
    if name is not None and not model.graph.node(name).drifts:
        raise InputError(f"Node {name!r} has no dynamics.{suggestion(name, moving)}")
    return name or moving[-1]


def _require_fixed_points(scope: Scope) -> None:
    node, dynamics = scope.node, Dynamics(scope, lambda tape: tape)
    if node.needs([*node.drifts.values(), *node.initial.values()]) & node.draws.keys():
        raise NoisyError.of(node.name, "fixed points")
    if has_delayed_drift(node):
        DelayedRoots(dynamics)  # which refuses a large system, before any work is done
    if p.TIME in node.needs(node.drifts.values()):
        raise InputError(
            f"The dynamics of {node.name!r} depend on the time t, so they have no fixed points. "
            "Replace the equation that holds t with a constant, for instance by "
            + option("load(set={'NODE.equations': ...})", "--set NODE.equations=...")
        )
    if dynamics.forces.can_stick:
        raise InputError(
            f"The drift of {node.name!r} jumps at a kink, which can hold a unit where its drift is not 0. "
            "Round the jump off: write sign(x) as tanh(x/0.01), or abs(x) in a cost as sqrt(x**2 + 1e-4)."
        )


def _is_moved(node: Node) -> bool:
    behind = [node.variables[name] for name in node.variables_behind(node.drifts.values())]
    return VALUE in node.needs(map(node.expanded, (*node.drifts.values(), *behind)))


def _with_parameter_as_input(node: Node, key: str) -> Node | None:
    """So that one compiled form serves every value. None if the parameter shapes an operator or sets a delay."""
    formulas = {name: VALUE if given.key == key else given.formula for name, given in node.parameters.items()}
    uses = networkx.DiGraph({name: formula.free_symbols for name, formula in formulas.items() if formula is not None})
    if VALUE not in uses:
        return None
    moved = networkx.ancestors(uses, VALUE)
    primitives = [operator for operator in node.operators.values() if isinstance(operator, Primitive)]
    fixed = [option for operator in primitives for option in operator.options.values()]
    if any(expr.free_symbols & moved for expr in (*fixed, *(delay.lag for delay in node.delays.values()))):
        return None
    in_order = [name for name in reversed(list(networkx.topological_sort(uses))) if name in moved]
    return replace(
        node,
        inputs={**node.inputs, VALUE: key},
        variables={**{name: formulas[name] for name in in_order}, **node.variables},
        parameters={name: given for name, given in node.parameters.items() if name not in moved},
    )
