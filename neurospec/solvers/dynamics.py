"""A node's differential equations, as solvers see them: functions of a flat state (sample, size)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import sympy
from sympy import Expr

from neurospec.compiler.formulas import Compile, Formula
from neurospec.compiler.linearise import Linearisation
from neurospec.compiler.scope import Scope
from neurospec.compiler.staging import Fields, Staged, stages
from neurospec.errors import InputError
from neurospec.operators.algebra import Stack
from neurospec.operators.arrays import Array, Arrays, is_concrete
from neurospec.solvers.discontinuity import SplitDrift
from neurospec.solvers.uniqueness import Proof, prove_unique
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import slope
from neurospec.symbolic.jacobian import restoring_form
from neurospec.symbolic.node import TooLargeError
from neurospec.symbolic.structure import magnitude

Built = TypeVar("Built")


class Dynamics:
    """A node's differential equations, at one size of stimulus. neurospec makes it, and passes it to a backend.

    A solver sees all the node's state variables as one flat array (sample, size). Whatever is derived from the
    equations is worked out when it is first asked for. A backend with its own solver needs only `size`, `drift` and
    `forces.refuse_sticking`; the other members serve neurospec's solvers.

    Args:
        scope: the node, with its sizes and the values of its parameters.
        compile: the backend's method of that name.

    Attributes:
        size: the number of states of one sample, over all units and state variables.
        node: the node's parsed equations.
        arrays: the backend's array library, at the precision of the run.
    """

    def __init__(self, scope: Scope, compile: Compile) -> None:
        self.scope, self.node, self.compile, self.arrays = scope, scope.node, compile, scope.arrays
        self.stack = Stack([scope.space(state) for state in scope.node.states])
        self.size = self.stack.size
        self.is_large = self.arrays.is_for_pieces(self.size)
        self._built: dict[tuple[Any, ...], Any] = {}

    def staged(self, *functions: Sequence[Sequence[Expr]], are_driven: bool = False) -> list[Staged]:
        """Functions that share one context. Each gives some quantities, and a quantity is an expression a state.

        Driven functions also take the delayed states and the white noises. To the others, a delayed state is the state.
        """
        driving = (*self.node.delays, *self.node.white_noises) if are_driven else ()
        return stages(self.scope, self.compile, functions, driving)

    def formula(self, function: Callable[..., Expr]) -> Formula:
        return Formula(function, self.arrays, self.compile)

    def prepared(self, kind: Callable[..., Built], *options: Any) -> Built:
        """`kind(self, *options)`, built once, so that its tapes are compiled once."""
        if (kind, *options) not in self._built:
            self._built[kind, *options] = kind(self, *options)
        return self._built[kind, *options]

    def has_prepared(self, kind: Callable[..., Any], *options: Any) -> bool:
        return (kind, *options) in self._built

    @cached_property
    def drift(self) -> Staged:
        """The right-hand side of the differential equations.

        `drift.start(inputs, count)` gives the initial state and a context, which holds whatever depends only on the
        inputs. Copy that state before you change it in place. `drift(state, context, time)` then gives the rate of
        change, as (sample, size). `time` has one value for each sample, and is needed only if the equations use `t`.
        """
        return self.staged([list(self.node.drifts.values())])[0]

    @cached_property
    def driven_drift(self) -> Staged:
        if not self.node.delays and not self.node.white_noises:
            return self.drift
        return self.staged([list(self.node.drifts.values())], are_driven=True)[0]

    @cached_property
    def lags(self) -> list[Array]:
        """Each delay's length, (1, channel, unit)."""
        lags = []
        for name, delay in self.node.delays.items():
            own, space = self.scope.space(delay.lag), self.scope.space(delay.state)
            lags.append(self.scope.constant(delay.lag).by_unit())
            if any(length not in (1, full) for length, full in zip(own.shape, space.shape, strict=True)):
                raise InputError(f"In node {self.node.name!r}, the delay of {name} is {own}, and its state {space}.")
            if is_concrete(lags[-1]) and not ((lags[-1] >= 0) & (lags[-1] < np.inf)).all():
                raise InputError(f"In node {self.node.name!r}, the delay of {name} must be finite and not negative.")
        return lags

    @cached_property
    def recorded(self) -> Stack:
        """What a time course gives at each time: the states, and then the delayed states."""
        return Stack([self.scope.space(name) for name in (*self.node.states, *self.node.delays)])

    @cached_property
    def written_out(self) -> list[Expr] | None:
        """Each drift in terms of inputs, states and primitive operators alone, unless that is too long."""
        try:
            return [self.node.expanded(self.node.inlined(drift)) for drift in self.node.drifts.values()]
        except TooLargeError:
            return None

    @cached_property
    def rates(self) -> list[Expr] | None:
        """How fast each unit would relax if all the others stood still."""
        if self.written_out is None:
            return None
        return [-slope(drift, state) for drift, state in zip(self.written_out, self.node.states, strict=True)]

    @cached_property
    def magnitudes(self) -> list[Expr]:
        """The size of the terms that each drift balances."""
        moving = (*self.node.states, *self.node.variables)
        return [magnitude(drift, moving) for drift in self.written_out or self.node.drifts.values()]

    @cached_property
    def multiplicative(self) -> np.ndarray | None:
        """(1, size): the units whose drift is their state times a rate that changes, if there are any.

        However small such a unit gets, it may grow back, so it must keep its relative accuracy.
        """
        marks = []
        for x, drift, rate in zip(self.node.states, self.written_out or (), self.rates or (), strict=False):
            at_zero = drift.xreplace({pool: pool for pool in drift.atoms(p.Apply)} | {x: sympy.S.Zero})
            marks.append(np.full((1, 1, 1), at_zero == 0 and rate.has(*self.node.states, p.TIME)))
        return self.stack.join(marks, (1,)) if any(marks) else None

    @property
    def has_known_numbers(self) -> bool:
        """False while a backend takes a gradient by them, when nothing can be shown from their values."""
        numbers = (given.values for key, given in self.scope.numbers.items() if key in self.node.keys)
        return all(values is None or is_concrete(values) for values in numbers)

    @cached_property
    def forces(self) -> SplitDrift:
        """The drift, with any jump at a kink set apart from its smooth part.

        A solver that needs a continuous drift should call `forces.refuse_sticking(name)`. That raises an error which
        names the solver if a unit could stick at a jump, as it does under an L1 penalty.
        """
        if not self.node.delays and not self.node.white_noises:
            return SplitDrift(self.scope, self.compile)
        return SplitDrift(self.scope.with_inputs((*self.node.delays, *self.node.white_noises)), self.compile)

    @cached_property
    def proof(self) -> Proof | None:
        """That there is only one steady state, if that can be shown. A delay may keep the state from it."""
        if self.node.delays or self.node.white_noises:
            return None
        return prove_unique(self.scope.with_arrays(Arrays(self.arrays.dtype)))

    def forget_operators(self) -> None:
        """Drop what was worked out from the operators' values, which the caller has changed in place."""
        for owner, name in ((self, "proof"), (self, "in_double"), (self.forces, "quadratic")):
            vars(owner).pop(name, None)

    @cached_property
    def in_double(self) -> "Dynamics":
        doubled = replace(self.arrays, dtype=np.float64)
        return self if self.arrays == doubled else Dynamics(self.scope.with_arrays(doubled), self.compile)

    @cached_property
    def restoring(self) -> Linearisation:
        """−∂drift/∂state as an operator, at given inputs, states and time."""
        return Linearisation(self.scope, restoring_form(self.node), (*self.node.inputs, *self.node.states, p.TIME))

    def point(self, inputs: Fields, state: Array, time: Array) -> dict[Any, Array]:
        """The value of each input, each state and the time, by its symbol."""
        values = (*inputs, *self.stack.split(state), time.reshape(-1, 1, 1).astype(self.arrays.dtype))
        return dict(zip((*self.node.inputs, *self.node.states, p.TIME), values, strict=True))
