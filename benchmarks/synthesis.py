"""Eigendistortions and a metamer of the On-Off model, by neurospec and by plenoptic, in CPU seconds on one thread.

plenoptic runs first, for a fixed number of iterations with its own defaults. neurospec then runs until it is at least
as accurate. plenoptic's own model, in double precision, judges both. Imports are not timed, and all else is.

    python benchmarks/synthesis.py            # about two minutes
    python benchmarks/synthesis.py --iterations 300 --metamer-steps 1000
"""

import argparse
import contextlib
import io
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import plenoptic
import torch
from common import print_table
from skimage import data
from threadpoolctl import threadpool_limits

import neurospec
from neurospec import synthesis

NODE = "lgn"


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        return work(), time.process_time() - start


def their_model(dtype: torch.dtype) -> torch.nn.Module:
    model = plenoptic.models.OnOff(31, pretrained=True, cache_filt=True).to(dtype).eval()
    plenoptic.remove_grad(model)
    return model


def tensor(image: Any, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    return torch.as_tensor(image, dtype=dtype).reshape(1, 1, *image.shape[-2:])


def judge_at(image: np.ndarray) -> Callable[[Any], np.ndarray]:
    """From some vectors to each one's Rayleigh quotient and residual."""
    pixels = tensor(image).requires_grad_()
    responses = their_model(torch.float64)(pixels)
    weights = torch.ones_like(responses, requires_grad=True)
    (gradient,) = torch.autograd.grad(responses, pixels, weights, create_graph=True)

    def judged(vector: torch.Tensor) -> list[float]:
        (change,) = torch.autograd.grad(gradient, weights, vector, retain_graph=True)
        (product,) = torch.autograd.grad(responses, pixels, change, retain_graph=True)
        value = change.square().sum()
        return [value.item(), (product - value * vector).norm().item()]

    return lambda vectors: np.array([judged(vector / vector.norm()) for vector in map(tensor, vectors)])


def eigendistortions(image: np.ndarray, iterations: int) -> None:
    def theirs() -> Any:
        search = plenoptic.Eigendistortion(tensor(image, torch.float32), their_model(torch.float32))
        search.synthesize(max_iter=iterations)
        return search.eigendistortions

    def ours(**options: Any) -> Any:
        return synthesis.eigendistortions(neurospec.load("on_off"), NODE, image, **options).vectors

    judged = judge_at(image)
    vectors, slow = timed(theirs)
    results = {f"plenoptic, up to {iterations} iterations an end": (slow, goal := judged(vectors))}
    for steps in (10, 20, 40, 80, 160, 320, 640):
        vectors, quick = timed(partial(ours, steps=steps))
        found = judged(vectors)
        if (found[:, 1] <= goal[:, 1]).all() and found[0, 0] >= (1 - 1e-6) * goal[0, 0] and found[1, 0] <= goal[1, 0]:
            results[f"neurospec, as accurate (steps={steps})"] = quick, found
            break
    vectors, quick = timed(ours)
    results["neurospec, defaults"] = quick, judged(vectors)
    rows = (
        [name, taken, *map("{:.6g}".format, found.ravel()), slow / taken] for name, (taken, found) in results.items()
    )
    print_table(["Eigendistortions", "Seconds", "Largest", "Residual", "Least", "Residual", "Ratio"], rows)


def metamer(image: np.ndarray, steps: int) -> None:
    start, judge = np.random.default_rng(0).random(image.shape), their_model(torch.float64)
    target = judge(tensor(image))

    def loss(found: Any) -> float:
        return (judge(tensor(found)) - target).square().mean().item()

    def theirs(optimiser: str) -> Any:
        search = plenoptic.Metamer(tensor(image, torch.float32), their_model(torch.float32))
        if optimiser == "Adam":
            search.setup(tensor(start, torch.float32))
            search.synthesize(max_iter=steps, stop_criterion=0)
        else:  # ten evaluations a step. Its tolerances suit a loss near 1, and would end the search early
            options = {"max_iter": 10, "max_eval": 10, "history_size": 10, "line_search_fn": "strong_wolfe", "lr": 1}
            options |= {"tolerance_grad": 0, "tolerance_change": 0}
            search = plenoptic.Metamer(search.image, search.model, lambda a, b: (a - b).square().sum())
            search.setup(tensor(start, torch.float32), torch.optim.LBFGS, options)
            search.synthesize(max_iter=steps // 20, stop_criterion=0)
        return search.metamer.detach().clamp(0, 1)

    def ours(goal: float) -> Any:
        spread = (target - target.mean((2, 3), keepdim=True)).square().mean().item()
        return synthesis.metamer(neurospec.load("on_off"), NODE, image, start=start, tolerance=(goal / spread) ** 0.5)

    rows = []
    for optimiser in ("Adam", "L-BFGS"):
        first, slow = timed(partial(theirs, optimiser))
        second, quick = timed(partial(ours, loss(first)))
        rows.append([optimiser, slow, loss(first), quick, loss(second.image), len(second.history), slow / quick])
    print_table(["Metamer, by plenoptic's", "Seconds", "Loss", "neurospec: seconds", "Loss", "Steps", "Ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photograph", default="camera", choices=["camera", "brick", "grass", "gravel"])
    parser.add_argument("--iterations", type=int, default=12, help="plenoptic's power iterations, for each end")
    parser.add_argument("--metamer-steps", type=int, default=60, help="plenoptic's steps of Adam")
    arguments = parser.parse_args()
    image = getattr(data, arguments.photograph)().reshape(256, 2, 256, 2).mean(axis=(1, 3)) / 255
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for module in ("scipy.fft", "scipy.ndimage", "scipy.optimize", "scipy.sparse.linalg", "torch._dynamo"):
        import_module(module)
    with threadpool_limits(1):
        if arguments.iterations:
            eigendistortions(image, arguments.iterations)
        if arguments.metamer_steps:
            metamer(image, arguments.metamer_steps)


if __name__ == "__main__":
    main()
