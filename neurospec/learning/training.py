"""Learning a model's dictionary from images."""

import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from neurospec.errors import InputError, NumericalError
from neurospec.jobs.checkpoints import Checkpoints
from neurospec.jobs.fingerprints import fingerprint
from neurospec.learning.coder import Coder, find_coder
from neurospec.learning.gain import SCALE, at_unit_length, equalising_lengths, has_scale, lengthened
from neurospec.learning.network import CHUNK, PlasticNetwork
from neurospec.learning.preparation import FOR_MEANS, calibrated_after, prepared, resized, with_random_dictionary
from neurospec.learning.rule import Progress, Schedule
from neurospec.learning.storage import VARIABLE, save_dictionary, spec_using
from neurospec.model import Model
from neurospec.simulation.simulator import versions
from neurospec.stimuli import ReadOptions
from neurospec.stimuli.sets import whole_number

SECONDS_BETWEEN_CHECKPOINTS = 2.0
MEASURED_PATCHES = 2**16  # the coefficients are heavy-tailed, so their variances take this many to measure
START, BATCHES, MEASURES = range(3)  # streams of random numbers


@dataclass(frozen=True, eq=False)
class Learned:
    """The result of `learn`.

    Attributes:
        coder: the sparse-coding node with the new dictionary. `coder.bases` gives the bases as images.
        costs: the mean cost of each batch, before its update. This is the learning curve.
        variance: the variance of each coefficient. With the gain "variance" it is measured on the patches that set the
            lengths, and otherwise over the last few dozen batches.
        origin: the scenes, the seed and the learning options that were used.
        resumed_at: the number of updates that were taken from a checkpoint.
    """

    coder: Coder
    costs: np.ndarray
    variance: np.ndarray
    origin: dict[str, Any]
    resumed_at: int

    @property
    def model(self) -> Model:
        """The model with the new dictionary. The nodes before and after it are calibrated on the training images."""
        return self.coder.model

    @property
    def provenance(self) -> dict[str, Any]:
        """The record that `save` writes, which is `origin` with the spec and the software versions."""
        return self.origin | {"spec": spec_using(self.coder, f"{VARIABLE}.nc"), "versions": versions()}

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the dictionary as a NetCDF file, and beside it a spec that uses it.

        Args:
            path: the dictionary's file, whose name ends in `.nc`. The spec has the same name, with `.toml`.

        Returns:
            The path of the spec, which `neurospec.load` accepts.
        """
        return save_dictionary(self.coder, self.costs, self.provenance, path)


def learn(
    model: Model,
    images: Any = (),
    *,
    bases: int | None = None,
    patch_size: int | None = None,
    patches: int = 200_000,
    updates: int = 1500,
    batch: int | None = None,
    rate: float = 1.0,
    gain: str | None = None,
    seed: int = 0,
    node: str | None = None,
    options: ReadOptions | None = None,
    threads: int | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    on_step: Callable[[int], None] | None = None,
) -> Learned:
    """Learn a dictionary from a random start, by the Hebbian rule that follows from the node's cost.

    Args:
        model: a model with a sparse-coding node, such as the spec `sparse_coding`.
        images: the files and folders to draw patches from. By default, the bundled photographs. You can also pass
            arrays or stimuli, as for `Model.simulate`.
        bases: the number of bases, up to 4096. By default, as many as a patch has pixels.
        patch_size: the side of a square patch in pixels, up to 64. By default, the spec's own.
        patches: how many patches to draw from the files. The batches are drawn from these.
        updates: the number of batches.
        batch: the number of patches in a batch. By default, 256 for each 128 bases or part of 128.
        rate: the learning rate. The Hebbian step is this divided by the mean variance of the coefficients. It falls to
            0 over the last two thirds of the updates.
        gain: how the lengths of the bases are set. "unit" keeps them at 1. "variance" does too, and at the end rescales
            each basis and its `sigma` so that the coefficients have equal variances. "paper" adapts the lengths at
            every update. The default is "variance" if the cost has a `sigma` that allows it, and otherwise "unit".
        seed: the seed of the starting bases, the patches and the batches.
        node: the name of the sparse-coding node, which is needed only if there are several.
        options: how to read the images.
        threads: the number of threads. It does not affect the result.
        checkpoints: a folder in which to save progress. After an interruption, the same call then resumes and reaches
            the same result.
        on_step: a function that is called with the number of newly finished updates, to show progress.

    Returns:
        The new dictionary and the model that uses it, as `Learned`.

    Example:
        >>> from neurospec import load
        >>> learned = learn(load("sparse_coding"), patch_size=6, bases=48, patches=3000, updates=30)  # doctest: +SKIP
        >>> learned.coder.bases.shape, bool(learned.costs[-1] < learned.costs[0])  # doctest: +SKIP
        ((48, 6, 6), True)
    """
    seed, coder = whole_number("seed", seed, 0), at_unit_length(find_coder(model, node))
    coder = coder if patch_size is None else resized(coder, patch_size)
    coder = with_random_dictionary(coder, bases, np.random.default_rng((seed, START)))
    start = Progress(0, coder.dictionary.astype(np.float32), np.zeros(coder.dictionary.shape[1], np.float32))
    if gain is None:
        gain = "variance" if has_scale(coder) else "unit"
    elif gain == "variance" and not has_scale(coder):
        raise InputError(
            f"The gain 'variance' needs a cost that sees each coefficient only through the dictionary and as "
            f"{coder.rule.state} / {SCALE}, with one number for {SCALE}. Use the gain 'unit'."
        )
    schedule = Schedule(updates, CHUNK * -(-len(start.variance) // 128) if batch is None else batch, rate, gain)
    coder, pool, inputs = prepared(coder, images, whole_number("number of patches", patches, 1), seed, options)
    network, store, key = PlasticNetwork(coder, threads), Checkpoints(checkpoints), ""
    if checkpoints is not None:
        key = fingerprint(spec_using(coder, "").encode(), coder.model.parameters, pool, asdict(schedule), seed)
    try:
        now, costs = store[key]
    except KeyError:
        now, costs = start, np.zeros(schedule.updates, np.float32)
    advance, resumed_at, saved = on_step or (lambda done: None), now.updates, time.monotonic()
    advance(resumed_at)
    try:
        with threadpool_limits(1, "blas"):  # whose threads would change the order of sums
            while now.updates < schedule.updates:
                chosen = np.random.default_rng((seed, BATCHES, now.updates)).integers(len(pool), size=schedule.batch)
                averages = network.respond(now.dictionary, pool[chosen])
                if not np.isfinite(averages.hebbian).all():
                    raise NumericalError(
                        f"The Hebbian update of {coder.operator} is not finite. Scale the images down."
                    )
                costs[now.updates], now = averages.cost, schedule.updated(now, averages)
                if time.monotonic() > saved + SECONDS_BETWEEN_CHECKPOINTS:
                    store[key], saved = (now, costs), time.monotonic()
                advance(1)
    except KeyboardInterrupt:
        store[key] = now, costs
        raise
    if not now.variance.any():
        raise InputError(
            f"No coefficient ever left 0, so nothing was learned: the prior outweighs patches whose standard "
            f"deviation is {pool.std():.3g}. Lower the prior's weight, or scale the patches up."
        )
    store[key] = now, costs  # the caller has yet to save it
    origin = {"model": model.name, "operator": coder.operator, "seed": seed} | inputs | asdict(schedule)
    coder, variance = coder.with_dictionary(now.dictionary), now.variance
    most = min(MEASURED_PATCHES, schedule.updates * schedule.batch)
    sample = pool[np.random.default_rng((seed, MEASURES)).permutation(len(pool))[:most]]
    with threadpool_limits(1, "blas"):
        if schedule.gain == "variance":
            code = coder.encode(sample.reshape(-1, *coder.space.user_shape), threads=threads, **FOR_MEANS)
            variance = np.square(code).mean(axis=0, dtype=float)
            lengths = equalising_lengths(variance)
            coder, variance = lengthened(coder, lengths), variance / lengths**2
        coder = calibrated_after(coder, sample, threads)
    return Learned(coder, costs, variance, origin, resumed_at)
