"""The unit in which a time is counted, as so many seconds."""

import re

from neurospec.errors import InputError

SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanosecond", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
}


def seconds_in(unit: str | float | None) -> float | None:
    """From a name, a number of seconds, or both.

    >>> seconds_in("ms"), seconds_in(0.02), seconds_in("20 ms")
    (0.001, 0.02, 0.02)
    """
    if not isinstance(unit, str):
        return unit
    match = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?)?\s*(\w+)", unit.strip().lower())
    if not match or match[2] not in SECONDS or float(match[1] or 1) == 0:
        raise InputError(f"The unit of time {unit!r} is not known. Use 's' or 'ms', or none for the model's own.")
    return float(match[1] or 1) * SECONDS[match[2]]


def unit_name(seconds: float) -> str:
    """What `seconds_in` reads."""
    return {1.0: "s", 1e-3: "ms"}.get(seconds, f"{seconds!r} s")
