"""A value with its uncertainty: the interval that chance allows, and whether the value is only a bound."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["Bound", "Measured"]


class Bound(StrEnum):
    """Whether a value is a measurement or only a bound. Each member is also a string, such as `"lower"`.

    Attributes:
        NONE: the value is a measurement. It differs from the truth only by sampling noise.
        LOWER: the truth may be larger, by any amount. The value is printed with "at least".
        UPPER: the truth may be smaller, by any amount. The value is printed with "at most".
        UNKNOWN: the truth may lie on either side, by any amount. The value is printed with "nominally".

    Example:
        >>> print(Bound.LOWER.plus(Bound.NONE), Bound.LOWER.plus(Bound.LOWER.opposite))
        lower unknown
    """

    NONE = "none"
    LOWER = "lower"
    UPPER = "upper"
    UNKNOWN = "unknown"

    @property
    def opposite(self) -> "Bound":
        """The kind of bound that the value becomes when its sign is changed."""
        return {Bound.LOWER: Bound.UPPER, Bound.UPPER: Bound.LOWER}.get(self, self)

    def plus(self, other: "Bound") -> "Bound":
        """Find the kind of bound that a sum is.

        Args:
            other: the bound of the other term.

        Returns:
            The bound of the sum. A lower bound plus an upper bound is `UNKNOWN`.
        """
        if self is Bound.NONE:
            return other
        return self if other in (self, Bound.NONE) else Bound.UNKNOWN

    @property
    def words(self) -> str:
        """The words that are printed before the value, such as "at least". A measurement has none."""
        return {Bound.LOWER: "at least", Bound.UPPER: "at most", Bound.UNKNOWN: "nominally"}.get(self, "")

    def qualify(self, value: str) -> str:
        """Put this bound's words before a value.

        Args:
            value: a number, as text.

        Returns:
            Text such as "at least 0.48".
        """
        return f"{self.words} {value}".lstrip()


@dataclass(frozen=True)
class Measured:
    """A value with its 95% confidence interval. It unpacks as `value, low, high`.

    Attributes:
        value: the estimate.
        low: the lower end of the interval that sampling noise allows.
        high: the upper end of that interval.
        caveat: any particular reason why the value may be far from the truth.
        bound: whether the value is a measurement or only a bound.

    Example:
        >>> print(Measured(2, 1.5, 2.5), "and", Measured(2, 1.5, 2.5, bound=Bound.LOWER))
        2.00 (1.50 to 2.50) and at least 2.00 (1.50 to 2.50)
    """

    value: float
    low: float
    high: float
    caveat: str = ""
    bound: Bound = Bound.NONE

    @classmethod
    def around(cls, value: float, standard_error: float, groups: float, **fields: Any) -> Self:
        """Make the interval from a standard error, by Student's t distribution.

        Args:
            value: the estimate.
            standard_error: its standard error.
            groups: how many independent groups of samples the error was found from. There is one degree of freedom
                fewer. Infinity gives the Gaussian interval.
            **fields: `caveat`, `bound`, and any attributes that a subclass adds.

        Returns:
            The value with its 95% interval.

        Example:
            >>> print(Measured.around(2, 0.1, groups=8))
            2.00 (1.76 to 2.24)
        """
        value, reach = float(value), student_reach(standard_error, groups)
        return cls(value, value - reach, value + reach, **fields)

    @property
    def span(self) -> tuple[float, float]:
        """Where the truth lies, with 95% confidence. If the value is a bound, one end or both are infinite."""
        if not math.isfinite(self.high - self.low):
            return -math.inf, math.inf
        low = self.low if self.bound in (Bound.NONE, Bound.LOWER) else -math.inf
        return low, self.high if self.bound in (Bound.NONE, Bound.UPPER) else math.inf

    def within(self, least: float, most: float) -> Self:
        """Cut the interval off at the limits that the quantity cannot pass.

        Args:
            least: the smallest possible value.
            most: the largest possible value.

        Returns:
            The same value, with the interval cut to those limits.
        """
        return replace(self, low=float(np.maximum(self.low, least)), high=float(np.minimum(self.high, most)))

    def shown(self, number_format: str) -> str:
        """Write the value and its interval as text.

        Args:
            number_format: the format of each number, such as ".2f".

        Returns:
            Text such as "2.00 (1.50 to 2.50)", or "undefined" if the value is NaN.
        """
        value, low, high = (format(number, number_format) for number in (self.value, self.low, self.high))
        return "undefined" if math.isnan(self.value) else self.bound.qualify(f"{value} ({low} to {high})")

    def as_dict(self) -> dict[str, Any]:
        """Return the attributes as a dictionary, ready for JSON."""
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
