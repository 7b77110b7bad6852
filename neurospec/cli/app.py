"""The application that commands join, and how a user's mistake ends one."""

import functools
from collections.abc import Callable
from typing import Any

import typer

from neurospec.errors import NeurospecError

# Plain help: drawing it with rich would double the start-up time.
PLAIN: dict[str, Any] = {"rich_markup_mode": None, "no_args_is_help": True, "pretty_exceptions_enable": False}

app = typer.Typer(
    help="Vision models as equations: simulate them, derive their Jacobians, and measure their redundancy in bits.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    **PLAIN,
)


def command(name: str, group: typer.Typer = app) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a command that answers a mistake with one message and no traceback."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def guarded(**arguments: Any) -> None:
            try:
                function(**arguments)
            except BrokenPipeError:
                raise
            except (NeurospecError, OSError, MemoryError) as error:
                typer.echo(f"Error: {error or 'out of memory'}", err=True)
                raise typer.Exit(1) from None

        return group.command(name)(guarded)

    return register
