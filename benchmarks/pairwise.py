"""The cost and the error of pairwise terms, on patches and on whole images. Run it with one thread.

python benchmarks/pairwise.py [IMAGE...]
"""

import sys
import time

import numpy as np
from common import print_table
from images import mosaic

import neurospec

SIGMA, SIDES, PIXELS, CHECKED = 5, (40, 400), 480_000, 100  # pixels; the last is how many are summed pair by pair
OPERANDS = {
    "x": lambda u, v: u,
    "sin(6*(x - own(x)))": lambda u, v: np.sin(6 * (u - v)),
    "(x - own(x))**3": lambda u, v: (u - v) ** 3,
    "tanh(5*(x - own(x)))": lambda u, v: np.tanh(5 * (u - v)),
    "tanh(50*(x - own(x)))": lambda u, v: np.tanh(50 * (u - v)),
}


def patches(light: np.ndarray, side: int) -> np.ndarray:
    """Tiles of one image, compressed and then stretched from 0 to 1, so that both sizes have the same range."""
    tiles = light[:400, :1200].reshape(400 // side, side, -1, side).swapaxes(1, 2).reshape(-1, side, side)
    tiles = tiles + 1e-3 * np.random.default_rng(0).random(tiles.shape)  # repeated values would cost less
    tiles = tiles / (tiles + tiles.mean(axis=(1, 2), keepdims=True))
    tiles -= tiles.min(axis=(1, 2), keepdims=True)
    return (tiles / tiles.max(axis=(1, 2), keepdims=True)).astype(np.float32)


def worst_error(found: np.ndarray, image: np.ndarray, function) -> float:
    """Over some pixels, as a share of the largest of their sums."""
    places, exact = np.random.default_rng(0).integers(len(image), size=(CHECKED, 2)), []
    for place in places:
        weights = np.outer(*np.exp(-0.5 * ((np.arange(len(image)) - place[:, None]) / SIGMA) ** 2))
        exact.append((weights * function(image, image[tuple(place)])).sum() / weights.sum())
    return float(abs(found[tuple(places.T)] - exact).max() / np.abs(exact).max())


def measure(operand: str, stimuli: np.ndarray) -> tuple[float, float]:
    model = neurospec.loads(
        f'samples_per_degree = 1\ninputs.x.shape = [40, 40]\n[nodes.n]\nequations = "out = W @ {operand}"\n'
        f'operators.W = {{ type = "gaussian", sigma = {SIGMA} }}'
    )
    times = []
    for _ in range(2):
        start = time.process_time()
        found = model.simulate(stimuli, "n", threads=1).arrays["n"]
        times.append(time.process_time() - start)
    return 1e9 * min(times) / PIXELS, worst_error(found[0], stimuli[0].astype(float), OPERANDS[operand])


if __name__ == "__main__":
    light = mosaic(sys.argv[1:], 400, 1200).astype(float)
    rows = []
    for operand in OPERANDS:
        (small, small_error), (large, large_error) = (measure(operand, patches(light, side)) for side in SIDES)
        rows.append([f"`W @ {operand}`", small, large, large / small, max(small_error, large_error)])
    print_table(["Term", "ns a pixel, 40×40", "ns a pixel, 400×400", "Ratio", "Worst error"], rows)
