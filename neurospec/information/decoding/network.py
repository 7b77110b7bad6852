"""A pair of small neural networks, which learn the dependence that tuning curves leave."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from neurospec.information.decoding.noise import Blend, Match
from neurospec.information.decoding.tuning import Group

HIDDEN, FEATURES = 64, 16
BATCH, RATE, DECAY = 128, 4e-3, 0.1
FEWEST_STEPS_A_ROUND, MOST_ROUNDS, PATIENCE = 50, 40, 4
LEAST_GAIN = 0.001


class Network:
    """Two hidden layers of rectifiers, trained by AdamW. It predicts with a running mean of its weights."""

    def __init__(self, group: Group, rng: np.random.Generator) -> None:
        inputs = np.column_stack([(group.values.clip(-4, 4) + group.scores) / 2, group.polar[:, -1]])
        self.inputs = (inputs if group.classes is None else np.hstack([inputs, group.classes])).astype(np.float32)
        sizes = self.inputs.shape[1], HIDDEN, HIDDEN, FEATURES
        self.shapes = [(before + 1, after) for before, after in pairwise(sizes)]  # the last row is the bias
        gains = 1.0, 1.0, 0.2
        drawn = [rng.normal(0, gain / shape[0] ** 0.5, shape) for gain, shape in zip(gains, self.shapes, strict=True)]
        self.weights = np.concatenate(drawn, axis=None).astype(np.float32)
        self.averaged = self.weights.copy()
        self.gradient, self.momentum, self.power = np.zeros((3, len(self.weights)), np.float32)
        self.layers, self.slopes = self._split(self.weights), self._split(self.gradient)
        self.steps = 0

    def activities(self, rows: NDArray | slice, weights: NDArray | None = None) -> list[NDArray]:
        """Of every layer, from the inputs to the features."""
        *hidden, last = self.layers if weights is None else self._split(weights)
        found = [self.inputs[rows]]
        for layer in hidden:
            found.append(np.maximum(found[-1] @ layer[:-1] + layer[-1], 0))
        return [*found, found[-1] @ last[:-1] + last[-1]]

    def descend(self, activities: list[NDArray], error: NDArray) -> None:
        """One step, given the slope of the loss by the features."""
        for depth in reversed(range(len(self.layers))):
            self.slopes[depth][:-1], self.slopes[depth][-1] = activities[depth].T @ error, error.sum(axis=0)
            if depth:
                error = (error @ self.layers[depth][:-1].T) * (activities[depth] > 0)
        self.steps += 1
        self.gradient += 1e-12  # Keeps the moments of a silent unit from the slow subnormal numbers.
        self.momentum += 0.1 * (self.gradient - self.momentum)
        self.power += max(0.01, 1 / self.steps) * (self.gradient**2 - self.power)
        self.weights -= RATE * (self.momentum / (np.sqrt(self.power) + 1e-7) + DECAY * self.weights)
        self.averaged += 0.03 * (self.weights - self.averaged)

    def _split(self, weights: NDArray) -> list[NDArray]:
        parts = np.split(weights, np.cumsum([rows * columns for rows, columns in self.shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]


def learn_remainder(
    stimuli: Group,
    responses: Group,
    known: Blend,
    rows: NDArray,
    merit: Callable[[Match], float],
    rng: np.random.Generator,
) -> Match:
    """What to add to `known`, learned on `rows` for as long as its `merit` on other rows rises."""
    from scipy.special import softmax

    networks = Network(stimuli, rng), Network(responses, rng)
    best = Match(*np.zeros((2, len(stimuli.values), 1), np.float32))
    most, idle, size = merit(best), 0, min(BATCH, len(rows))
    for _ in range(MOST_ROUNDS):
        for _ in range(max(FEWEST_STEPS_A_ROUND, len(rows) // size)):
            batch = rng.choice(rows, size, replace=False)
            left, right = (network.activities(batch) for network in networks)
            scores = known.among(batch) + right[-1] @ left[-1].T
            error = softmax(np.maximum(scores - scores.max(axis=1, keepdims=True), -30), axis=1)
            error.flat[:: size + 1] -= 1
            networks[0].descend(left, error.T @ right[-1])
            networks[1].descend(right, error @ left[-1])
        learned = Match(*(network.activities(slice(None), network.averaged)[-1] for network in networks))
        gain = merit(learned) - most
        idle = 0 if gain > LEAST_GAIN else idle + 1
        if gain > 0:
            best, most = learned, most + gain
        if idle == PATIENCE:
            break
    return best
