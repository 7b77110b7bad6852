"""How the commands show the values that `equivalent_to` derived."""

from typing import TYPE_CHECKING

from neurospec.cli.output import table

if TYPE_CHECKING:
    from neurospec.calculus.derived import DerivedValue


def described(values: "list[DerivedValue]") -> list[str]:
    """Paragraphs: a table, and a warning for each value that is absurd."""
    rows = ([v.name, f"{v.least:.3g}" + f" to {v.most:.3g}" * (v.most != v.least), _origin(v)] for v in values)
    warnings = [f"{value.name} is absurd: {value.absurdity}." for value in values if value.absurdity]
    return [table(["derived", "value", "from"], rows), *warnings] if values else []


def _origin(value: "DerivedValue") -> str:
    equations = "its base's equations" if value.is_inherited else "its own equations"
    return f"{value.source}, matched to {equations}"
