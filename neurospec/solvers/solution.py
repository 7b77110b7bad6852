"""What a solve gives back."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from neurospec.operators.arrays import Array


class Status(IntEnum):
    """How the solve of one sample stands.

    Attributes:
        RUNNING: it needs more steps.
        DONE: it has reached its steady state, or the end of its time course.
        DIVERGED: its state grows without bound.
        OSCILLATES: it keeps oscillating, so it has no steady state.
        NOT_FINITE: its drift or its state is NaN or infinite.
        TOO_SLOW: it is still moving at the step limit.
        DECLINED: one of neurospec's solvers is not suited to it, and leaves it to the next.
    """

    RUNNING = 0
    DONE = 1
    DIVERGED = 2
    OSCILLATES = 3
    NOT_FINITE = 4
    TOO_SLOW = 5
    DECLINED = 6


class Route(IntEnum):
    """The kind of method that solved a sample.

    Attributes:
        INTEGRATION: the dynamics were followed in time.
        RELAXATION: a shortcut was taken to a steady state that was proved to be the only one.
        PROXIMAL: a shortcut was taken to the minimum of a cost.
    """

    INTEGRATION = 0
    RELAXATION = 1
    PROXIMAL = 2


@dataclass
class Solution:
    """What a solver found for some samples.

    Attributes:
        state: an array (sample, size), or (sample, time, size) for a time course. A sample that failed holds the state
            at which it did.
        status: the `Status` of each sample.
        residual: for each sample, the largest fraction by which any unit's terms fail to cancel. It is NaN if the
            solver measures none.
        steps: the number of steps that each sample took.
        route: the `Route` of each sample.
    """

    state: Array
    status: Array
    residual: Array
    steps: Array
    route: Array

    @classmethod
    def pending(cls, state: np.ndarray, route: Route = Route.INTEGRATION) -> "Solution":
        """Make a solution for a solver to fill in. Every sample is running, and has taken no steps.

        Args:
            state: the array for the states, with samples first. It is not copied.
            route: the route of every sample.

        Returns:
            The solution.

        Example:
            >>> (Solution.pending(np.zeros((2, 3))).status == Status.RUNNING).tolist()
            [True, True]
        """
        count = len(state)
        return cls(
            state, np.zeros(count, np.int8), np.zeros(count), np.zeros(count, np.int32), np.full(count, route, np.int8)
        )

    def put(self, samples: np.ndarray | slice, part: "Solution") -> None:
        """Overwrite the results of some samples, in place.

        Args:
            samples: their indices, a mask or a slice.
            part: the solution of those samples alone.
        """
        for name, values in vars(part).items():
            if values is not None:
                getattr(self, name)[samples] = values
