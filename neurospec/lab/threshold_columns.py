"""Thresholds and their errors, from any of the scales on which a table may give them."""

import numpy as np

from neurospec.errors import InputError
from neurospec.lab.columns import Columns
from neurospec.tables.records import is_percentage, split_unit

DECIBELS = {"dB": 1, "log10 units": 20}  # in one unit of each scale


def read_thresholds(
    columns: Columns, role: str, errors: np.ndarray | None, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The thresholds as contrasts, and their standard errors in decibels.

    Args:
        columns: of the table.
        role: that of the measured column, such as "log_sensitivity".
        errors: as the table gives them.
        limits: the highest contrast that can be shown on each row.
    """
    name, rows, heading = columns.records.name, columns.records.rows, columns.heading(role) or role
    values, scale = columns.numbers(role), _scale(columns, role) or ("log10 units" if "log" in role else None)
    assert values is not None
    if scale is None:
        for row in np.flatnonzero(values <= 0).tolist():
            raise InputError(f"{name}, {rows[row]}: a {role} is above 0. Head its log10 log_{role}.")
    elif scale == "dB" and role.endswith("threshold"):
        raise InputError(
            f"{name}: {heading!r} may count its dB from a contrast of 1, or of 1%. "
            "Give the contrast itself, its log10, or the sensitivity in dB."
        )
    elif is_percentage(heading):
        raise InputError(f"{name}: {heading!r} is the logarithm of a percentage. Give that of the contrast itself.")
    with np.errstate(over="ignore", divide="ignore"):
        plain = values if scale is None else 10 ** (values * DECIBELS[scale] / 20)
        contrasts = 1 / plain if role.endswith("sensitivity") else plain
    for row in np.flatnonzero(contrasts > limits * (1 + 1e-9)).tolist():
        raise InputError(
            f"{name}, {rows[row]}: {heading!r} gives a contrast of {contrasts[row]:.4g}, and the display reaches black "
            f"at {limits[row]:.4g}. Check its sign and scale. Percentages are headed threshold (%)."
        )

    spread = next((meaning for meaning in ("sem", "sd") if meaning in columns.used.values()), None)
    if errors is None or spread is None:  # numbers of trials alone are only weights
        return contrasts, errors
    own, spread_heading = _scale(columns, spread), columns.heading(spread) or spread
    unit = split_unit(spread_heading)[1].lower()
    if not own and unit not in ("", split_unit(heading)[1].lower()):
        raise InputError(f"{name}: give {spread_heading!r} in the unit of {heading!r}, in dB or in log10 units.")
    if logarithm := own or scale:
        return contrasts, errors * DECIBELS[logarithm]
    if is_percentage(heading) and not unit and not columns.records.cells[spread_heading][0].endswith("%"):
        errors = errors / 100
    return contrasts, 20 / np.log(10) * errors / values


def _scale(columns: Columns, meaning: str) -> str | None:
    scale = columns.scale(meaning)
    if scale not in (None, *DECIBELS):
        raise InputError(
            f"{columns.records.name}: {columns.heading(meaning)!r} is in {scale}. Convert it to dB or to log10 units."
        )
    return scale
