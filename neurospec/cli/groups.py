"""The list of commands in `--help`: grouped by purpose, with each summary whole."""

from typing import Any

from typer.core import TyperGroup

PURPOSES = {
    "Write a model": ("list", "new", "check", "graph", "derive", "schema"),
    "Run it and study its equations": ("simulate", "jacobian", "bifurcate", "synthesise"),
    "Measure and compare models": ("info", "compare", "sweep", "dictionary", "reproduce"),
    "Test it against people and neurons": ("threshold", "probe", "quality", "score"),
    "Set its parameters from data": ("calibrate", "fit", "learn"),
}


class Summarised(TyperGroup):
    """Wraps a long summary, which typer would cut short."""

    def sections(self) -> dict[str, tuple[str, ...]]:
        return {"Commands": tuple(self.commands)}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in self.sections().items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        first_paragraph = (self.commands[name].help or "").partition("\n\n")[0]
        return " ".join(first_paragraph.split())


class ByPurpose(Summarised):
    def sections(self) -> dict[str, tuple[str, ...]]:
        return PURPOSES
