"""The data sets that a scoreboard can use, and how each is found in a folder."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

from scipy.io.matlab import MatReadError

from neurospec.errors import InputError, NeurospecError
from neurospec.files import note_inputs
from neurospec.lab.scoring import cells, images, people
from neurospec.lab.scoring.subject import Experiment, Mark, Measure, Subject

MOST_FILES = 100_000


@dataclass(frozen=True)
class DataSet:
    name: str
    files: tuple[str, ...]
    measures: list[Measure]
    run: Callable[..., Sequence[float | Mark]]  # takes the subject, then the files


def _error(name: str, meaning: str) -> Measure:
    return Measure(name, f"The root mean square error {meaning}", "dB", ideal=0)


def _rank(name: str, meaning: str) -> Measure:
    return Measure(name, f"The share of cells {meaning}. A typical cell has 50", "% of cells", ideal=50, decimals=0)


DATA_SETS = [
    DataSet(
        "modelfest",
        ("modelfest_data.csv", "stimuli.npz"),
        [_error("ModelFest", "of 43 thresholds"), _error("ModelFest, one offset", "of the same, about its mean")],
        people.modelfest_errors,
    ),
    DataSet(
        "dipper",
        ("foley_contrast_masking_data_gabor.json",),
        [_error("Foley's dipper, one offset", "of thresholds on a grating, about its mean")],
        people.dipper_errors,
    ),
    DataSet(
        "castlecsf",
        ("data_aggregated.csv", "backgrounds.csv", "color_directions.csv"),
        [
            _error("castleCSF, 3 to 300 cd/m²", "of foveal, static, achromatic thresholds"),
            _error("castleCSF, any light", "of the same, from starlight to sunlight"),
        ],
        people.castle_errors,
    ),
    DataSet(
        "matches",
        ("contrast_constancy_sin_5_cpd.json",),
        [_error("Contrast matches", "of gratings matched to one of 5 cycles a degree")],
        people.match_errors,
    ),
    DataSet(
        "opinion",
        ("scores.csv",),
        [
            Measure(
                "Opinion, Spearman",
                "The rank correlation of rated distortions with the distance at the node",
                decimals=3,
            )
        ],
        images.opinion,
    ),
    DataSet(
        "peirce",
        ("peirce2007_contrast_response.csv",),
        [
            Measure(
                "Contrast response, unexplained", "The variance of cells' rates that is left", "%", ideal=0, decimals=0
            )
        ],
        cells.unexplained_contrast_response,
    ),
    DataSet(
        "ringach",
        ("ringach_2002_db.mat",),
        [_rank("Circular variance, rank", "that are more selective for orientation than the unit")],
        cells.circular_variance_rank,
    ),
    DataSet(
        "cavanaugh",
        ("marques2020_histograms.json",),
        [_rank("Suppression index, rank", "that a large grating suppresses less than the unit")],
        cells.suppression_rank,
    ),
]


def experiments_in(folder: str | os.PathLike[str]) -> tuple[dict[str, Experiment], dict[str, str]]:
    """The experiments whose files lie anywhere under the folder, and for each of the others a file that it lacks."""
    files, found, lacking = files_under(Path(folder)), {}, {}
    for data in DATA_SETS:
        if missing := [name for name in data.files if name not in files]:
            lacking[data.name] = missing[0]
            continue
        for name in (name for name in data.files if len(files[name]) > 1):
            raise InputError(f"{folder} holds more than one {name}: {files[name][0]} and {files[name][1]}.")
        paths = [files[name][0] for name in data.files]
        note_inputs(*paths)
        found[data.name] = Experiment(data.measures, partial(_run, data, paths))
    if scenes := sorted(path for name, paths in files.items() if name.endswith(images.SCENES) for path in paths):
        found["bits"] = Experiment([images.BITS], partial(images.bits_saved, scenes=scenes))
    else:
        lacking["bits"] = "imk*.iml"
    if not found:
        raise InputError(f"{folder} holds none of the data sets. Their files include {', '.join(lacking.values())}.")
    return found, lacking


def _run(data: DataSet, paths: list[Path], subject: Subject) -> Sequence[float | Mark]:
    try:
        return data.run(subject, *paths)
    except NeurospecError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, BadZipFile, MatReadError) as error:
        names = ", ".join(map(str, paths))
        raise InputError(f"The data in {names} are not laid out as the manual says: {error!r}") from None


def files_under(folder: Path) -> dict[str, list[Path]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    files: dict[str, list[Path]] = {}
    for count, path in enumerate(folder.rglob("*")):
        if count > MOST_FILES:
            raise InputError(f"{folder} holds more than {MOST_FILES:,} files. Name the folder of the data sets.")
        if not path.name.startswith("."):
            files.setdefault(path.name.lower(), []).append(path)
    return files
