"""The list of experiments, and running those that have not been finished before."""

import multiprocessing
import os
import re
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from neurospec.errors import InputError, NeurospecError, suggestion
from neurospec.experiments import (
    cascade,
    colour,
    convergence,
    edges,
    full_scale,
    interactions,
    layer_variants,
    layers,
    marginals,
    neighbours,
    opinion,
    sparse_coding,
    three_pixels,
)
from neurospec.experiments.claims import Finding
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.setting import REDUCED, Setting
from neurospec.jobs.checkpoints import Checkpoints
from neurospec.jobs.fingerprints import fingerprint
from neurospec.provenance import without_folders

EXPERIMENTS = (
    cascade.LAYERS_SHOWN,
    cascade.SATURATION,
    cascade.PARAMETERS,
    convergence.CONVERGENCE,
    opinion.OPINION,
    colour.ADAPTATION,
    three_pixels.CLOUDS,
    three_pixels.EFFICIENCY,
    marginals.SPATIAL,
    marginals.ORIENTED,
    neighbours.SPATIAL,
    neighbours.ORIENTED,
    cascade.WINDOWS,
    layers.TOTAL_CORRELATION,
    layer_variants.PLAIN_RBIG,
    layer_variants.VARIANTS,
    edges.TABLE_1,
    marginals.SPARSENESS,
    full_scale.DEPTH,
    colour.OPPONENCY,
    full_scale.PLANE,
    edges.DELTA_T,
    interactions.OVER_TIME,
    interactions.RANKING,
    sparse_coding.SPARSE_CODE,
)


@dataclass(frozen=True)
class Replication:
    """What `reproduce` found.

    Attributes:
        setting: The scenes, model and sample sizes that were used.
        outcomes: For each experiment, its `findings`, `figures`, `tables` and `notes`. An outcome's `missing` names
            the data that it lacked, `failure` is the error that stopped it, and `seconds` is its CPU time.
        reused: How many of the experiments an earlier run had finished.
    """

    setting: Setting
    outcomes: dict[Experiment, Outcome]
    reused: int

    @property
    def findings(self) -> list[tuple[Experiment, Finding]]:
        """Each claim's finding, with its experiment. A finding has the `claim`, its `values` and its `outcome`."""
        return [(one, outcome.finding(claim)) for one, outcome in self.outcomes.items() for claim in one.claims]


def select(names: str | Iterable[str] = ()) -> list[Experiment]:
    """Look up experiments by name, without running them.

    Args:
        names: One name or several, such as "fig4" or "Table 1". By default, all the experiments.

    Returns:
        The experiments, in the order of the report. Each has `names`, a `title` and `claims`.

    Example:
        >>> [experiment.names for experiment in select(["Table 1", "Fig. 4", "fig16"])]
        [('fig4',), ('fig16', 'table1')]
    """
    known = [name for experiment in EXPERIMENTS for name in experiment.names]
    wanted = set()
    for name in [names] if isinstance(names, str) else names:
        plain = name.lower().replace("figure", "fig").replace("-", "_").replace(".", "").replace(" ", "")
        if plain not in known:
            raise InputError(f"There is no experiment {name!r}.{suggestion(plain, known)}")
        wanted.add(plain)
    return [experiment for experiment in EXPERIMENTS if not wanted or wanted & set(experiment.names)]


def reproduce(
    names: str | Iterable[str] = (),
    setting: Setting | None = None,
    *,
    checkpoints: str | os.PathLike[str] | None = None,
    workers: int = 1,
    on_done: Callable[[Experiment], None] = lambda experiment: None,
) -> Replication:
    """Run experiments of the two papers, and judge their claims.

    An experiment that meets an error keeps what it had found, and the others go on.

    Args:
        names: One name or several, such as "fig4" or "Table 1". By default, all the experiments.
        setting: The scenes, model and sample sizes, from `Setting.open`. By default, that method's defaults.
        checkpoints: A folder in which finished experiments are kept, so that an interrupted run can resume.
        workers: The number of processes, which changes no result. With more than 1, a script must call this
            function under `if __name__ == "__main__"`.
        on_done: A function that is called with each experiment as it ends.

    Returns:
        The findings, figures and tables, which `write_report` turns into a page.

    Example:
        Fig. 5 needs opinion scores, so without them its claim is not tested.

        >>> [(finding.claim.name, finding.outcome) for _, finding in reproduce("fig5").findings]
        [('improves_quality', 'not tested')]
    """
    chosen, setting, store = select(names), setting or Setting.open(), Checkpoints(checkpoints)
    # Scores and cells count only for the experiments that take them, so that adding them repeats no other.
    takes = {one: (one.takes_scores, one.takes_cells) for one in chosen}
    settings = {
        (scores, cells): replace(
            setting, scores=setting.scores if scores else None, cells=setting.cells if cells else None
        )
        for scores, cells in set(takes.values())
    }
    digests = {taken: fingerprint(own) for taken, own in settings.items()}
    keys = {one: fingerprint(digests[takes[one]].encode(), one.run) for one in chosen}
    outcomes = {}
    for experiment in chosen:
        try:
            outcomes[experiment] = store[keys[experiment]]
        except KeyError:
            continue
        on_done(experiment)
    reused = len(outcomes)
    jobs = {one: (one, settings[takes[one]], store, keys[one]) for one in chosen if one not in outcomes}
    for experiment, outcome in _finished(jobs, workers, setting.sizes.windows > REDUCED.windows):
        outcomes[experiment] = outcome
        on_done(experiment)
    return Replication(setting, {experiment: outcomes[experiment] for experiment in chosen}, reused)


def _finished(jobs: dict[Experiment, tuple], workers: int, are_large: bool) -> Iterator[tuple[Experiment, Outcome]]:
    if min(workers, len(jobs)) < 2:
        yield from ((experiment, _perform(*job)) for experiment, job in jobs.items())
        return
    longest_first = sorted(jobs, key=lambda experiment: -experiment.effort)
    others = set(multiprocessing.active_children())
    # A process keeps much of the memory that a large experiment freed, so each of those gets a new one.
    context, lifetime = multiprocessing.get_context("spawn"), 1 if are_large else None
    with ProcessPoolExecutor(min(workers, len(jobs)), context, _end_with_parent, max_tasks_per_child=lifetime) as pool:
        try:
            futures = {pool.submit(_perform, *jobs[experiment]): experiment for experiment in longest_first}
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        except BrokenExecutor:
            raise InputError("A worker was ended, probably for lack of memory. Run again with fewer workers.") from None
        except BaseException:  # or else the pool would first finish everything that is queued
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _end_with_parent() -> None:
    """Or else a worker would outlive a run that is killed, and wait for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _perform(experiment: Experiment, setting: Setting, store: Checkpoints, key: str) -> Outcome:
    outcome, start = Outcome(), time.process_time()
    try:
        with threadpool_limits(1, "blas"):  # whose threads would change the order of sums
            experiment.run(setting, outcome)
    except NeurospecError as error:
        outcome.failure = str(error)
    except Exception:
        trace = re.sub(r'(?<=File ")[^"]*[/\\]', "", traceback.format_exc())
        outcome.failure = f"This is a fault in neurospec.\n{trace}"
    outcome.seconds = time.process_time() - start
    outcome = without_folders(outcome, setting.files)  # its notes may name a scene or the spec
    if not outcome.failure:
        store[key] = outcome
    return outcome
