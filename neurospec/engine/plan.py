"""The part of a model that a run needs, bound to its sizes and compiled for a backend."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sympy import Symbol

from neurospec.compiler.numbers import Given
from neurospec.compiler.scope import Scope
from neurospec.compiler.tape import Function
from neurospec.engine.backend import Backend
from neurospec.engine.chance import Trials, draw
from neurospec.engine.diagnosis import explain_not_finite, raise_failure
from neurospec.engine.program import Outcome, Program
from neurospec.errors import InputError, NoisyError, option, suggestion
from neurospec.operators.arrays import Array, Arrays
from neurospec.operators.random import Key
from neurospec.operators.spaces import Space
from neurospec.pieces import prepare_for
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution
from neurospec.solvers.solver import take
from neurospec.spec.resolved import Spec
from neurospec.symbolic import primitives as p
from neurospec.symbolic.graph import Graph
from neurospec.symbolic.node import OUT, Node, merged
from neurospec.symbolic.noise import NoiseError, renewed_draws

MOST_PROGRAMS = 64  # time courses of many durations must not pile up
_preparing = threading.Lock()


class Binder:
    """Binds a model's nodes on demand, and remembers them. It is not pickled."""

    def __init__(self, spec: Spec, graph: Graph, numbers: Mapping[str, Given]) -> None:
        self.spec, self.graph, self.numbers = spec, graph, numbers
        self._bound: dict[object, BoundNode] = {}
        self._programs: dict[object, Program] = {}

    def bind(self, node: Node, spaces: Mapping[str, Space], backend: Backend, arrays: Arrays) -> "BoundNode":
        inputs = {name: spaces[source] for name, source in node.inputs.items()}
        key = tuple(node.variables), node.name, tuple(inputs.items()), backend, arrays
        if key not in self._bound:
            if len(self._bound) > 8 * len(self.graph.nodes):  # images of many sizes must not pile up
                self._bound.clear()
                self._programs.clear()
            self._bound[key] = BoundNode(Scope(self.spec, node, inputs, self.numbers, arrays), backend)
        return self._bound[key]

    def program(
        self, stages: Sequence["Stage"], given: tuple[str, ...], keep: tuple[str, ...], how: Settings,
        times: np.ndarray | None,
    ) -> Program:  # fmt: skip
        """The same object each time, so that a backend compiles it once."""
        moments = None if times is None else times.tobytes()
        key = *(stage.bound for stage in stages), given, keep, moments, how.method, how.step, how.tolerance
        with _preparing:
            if key not in self._programs:
                if len(self._programs) >= MOST_PROGRAMS:
                    self._programs.clear()
                self._programs[key] = Program(stages, given, keep, how, times)
            return self._programs[key]


class BoundNode:
    """Its draws of noise come in as further inputs, after those from `sources`. White noise comes in as a key."""

    def __init__(self, scope: Scope, backend: Backend) -> None:
        self.sources, self.noisy = list(scope.node.inputs.values()), scope if scope.node.draws else None
        self.draws = [name for name in scope.node.draws if name not in scope.node.white_noises]
        if self.noisy:
            scope = scope.with_inputs([*self.draws, *(p.KEY if scope.node.white_noises else ())])
        self.scope, self.node, self.backend = scope, scope.node, backend
        self.arguments = (*self.node.inputs, *self.node.states, p.TIME)
        self._readouts: dict[tuple[object, ...], Function] = {}

    @cached_property
    def dynamics(self) -> Dynamics:
        return Dynamics(self.scope, self.backend.compile)

    @cached_property
    def renewed(self) -> list[Symbol]:
        """The draws that a time course makes afresh for each time."""
        try:
            return renewed_draws(self.noisy.node) if self.noisy else []
        except NoiseError as misuse:
            raise InputError(f"In the equation for {misuse.name}: {misuse}") from None

    def noise(self, key: Key) -> list[Array]:
        """The inputs that follow those from `sources`."""
        assert self.noisy is not None
        words = [word.reshape(-1, 1, 1) for word in key] if self.node.white_noises else []
        return [*draw(self.noisy, self.draws, key), *words]

    def arguments_of(self, is_timed: bool) -> tuple[Symbol, ...]:
        """In a time course, a delayed state differs from the state."""
        return (*self.arguments[:-1], *self.node.delays, p.TIME) if is_timed else self.arguments

    def readout(self, variables: tuple[Symbol, ...], is_timed: bool = False) -> Function:
        """From `arguments_of` to these variables."""
        if (variables, is_timed) not in self._readouts:
            tape = self.scope.tape(self.arguments_of(is_timed), variables)
            self._readouts[variables, is_timed] = self.backend.compile(tape)
        return self._readouts[variables, is_timed]


@dataclass(frozen=True)
class Stage:
    bound: BoundNode
    outputs: Mapping[str, Symbol]  # by the name that each has in the result
    is_timed: bool

    def inputs(self, fields: Mapping[str, Array], rows: Trials) -> list[Array]:
        bound = self.bound
        return [fields[source] for source in bound.sources] + (bound.noise(rows.key) if bound.noisy else [])


def locate(graph: Graph, name: str) -> tuple[str, Symbol]:
    """The node and the variable behind `node` or `node.variable`."""
    owner, _, inner = name.partition(".")
    if owner not in graph.names:
        raise InputError(f"There is no node or input {owner!r}.{suggestion(owner, graph.names)}")
    if inner:
        node = graph.node(owner)
        known = [str(variable) for variable in (*node.variables, *node.states)]
        if inner not in known:
            raise InputError(f"Node {owner!r} has no variable {inner!r}.{suggestion(inner, known)}")
    return owner, p.symbol(inner) if inner else OUT


class Plan:
    def __init__(
        self, binder: Binder, given: Mapping[str, Space], keep: Sequence[str], backend: Backend, arrays: Arrays,
        times: np.ndarray | None = None, moving: Collection[str] = (),
    ) -> None:  # fmt: skip
        """`moving` names the given fields that are movies. Those that follow from them at once join them."""
        self.binder, self.moving = binder, set(moving)
        self.keep, self.backend, self.arrays, self.times = tuple(keep), backend, arrays, times
        self.spaces = dict(given)
        self.stages: list[Stage] = []
        graph, places = binder.graph, {name: locate(binder.graph, name) for name in keep}
        needed = [name for name in graph.upstream((owner for owner, _ in places.values()), given) if name not in given]
        if missing := [name for name in needed if name in graph.inputs]:
            raise InputError(f"The input {missing[0]!r} is needed, and was not given.")
        if skipped := [name for name, (owner, _) in places.items() if owner in given and name != owner]:
            raise InputError(f"Cannot keep {skipped[0]!r}: its node's output was given, so the node does not run.")
        timed: dict[str, Node] = {}
        for node in map(graph.node, needed):
            if times is not None and (node.drifts or node.uses_time or timed.keys() & set(node.inputs.values())):
                timed[node.name] = node
                continue
            time = option("time=...", "--time")
            if node.uses_time:
                raise InputError(f"Node {node.name!r} depends on the time t, so it has no steady state. Give {time}.")
            if node.white_noises:
                raise InputError(
                    f"Node {node.name!r} is driven by white noise, so it has no steady state. Give {time} for a time "
                    "course, or set the noise's strength to 0."
                )
            outputs = {node.name: OUT} | {name: inner for name, (owner, inner) in places.items() if owner == node.name}
            self._add(binder, node, outputs, is_timed=False)
            if self.moving & set(node.inputs.values()):
                self.moving |= set(outputs)
        if times is not None and not timed and self.moving.isdisjoint(keep):
            raise InputError("A time was given, but nothing that is kept changes in time.")
        if timed:
            outputs = {name: p.symbol(f"{owner}.{inner}") for name, (owner, inner) in places.items() if owner in timed}
            self._add(binder, merged(list(timed.values())), outputs, is_timed=True)

    def _add(self, binder: Binder, node: Node, outputs: Mapping[str, Symbol], is_timed: bool) -> None:
        if (node.delays or node.white_noises) and not self.backend.takes_noise_and_delays:
            what = "delays" if node.delays else "white noise"
            raise InputError(
                f"Node {node.name!r} has {what}, which this backend's solvers lack. Use the numpy backend."
            )
        bound = binder.bind(node, self.spaces, self.backend, self.arrays)
        for name, variable in outputs.items():
            if node.needs([variable]) & set(node.white_noises):
                raise InputError(f"Cannot keep {name!r}: it holds white noise, which has no value at any one time.")
        self.spaces |= {name: bound.scope.space(variable) for name, variable in outputs.items()}
        self.stages.append(Stage(bound, outputs, is_timed))

    def is_timed(self, name: str) -> bool:
        return name in self.moving or any(stage.is_timed and name in stage.outputs for stage in self.stages)

    @property
    def solved(self) -> list[str]:
        return [stage.bound.node.name for stage in self.stages if stage.bound.node.drifts]

    def require_noiseless(self, what: str) -> None:
        """For work that must not depend on a draw. `what` is what a noisy node lacks."""
        for stage in self.stages:
            if stage.bound.noisy:
                raise NoisyError.of(stage.bound.node.name, what)

    @property
    def largest_field(self) -> int:
        sizes = [stage.bound.dynamics.size for stage in self.stages if stage.bound.node.drifts]
        return max(*sizes, *(space.size for space in self.spaces.values()), 1)

    def run(
        self, given: Mapping[str, Array], count: int, settings: Settings, trials: Trials | None = None
    ) -> tuple[dict[str, Array], dict[str, Solution]]:
        """The kept fields, each (row, channel, unit) or (row, time, channel, unit), and each solve's report.

        `given` holds `count` samples, and a row is one trial of one of them. What comes before any noise runs once.
        """
        trials = trials or Trials(0, 1, range(count), count)
        is_plain = trials.each == 1 and not any(stage.bound.noisy for stage in self.stages)
        is_plain &= self.times is None or self.backend.compiles_time_courses
        if is_plain and self.stages and self.backend.compiles_plans(self.largest_field, trials.total):
            program = self.binder.program(self.stages, tuple(given), self.keep, settings, self.times)
            if outcome := self.backend.run_program(program, list(given.values()), count):
                return self._completed(outcome, given, settings, trials)
        return self._node_by_node(given, count, settings, trials)

    def _completed(
        self, outcome: Outcome, given: Mapping[str, Array], settings: Settings, trials: Trials
    ) -> tuple[dict[str, Array], dict[str, Solution]]:
        """With the samples that a program left undone."""
        fields = dict(zip(self.keep, outcome.fields, strict=True))
        solutions = dict(zip(self.solved, outcome.solutions, strict=True))
        if len(left := np.flatnonzero(~outcome.is_done)):
            rest = replace(trials, rows=trials.samples[left])
            more, reports = self._node_by_node({k: take(v, left) for k, v in given.items()}, len(left), settings, rest)
            for name, values in more.items():
                fields[name][left] = values
            for name, report in reports.items():
                solutions[name].put(left, replace(report, state=None))
        return fields, solutions

    def _node_by_node(
        self, given: Mapping[str, Array], count: int, settings: Settings, trials: Trials
    ) -> tuple[dict[str, Array], dict[str, Solution]]:
        prepare_for(self.largest_field)
        values, solutions = dict(given), dict[str, Solution]()
        rows = trials.one_each()
        with np.errstate(all="ignore"):
            for stage in self.stages:
                if stage.bound.noisy and rows is not trials:
                    values, solutions, rows = trials.spread(values), trials.spread(solutions), trials
                fields, solution = self._run_stage(stage, values, rows, settings)
                values |= fields
                solutions |= {stage.bound.node.name: solution} if solution else {}
        kept = {name: values[name] for name in self.keep}
        return (kept, solutions) if rows is trials else (trials.spread(kept), trials.spread(solutions))

    def _run_stage(
        self, stage: Stage, values: Mapping[str, Array], rows: Trials, settings: Settings
    ) -> tuple[dict[str, Array], Solution | None]:
        inputs, count = stage.inputs(values, rows), len(rows.rows)
        times, solution = self.times if stage.is_timed else None, None
        if stage.bound.node.drifts:
            dynamics = stage.bound.dynamics
            if times is None:
                solution = self.backend.steady_state(dynamics, inputs, count, settings)
            else:
                solution = self.backend.time_course(dynamics, inputs, count, times, settings)
            raise_failure(dynamics, inputs, solution, rows.samples)
        if times is not None:
            inputs = [self.arrays.xp.repeat(field, len(times), axis=0) for field in inputs]
        return self.read(stage, inputs, solution, rows, times), solution

    def read(
        self, stage: Stage, inputs: list[Array], solution: Solution | None, rows: Trials,
        times: np.ndarray | None = None,
    ) -> dict[str, Array]:  # fmt: skip
        """A stage's outputs. With `times`, each input holds every row at every time, and noise is drawn for each."""
        xp, bound, count, moments = self.arrays.xp, stage.bound, len(rows.rows), 1
        states, clock = [], np.zeros((1, 1, 1), self.arrays.dtype)
        if solution is not None:
            stack = bound.dynamics.recorded if stage.is_timed else bound.dynamics.stack
            states = stack.split(solution.state.reshape(-1, stack.size).astype(self.arrays.dtype, copy=False))
        if times is not None:
            moments = len(times)
            clock = np.tile(times, count).astype(self.arrays.dtype).reshape(-1, 1, 1)
        arguments, read = dict(zip(bound.arguments_of(stage.is_timed), [*inputs, *states, clock], strict=True)), {}
        if stage.is_timed and bound.noisy:
            arguments.update(zip(bound.renewed, draw(bound.noisy, bound.renewed, rows.key, times), strict=True))
        fields = bound.readout(tuple(stage.outputs.values()), stage.is_timed)(*arguments.values())
        for (name, variable), field in zip(stage.outputs.items(), fields, strict=True):
            if not np.isfinite(field).all():
                row = int(np.argwhere(~np.isfinite(field))[0, 0])
                point = {key: values[min(row, len(values) - 1)][None] for key, values in arguments.items()}
                raise explain_not_finite(bound.scope, point, [variable], rows.samples[row // moments])
            shape = (count * moments, *self.spaces[name].shape)
            field = field if field.shape == shape else xp.broadcast_to(field, shape)
            read[name] = field if times is None else field.reshape(count, moments, *shape[1:])
        return read
