"""The shipped filter models against plenoptic, and each kind of filter against SciPy, in CPU time on one thread.

This needs plenoptic, which is not a dependency.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import signal
from threadpoolctl import threadpool_limits

import neurospec

SIZES = {40: 256, 256: 8}  # a side, and how many images
RNG = np.random.default_rng(0)
OPERATORS = {
    "Gaussian, 31 px": 'type = "gaussian", sigma = 0.1, size = 31, edges = "mirror"',
    "Sobel, 3 px": 'type = "kernel", values = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]',
    "signed kernel, 31 px": 'type = "kernel", formula = "cos(90*sqrt(x**2 + y**2))*(1 + x*y**3)", size = 31',
    "exponential pool, 31 px": 'type = "kernel", formula = "exp(-10*sqrt(x**2 + y**2))", size = 31',
    "12 Gabor filters": 'type = "gabor", frequencies = [4, 8, 16]',
    "12 Gabor filters, periodic": 'type = "gabor", frequencies = [4, 8, 16], edges = "periodic"',
    "Laplacian pyramid": 'type = "laplacian_pyramid"',
    "steerable pyramid": 'type = "steerable_pyramid"',
    "steerable pyramid, mirrored": 'type = "steerable_pyramid", edges = "mirror"',
}


def cost(work: Callable[[], Any], images: np.ndarray) -> str:
    """The least of three runs after a first, in nanoseconds a pixel."""
    times = []
    for _ in range(4):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return f"{1e9 * min(times[1:]) / images.size:8.0f}"


def simulating(model: neurospec.Model, node: str, stimuli: Any) -> Callable[[], Any]:
    return partial(model.simulate, stimuli, node, threads=1, compile=False)


def operators(images: np.ndarray) -> None:
    kernel = RNG.random((1, 31, 31), np.float32)

    def by_scipy() -> np.ndarray:
        return signal.fftconvolve(np.pad(images, [(0, 0), (15, 15), (15, 15)], "symmetric"), kernel, "valid", (1, 2))

    print(f"{'SciPy: fftconvolve, 31 px':32}{cost(by_scipy, images)}")
    for name, keys in OPERATORS.items():
        node = f'nodes.n = {{ equations = "out = A @ u", operators.A = {{ {keys} }} }}'
        model = neurospec.loads(f"samples_per_degree = 64\ninputs.u.shape = [40, 40]\n{node}")
        print(f"{name:32}{cost(simulating(model, 'n', images), images)}")


def models(images: np.ndarray) -> None:
    import plenoptic
    import torch

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    tensor, on_off = torch.as_tensor(images[:, None]), plenoptic.models.OnOff(31, pretrained=True, cache_filt=True)
    pair = {"reference": images, "distorted": images[::-1]}
    for name, node, stimuli, peer in (
        ("on_off", "lgn", images, lambda: on_off(tensor)),
        ("normalised_laplacian_distance", "distance", pair, lambda: plenoptic.metric.nlpd(tensor, tensor.flip(0))),
    ):
        ours = cost(simulating(neurospec.load(name), node, stimuli), images)
        print(f"{name:32}{ours}   plenoptic {cost(peer, images)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for side, count in SIZES.items():
            print(f"\n{side}×{side}, ns a pixel")
            pictures = RNG.random((count, side, side), np.float32)
            operators(pictures)
            models(pictures[: count // 4])
