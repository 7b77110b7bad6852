"""A claim, the criterion that it is held to, and the verdict that follows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from neurospec.analysis.intervals import Measured

HOLDS, FAILS, UNTESTED = "holds", "does not hold on these data", "not tested"
CONTRADICTED, UNDECIDED = "Contradicted", "Undecided"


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


def judge(claim: Claim, values: Mapping[str, Measured], are_ceilings: bool = False) -> Finding:
    """A value that is undefined, or known to be wrong, decides nothing either way.

    With `are_ceilings`, the truth behind a caveat can only be lower, so a value that is already too low refutes.

    >>> claim = Claim("gain", "There is a gain", "yes", "The gain", above=0)
    >>> judge(claim, {"": Measured(2, 1, 3)}).verdict
    'holds'
    >>> judge(claim, {"": Measured(2, 1, 3, caveat="too low")}).verdict
    'not tested'
    """
    sound = [one for one in values.values() if not one.caveat and math.isfinite(one.high - one.low)]
    if any(one.high <= claim.above or one.low >= claim.below for one in sound):
        verdict, reason = FAILS, f"{CONTRADICTED}: an interval lies wholly outside the criterion."
    elif are_ceilings and any(one.high <= claim.above for one in values.values()):
        verdict, reason = FAILS, f"{CONTRADICTED}: this is an upper bound, and even so it is below the criterion."
    elif any(one.low <= claim.above or one.high >= claim.below for one in sound):
        verdict, reason = FAILS, f"{UNDECIDED}: an interval reaches past the criterion's bound."
    elif caveat := next((one.caveat for one in values.values() if one.caveat), ""):
        verdict, reason = UNTESTED, f"An estimate is unreliable: {caveat}."
    elif not values or len(sound) < len(values):
        verdict, reason = UNTESTED, "A value could not be estimated from these data."
    else:
        verdict, reason = HOLDS, ""
    return Finding(claim, dict(values), verdict, reason)
