"""Whole images against patches of the same scenes: python benchmarks/large_images.py [IMAGE...]

The first call is timed in a new process, after the model is loaded and with its compiled loops already on disk.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from sys import argv

import numpy as np
from common import print_table
from images import mosaic

import neurospec

PATCHES, ROUNDS = 1024, 3
RECTIFIED = "dx/dt = -alpha*x + relu(e - W @ f(x))"
# (images, rows, columns), and the edit of `wc` if there is one
CASES = [((1, 1024, 1536), None), ((3, 512, 512), None), ((1, 600, 4000), None), ((1, 1024, 1536), RECTIFIED)]


def timed(stimuli: np.ndarray, edit: str | None) -> tuple[float, float, float, float]:
    """Seconds for the first call and the best warm one, the processor's seconds in that, and the mean steps."""
    model, times = neurospec.load("retina_v1_wc", set={"wc.equations": edit} if edit else {}), []
    for _ in range(1 + ROUNDS):
        start = np.array([time.perf_counter(), time.process_time()])
        steps = model.simulate(stimuli, "wc").reports["wc"]["steps"].mean()
        times.append(tuple(np.array([time.perf_counter(), time.process_time()]) - start))
    return times[0][0], *min(times[1:]), float(steps)


def row(shape: tuple[int, int, int], edit: str | None) -> list[object]:
    count, rows, columns = shape
    images = mosaic(argv[1:], count * rows, columns).reshape(shape)
    patches = neurospec.load("retina_v1_wc").stimuli(argv[1:], PATCHES).array()
    per_pixel = timed(patches, edit)[1] / patches.size
    timed(images[:, :512, :512], edit)  # which compiles the loops
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        first, warm, processor, steps = fresh.submit(timed, images, edit).result()
    name = f"{count} of {rows}×{columns}" + (f", `{edit}`" if edit else "")
    return [name, steps, warm, processor, warm / images.size / per_pixel, first, first / warm]


if __name__ == "__main__":
    header = ["Images", "Steps", "Warm (s)", "Processor (s)", "A pixel, against patches", "First call (s)", "× warm"]
    print_table(header, (row(*case) for case in CASES))
