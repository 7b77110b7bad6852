"""Samples sorted into cells of luminance and contrast."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from neurospec.errors import InputError
from neurospec.memory import require_memory
from neurospec.stimuli.sets import PIECE_VALUES, Stimuli, whole_number

MAX_BINS = 255


@dataclass(frozen=True, eq=False)
class Cells:
    """Samples that `cells` has sorted into a grid of bins, by mean luminance and by contrast.

    Each cell is indexed by a pair: its place along the luminance axis, and its place along the contrast axis.

    Attributes:
        centres: The centres of the cells, which are the same along both axes.
        counts: The number of samples that fell in each cell, including those that were not kept.
        samples: For each cell that has enough samples, a random selection of them in random order, with the axes
            (sample, row, column).
        members: For each of those cells, the indices that its `samples` have among the stimuli.
    """

    centres: np.ndarray
    counts: np.ndarray
    samples: dict[tuple[int, int], np.ndarray]
    members: dict[tuple[int, int], np.ndarray]


def luminance_and_contrast(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Measure the mean luminance and the contrast of each patch.

    The contrast is √2·sd/mean, which for a grating equals Michelson's contrast. The standard deviation has n - 1
    degrees of freedom. A black patch has a contrast of 0.

    Args:
        patches: Luminances, with the patches along the first axis.

    Returns:
        The mean luminances and the contrasts, as two arrays with one value for each patch.

    Example:
        >>> import numpy as np
        >>> from neurospec.stimuli import luminance_and_contrast
        >>> luminance, contrast = luminance_and_contrast(np.array([[0.25, 0.5, 0.75]]))
        >>> luminance.tolist(), contrast.round(3).tolist()
        ([0.5], [0.707])
    """
    pixels = patches.reshape(len(patches), -1)
    mean = np.einsum("ij->i", pixels) / pixels.shape[1]
    deviations = pixels - mean[:, None]
    spread = np.sqrt(2 * np.einsum("ij,ij->i", deviations, deviations) / max(pixels.shape[1] - 1, 1))
    return mean, np.divide(spread, mean, out=np.zeros_like(mean), where=mean > 0)


def cells(
    stimuli: Stimuli,
    bins: int = 12,
    limit: float = 1.1,
    most: int = 25_000,
    least: int = 201,
    overlap: bool = False,
    seed: int = 0,
) -> Cells:
    """Sort samples into a grid of bins, or cells, by their mean luminance and their contrast.

    The two measures are those of `luminance_and_contrast`. Every sample in a cell is equally likely to be kept,
    whichever scene it comes from. Samples that are not kept take no memory, and those beyond the outermost cells are
    left out.

    Args:
        stimuli: The samples to sort.
        bins: The number of cells along each axis, from 2 to 255.
        limit: The centre of the last cell along both axes. The first is centred on 0.
        most: The most samples that a cell keeps.
        least: The fewest samples that a cell must have in order to keep any.
        overlap: Whether each cell reaches as far as the neighbouring centres, so that a sample falls in four cells. By
            default a sample goes to the nearest centre only.
        seed: The seed that selects the samples to keep.

    Returns:
        The count of samples in every cell, and the samples that were kept.

    Example:
        >>> from neurospec.stimuli import cells, synthetic
        >>> found = cells(synthetic("white_noise:mean=0.3,contrast=0.14", count=20), most=5, least=1)
        >>> list(found.samples)  # a luminance of 0.3, and a contrast of 0.2
        [(3, 2)]
        >>> int(found.counts[3, 2]), found.samples[3, 2].shape
        (20, (5, 40, 40))
    """
    if whole_number("number of bins", bins, 2) > MAX_BINS or not 0 < limit < np.inf:
        raise InputError(f"Cells need at most {MAX_BINS} bins a side, and a limit above 0.")
    most, least = whole_number("most samples in a cell", most, 1), whole_number("fewest samples in a cell", least, 1)
    most_held = min(len(stimuli), most * bins * bins)
    require_memory({"the samples in the cells": 16 * most_held * int(np.prod(stimuli.shape))}, "Take fewer patches.")
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    counts = np.zeros(bins * bins, int)
    # Reservoir sampling: each sample gets a random number, its ticket, and a cell keeps those with the lowest.
    highest = np.ones(bins * bins)
    held: dict[int, list[tuple[np.ndarray, ...]]] = {}
    first = 0
    for block in stimuli.blocks(size=max(1, PIECE_VALUES // (stimuli.shape[0] * stimuli.shape[1]))):
        patches = block["luminance"]
        inside, cell = _members(patches, bins, limit, overlap)
        counts += np.bincount(cell, minlength=len(counts))
        tickets = rng.random(len(cell))
        hopeful = np.flatnonzero(tickets < highest[cell])
        hopeful = hopeful[np.argsort(cell[hopeful], kind="stable")]
        for group in filter(len, np.split(hopeful, np.flatnonzero(np.diff(cell[hopeful])) + 1)):
            entries = held.setdefault(number := int(cell[group[0]]), [])
            entries.append((tickets[group], patches[inside[group]], first + inside[group]))
            if sum(len(entry[0]) for entry in entries) > 2 * most:
                entries[:] = [_lowest(entries, most)]
                highest[number] = entries[0][0][-1]
        first += len(patches)
    kept = {divmod(n, bins): _lowest(held.pop(n), most) for n in sorted(held) if counts[n] >= least}
    samples, members = ({cell: entry[part] for cell, entry in kept.items()} for part in (1, 2))
    return Cells(np.linspace(0, limit, bins), counts.reshape(bins, bins), samples, members)


def _members(patches: np.ndarray, bins: int, limit: float, overlap: bool) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a sample's number and its cell's."""
    luminance, contrast = (value * ((bins - 1) / limit) for value in luminance_and_contrast(patches))
    samples, numbers = [], []
    for down, across in product((0, 1), repeat=2) if overlap else [(0.5, 0.5)]:
        row, column = luminance + down, contrast + across
        samples.append(inside := np.flatnonzero((row >= 0) & (row < bins) & (column < bins)))
        numbers.append(row[inside].astype(np.uint16) * np.uint16(bins) + column[inside].astype(np.uint16))
    return np.concatenate(samples), np.concatenate(numbers)


def _lowest(entries: list[tuple[np.ndarray, ...]], most: int) -> tuple[np.ndarray, ...]:
    tickets, patches, numbers = map(np.concatenate, zip(*entries, strict=True))
    order = np.argsort(tickets)[:most]
    return tickets[order], patches[order], numbers[order]
