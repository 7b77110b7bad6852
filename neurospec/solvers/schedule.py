"""Keeps a time step from passing over a switch in time, or a brief pulse, by interval arithmetic."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from sympy import Expr

from neurospec.compiler.intervals import Interval, enclose
from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solver import choose
from neurospec.symbolic import primitives as p
from neurospec.symbolic.node import Node, TooLargeError

SATURATING = (p.Exp, p.Expm1, p.Exprel, p.Erf, p.Tanh, p.Sigmoid, p.Softplus)
SATURATED = 30  # beyond this argument, such a function has nothing left to show
SWITCH = 2**30  # what a switch changes its event function by


class _Search(NamedTuple):
    clear: Array  # a step that is known to be clear
    blocked: Array  # one that is not
    change: Array  # of the event functions, over that one


class Schedule:
    """When the equations switch in time, and how fast their functions of time change.

    It watches event functions of the time and the inputs, which no step may change by more than 1.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        node, self.arrays = dynamics.node, dynamics.arrays
        parts = dynamics.written_out or [*node.drifts.values(), *node.variables.values()]
        events = {event: None for part in parts for event in _event_functions(p.calls_expanded(part))}
        timed = [event for event in events if _follows_time_alone(node, event)]
        self.tape = dynamics.scope.tape([*node.inputs, p.TIME], timed) if timed else None

    def clear_step(self, inputs: Fields, time: Array, step: Array) -> tuple[Array, Array]:
        """The longest step up to `step` that meets no switch, and whether that is the instant which crosses one."""
        xp, resolution = self.arrays.xp, 2 * np.finfo(step.dtype).eps * (time + step)
        if self.tape is None:
            return step, np.zeros(len(step), bool)

        def narrowed(search: _Search) -> _Search:
            middle = (search.clear + search.blocked) / 2
            change = self._change(inputs, time, middle)
            narrower = choose(change <= 1, search._replace(clear=middle), _Search(search.clear, middle, change))
            return choose(is_open(search), narrower, search)

        def is_open(search: _Search) -> Array:
            """A switch is located exactly. For a smooth function any step that is clear will do."""
            is_wide = search.blocked - search.clear > resolution
            return is_wide & ((search.change >= SWITCH) | (search.clear == 0))

        change = self._change(inputs, time, step)
        start = _Search(xp.where(change <= 1, step, 0), step, change)
        clear, blocked, _ = self.arrays.loop(lambda search: is_open(search).any(), narrowed, start)
        is_crossing = (clear < step) & (clear <= 2 * resolution)
        return xp.where(is_crossing, blocked, clear), is_crossing

    def _change(self, inputs: Fields, time: Array, step: Array) -> Array:
        """The most by which any event function may change."""
        assert self.tape is not None
        xp, dtype = self.arrays.xp, self.arrays.dtype
        bounds = enclose(
            self.tape, *inputs, Interval(*(t.reshape(-1, 1, 1).astype(dtype) for t in (time, time + step)))
        )
        changes = ((bounds[slot].high - bounds[slot].low).max(axis=(1, 2)) for slot in self.tape.outputs)
        return reduce(xp.fmax, changes, 0 * step)


def _event_functions(expr: Expr) -> Iterator[Expr]:
    if isinstance(expr, p.Greater | p.GreaterEqual | p.Sign | p.Side):
        yield SWITCH * expr
    elif isinstance(expr, p.Maximum | p.Minimum):
        yield SWITCH * p.Greater(*expr.args)
    elif isinstance(expr, p.Abs | p.SignedPower):
        yield SWITCH * p.Side(expr.args[0])
    elif isinstance(expr, SATURATING):
        yield p.Minimum(p.Maximum(expr.args[0], -SATURATED), SATURATED) / 8
    elif expr.is_Pow:
        yield p.Minimum(p.Maximum(expr.exp, -SATURATED), SATURATED) / 8
    elif isinstance(expr, p.Sin | p.Cos):
        yield expr.args[0] / 3
    for operand in p.operands(expr):
        yield from _event_functions(operand)


def _follows_time_alone(node: Node, event: Expr) -> bool:
    needs = node.needs([event])
    if p.TIME not in needs or needs & set(node.states):
        return False
    try:
        return not any(use.has(p.TIME) for use in node.inlined(event).atoms(p.Apply))
    except TooLargeError:
        return False
