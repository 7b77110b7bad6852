"""One update of a dictionary: the Hebbian step, then the length of each basis."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurospec.errors import InputError, suggestion
from neurospec.learning.gain import LONGEST
from neurospec.learning.network import Averages
from neurospec.stimuli.sets import whole_number

GAINS = ("variance", "unit", "paper")
MAX_UPDATES = 10**7
MAX_BATCH = 2**16
MEMORY = 0.95  # of the running variances
ADAPTATION = 0.02  # the exponent by which a length follows its coefficient's variance


class Progress(NamedTuple):
    """All that learning carries from one update to the next."""

    updates: int
    dictionary: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class Schedule:
    """
    Attributes:
        batch: patches in each update.
        rate: the Hebbian step, times the coefficients' mean variance. It falls to 0 over the last two thirds.
        gain: "unit" keeps every basis at length 1. "variance" does too, and at the end gives each the length and the
            sigma that make the variances equal. "paper" adapts the lengths at every update, under one sigma.
    """

    updates: int
    batch: int
    rate: float
    gain: str

    def __post_init__(self) -> None:
        for what, value, most in (("number of updates", self.updates, MAX_UPDATES), ("batch", self.batch, MAX_BATCH)):
            if whole_number(what, value, 1) > most:
                raise InputError(f"The {what} may be up to {most:,}, not {value:,}.")
        if not 0 < self.rate < math.inf:
            raise InputError(f"The rate must be a positive number, not {self.rate}.")
        if self.gain not in GAINS:
            raise InputError(f"There is no gain {self.gain!r}.{suggestion(self.gain, GAINS)}")

    def updated(self, now: Progress, batch: Averages) -> Progress:
        share = min(1.0, 1.5 * (1 - now.updates / self.updates))
        variance = MEMORY * now.variance + (1 - MEMORY) * batch.variance if now.updates else batch.variance
        # The batch's own variance counts too, so that one of very high contrast does not throw the bases about.
        level = float(max(variance.mean(), batch.variance.mean()))
        if level == 0:
            return now._replace(updates=now.updates + 1)
        moved, lengths = now.dictionary + self.rate * share / level * batch.hebbian, np.ones(1, np.float32)
        if self.gain == "paper":
            excess = np.clip(variance / variance.mean(), 0.1, 10)
            lengths = np.linalg.norm(now.dictionary, axis=0) * excess ** (ADAPTATION * share)
            lengths = np.clip(lengths / np.exp(np.log(lengths).mean()), 1 / LONGEST, LONGEST)  # beta keeps its meaning
        return Progress(now.updates + 1, moved * (lengths / np.sqrt(np.einsum("pb,pb->b", moved, moved))), variance)
