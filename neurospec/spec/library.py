"""Finding specs and templates, by path or by shipped name."""

from pathlib import Path

from neurospec.errors import SpecError, suggestion
from neurospec.spec.source import SUFFIXES

# Inside the package once installed. In a checkout, which Python prefers when started there, beside it.
_PACKAGE = Path(__file__).parents[1]
FOLDER = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"


def _shipped() -> list[Path]:
    return sorted((path for path in FOLDER.rglob("*") if path.suffix in SUFFIXES), key=lambda p: (len(p.parts), p))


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
