"""From an index such as `stimuli[2:10]` to the places of its samples, and to their record in a result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurospec.errors import InputError


class NoSuchSampleError(InputError, IndexError):
    pass


def places_of(index: Any, count: int) -> np.ndarray:
    """The places that NumPy would take from so many samples. A whole number gives an array with no axes."""
    if isinstance(index, slice):
        places = np.arange(*index.indices(count))
    else:
        places = np.asarray(index)
        is_mask = places.dtype == bool and places.ndim == 1
        if isinstance(index, tuple) or places.ndim > 1 or not (is_mask or places.dtype.kind in "iu" or not places.size):
            raise InputError(
                "Stimuli are indexed by sample: with a whole number, a slice, a list of whole numbers or a mask. "
                "To index their pixels, use stimuli.array()."
            )
        if is_mask and len(places) != count:
            raise NoSuchSampleError(f"The mask has {len(places)} entries, and there are {count} samples.")
        places = np.flatnonzero(places) if is_mask else places.astype(int)
    if not places.size:
        raise NoSuchSampleError(f"This index selects none of the {count} samples.")
    for place in (places.min(), places.max()):
        if not -count <= place < count:
            raise NoSuchSampleError(f"There is no sample {place}: there are {count}, counted from 0.")
    return np.asarray(places % count)


def within(places: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Those of some increasing places that lie in a range, counted from its start."""
    return places[slice(*np.searchsorted(places, [start, stop]))] - start


def selection_record(whole: Mapping[str, Any], places: np.ndarray) -> dict[str, Any]:
    """The provenance of some samples, from that of their whole set."""
    return {**whole, "count": len(places), "selection": {"from": whole["count"], "places": places.tolist()}}
