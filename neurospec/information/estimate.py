"""An amount of information with its standard error, and the resampling that gives that error."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurospec.errors import InputError
from neurospec.uncertainty import Bound, Measured, decimals, jackknife_variance

BIT = math.log(2)
BLOCKS_WITHOUT_GROUPS = 200
OF_BOUNDS = "comparing two lower bounds is not a measurement, since either may fall short by any amount"


@dataclass(frozen=True)
class Estimate:
    """An amount of information. `standard_error` is in bits, and `bound` says whether the value is only a bound.

    Estimates add, subtract and scale. Two that were made on the same rows, with the same seed and groups, are
    paired: the noise that they share cancels in their difference.

    >>> before = Estimate.of_mean([1.0, 2.0, 3.0, 6.0], method="example")
    >>> after = Estimate.of_mean([0.5, 1.5, 2.5, 5.5], method="example")
    >>> print(before)
    4.3 ± 1.6 bits
    >>> round((before - after).nats, 9), round((before - after).standard_error, 9)
    (0.5, 0.0)
    >>> print(replace(before, bound=Bound.LOWER) - after)
    at least 0.7213 ± 0.0000 bits
    """

    nats: float
    standard_error: float
    seed: int = 0
    method: str = ""
    samples: int = 0
    caveat: str = ""
    """For the reader: why the value may be far from the truth. It is printed with the value."""
    replicates: NDArray | None = field(default=None, repr=False, compare=False)
    """The estimate in nats with each group of rows left out in turn."""
    pairing: tuple | None = field(default=None, repr=False, compare=False)
    """What was left out for each replicate. Estimates are paired when this is equal."""
    bound: Bound = Bound.NONE

    @classmethod
    def of_mean(cls, nats: ArrayLike, *, method: str, seed: int = 0, groups: ArrayLike | None = None) -> "Estimate":
        """The mean of one value for each row, such as a log-determinant."""
        values = np.asarray(nats, dtype=float)
        return Jackknife(len(values), seed, groups).mean(values, method)

    @property
    def bits(self) -> float:
        return self.nats / BIT

    @property
    def measured(self) -> Measured:
        """In bits, with a 95% interval."""
        return Measured.around(self.bits, self.standard_error, self.groups, caveat=self.caveat, bound=self.bound)

    @property
    def groups(self) -> float:
        """How many independent groups of rows the error rests on."""
        return math.inf if self.replicates is None else len(self.replicates)

    @property
    def shown(self) -> str:
        """The value and its error as text, without the unit."""
        digits = decimals(self.standard_error, usual=4)
        return self.bound.qualify(f"{self.bits:z.{digits}f} ± {self.standard_error:.{digits}f}")

    def as_dict(self) -> dict[str, Any]:
        names = "bits", "nats", "standard_error", "seed", "method", "samples", "caveat", "bound"
        return {name: getattr(self, name) for name in names}

    def paired_with(self, other: "Estimate") -> bool:
        return self.pairing is not None and self.pairing == other.pairing

    @property
    def unresampled_variance(self) -> float:
        """The part of the squared error that the replicates do not show. It bounds a bias, and does not cancel."""
        variance = self.standard_error**2
        rest = variance if self.replicates is None else variance - jackknife_variance(self.replicates / BIT)
        return rest if rest > 1e-12 * variance else 0.0

    def __str__(self) -> str:
        return f"{self.shown} bits" + (f" ({self.caveat})" if self.caveat else "")

    def __add__(self, other: "Estimate") -> "Estimate":
        if not isinstance(other, Estimate):
            return NotImplemented
        nats, samples = self.nats + other.nats, min(self.samples, other.samples)
        method = self.method if self.method == other.method else f"{self.method}; {other.method}"
        bound = self.bound.plus(other.bound)
        caveat = OF_BOUNDS if {self.bound, other.bound} == {Bound.LOWER, Bound.UPPER} else self.caveat or other.caveat
        variance = self.standard_error**2 + other.standard_error**2
        total = Estimate(nats, math.sqrt(variance), self.seed, method, samples, caveat, bound=bound)
        if self.replicates is None or other.replicates is None or not self.paired_with(other):
            return total
        replicates = self.replicates + other.replicates
        unshared = self.unresampled_variance + other.unresampled_variance
        error = math.sqrt(jackknife_variance(replicates / BIT) + unshared)
        return replace(total, standard_error=error, replicates=replicates, pairing=self.pairing)

    def __mul__(self, factor: float) -> "Estimate":
        replicates = None if self.replicates is None else self.replicates * factor
        nats, error = float(self.nats * factor), float(self.standard_error * abs(factor))
        bound = self.bound.opposite if factor < 0 else self.bound
        return Estimate(nats, error, self.seed, self.method, self.samples, self.caveat, replicates, self.pairing, bound)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Estimate":
        return self * (1 / divisor)

    def __neg__(self) -> "Estimate":
        return self * -1

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + -other


class Jackknife:
    """Leaves out each group of rows in turn: each scene, or else each of some random blocks.

    Every estimator here is a mean over rows of a log-density ratio, and to first order the error of the fitted
    density does not move that mean. So the rows' values are resampled, and nothing is fitted again.
    """

    def __init__(self, rows: int, seed: int, groups: ArrayLike | None) -> None:
        rng = generator(seed)
        self.seed = int(seed)
        if groups is None:
            if rows < 2:
                raise InputError(f"A standard error needs at least 2 samples, but there are {rows}.")
            self.index = rng.permutation(rows) % BLOCKS_WITHOUT_GROUPS
            self.pairing: tuple = ("rows", rows, self.seed)
        else:
            if np.shape(groups) != (rows,):
                raise InputError(f"groups needs one label for each of {rows} rows, but has shape {np.shape(groups)}.")
            labels, self.index = np.unique(np.asarray(groups), return_inverse=True)
            if len(labels) < 2:
                raise InputError(
                    "All rows are in one group, and resampling needs at least 2. "
                    "Add scenes, label regions of the one scene, or leave groups out if the rows are independent."
                )
            self.pairing = ("groups", *labels.tolist())
        self.remaining = rows - np.bincount(self.index)

    def mean(self, nats: NDArray, method: str, bias_bound: float = 0.0) -> Estimate:
        totals = np.bincount(self.index, nats)
        replicates = (totals.sum() - totals) / self.remaining
        error = math.sqrt(jackknife_variance(replicates) + bias_bound**2) / BIT
        return Estimate(
            float(totals.sum() / len(nats)), error, self.seed, method, len(nats), "", replicates, self.pairing
        )


def generator(seed: int) -> np.random.Generator:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    # A stream of our own: samples drawn from default_rng(seed) must not meet the same numbers as their jitter.
    return np.random.default_rng([int(seed), 0x1F0])
