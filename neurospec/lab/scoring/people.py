"""Public psychophysical data, as conditions that any model can be shown, and a model's errors on them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.fft import dct

from neurospec.errors import InputError
from neurospec.lab.observer_data import decibels
from neurospec.lab.psychophysics import find_matches, find_thresholds
from neurospec.lab.scoring.subject import FIELD, Mark, Subject
from neurospec.lab.viewing import Displays, samples_per_degree
from neurospec.stimuli.apertures import aperture
from neurospec.stimuli.patterns import carrier, positions

MODELFEST_SAMPLING, MODELFEST_STIMULI, MODELFEST_REPEATS = 120, 43, 4
FREQUENCIES = (0.5, 30)  # cycles a degree: two cycles in the larger field, and ModelFest's highest
WIDE_FIELD = 4  # degrees
DAYLIGHT = (3, 300)  # cd/m²: within a factor of ten of ModelFest's
GREY = 0.9  # the least cosine between a modulation's cone contrasts and equal ones


@dataclass(frozen=True, eq=False)
class Thresholds:
    shown: Displays
    measured: np.ndarray  # contrasts


def modelfest(subject: Subject, table: Path, stimuli: Path) -> Thresholds:
    """The mean over observers and repeats. At another sampling than their own, the central 2° are resampled."""
    sensitivities = pd.read_csv(table, header=None, index_col=0).to_numpy(float)
    with np.load(stimuli) as stored:
        patterns = stored["contrast"].astype(float)
    if sensitivities.shape[1] != MODELFEST_STIMULI * MODELFEST_REPEATS or patterns.shape != (
        MODELFEST_STIMULI,
        256,
        256,
    ):
        raise InputError("ModelFest has 43 stimuli of 256×256, and 4 repeats of each in every observer's row.")
    if (sampling := samples_per_degree(subject.model)) != MODELFEST_SAMPLING:
        resample = _resampling(256, subject.shape()[0], MODELFEST_SAMPLING / sampling)
        patterns = resample @ patterns @ resample.T
    means = sensitivities.reshape(-1, MODELFEST_STIMULI, MODELFEST_REPEATS).mean(axis=(0, 2))
    return Thresholds(subject.displays(patterns), 10**-means)


def _resampling(old: int, new: int, stride: float) -> np.ndarray:
    """The matrix that takes a row's cosine series, without what the new grid cannot hold, at the new pixels."""
    places, order = (np.arange(new) - (new - 1) / 2) * stride + old / 2, np.arange(old)
    weights = np.where(order == 0, 0.5, order * stride < old) / old
    return np.cos(np.pi * np.outer(places, order) / old) * weights @ dct(np.eye(old), axis=0)


def dipper(subject: Subject, path: Path) -> Thresholds:
    """Foley's Gabor on a grating of the same frequency, orientation and phase."""
    data = json.loads(path.read_text("utf-8-sig"))
    masks = [f"grating:frequency=2,contrast={float(contrast)}" for contrast in data["mask_contrast_list"]]
    measured = np.array(data["test_contrast_list"], float).reshape(len(masks))
    return Thresholds(subject.displays("gabor:frequency=2,sigma=0.5", masks=masks), measured)


def errors(subject: Subject, data: Thresholds) -> tuple[np.ndarray, np.ndarray]:
    """Predicted less measured, in decibels, and which of the patterns were never seen."""
    found = find_thresholds(subject.observer, data.shown).thresholds
    return _errors(found, data)


def _errors(found: np.ndarray, data: Thresholds) -> tuple[np.ndarray, np.ndarray]:
    return decibels(np.minimum(found, data.shown.limits)) - decibels(data.measured), np.isinf(found)


def rms(differences: np.ndarray, is_unseen: np.ndarray, offset: bool = False) -> Mark:
    """The root mean square, which with an offset is taken about the mean."""
    if not np.isfinite(differences).all():
        return Mark(np.nan, "Some patterns are seen at any contrast, since the response jumps.")
    note = f"{is_unseen.sum()} of {len(is_unseen)} are out of reach, and count as at the highest contrast."
    return Mark(float(np.sqrt(np.mean((differences - offset * differences.mean()) ** 2))), note * bool(is_unseen.any()))


def modelfest_errors(subject: Subject, table: Path, stimuli: Path) -> list[Mark]:
    found = errors(subject, modelfest(subject, table, stimuli))
    return [rms(*found), rms(*found, offset=True)]


def dipper_errors(subject: Subject, path: Path) -> list[Mark]:
    return [rms(*errors(subject, dipper(subject, path)), offset=True)]


def match_errors(subject: Subject, path: Path) -> list[Mark]:
    """Gratings with at least two cycles in the field, matched to one of 5 cycles a degree."""
    data, rows = json.loads(path.read_text("utf-8-sig")), []
    for index, reference in enumerate(data["average_reference_contrast"]):
        curve = data[f"ref_contrast_index_{index}"]
        points = zip(curve["x_test_frequency"], curve["y_test_contrast_average"], strict=True)
        rows += [(frequency, reference, match) for frequency, match in points if frequency >= 1 and frequency != 5]
    frequencies, references, measured = np.array(rows, float).T
    shown = subject.displays([f"grating:frequency={frequency}" for frequency in frequencies])
    found = find_matches(subject.observer, shown, subject.displays("grating:frequency=5"), references)
    return [rms(*_errors(found.thresholds, Thresholds(shown, measured)))]


def castle_rows(table: Path, backgrounds: Path, directions: Path) -> pd.DataFrame:
    """castleCSF's foveal, static, achromatic thresholds that the fields can show, without those of ModelFest."""
    rows = pd.read_csv(table).query("t_frequency == 0 and eccentricity == 0 and dataset != 'modelfest'")
    light = pd.read_csv(backgrounds).set_index("bkg_id").loc[rows["bkg_id"], ["L", "M", "S"]]
    changes = pd.read_csv(directions).drop_duplicates("col_dir_id").set_index("col_dir_id")
    cones = changes.loc[rows["col_dir_id"], ["L_delta", "M_delta", "S_delta"]].to_numpy() / light.to_numpy()
    is_grey = cones.sum(axis=1) > GREY * np.sqrt(3) * np.linalg.norm(cones, axis=1)
    # The table gives the root mean square of the three cone contrasts, and a model is shown luminance.
    luminance = (cones * light.to_numpy())[:, :2].sum(axis=1) / (light["L"] + light["M"]).to_numpy()
    rows = rows.assign(contrast=10 ** rows["log_cone_contrast"] * luminance / np.sqrt(np.mean(cones**2, axis=1)))
    return rows[is_grey & (rows["s_frequency"].between(*FREQUENCIES) | (rows["stimulus"] == "disk"))]


def castle_errors(subject: Subject, table: Path, backgrounds: Path, directions: Path) -> list[Mark]:
    rows = castle_rows(table, backgrounds, directions)
    differences, is_unseen = castle_differences(subject, rows)
    by_day = rows["luminance"].between(*DAYLIGHT).to_numpy()
    return [rms(differences[by_day], is_unseen[by_day]), rms(differences, is_unseen)]


def castle_differences(subject: Subject, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """As `errors`. Every row is shown on the same grey, since a spec's light is relative to white."""
    is_gabor, size = (rows["stimulus"] == "gabor").to_numpy(), rows["ge_sigma"].to_numpy()
    fields = np.where(size * (1 + is_gabor) <= FIELD / 2, FIELD, WIDE_FIELD)
    described = np.column_stack([rows["s_frequency"], size, is_gabor])
    found, limits = np.empty((2, len(rows)))
    for field in np.unique(fields):
        distinct, place = np.unique(described[fields == field], axis=0, return_inverse=True)
        shown = subject.displays(np.array([_windowed(subject, field, *pattern) for pattern in distinct]))
        found[fields == field] = find_thresholds(subject.observer, shown).thresholds[place]
        limits[fields == field] = shown.limits[place]
    return decibels(np.minimum(found, limits) / rows["contrast"].to_numpy()), np.isinf(found)


def _windowed(subject: Subject, field: float, frequency: float, size: float, is_gabor: float) -> np.ndarray:
    """A grating in a Gaussian of this σ, or in a disc of this radius."""
    shape, sampling = subject.shape(field), samples_per_degree(subject.model)
    x, y = positions(shape, sampling)
    window = np.exp(-(x**2 + y**2) / (2 * size**2)) if is_gabor else aperture(shape, sampling, 2 * size, 0, 0)
    return window * carrier(shape, sampling, frequency, 0, 0)
