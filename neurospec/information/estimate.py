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
    """An amount of information, with its standard error.

    You can add and subtract estimates, and multiply or divide them by a number. Two estimates are paired if they have
    the same seed and the same groups or, without groups, the same number of rows. The noise that paired estimates
    share cancels in their difference. Any others are combined as if they were independent.

    Attributes:
        nats: the value, in nats. `bits` has it in bits.
        standard_error: its standard error, in bits.
        seed: the random seed that it was made with.
        method: the name of the estimator.
        samples: the number of rows that it was made from.
        caveat: any particular reason why the value may be far from the truth. It is printed with the value.
        replicates: the estimate in nats, with each group of rows left out in turn. An exact value has None.
        pairing: which rows were left out for each replicate. Two estimates are paired when this is equal.
        bound: whether the value is a measurement or only a bound.

    Example:
        >>> before = Estimate.of_mean([1.0, 2.0, 3.0, 6.0], method="example")
        >>> after = Estimate.of_mean([0.5, 1.5, 2.5, 5.5], method="example")
        >>> print(before)
        4.3 ± 1.6 bits
        >>> print(before - after)  # paired, so the noise cancels
        0.7213 ± 0.0000 bits
        >>> from dataclasses import replace
        >>> print(replace(before, bound=Bound.LOWER) - after)
        at least 0.7213 ± 0.0000 bits
    """

    nats: float
    standard_error: float
    seed: int = 0
    method: str = ""
    samples: int = 0
    caveat: str = ""
    replicates: NDArray | None = field(default=None, repr=False, compare=False)
    pairing: tuple | None = field(default=None, repr=False, compare=False)
    bound: Bound = Bound.NONE

    @classmethod
    def of_mean(cls, nats: ArrayLike, *, method: str, seed: int = 0, groups: ArrayLike | None = None) -> "Estimate":
        """Make an estimate from the mean of one value for each row, such as a log-determinant.

        Args:
            nats: the value at each row, in nats.
            method: a name for the estimate to record.
            seed: fixes how the rows are dealt into blocks for the standard error, if there are no groups.
            groups: the scene or session of each row, if rows are not independent. The standard error then leaves out
                each group in turn.

        Returns:
            The mean, with its jackknife standard error.

        Example:
            >>> print(Estimate.of_mean([1.0, 1.2, 2.0, 2.2], method="mean", groups=["a", "a", "b", "b"]))
            2.31 ± 0.72 bits
        """
        values = np.asarray(nats, dtype=float)
        return Jackknife(len(values), seed, groups).mean(values, method)

    @property
    def bits(self) -> float:
        """The value, in bits."""
        return self.nats / BIT

    @property
    def measured(self) -> Measured:
        """The value in bits, with its 95% confidence interval."""
        return Measured.around(self.bits, self.standard_error, self.groups, caveat=self.caveat, bound=self.bound)

    @property
    def groups(self) -> float:
        """The number of groups of rows that the standard error was found from. It is infinite without replicates."""
        return math.inf if self.replicates is None else len(self.replicates)

    @property
    def shown(self) -> str:
        """The value and its error as text, without the unit or the caveat, such as "at least 0.48 ± 0.01"."""
        digits = decimals(self.standard_error, usual=4)
        return self.bound.qualify(f"{self.bits:z.{digits}f} ± {self.standard_error:.{digits}f}")

    def as_dict(self) -> dict[str, Any]:
        """Return the value, its error and how it was made as a dictionary, ready for JSON."""
        names = "bits", "nats", "standard_error", "seed", "method", "samples", "caveat", "bound"
        return {name: getattr(self, name) for name in names}

    def paired_with(self, other: "Estimate") -> bool:
        """Say whether the noise of this estimate cancels against that of another.

        Args:
            other: the other estimate.

        Returns:
            True if the standard errors of both leave out the same groups of rows.
        """
        return self.pairing is not None and self.pairing == other.pairing

    @property
    def unresampled_variance(self) -> float:
        """The part of the squared standard error, in squared bits, that does not come from the replicates.

        It allows for a bias, so it does not cancel between paired estimates.
        """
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
