"""What commands print: a summary or JSON, and progress on a terminal."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import typer

from neurospec.errors import WriteError

MOST_SHOWN = 5


def report(data: Any, as_json: bool, *summary: str) -> None:
    """Print `data` as JSON, or else the summary's paragraphs."""
    text = json.dumps(_plain(data), indent=2) if as_json else "\n\n".join(part for part in summary if part)
    try:
        typer.echo(text)
    except BrokenPipeError:
        raise
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again as it exits, and complain
        raise WriteError(f"Cannot write the output: {error.strerror}.") from None


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null and "inf"."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned columns: text to the left, numbers to the right.

    >>> print(table(["node", "mean"], [["v1", 0.012345], ["dn", 12.0]]))
    node     mean
    v1    0.01235
    dn         12
    """
    body = [list(row) for row in rows]
    numeric = [any(not isinstance(row[k], str) for row in body) for k in range(len(header))]
    cells = [list(header), *([f"{c:.4g}" if isinstance(c, float) else str(c) for c in row] for row in body)]
    widths = [max(len(row[k]) for row in cells) for k in range(len(header))]
    justified = (
        (c.rjust(w) if n else c.ljust(w) for c, w, n in zip(row, widths, numeric, strict=True)) for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in justified)


def listed(values: Any) -> str:
    """A parameter's values, short enough for a table's cell."""
    numbers = [f"{value:.3g}" for value in values.ravel()]
    return " ".join(numbers if len(numbers) <= MOST_SHOWN else [*numbers[: MOST_SHOWN - 2], "…", numbers[-1]])


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar, which is drawn only on a terminal and is erased at the end."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda done: bar.advance(task, done)
