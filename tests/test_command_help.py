"""Each command says briefly what it is for, and each option what it does."""

import pytest
import typer

from neurospec.cli.main import app


def commands(group, path=""):
    for name, command in getattr(group, "commands", {}).items():
        yield pytest.param(command, id=path + name)
        yield from commands(command, f"{name} ")


COMMANDS = list(commands(typer.main.get_command(app)))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_summary_is_one_short_sentence(command):
    summary = command.help.partition("\n\n")[0]
    assert len(summary) < 80 and summary.endswith(".") and ". " not in summary


@pytest.mark.parametrize("command", COMMANDS)
def test_help_says_what_an_option_is_before_its_default(command):
    assert [one.name for one in command.params if not one.help or one.help.startswith(("By default", "Of "))] == []
