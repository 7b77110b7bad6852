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
    marginals.SPARSENESS,
    full_scale.DEPTH,
    colour.OPPONENCY,
    full_scale.PLANE,
    interactions.OVER_TIME,
    interactions.RANKING,
    sparse_coding.SPARSE_CODE,
)


@dataclass(frozen=True)
class Replication:
    setting: Setting
    outcomes: dict[Experiment, Outcome]
    reused: int  # how many of them an earlier run had finished

    @property
    def findings(self) -> list[tuple[Experiment, Finding]]:
        return [(one, outcome.finding(claim)) for one, outcome in self.outcomes.items() for claim in one.claims]


def select(names: str | Iterable[str] = ()) -> list[Experiment]:
    """In the report's order; by default, all.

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
    """Run experiments by name. One that meets an error keeps what it had found, and the others go on.

    Args:
        checkpoints: a folder in which finished experiments are kept.
        workers: processes, which change no number. With more than 1, a script needs `if __name__ == "__main__"`.
    """
    chosen, setting, store = select(names), setting or Setting.open(), Checkpoints(checkpoints)
    # Scores count only for the experiment that takes them, so that adding them repeats no other.
    settings = {False: replace(setting, scores=None), True: setting}
    digests = {takes: fingerprint(settings[takes]) for takes in {one.takes_scores for one in chosen}}
    keys = {one: fingerprint(digests[one.takes_scores].encode(), one.run) for one in chosen}
    outcomes = {}
    for experiment in chosen:
        try:
            outcomes[experiment] = store[keys[experiment]]
        except KeyError:
            continue
        on_done(experiment)
    reused = len(outcomes)
    jobs = {one: (one, settings[one.takes_scores], store, keys[one]) for one in chosen if one not in outcomes}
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
