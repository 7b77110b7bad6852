"""The density and entropy of a node's responses, pooled over position and orientation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurospec import information
from neurospec.analysis.redundancy.samples import Advance, Cut, Responses, Source, attempt
from neurospec.information import Estimate
from neurospec.operators.spaces import Layout, Pyramid, Units, coordinate

SAMPLES = 200_000
BINS, TAIL = 101, 0.001
FEW_UNITS = 8  # a list this short has a marginal for each unit


@dataclass(frozen=True, eq=False)
class Marginal:
    """`density` is over `edges`, which leave out the outer 0.1% on each side. A Gaussian's `kurtosis` is 3."""

    node: str
    part: str
    entropy: Estimate | None  # None if there is no density, and then `note` says why
    mean: float
    sd: float
    kurtosis: float
    zeros: float  # the share of responses that are exactly 0
    edges: np.ndarray
    density: np.ndarray
    resampled: str
    note: str


def pooled_marginals(
    source: Source,
    stimuli: Any = None,
    nodes: str | Sequence[str] | None = None,
    *,
    samples: int = SAMPLES,
    advance: Advance = None,
    **options: Any,
) -> list[Marginal]:
    """A marginal for each scale of a pyramid, for each unit of a short list, and one for any other node.

    Each is from about `samples` responses. The options are seed, groups, channel, dequantise and `model.stream`'s.
    """
    responses = Responses(source, stimuli, nodes, **options)
    responses.require_steady()
    pools = [(name, *pool) for name, space in responses.spaces.items() for pool in pools_of(space.layout)]
    tables = responses.gather([Cut(name, units[:, None]) for name, _, units in pools], samples, advance)
    return [
        marginal(table.values[:, 0], responses.label(name), part, responses.seed, table.groups, str(responses.groups))
        for (name, part, _), table in zip(pools, tables, strict=True)
    ]


def marginal(
    values: np.ndarray, node: str, part: str, seed: int = 0, groups: ArrayLike | None = None, resampled: str = "rows"
) -> Marginal:
    """The marginal of any one variable."""
    entropy, note = attempt(information.entropy, values, seed=seed, groups=groups)
    values = values.astype(float)
    low, high = np.quantile(values, [TAIL, 1 - TAIL])
    if low < 0 < high and 1 / 3 < -low / high < 3:  # a bin centred on 0 shows a spike or a dip there
        low, high = -max(-low, high), max(-low, high)
    counts, edges = np.histogram(values, BINS, (low, high))
    mean, sd = float(values.mean()), float(values.std())
    kurtosis = float(np.square(np.square((values - mean) / sd)).mean()) if sd else np.nan
    density, zeros = counts / (len(values) * np.diff(edges)), float(np.mean(values == 0))
    return Marginal(node, part, entropy, mean, sd, kurtosis, zeros, edges, density, resampled, note)


def scale_name(layout: Pyramid, scale: int) -> str:
    return "high-pass" if scale == 0 else "low-pass" if scale == layout.low_pass else f"scale {scale}"


def pools_of(layout: Layout) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(layout, Pyramid):
        scales = coordinate(layout, "scale")
        yield from (
            (scale_name(layout, scale), np.flatnonzero(scales == scale)) for scale in range(layout.low_pass + 1)
        )
    elif isinstance(layout, Units) and layout.size <= FEW_UNITS:
        yield from ((f"unit {unit}", np.array([unit])) for unit in range(layout.size))
    else:
        yield "all", np.arange(layout.size)
