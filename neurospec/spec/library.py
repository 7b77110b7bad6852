"""Finding specs and templates, by path or by shipped name."""

from importlib.resources import files
from pathlib import Path

from neurospec.errors import SpecError, suggestion
from neurospec.spec.source import SUFFIXES


def _shipped() -> list[Path]:
    folder = Path(str(files("neurospec.specs")))
    return sorted((path for path in folder.rglob("*") if path.suffix in SUFFIXES), key=lambda p: (len(p.parts), p))


def shipped_specs() -> dict[str, Path]:
    return {path.stem: path for path in _shipped() if path.parent.name != "templates"}


def shipped_templates() -> dict[str, Path]:
    return {path.stem: path for path in _shipped() if path.parent.name == "templates"}


def find(name: str, shipped: dict[str, Path], folder: Path = Path()) -> Path:
    """A name with a suffix is a file. A bare name is a shipped one, or else a file in `folder`."""
    path = folder / Path(name).expanduser()
    if path.suffix.lower() not in SUFFIXES:
        for known in shipped.values():
            if name in (known.stem, f"{known.parent.name}/{known.stem}"):
                return known
    for candidate in (path, *(Path(f"{path}{suffix}") for suffix in SUFFIXES)):
        if candidate.is_file():
            return candidate
    raise SpecError(f"There is no file or shipped spec named {name!r}.{suggestion(Path(name).stem, shipped)}")
