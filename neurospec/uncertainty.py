"""A value with its uncertainty: the interval that chance allows, and whether the value is only a bound."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


class Bound(StrEnum):
    """How a value stands to the truth, chance apart. Bounds follow their values through sums and changes of sign.

    >>> print(Bound.LOWER.plus(Bound.NONE), Bound.LOWER.plus(Bound.LOWER.opposite))
    lower unknown
    """

    NONE = "none"  # a measurement
    LOWER = "lower"
    UPPER = "upper"
    UNKNOWN = "unknown"  # no measurement: the truth may lie on either side, by any amount

    @property
    def opposite(self) -> "Bound":
        return {Bound.LOWER: Bound.UPPER, Bound.UPPER: Bound.LOWER}.get(self, self)

    def plus(self, other: "Bound") -> "Bound":
        if self is Bound.NONE:
            return other
        return self if other in (self, Bound.NONE) else Bound.UNKNOWN

    @property
    def words(self) -> str:
        """What is written before the value."""
        return {Bound.LOWER: "at least", Bound.UPPER: "at most", Bound.UNKNOWN: "nominally"}.get(self, "")

    def qualify(self, value: str) -> str:
        return f"{self.words} {value}".lstrip()


@dataclass(frozen=True)
class Measured:
    """A value and the 95% interval that chance allows. It unpacks as `value, low, high`.

    >>> print(Measured(2, 1.5, 2.5), "and", Measured(2, 1.5, 2.5, bound=Bound.LOWER))
    2.00 (1.50 to 2.50) and at least 2.00 (1.50 to 2.50)
    """

    value: float
    low: float
    high: float
    caveat: str = ""
    """For the reader: why the value may be far from the truth."""
    bound: Bound = Bound.NONE

    @classmethod
    def around(cls, value: float, standard_error: float, groups: float, **fields: Any) -> Self:
        """With Student's interval, for a standard error that rests on so many independent groups."""
        value, reach = float(value), student_reach(standard_error, groups)
        return cls(value, value - reach, value + reach, **fields)

    @property
    def span(self) -> tuple[float, float]:
        """Where the truth lies, with 95% confidence. A bound leaves one side open."""
        if not math.isfinite(self.high - self.low):
            return -math.inf, math.inf
        low = self.low if self.bound in (Bound.NONE, Bound.LOWER) else -math.inf
        return low, self.high if self.bound in (Bound.NONE, Bound.UPPER) else math.inf

    def within(self, least: float, most: float) -> Self:
        """Cut off at the limits of the quantity itself."""
        return replace(self, low=float(np.maximum(self.low, least)), high=float(np.minimum(self.high, most)))

    def shown(self, number_format: str) -> str:
        value, low, high = (format(number, number_format) for number in (self.value, self.low, self.high))
        return "undefined" if math.isnan(self.value) else self.bound.qualify(f"{value} ({low} to {high})")

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        reach = (self.high - self.low) / 2
        return self.shown(f"z.{decimals(reach, usual=3)}f") if math.isfinite(reach) else "undefined"

    def __iter__(self) -> Iterator[float]:
        return iter((self.value, self.low, self.high))

    def __getitem__(self, index: int) -> float:
        return tuple(self)[index]


def student_reach(standard_error: float, groups: float) -> float:
    """Half the width of a 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(groups - 1, 0.975) * standard_error)


def jackknife_variance(replicates: ArrayLike) -> float:
    """Of a statistic, from its values with each group left out in turn."""
    values = np.asarray(replicates)
    return float((len(values) - 1) * values.var())


def decimals(error: float, usual: int) -> int:
    """Enough to show two digits of an error."""
    return min(max(1 - math.floor(math.log10(error)), 0), 6) if 0 < error < math.inf else usual
