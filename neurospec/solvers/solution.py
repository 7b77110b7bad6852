"""What a solve gives back."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from neurospec.operators.arrays import Array


class Status(IntEnum):
    RUNNING = 0
    DONE = 1
    DIVERGED = 2
    OSCILLATES = 3
    NOT_FINITE = 4
    TOO_SLOW = 5
    DECLINED = 6  # the solver is not suited to this sample, and leaves it to the next. A later solver replaces this


class Route(IntEnum):
    INTEGRATION = 0  # the dynamics were followed in time
    RELAXATION = 1  # a shortcut to a steady state that was proved to be the only one
    PROXIMAL = 2  # a shortcut to the minimum of a cost


@dataclass
class Solution:
    """`state` is (sample, size), or (sample, time, size) for a time course. The rest have one value a sample.

    A sample that failed holds the state at which it did.
    """

    state: Array
    status: Array
    residual: Array
    steps: Array
    route: Array

    @classmethod
    def pending(cls, state: np.ndarray, route: Route = Route.INTEGRATION) -> "Solution":
        count = len(state)
        return cls(
            state, np.zeros(count, np.int8), np.zeros(count), np.zeros(count, np.int32), np.full(count, route, np.int8)
        )

    def put(self, samples: np.ndarray | slice, part: "Solution") -> None:
        for name, values in vars(part).items():
            if values is not None:
                getattr(self, name)[samples] = values
