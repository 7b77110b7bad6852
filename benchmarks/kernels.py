"""What a kernel's layout gains, how long the interpreter lock is held, and first runs: python benchmarks/kernels.py"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from common import print_table, seconds

import neurospec
from neurospec_numpy import running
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

    rows, usual = [["Samples first, with NumPy and BLAS", cost(compile=False)]], kernel.REGISTER_BYTES
    for lanes in (4, 8, 16):
        kernel.REGISTER_BYTES = 4 * lanes
        rows.append([f"{lanes} samples in each element", cost()])
    kernel.REGISTER_BYTES = usual
    print_table(["Layout, on one thread", "ms a patch"], rows)


def outside_kernels(patches: np.ndarray) -> None:
    """An upper bound on the lock, since NumPy also lets go of it while it checks and copies large arrays."""
    run, inside, call = simulation(patches), [], running._kernel

    def timed(*arguments: object) -> kernel.Kernel:
        found = call(*arguments)
        if not isinstance(found.entry, partial):
            found.entry = partial(lambda entry, *rest: inside.append(seconds(partial(entry, *rest))), found.entry)
        return found

    running._kernel = timed
    whole = seconds(run)
    running._kernel = call
    print(f"Of a run on one thread, {1 - sum(inside) / whole:.1%} is spent outside the kernel.\n")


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
