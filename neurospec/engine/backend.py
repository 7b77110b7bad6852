"""What a backend supplies: arrays and solvers. Equations, operators and derivatives stay outside it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points

import numpy as np

from neurospec.compiler.tape import Function, Tape
from neurospec.engine.dynamics import Dynamics, Fields, Solution
from neurospec.engine.loss import Loss, LossFunction
from neurospec.errors import InputError, suggestion
from neurospec.operators.arrays import Arrays

ENTRY_POINTS = "neurospec.backends"
PRECISIONS: dict[str, type[np.floating]] = {"single": np.float32, "double": np.float64}


@dataclass(frozen=True)
class Settings:
    """A user's choices for the solvers. None leaves each to the backend."""

    method: str | None = None
    step: float | None = None
    tolerance: float | None = None
    threads: int | None = None
    compile: bool | None = None  # whether a compiler is worth its start-up time, where the backend has the choice

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", self.method and self.method.lower())
        for name in ("step", "tolerance", "threads"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise InputError(f"The {name} must be a positive number, not {value}.")
        if (self.method == "euler") != (self.step is not None):
            raise InputError("The method 'euler' and a fixed step go together.")


class Backend(ABC):
    methods: Sequence[str] = ()
    precisions: Sequence[str] = ("single", "double")  # the first is the default
    values_per_chunk = 2**18

    def arrays(self, precision: str) -> Arrays:
        return Arrays(PRECISIONS[precision])

    def compile(self, tape: Tape) -> Function:
        """A tape can be called as it is. A backend may return something faster."""
        return tape

    def for_each(self, work: Callable[[slice], None], chunks: Sequence[slice], settings: Settings) -> None:
        """Do independent pieces of work. The first one's error, if several fail, is the one to raise."""
        for chunk in chunks:
            work(chunk)

    @abstractmethod
    def steady_state(self, dynamics: Dynamics, inputs: Fields, count: int, settings: Settings) -> Solution:
        """Where each of `count` samples goes from its initial state. Failures are statuses, not exceptions."""

    @abstractmethod
    def time_course(
        self, dynamics: Dynamics, inputs: Fields, count: int, times: np.ndarray, settings: Settings
    ) -> Solution:
        """The states at increasing `times`, from the initial state at 0."""

    def differentiate(self, loss: Loss, precision: str) -> LossFunction:
        """From parameters, by key, to the loss and its gradient. The loss is NaN where the model fails."""
        raise InputError("This backend gives no gradients, which a fit needs. Use the jax backend.")


def find_backend(backend: str | Backend) -> Backend:
    return _installed(backend.lower()) if isinstance(backend, str) else backend


@cache
def _installed(name: str) -> Backend:
    known = entry_points(group=ENTRY_POINTS)
    if name not in known.names:
        raise InputError(f"There is no backend {name!r}.{suggestion(name, known.names)}")
    try:
        return known[name].load()()
    except ModuleNotFoundError as missing:
        raise InputError(
            f"The {name} backend needs the package {missing.name}. Install neurospec's '{name}' extra."
        ) from None
