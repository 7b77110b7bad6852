"""A claim, the criterion that it is held to, and the verdict that follows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from neurospec.analysis.intervals import Measured

HOLDS, FAILS, UNTESTED = "holds", "does not hold on these data", "not tested"
CONTRADICTED, UNDECIDED = "Contradicted", "Undecided"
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
        return (low > self.above or math.isinf(self.above)) and (high < self.below or math.isinf(self.below))

    def excludes(self, low: float, high: float) -> bool:
        return high <= self.above or low >= self.below


@dataclass(frozen=True)
class Finding:
    claim: Claim
    values: dict[str, Measured]
    verdict: str
    reason: str = ""

    @property
    def brief(self) -> str:
        """The verdict in a word or two, which tell the two ways of not holding apart."""
        return self.reason.partition(":")[0].lower() if self.verdict == FAILS else self.verdict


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
        why = f"even as {'an' if bound == 'upper' else 'a'} {bound} bound, it lies" if is_bound else "an interval lies"
        verdict, reason = FAILS, f"{CONTRADICTED}: {why} wholly outside the criterion."
    elif any(not one.caveat and math.isfinite(one.high - one.low) for one in open_):
        verdict, reason = FAILS, f"{UNDECIDED}: an interval reaches past the criterion's bound."
    elif caveat := next((one.caveat for one in open_ if one.caveat), ""):
        verdict, reason = UNTESTED, f"An estimate is unreliable: {caveat}."
    elif open_ or not values:
        verdict, reason = UNTESTED, "A value could not be estimated from these data."
    else:
        verdict, reason = HOLDS, ""
    return Finding(claim, dict(values), verdict, reason)
