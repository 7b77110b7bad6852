"""The characteristic roots of a node with delays, from its Jacobians by the present state and by each earlier one."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from sympy import Symbol

from neurospec.calculus.spectrum import LARGEST_COLLOCATION, SPARE_POINTS, characteristic_roots
from neurospec.compiler.linearise import Linearisation
from neurospec.errors import InputError
from neurospec.operators.algebra import spread
from neurospec.solvers.dynamics import Dynamics
from neurospec.symbolic import primitives as p
from neurospec.symbolic.jacobian import Blocks, Jacobians
from neurospec.symbolic.node import Node

MOST_STATES = LARGEST_COLLOCATION // SPARE_POINTS


def has_delayed_drift(node: Node) -> bool:
    """A delay in the output alone leaves stability as it is."""
    return bool(node.needs(node.drifts.values()) & node.delays.keys())


class DelayedRoots:
    def __init__(self, dynamics: Dynamics) -> None:
        node = dynamics.node
        if dynamics.size > MOST_STATES:
            raise InputError(
                f"Node {node.name!r} has delays and {dynamics.size:,} states, and stability with delays is found for "
                f"up to {MOST_STATES}. Use fewer units, or simulate a time course."
            )
        self.dynamics = dynamics
        scope = dynamics.scope.with_inputs(list(node.delays))
        self.slopes = Linearisation(scope, _form(node), (*scope.node.inputs, *node.states, p.TIME))

    def __call__(self, point: Mapping[Symbol, np.ndarray], count: int) -> np.ndarray:
        """At one fixed point: all the roots that do not decay, and at least `count` where there are so many."""
        node, stack = self.dynamics.node, self.dynamics.stack
        earlier = {name: point[delay.state] for name, delay in node.delays.items()}
        matrix = self.slopes({**point, **earlier}).dense()[0]
        delayed, start = [], stack.size
        for delay, lag in zip(node.delays.values(), self.dynamics.lags, strict=True):
            index = node.states.index(delay.state)
            lags = spread(np.asarray(lag), stack.spaces[index]).ravel()
            for length in np.unique(lags):  # each unit may have its own
                units, part = np.flatnonzero(lags == length), np.zeros((stack.size, stack.size))
                part[:, stack.ends[index] + units] = matrix[:, start + units]
                delayed.append((float(length), part))
            start += len(lags)
        return characteristic_roots(matrix[:, : stack.size], delayed, count)


@lru_cache(maxsize=4)
def _form(node: Node) -> Blocks:
    """The drifts by the states, and then by the delayed states."""
    apart, columns = node.with_inputs(node.delays), (*node.states, *node.delays)
    slopes = [Jacobians(apart, name) for name in columns]
    return Blocks(tuple(tuple(by.of_drift(state) for by in slopes) for state in node.states), node.states, columns)
