"""Telling a value that is only rounding error from a small one that is real.

A uniform patch has a contrast of about 1e-16, not 0, and |contrast|^0.6 then has a huge slope in place of an infinite
one. So each value is computed twice, the second time with its rounding errors exaggerated. A value that this
changes by much more than its own size has no digits of its own, and counts as 0 where that matters.

A pair holds both versions, along a first axis of length 2.
"""

from functools import lru_cache

import numpy as np

from neurospec.compiler.kinks import SWITCHES
from neurospec.compiler.tape import Tape, perform

EXAGGERATED = 1024 * np.finfo(float).eps
SWAMPED = 32  # a value is rounding error if it changes by this many times its size
# For each operation that is singular at 0, the operand at which it is.
SINGULAR_OPERANDS = {"divide": 1, "power": 0, "sqrt": 0, "log": 0, "log2": 0, "log10": 0}


def exact_pair(values: np.ndarray) -> np.ndarray:
    return np.broadcast_to(values, (2, *values.shape))


def rounded_pair(pair: np.ndarray, seed: int) -> np.ndarray:
    """With one more rounding error, which is the same for every sample."""
    return pair * _errors(pair.shape[-2:], seed % 16)


@lru_cache(maxsize=64)
def _errors(shape: tuple[int, ...], seed: int) -> np.ndarray:
    sizes = np.random.default_rng(seed).uniform(-1, 1, (1, *shape))
    return np.stack([np.ones_like(sizes), 1 + EXAGGERATED * (sizes + np.sign(sizes))])


def without_rounding(pair: np.ndarray) -> np.ndarray:
    """The pair with 0 for each value that is only rounding error."""
    is_noise = SWAMPED * np.abs(pair[0]) < np.abs(pair[1] - pair[0])
    return np.where(is_noise, 0, pair) if is_noise.any() else pair


def run_in_pairs(tape: Tape, pairs: list[np.ndarray]) -> list[np.ndarray]:
    values = {slot: exact_pair(constant) for slot, constant in tape.constants.items()}
    values |= zip(tape.arguments, pairs, strict=True)
    for slot, step in tape.steps.items():
        operation, operands = step.operation, [values[operand] for operand in step.operands]
        if not isinstance(operation, str):
            operands = [rounded_pair(operand, slot) for operand in operands]
        elif operation == "add":  # only a sum can cancel, and only what was computed has been rounded
            operands = [rounded_pair(values[k], k) if k in tape.steps else values[k] for k in step.operands]
        elif operation in SINGULAR_OPERANDS:
            operands[SINGULAR_OPERANDS[operation]] = without_rounding(operands[SINGULAR_OPERANDS[operation]])
        if operation in SWITCHES:  # both versions take the same branch
            values[slot] = exact_pair(perform(np, operation, [operand[0] for operand in operands]))
        else:
            values[slot] = perform(np, operation, operands)
        for spent in tape.last_uses[slot]:
            del values[spent]
    return [values[slot] for slot in tape.outputs]
