"""What the jax backend takes to start, and to run beside `PureFunction`: python benchmarks/jax_programs.py [IMAGE...]

Each first call is in a new process, with an empty cache and then with the one that it left. Times are the processor's.
"""

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from sys import argv

import jax
import numpy as np
from common import print_table
from images import mosaic

import neurospec
from neurospec_jax import PureFunction

SHAPES = [(48, 40, 40), (1, 256, 256), (1, 1024, 1536)]
PATCHES, ROUNDS = 768, 3


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def first_and_second(stimuli: np.ndarray) -> list[float]:
    model = neurospec.load("retina_v1_wc")
    return [seconds(lambda: model.simulate(stimuli, "wc", backend="jax")) for _ in range(2)]


def start_up(shape: tuple[int, int, int]) -> list[object]:
    count, rows, columns = shape
    stimuli = mosaic(argv[1:], count * rows, columns).reshape(shape)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            (cold, _), (stored, warm) = fresh.map(first_and_second, [stimuli] * 2)
    del os.environ["XDG_CACHE_HOME"]
    return [f"{count} of {rows}×{columns}", cold, stored, warm, cold - stored]


def against_pure_function() -> list[list[object]]:
    model = neurospec.load("retina_v1_wc")
    patches, pure = model.stimuli(argv[1:], PATCHES).array().astype(np.float32), PureFunction(model, "wc")
    chunks = jax.device_put(np.split(patches, PATCHES // SHAPES[0][0]))
    runners = {
        "`simulate`": lambda: model.simulate(patches, "wc", backend="jax"),
        "`PureFunction`, on the device": lambda: jax.block_until_ready(list(map(pure, chunks))),
    }
    rounds = [[seconds(run) for run in runners.values()] for _ in range(1 + ROUNDS)]
    return [[name, 1e3 * t / PATCHES] for name, t in zip(runners, np.median(rounds[1:], axis=0), strict=True)]


if __name__ == "__main__":
    header = ["", "first call, s", "with the program on disk, s", "later calls, s", "compiling, s"]
    print_table(header, map(start_up, SHAPES))
    print_table(["", "ms a patch"], against_pure_function())
