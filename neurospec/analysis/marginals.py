"""The density and entropy of a node's responses, pooled over position and orientation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurospec import information
from neurospec.analysis.redundancy.samples import Advance, Cut, Responses, Source, attempt
from neurospec.engine.backend import Backend
from neurospec.information import Estimate
from neurospec.operators.spaces import Layout, Pyramid, Units, coordinate
from neurospec.solvers.settings import shows_settings

__all__ = ["Marginal", "pooled_marginals"]

SAMPLES = 200_000
BINS, TAIL = 101, 0.001
FEW_UNITS = 8  # a list this short has a marginal for each unit


@dataclass(frozen=True, eq=False)
class Marginal:
    """The distribution of single responses in one part of a node.

    Attributes:
        node: the node's name. For a colour model, the channel follows it in brackets.
        part: which units were pooled, such as "scale 2", "unit 0" or "all".
        entropy: the entropy of one response. It is None if the estimator refused the responses.
        mean: the mean response.
        sd: the standard deviation of the responses.
        kurtosis: their kurtosis, which is 3 for a Gaussian.
        zeros: the share of the responses that are exactly 0.
        edges: the edges of a histogram's 101 bins. They leave out about the outer 0.1% of the responses on each side.
        density: the probability density in each bin.
        resampled: the groups that were left out in turn for the standard error, such as "8 scenes".
        note: why `entropy` is None, if it is.
    """

    node: str
    part: str
    entropy: Estimate | None
    mean: float
    sd: float
    kurtosis: float
    zeros: float
    edges: np.ndarray
    density: np.ndarray
    resampled: str
    note: str


@shows_settings
def pooled_marginals(
    source: Source,
    stimuli: Any = None,
    nodes: str | Sequence[str] | None = None,
    *,
    samples: int = SAMPLES,
    seed: int = 0,
    groups: ArrayLike | None = None,
    channel: str | None = None,
    dequantise: bool = True,
    advance: Advance = None,
    backend: str | Backend | None = None,
    precision: str | None = None,
    scheduler: Any = None,
    **settings: Any,
) -> list[Marginal]:
    """Measure the distribution of each node's responses, pooled over position and orientation.

    Args:
        source: a model, or a result of one that holds the nodes.
        stimuli: for a model, `model.stimuli(...)` or an array with samples first. A result takes none.
        nodes: the nodes to measure. By default, every node.
        samples: about how many responses to take for each distribution.
        seed: fixes which samples are taken, any noise in the model, and the resampling.
        groups: the scene of each stimulus, for the standard errors. Patches of images know their own.
        channel: which channel of a colour model to measure. By default, each node's first.
        dequantise: whether to move each pixel to a random value within its quantisation step first.
        advance: a function that is called with the number of stimuli done since it was last called.
        backend: as for `Model.stream`. By default, NumPy.
        precision: "single" or "double". By default, the backend's own.
        scheduler: a Dask scheduler to run the model on, as for `Model.stream`.
        **settings: the solver's `method`, `step`, `tolerance`, `threads` and `compile`, as for `Model.stream`.

    Returns:
        A marginal for each scale of a pyramid, for each unit of a list of up to eight, and one for any other node.

    Example:
        >>> from neurospec import loads
        >>> model = loads('inputs.r.shape = [2]\\nnodes.n.equations = "out = 8 * r"')
        >>> for one in pooled_marginals(model, np.random.default_rng(0).random((5000, 2)), "n"):
        ...     print(f"{one.part}: {one.entropy.bits:.1f} bits, kurtosis {one.kurtosis:.1f}")
        unit 0: 3.0 bits, kurtosis 1.8
        unit 1: 3.0 bits, kurtosis 1.8
    """
    settings |= {"backend": backend, "precision": precision, "scheduler": scheduler}
    responses = Responses(
        source, stimuli, nodes, seed=seed, groups=groups, channel=channel, dequantise=dequantise, **settings
    )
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
