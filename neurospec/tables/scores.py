"""Lists of rated pairs of images: CSV, and the layout of TID2008 and TID2013."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from neurospec.errors import InputError
from neurospec.files import IMAGE_FORMATS, note_inputs, reading, require_file
from neurospec.tables.delimited import Sheet

TID_LIST = "mos_with_names.txt"
TID_NAME = re.compile(r"(?i)(i\d+)_(\d+)_(\d+)(\.\w+)")
_FILE = r"(img|image|file|path|name)*s?"
COLUMN_NAMES = {
    "reference": re.compile(r"(ref|reference|orig|original|source|src|pristine)" + _FILE),
    "distorted": re.compile(r"(dis|dist|dst|distorted|degraded|test)" + _FILE),
    "score": re.compile(r"d?mos(new)?|(meanopinion|opinion)?scores?|ratings?|quality"),
}
# Where databases keep the images that their lists name without a folder.
FOLDERS = {"reference": ("", "reference_images", "images"), "distorted": ("", "distorted_images", "images")}


@dataclass(frozen=True, eq=False)
class ScoreList:
    """Pairs of a reference image and a distorted one, with the score that people gave to each pair.

    You get one from `read_scores`. Its `len` is the number of pairs.

    Attributes:
        reference: The path of each pair's reference image.
        distorted: The path of each pair's distorted image.
        scores: The score of each pair.
        name: The name of the score in lower case, such as `"mos"` or `"dmos"`.
        columns: The list's other columns as text, under their names in lower case. For a TID database, these are the
            `"type"` and the `"level"` of each distortion.
    """

    reference: list[Path]
    distorted: list[Path]
    scores: np.ndarray
    name: str
    columns: dict[str, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.scores)


class _Finder:
    """Finds files whatever their letter case, listing each folder once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, name: str, folders: Iterable[str] = ("",)) -> Path:
        """The file, or where it would be expected: reading it then says that it is missing."""
        paths = [self._spelt(Path(folder, name.replace("\\", "/"))) for folder in folders]
        found = next((path for path in paths if path.is_file()), paths[0])
        note_inputs(found)
        return found

    def _spelt(self, relative: Path) -> Path:
        path = self.root
        for part in relative.parts:
            if path not in self.listings:
                self.listings[path] = {}
                for entry in path.glob("*"):
                    self.listings[path].setdefault(entry.name.casefold(), []).append(entry.name)
            matches = self.listings[path].get(part.casefold(), [])
            path /= matches[0] if len(matches) == 1 else part
        return path


def read_scores(path: str | os.PathLike[str], column: str | None = None) -> ScoreList:
    r"""Read a list of pairs of images and their opinion scores.

    The paths in the list are relative to the list, and their letter case does not matter. The images are not opened.

    Args:
        path: A CSV file with columns for the reference image, the distorted image and the score. Or the folder of the
            TID2008 or TID2013 database, or its file mos_with_names.txt.
        column: The heading of the column that holds the score, if several could.

    Returns:
        The paths of the images, their scores, and the list's other columns.

    Raises:
        InputError: A row lacks an image or a score, or it is not clear which column is which.

    Example:
        >>> import pathlib, tempfile
        >>> from neurospec.stimuli import read_scores
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "scores.csv")
        ...     _ = path.write_text("reference,distorted,MOS\ncat.png,cat_blur.png,3.5\n")
        ...     pairs = read_scores(path)
        >>> pairs.distorted[0].name, pairs.name, pairs.scores.tolist()
        ('cat_blur.png', 'mos', [3.5])
    """
    path = Path(path).expanduser()
    with reading(path):
        finder = _Finder(path if path.is_dir() else path.parent)
        if path.is_dir() or (path.name.lower() == "mos.txt" and finder.find(TID_LIST).is_file()):
            path = finder.find(TID_LIST)
        require_file(path)
        sheet = Sheet(path)
        rows = list(sheet.rows())
        start = next((n for n, (_, cells) in enumerate(rows) if any(map(_is_image, cells))), None)
        if start is None:
            raise InputError(f"{path} names no images. It needs rows of reference, distorted and score.")
        if _tid_pair(sheet.lines[rows[start][0] - 1]) and sum(map(_is_image, rows[start][1])) == 1:
            return _tid(sheet, [line for line, _ in rows[start:]], finder)
        above = [cells for _, cells in reversed(rows[:start]) if len(cells) >= 3]  # titles, the header, units
        header = max(above, key=lambda cells: sum(map(len, _named(cells).values())), default=[])
        return _csv(sheet, header, [row for row in rows[start:] if row[1] != header], column, finder)


def _is_image(cell: str) -> bool:
    return os.path.splitext(cell)[1].lower() in IMAGE_FORMATS


def _tid_pair(line: str) -> tuple[str, re.Match[str]] | None:
    """The score and the name, in either order."""
    name = TID_NAME.search(line)
    score = TID_NAME.sub("", line).strip("\"' \t,;|").replace(",", ".")
    return (score, name) if name and re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", score) else None


def _tid(sheet: Sheet, lines: list[int], finder: _Finder) -> ScoreList:
    """Each line is `score iRR_TT_L.bmp`: reference RR, with distortion TT at level L."""
    pairs = []
    for line in lines:
        if (pair := _tid_pair(sheet.lines[line - 1])) is None:
            text = sheet.lines[line - 1][:60]
            raise InputError(f"{sheet.path}, line {line}: {text!r} is not a score and a name such as i01_01_1.bmp.")
        pairs.append(pair)
    names = [name for _, name in pairs]
    return ScoreList(
        [finder.find(name[1] + name[4], ("reference_images", "")) for name in names],
        [finder.find(name[0], ("distorted_images", "")) for name in names],
        np.array([float(score) for score, _ in pairs]),
        "mos",
        {"type": [name[2] for name in names], "level": [name[3] for name in names]},
    )


def _csv(
    sheet: Sheet, header: list[str], rows: list[tuple[int, list[str]]], column: str | None, finder: _Finder
) -> ScoreList:
    if header and len(header) == len(rows[0][1]) - 1 and rows[0][1][0] == "1":
        header = ["", *header]  # R leaves its row numbers out of the header
    if header and any(sheet.number(cell) is not None for cell in rows[0][1][len(header) :]):
        raise InputError(f"{sheet.path}, line {rows[0][0]}: more cells than the header has. Is a comma unquoted?")
    places = _places(sheet, header, rows, column)
    width = max(len(header), len(rows[0][1]))
    paths: dict[str, list[Path]] = {"reference": [], "distorted": []}
    scores = []
    for line, cells in rows:
        if len(cells) > width:
            raise InputError(f"{sheet.path}, line {line}: {len(cells)} cells, where there are {width} columns.")
        cells += [""] * (width - len(cells))
        for role, found in paths.items():
            if not Path(name := cells[places[role]]).suffix:
                raise InputError(f"{sheet.path}, line {line}: the {role} image {name!r} is not a file name.")
            found.append(finder.find(name, FOLDERS[role]))
        if (score := sheet.number(text := cells[places["score"]])) is None or not math.isfinite(score):
            raise InputError(f"{sheet.path}, line {line}: the score {text!r} is not a number.")
        scores.append(score)
    others = {name.lower(): n for n, name in enumerate(header) if name and n not in places.values()}
    columns = {name: [cells[n] for _, cells in rows] for name, n in others.items()}
    name = header[places["score"]].lower() if header else "score"
    return ScoreList(paths["reference"], paths["distorted"], np.array(scores), name, columns)


def _named(header: list[str]) -> dict[str, list[int]]:
    words = [re.sub(r"\(.*\)|[^a-z]", "", name.lower()) for name in header]
    return {role: [n for n, word in enumerate(words) if form.fullmatch(word)] for role, form in COLUMN_NAMES.items()}


def _places(sheet: Sheet, header: list[str], rows: list[tuple[int, list[str]]], column: str | None) -> dict[str, int]:
    """Which column is which: by its name, or else by what it holds."""
    line, cells = rows[0]
    images = [n for n, cell in enumerate(cells) if _is_image(cell)]
    numbers = [n for n, cell in enumerate(cells) if sheet.number(cell) is not None and header[n : n + 1] != [""]]
    named = _named(header)
    reference, distorted = ([n for n in named[role] if n in images] for role in ("reference", "distorted"))
    if len(images) == 2:
        if not reference and not distorted:
            reference = [_reference_column(sheet, [cells for _, cells in rows], images)]
        reference = reference or [n for n in images if n not in distorted][:1]
        distorted = distorted or [n for n in images if n not in reference]
    if len(reference) != 1 or len(distorted) != 1:
        raise InputError(f"{sheet.path}, line {line}: a row needs one reference and one distorted image, and a score.")
    score = named["score"] or numbers
    if column is not None:
        score = [n for n, name in enumerate(header) if name.casefold() == column.casefold()]
    if not numbers and not score and column is None:
        raise InputError(f"{sheet.path}, line {line}: no cell is a number, so the score is missing.")
    if len(score) != 1:
        have = f"The columns are {', '.join(header)}" if header else "The list has no header"
        raise InputError(f"{sheet.path}: cannot tell which column is the score. {have}. Name the score's column.")
    return {"reference": reference[0], "distorted": distorted[0], "score": score[0]}


def _reference_column(sheet: Sheet, rows: list[list[str]], images: list[int]) -> int:
    """Of two unnamed columns, the one that every sign points to."""
    first, second = ([cells[n].casefold() for cells in rows if len(cells) > images[1]] for n in images)
    pairs = zip(images, [(first, second), (second, first)], strict=True)
    likely = [column for column, (own, others) in pairs if _look_like_references(own, others)]
    if len(likely) != 1:
        raise InputError(
            f"{sheet.path}: cannot tell which column has the references and which the distorted images. Name them in "
            "a header, such as reference,distorted,score."
        )
    return likely[0]


def _look_like_references(names: list[str], others: list[str]) -> bool:
    """References recur, or are called so, or give their names to their distortions."""

    def are_called(role: str, paths: list[str]) -> bool:
        return all(any(map(COLUMN_NAMES[role].fullmatch, re.split(r"[^a-z]+", path))) for path in paths)

    stems = ([Path(name.replace("\\", "/")).stem for name in pair] for pair in zip(names, others, strict=True))
    return (
        len(set(names)) < len(set(others))
        or (are_called("reference", names) and not are_called("reference", others))
        or (are_called("distorted", others) and not are_called("distorted", names))
        or all(re.match(re.escape(own) + r"[-_. ]", other) for own, other in stems)
    )
