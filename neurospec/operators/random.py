"""Random numbers that are a function of a key and a counter, so that no batch, thread or backend can change them.

The generator is Threefry-2×32 with 20 rounds (Salmon, Moraes, Dror & Shaw, 2011). NumPy's generators keep a
hidden state, which a pure solver cannot hold for each of its samples.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from neurospec.operators.arrays import Array, Arrays

ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
PARITY = np.uint32(0x1BD11BDA)
EXACT_BELOW = 1e7  # above this rate, a count's normal approximation with its skew is as good as its distribution


class Key(NamedTuple):
    """Two arrays of 32-bit words."""

    high: Array
    low: Array

    @classmethod
    def of(cls, text: str) -> "Key":
        return cls(*np.frombuffer(hashlib.sha256(text.encode()).digest()[:8], "<u4").reshape(2, 1))

    def at(self, first: Array, second: Array) -> "Key":
        """Two random words for a counter of two words. They can serve as a key in their turn."""
        keys = self.high, self.low, self.high ^ self.low ^ PARITY
        high, low = first + keys[0], second + keys[1]
        for group in range(1, 6):
            for bits in ROTATIONS[1 - group % 2]:
                high = high + low
                low = ((low << np.uint32(bits)) | (low >> np.uint32(32 - bits))) ^ high
            high, low = high + keys[group % 3], low + (keys[(group + 1) % 3] + np.uint32(group))
        return Key(high, low)

    def named(self, text: str) -> "Key":
        """The key of another stream."""
        other = Key.of(text)
        return Key(self.high ^ other.high, self.low ^ other.low)


def normals_and_signs(arrays: Arrays, key: Key, turn: Array, size: int) -> tuple[Array, Array]:
    """Standard normal values, and values of ±1, each (sample, size). The key and the turn have one word a sample."""
    xp, pairs = arrays.xp, np.arange((size + 1) // 2, dtype=np.uint32)
    words = Key(key.high[:, None], key.low[:, None]).at(turn.astype(np.uint32)[:, None], pairs)
    first, second = ((word.astype(arrays.dtype) + 0.5) * 2.0**-32 for word in words)
    radius, angle = xp.sqrt(-2 * xp.log(first)), 2 * np.pi * second  # Box and Muller's transform
    normals = xp.concatenate([radius * xp.cos(angle), radius * xp.sin(angle)], axis=1)
    bits = xp.concatenate([word & np.uint32(1) for word in words], axis=1)
    return normals[:, :size], 2 * bits[:, :size].astype(arrays.dtype) - 1


def poisson(rate: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The Poisson count at the quantile of a standard normal value. It is NaN for a negative rate."""
    from scipy.special import ndtr, pdtr

    dtype, shape = np.result_type(rate, normal), np.broadcast_shapes(np.shape(rate), np.shape(normal))
    rate, normal = (np.broadcast_to(values, shape).astype(float).ravel() for values in (rate, normal))
    with np.errstate(invalid="ignore"):
        spread = np.sqrt(rate)
        counts = np.floor(np.maximum(rate + spread * normal + np.minimum(spread, 1) * (normal**2 + 2) / 6, 0))
    quantile = ndtr(normal)
    low = high = np.flatnonzero((rate > 0) & (rate < EXACT_BELOW))
    while len(low := low[pdtr(counts[low], rate[low]) < quantile[low]]):
        counts[low] += 1
    while len(high := high[pdtr(counts[high] - 1, rate[high]) >= quantile[high]]):  # NaN below a count of 0
        counts[high] -= 1
    return counts.reshape(shape).astype(dtype)
