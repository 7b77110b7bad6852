"""The errors that a user can mend. The command line prints these without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# Not a context variable, which the threads of a run would not inherit.
_is_command_line = False


class NeurospecError(Exception):
    """A mistake in what was asked for. The message names the cause."""


class SpecError(NeurospecError, ValueError):
    """A spec is malformed."""


class InputError(NeurospecError, ValueError):
    """A file, an array or an option cannot be used."""


class NoisyError(InputError):
    """What was asked for needs a node without noise."""

    @classmethod
    def of(cls, node: str, what: str) -> "NoisyError":
        return cls(
            f"Node {node!r} has noise, so it has no {what}. Set the noise's strength to 0, or use the node "
            "before it. To study the noise itself, simulate trials."
        )


class OverwriteError(InputError):
    """An output would take the place of an input."""


class WriteError(NeurospecError, OSError):
    """Writing a file failed, as on a full disk."""


class NumericalError(NeurospecError, ArithmeticError):
    """An equation has no finite value at these stimuli."""


class ConvergenceError(NumericalError):
    """The dynamics reach no steady state."""


class DivergenceError(ConvergenceError):
    """The state grows without bound."""


class OscillationError(ConvergenceError):
    """The state keeps oscillating, so it has no steady state."""


class SingularError(NumericalError):
    """A map is not one-to-one."""


def option(argument: str, flag: str) -> str:
    """An option as the user would type it: the Python argument, or the flag while a command runs.

    >>> option("time=...", "--time")
    'time=...'
    """
    return flag if _is_command_line else argument


@contextmanager
def naming_flags() -> Iterator[None]:
    """Within this, messages name the flags of the command line."""
    global _is_command_line
    before, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = before


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name.

    >>> suggestion("gama", ["gamma", "beta"])
    " Did you mean 'gamma'?"
    """
    names = sorted(set(known))
    by_folded = {name.casefold(): name for name in names}
    if close := get_close_matches(word.casefold(), by_folded, n=1):
        return f" Did you mean {by_folded[close[0]]!r}?"
    return f" Choose from: {', '.join(names)}." if 0 < len(names) <= 30 else ""
