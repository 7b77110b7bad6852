"""What a kernel's layout gains, how long the interpreter lock is held, and first runs: python benchmarks/kernels.py"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np
from common import print_table, seconds

import neurospec
from neurospec.simulation.run import Run
from neurospec_numpy.native import kernel

PATCHES = 2048
FIRST_RUN = """
import time; start = time.perf_counter()
import neurospec
model = neurospec.load("retina_v1_wc", set={{"wc.equations": "dx/dt = e - alpha*x - {}"}})
model.simulate(model.stimuli(count=256), "wc")
print(time.perf_counter() - start)
"""


def simulation(patches: np.ndarray, **options: object) -> partial:
    run = partial(neurospec.load("retina_v1_wc").simulate, patches, "wc", threads=1, **options)
    run()
    return run


def layouts(patches: np.ndarray) -> None:
    def cost(**options: object) -> float:
        return 1e3 * min(map(seconds, [simulation(patches, **options)] * 3)) / len(patches)

    rows, usual = [["Samples first, with NumPy and BLAS", cost(compile=False)]], kernel.vector_bytes
    for lanes in (4, 8, 16):
        kernel.vector_bytes = lambda _, lanes=lanes: 4 * lanes
        rows.append([f"{lanes} samples in each element", cost()])
    kernel.vector_bytes = usual
    print_table(["Layout, on one thread", "ms a patch"], rows)


def outside_kernels(patches: np.ndarray) -> None:
    """The lock is free inside a kernel, and while NumPy copies its results. The rest bounds how long it is held."""
    run, spent = simulation(patches), {"kernel": 0.0, "copy": 0.0}

    def timed(name: str, work: Callable, *arguments: object) -> None:
        spent[name] += seconds(partial(work, *arguments))

    def prepared(self: kernel.Kernel, *arguments: object) -> object:
        if not isinstance(self.entry, partial):
            self.entry = partial(timed, "kernel", self.entry)
        return prepare(self, *arguments)

    prepare, store = kernel.Kernel.prepared, Run._store
    kernel.Kernel.prepared, Run._store = prepared, lambda *arguments: timed("copy", store, *arguments)
    whole = seconds(run)
    kernel.Kernel.prepared, Run._store = prepare, store
    shares = [
        [name, f"{part / whole:.1%}"] for name, part in (*spent.items(), ("the rest", whole - sum(spent.values())))
    ]
    print_table(["A run on one thread", "Share"], shares)


def first_runs() -> None:
    with tempfile.TemporaryDirectory() as cache:

        def fresh(term: str) -> float:
            command = [sys.executable, "-c", FIRST_RUN.format(term)]
            return float(subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": cache}))

        cases = {"An empty cache": "W @ f(x)", "Again": "W @ f(x)", "A new equation": "x * (W @ f(x))"}
        print_table(["256 patches in a new process", "s"], ([name, fresh(term)] for name, term in cases.items()))


if __name__ == "__main__":
    stimuli = neurospec.load("retina_v1_wc").stimuli(sys.argv[1:], PATCHES).array()
    layouts(stimuli[:512])
    outside_kernels(stimuli)
    first_runs()
