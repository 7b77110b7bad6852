"""The entry point. Importing a module of `commands` registers it."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

from neurospec.cli import commands
from neurospec.cli.app import app

for module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{module.name}")
app.registered_commands.sort(key=lambda command: command.name or "")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"neurospec {version('neurospec')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    app(prog_name="neurospec")
