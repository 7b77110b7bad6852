"""The entry point. Importing a module of `commands` registers it."""

import io
import signal
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

from neurospec import __version__
from neurospec.cli import commands
from neurospec.cli.app import app

for module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{module.name}")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"neurospec {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def _interrupt(*_: object) -> None:
    """As Ctrl-C. `timeout` sends its signal twice, and the second must not cut the cleaning up short."""
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt


def main() -> None:
    # SLURM and `kill` send the first, and a closed terminal the second, unless `nohup` has it ignored.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", None)):
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)
    # Windows gives a redirected stream an encoding that has no Greek letters.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    app(prog_name="neurospec")
