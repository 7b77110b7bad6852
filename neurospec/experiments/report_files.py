"""The folder of a report: the page, the figures as PDF, and the numbers as JSON and CSV."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from neurospec.errors import InputError
from neurospec.experiments.export import as_csv, as_data, claims_table
from neurospec.experiments.report import as_html
from neurospec.experiments.running import Replication
from neurospec.files import InputFile, check_output, make_folder, replacing

ALWAYS = ("results.json", "claims.csv", "report.html")
SUFFIXES = {"figures": "pdf", "tables": "csv"}


def write_report(replication: Replication, folder: str | os.PathLike[str]) -> Path:
    """Write a replication as a web page, with its figures as PDF and its numbers as JSON and CSV.

    Args:
        replication: What `reproduce` returned.
        folder: Where to write. An earlier report there is replaced, but no other file is.

    Returns:
        The path of `report.html`, which needs no other file.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from neurospec.experiments import reproduce
        >>> with TemporaryDirectory() as folder:
        ...     page = write_report(reproduce("fig5"), folder)
        ...     sorted(path.name for path in page.parent.iterdir())
        ['claims.csv', 'report.html', 'results.json']
    """
    folder = Path(folder).expanduser()
    contents = {
        "results.json": json.dumps(as_data(replication), indent=1, allow_nan=False).encode(),
        "claims.csv": as_csv(claims_table(replication)).encode("utf-8-sig"),  # the mark tells Excel that it is UTF-8
    }
    for outcome in replication.outcomes.values():
        contents |= {f"figures/{name}.pdf": drawing.pdf for name, drawing in outcome.figures.items()}
        contents |= {f"tables/{name}.csv": as_csv(table).encode("utf-8-sig") for name, table in outcome.tables.items()}
    contents["report.html"] = as_html(replication).encode()
    require_free(folder, contents, replication.setting.files)
    # In this order, results.json lists every file of ours, wherever the writing stops.
    for name in _earlier_files(Path(folder)) - contents.keys():
        Path(folder, name).unlink()
    for name, content in contents.items():
        make_folder((path := Path(folder, name)).parent)
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    return Path(folder, "report.html")


def require_free(folder: str | os.PathLike[str], names: Iterable[str], inputs: Sequence[InputFile] = ()) -> None:
    """Only the files of an earlier report may be replaced."""
    folder = Path(folder).expanduser()
    earlier = _earlier_files(folder)
    for name in earlier:
        check_output(folder / name, inputs)
    for name in (*ALWAYS, *names):
        if name not in earlier and Path(folder, name).exists():
            raise InputError(
                f"The report would replace {Path(folder, name)}, which no earlier report wrote. Move that file, or "
                "choose another folder."
            )


def _earlier_files(folder: Path) -> set[str]:
    try:
        results = json.loads((folder / "results.json").read_bytes())
        if "neurospec" not in results["setting"]["versions"]:
            return set()
        return set(ALWAYS) | {
            f"{kind}/{path.name}"
            for experiment in results["experiments"].values()
            for kind, suffix in SUFFIXES.items()
            for path in (folder / kind).glob(f"*.{suffix}")
            if path.stem in experiment[kind]
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return set()
