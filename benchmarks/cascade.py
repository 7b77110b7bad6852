"""The main job against hand-written JAX, the paper's method and the machine's limit.

    python benchmarks/cascade.py [IMAGE...]

Without images it uses the bundled photographs.
"""

import sys
from functools import partial

import numpy as np
from common import print_table, seconds

import neurospec
from neurospec.operators.arrays import Arrays
from neurospec.operators.band_interaction import BandInteraction

PATCHES, ROUNDS, CHECKED = 2048, 5, 64


def race(patches: np.ndarray) -> float:
    import jax_baseline
    import retina_v1

    model, truth = neurospec.load("retina_v1_wc"), retina_v1.cascade(patches[:CHECKED])["wc"]
    runners = {
        "hand-written JAX": jax_baseline.build(),
        "neurospec": lambda x: model.simulate(x, keep=["wc"])["wc"].values,
        "neurospec, tolerance=5e-4": lambda x: model.simulate(x, keep=["wc"], tolerance=5e-4)["wc"].values,
        "neurospec, compile=False": lambda x: model.simulate(x, keep=["wc"], compile=False)["wc"].values,
        "neurospec, one thread": lambda x: model.simulate(x, keep=["wc"], threads=1)["wc"].values,
    }
    errors = {
        name: np.linalg.norm(run(patches[:CHECKED]) - truth, axis=1) / np.linalg.norm(truth, axis=1)
        for name, run in runners.items()
    }
    rounds = [[seconds(partial(run, patches)) for run in runners.values()] for _ in range(ROUNDS)]
    times = 1e3 * np.median(rounds, axis=0) / len(patches)
    print_table(
        ["", "ms a patch", "speed against JAX", "median error", "worst error"],
        ([name, t, times[0] / t, np.median(e), e.max()] for (name, e), t in zip(errors.items(), times, strict=True)),
    )
    return times[1]


def products(kernel: BandInteraction) -> int:
    """The floating-point operations of one application, for a square patch."""
    factors, levels = kernel._forward[0], kernel.layout.levels

    def on_both_axes(factor: object, bands: int) -> int:
        return 2 * bands * np.prod(factor.shape) * sum(factor.shape) if factor else 0

    total = sum(
        on_both_axes(f, level.count)
        for side in (factors.reduce, factors.expand)
        for f, level in zip(side, levels, strict=True)
    )
    for a, row in zip(levels, factors.core, strict=True):
        for b, core in zip(levels, row, strict=True):
            total += on_both_axes(core, min(a.count, b.count)) + 2 * a.count * b.count * min(core.shape) ** 2
    return total


def limits(patches: np.ndarray, measured: float) -> None:
    """The least time that this algorithm's arithmetic and memory traffic could take here, and the paper's method."""
    model = neurospec.load("retina_v1_wc")
    steps = float(model.simulate(patches[:CHECKED], keep="wc").convergence["wc"].steps.mean())
    space = model.spaces()["v1"]
    layout, single = space.layout, Arrays(np.float32)
    kernel = BandInteraction(space, layout, tuple(map(np.array, (0.08 * 64, 1.1, 30.0))), single)
    transforms = sum(2.5 * grid.size * np.log2(grid.size) for grid in (layout.image,) * 3 + layout.band_grids)
    operations = steps * (products(kernel) + 30 * layout.size) + transforms + 8 * layout.image.rows**3
    square, stream = np.ones((2048, 2048), np.float32), np.ones(2**26, np.float32)
    peak = 2 * 2048**3 / min(seconds(lambda: square @ square) for _ in range(5))
    bandwidth = 2 * stream.nbytes / min(seconds(partial(np.copyto, np.ones_like(stream), stream)) for _ in range(3))
    traffic = 8 * layout.image.size + 4 * layout.size
    dense, state = np.ones((layout.size, layout.size)), np.ones(layout.size)
    euler = 650 * min(seconds(lambda: dense @ state) for _ in range(5))
    print_table(
        ["", "ms a patch"],
        [
            [
                f"arithmetic: {operations / 1e6:.0f} MFLOP at the {peak / 1e9:.0f} GFLOP/s of a large product",
                1e3 * operations / peak,
            ],
            [f"memory: {traffic / 1e3:.0f} kB in and out at {bandwidth / 1e9:.0f} GB/s", 1e3 * traffic / bandwidth],
            ["neurospec", measured],
            ["the paper's method: 650 dense Euler steps, from the time of one", 1e3 * euler],
        ],
    )


if __name__ == "__main__":
    stimuli = neurospec.load("retina_v1_wc").stimuli(sys.argv[1:], PATCHES).array().astype(float)
    ours = race(stimuli)
    limits(stimuli, ours)
