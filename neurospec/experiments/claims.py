"""A claim, the criterion that it is held to, and the verdict that follows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from neurospec.analysis.intervals import Measured

HOLDS, FAILS, UNTESTED = "holds", "does not hold on these data", "not tested"
CONTRADICTED, UNDECIDED = "contradicted", "undecided"  # the two ways of not holding
ROUNDING = 1e-6  # an effect that is truly 0 can come out as small as this, with one sign in every scene
Bound = Literal["lower", "upper"]


@dataclass(frozen=True)
class Claim:
    """It holds if the 95% interval of every value of `quantity` lies between the two bounds."""

    name: str
    statement: str
    paper: str
    quantity: str
    above: float = -math.inf
    below: float = math.inf

    @property
    def criterion(self) -> str:
        if math.isfinite(self.above) and math.isfinite(self.below):
            return f"{self.quantity}: between {self.above:g} and {self.below:g}"
        side = f"above {self.above:g}" if math.isfinite(self.above) else f"below {self.below:g}"
        return f"{self.quantity}: {side}"

    def admits(self, low: float, high: float) -> bool:
        is_above, is_below = low > self.above + ROUNDING, high < self.below - ROUNDING
        return (is_above or math.isinf(self.above)) and (is_below or math.isinf(self.below))

    def excludes(self, low: float, high: float) -> bool:
        return high <= self.above or low >= self.below


@dataclass(frozen=True)
class Finding:
    claim: Claim
    values: dict[str, Measured]
    outcome: str  # HOLDS, CONTRADICTED, UNDECIDED or UNTESTED
    why: str = ""

    @property
    def verdict(self) -> str:
        return FAILS if self.outcome in (CONTRADICTED, UNDECIDED) else self.outcome

    @property
    def reason(self) -> str:
        return f"{self.outcome.capitalize()}: {self.why}" if self.verdict == FAILS else self.why


def judge(claim: Claim, values: Mapping[str, Measured], bound: Bound | None = None) -> Finding:
    """A value that is undefined, or known to be off, decides nothing, unless it is known to be a `bound` on the truth.

    >>> claim = Claim("gain", "There is a gain", "yes", "The gain", above=0)
    >>> [judge(claim, {"": Measured(2, 1, 3, caveat="off")}, bound).verdict for bound in (None, "lower")]
    ['not tested', 'holds']
    """

    def span(one: Measured) -> tuple[float, float]:
        """Where the truth may lie."""
        if not math.isfinite(one.high - one.low):
            return -math.inf, math.inf
        low = -math.inf if one.caveat and bound != "lower" else one.low
        return low, math.inf if one.caveat and bound != "upper" else one.high

    spans = [(one, *span(one)) for one in values.values()]
    outside = [one for one, low, high in spans if claim.excludes(low, high)]
    open_ = [one for one, low, high in spans if not claim.admits(low, high)]
    if outside:
        is_bound = all(one.caveat for one in outside)
        what = f"even as {'an' if bound == 'upper' else 'a'} {bound} bound, it lies" if is_bound else "an interval lies"
        outcome, why = CONTRADICTED, f"{what} wholly outside the criterion."
    elif any(not one.caveat and math.isfinite(one.high - one.low) for one in open_):
        outcome, why = UNDECIDED, "an interval reaches past the criterion's bound."
    elif caveat := next((one.caveat for one in open_ if one.caveat), ""):
        outcome, why = UNTESTED, f"An estimate is unreliable: {caveat}."
    elif open_ or not values:
        outcome, why = UNTESTED, "A value could not be estimated from these data."
    else:
        outcome, why = HOLDS, ""
    return Finding(claim, dict(values), outcome, why)
