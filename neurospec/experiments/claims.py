"""A claim, the criterion that it is held to, and the verdict that follows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from neurospec.uncertainty import Bound, Measured

HOLDS, FAILS, UNTESTED = "holds", "does not hold on these data", "not tested"
CONTRADICTED, UNDECIDED = "contradicted", "undecided"  # the two ways of not holding
ROUNDING = 1e-6  # an effect that is truly 0 can come out as small as this, with one sign in every scene


@dataclass(frozen=True)
class Claim:
    """It holds if the 95% interval of every value of `quantity` lies between the two bounds."""

    name: str
    statement: str
    paper: str
    quantity: str
    above: float = -math.inf
    below: float = math.inf
    about_estimator: bool = False  # about what an estimator gives, so its values count as they stand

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
    def at_face_value(self) -> str:
        """The outcome that would follow if every value were a measurement."""
        return _outcome(self.claim, _nominal(self.values.values()))[0] if self.values else self.outcome

    @property
    def reason(self) -> str:
        return f"{self.outcome.capitalize()}: {self.why}" if self.verdict == FAILS else self.why


def judge(claim: Claim, values: Mapping[str, Measured]) -> Finding:
    """A bound decides only where the truth can only lie further the same way.

    >>> claim = Claim("gain", "There is a gain", "yes", "The gain", above=0)
    >>> [judge(claim, {"": Measured(2, 1, 3, bound=bound)}).verdict for bound in (Bound.UPPER, Bound.LOWER)]
    ['not tested', 'holds']
    """
    judged = _nominal(values.values()) if claim.about_estimator else list(values.values())
    return Finding(claim, dict(values), *_outcome(claim, judged))


def _nominal(values: Iterable[Measured]) -> list[Measured]:
    return [replace(one, bound=Bound.NONE) for one in values]


def _outcome(claim: Claim, values: list[Measured]) -> tuple[str, str]:
    outside = [one for one in values if claim.excludes(*one.span)]
    open_ = [one for one in values if not claim.admits(*one.span)]
    defined = [one for one in open_ if math.isfinite(one.high - one.low)]
    if outside:
        is_measured = any(one.bound is Bound.NONE for one in outside)
        what = "an interval" if is_measured else f"even its {outside[0].bound} bound"
        return CONTRADICTED, f"{what} lies wholly outside the criterion."
    if any(one.bound is Bound.NONE for one in defined):
        return UNDECIDED, "an interval reaches past the criterion's bound."
    if defined:
        nominal = _outcome(claim, _nominal(values))[0]
        cause = defined[0].caveat or f"the truth is {defined[0].bound.qualify('this value')}"
        return UNTESTED, f"No verdict follows: {cause}. At face value: {nominal}."
    if open_ or not values:
        return UNTESTED, "A value could not be estimated from these data."
    return HOLDS, ""
