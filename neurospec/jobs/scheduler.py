"""Work spread over a Dask cluster, with a bounded number of tasks under way."""

import logging
import os
import pickle
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from neurospec.errors import InputError, NeurospecError
from neurospec.jobs.fingerprints import software

TASKS_A_THREAD = 2  # one that runs, and one that is ready
MAX_LOCAL_WORKERS = 1024
LOOPBACK = "127.0.0.1"

Item = TypeVar("Item")
Made = TypeVar("Made")


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A Dask client, from "local", "local:4", an address, a scheduler file, a cluster or a client.

    Only what is started here is closed here.
    """
    try:
        from distributed import Client, LocalCluster
    except ModuleNotFoundError:
        raise InputError("A scheduler needs Dask. Install neurospec's 'dask' extra, or leave it out.") from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    with ExitStack() as stack:
        target: dict[str, Any] = {"address": scheduler}
        if not hasattr(scheduler, "scheduler_address"):
            text = os.fspath(scheduler) if isinstance(scheduler, os.PathLike) else str(scheduler).strip()
            if (local := re.fullmatch(r"(?i)local(?::([1-9]\d{0,3}))?", text)) and int(
                local[1] or 1
            ) <= MAX_LOCAL_WORKERS:
                cluster = LocalCluster(
                    n_workers=local[1] and int(local[1]),
                    threads_per_worker=1,
                    host=LOOPBACK,
                    dashboard_address=f"{LOOPBACK}:0",  # None would still take port 8787
                    scheduler_kwargs={"dashboard": False},
                    memory_limit=0,  # a run checks the machine's free memory itself
                    silence_logs=logging.CRITICAL,
                )
                target = {"address": stack.enter_context(cluster)}
            elif os.path.isfile(text):
                target = {"scheduler_file": text}
            elif local or not re.fullmatch(r"(?!local:)(\w+://)?[^\s/]+:\d+", text):
                raise InputError(
                    f"The scheduler is 'local', 'local:N' for 1 to {MAX_LOCAL_WORKERS} workers, an address such as "
                    f"tcp://host:8786, or a scheduler file that exists. {text!r} is none of these."
                )
        try:
            client = stack.enter_context(Client(**target, set_as_default=False))
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"Cannot reach the Dask scheduler {scheduler}: {error}") from None
        yield client


def spread(
    work: Callable[[Item], Made], items: Iterable[Item], scheduler: Any, in_order: bool = True
) -> Iterator[Made]:
    """`map(work, items)` on a cluster. `work` is sent once, and what a lost worker held is done again elsewhere."""
    with connected(scheduler) as client:
        import cloudpickle
        import dask
        from distributed import KilledWorker, as_completed

        def submit(function: Callable[..., Any], payload: Any, *more: Any) -> Any:
            # A task and not scattered data, which would be lost with its worker. Pickled, so that Dask leaves it whole.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                return client.submit(function, cloudpickle.dumps(payload), *more, pure=False)

        shared, room = submit(_unpacked, work, software()), 0
        waiting: deque[Any] = deque()
        finished = as_completed(loop=client.loop)

        def take() -> Made:
            waiting.remove(future := waiting[0] if in_order else next(finished))
            try:
                return future.result()
            except KilledWorker:
                raise NeurospecError("Workers die on this task again and again. They may lack memory.") from None

        if not client.nthreads():
            logging.getLogger(__name__).warning("Waiting for the cluster's first worker.")
        try:
            for item in items:
                if len(waiting) >= room:  # workers come and go
                    room = TASKS_A_THREAD * max(1, sum(client.nthreads().values()))
                while len(waiting) >= room:
                    yield take()
                waiting.append(submit(_apply, item, shared, software()))
                if not in_order:
                    finished.add(waiting[-1])
            while waiting:
                yield take()
        finally:
            if client.status == "running":
                client.cancel([shared, *waiting])


def _unpacked(pickled: bytes, expected_software: str) -> Any:
    if software() != expected_software:
        raise InputError(
            "A worker has another version of neurospec, Python or a dependency, so its numbers could differ. "
            "Start the workers from this environment, and restart them after an upgrade."
        )
    return pickle.loads(pickled)


def _apply(item: bytes, work: Callable[[Any], Any], expected_software: str) -> Any:
    return work(_unpacked(item, expected_software))
