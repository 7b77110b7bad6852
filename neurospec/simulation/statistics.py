"""The mean, spread and range of a field, without a copy of it."""

import numpy as np

PIECE_VALUES = 2**17  # few enough to stay in cache


def statistics_of(values: np.ndarray) -> dict[str, float]:
    rows = values.reshape(len(values), -1)
    low, high = float(rows.min()), float(rows.max())
    if max(-low, high) > 1e15:  # its squares would overflow single precision
        rows = rows.astype(float)
    mean, squares = float(rows.mean()), 0.0
    for piece in np.array_split(rows, min(len(rows), 1 + rows.size // PIECE_VALUES)):
        deviations = piece - mean
        squares += float(np.vecdot(deviations, deviations).sum())
    return {"mean": mean, "sd": (squares / rows.size) ** 0.5, "min": low, "max": high}
