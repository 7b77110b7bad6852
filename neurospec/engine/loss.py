"""What a fit minimises, in a form that any backend with gradients can take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from neurospec.operators.arrays import Array
from neurospec.operators.spaces import Space

BinderT = TypeVar("BinderT")  # a plan's `Binder`, which is built on the backends that take a loss
LossFunction = Callable[[Mapping[str, np.ndarray]], tuple[float, dict[str, np.ndarray]]]


@dataclass(frozen=True, eq=False)
class Loss(Generic[BinderT]):
    """Fields are (case, view, channel, unit). A case's views are stimuli that are judged together, as a pair is.

    Both functions take first a namespace like NumPy's. `of_cases` sees the kept fields of a few cases at a time,
    and gives an array with cases first; `overall` turns that of all the cases into one number.
    """

    binder: BinderT
    given: Mapping[str, np.ndarray]
    spaces: Mapping[str, Space]
    keep: Sequence[str]
    of_cases: Callable[[Any, Mapping[str, Array]], Array]
    overall: Callable[[Any, Array], Array]
    log_det: str | None = None  # a node whose mean log|det J|, by its own input, is taken from the loss
    seed: int = 0
