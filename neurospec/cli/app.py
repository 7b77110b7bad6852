"""The application that commands join, and how a user's mistake ends one."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from neurospec.cli.groups import ByPurpose, Summarised
from neurospec.errors import NeurospecError, naming_flags
from neurospec.files import check_output, tracking

# Plain help: drawing it with rich would double the start-up time.
PLAIN: dict[str, Any] = {
    "rich_markup_mode": None,
    "no_args_is_help": True,
    "pretty_exceptions_enable": False,
    "cls": Summarised,
}
GROUPED: dict[str, Any] = PLAIN | {"cls": ByPurpose}

app = typer.Typer(
    help="Vision models as equations: simulate them, derive their Jacobians, and measure their redundancy in bits.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Start with: neurospec simulate retina_v1_wc --plot layers.png",
    **GROUPED,
)


def command(
    name: str, group: typer.Typer = app, checks_out: bool = False, animates: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a command that answers a mistake with one message, and never writes over a file that it reads.

    Its `out` and `plot` are checked before it starts. With `checks_out`, the command itself calls `check_output`
    for what `out` stands for, such as the files of a folder. With `animates`, its plot may be a GIF.
    """

    def register(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def guarded(**arguments: Any) -> None:
            try:
                with naming_flags(), tracking():
                    _check_outputs(None if checks_out else arguments.get("out"), arguments.get("plot"), animates)
                    function(**arguments)
            except BrokenPipeError:
                raise
            except (NeurospecError, OSError, MemoryError) as error:
                typer.echo(f"Error: {str(error) or 'out of memory'}", err=True)
                raise typer.Exit(1) from None

        return group.command(name)(guarded)

    return register


def _check_outputs(out: Path | None, plot: Path | None, animates: bool) -> None:
    if out:
        check_output(out)
    if plot:
        from neurospec.plots.style import check_path

        check_path(plot, animates)
