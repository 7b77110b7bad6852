"""Several fields that act on each other only unit by unit, which is one small matrix at each unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurospec.errors import SingularError
from neurospec.operators.algebra import Blocks, Diagonal, Operator

SINGULAR = 1e-13  # the reciprocal condition number below which a determinant is rounding noise


@dataclass(frozen=True)
class UnitInverse:
    """`log_det` and `sign` are those of the matrix that was inverted, for each sample."""

    inverse: Blocks
    log_det: np.ndarray
    sign: np.ndarray


def is_square_by_unit(blocks: Blocks) -> bool:
    rows, columns = (sorted(space.shape for space in stack.spaces) for stack in (blocks.rows, blocks.columns))
    return rows == columns


def slopes_of(operator: Operator) -> np.ndarray:
    """The diagonal of an operator that has nothing else."""
    return operator.apply(np.broadcast_to(np.float32(1), (1, *operator.source.shape)))


def invert_by_unit(blocks: Blocks, adjustable: Sequence[np.ndarray] | None = None) -> UnitInverse:
    """Where a unit's matrix is singular, it is first changed so that it is not.

    `adjustable` says, for each row of blocks, at which units that row may be changed. By default all may.
    """
    rows, columns = blocks.rows.spaces, blocks.columns.spaces
    entries: list[list[Operator | None]] = [[None] * len(rows) for _ in columns]
    log_det, sign = np.zeros(1), np.ones(1)
    for shape in dict.fromkeys(space.shape for space in rows):
        down, across = ([k for k, space in enumerate(spaces) if space.shape == shape] for spaces in (rows, columns))
        parts = [blocks.entries[i][j] for i in down for j in across]
        slopes = np.broadcast_arrays(*(slopes_of(part) if part else np.zeros((1, *shape)) for part in parts))
        matrices = np.stack(slopes, axis=-1, dtype=float).reshape(-1, *shape, len(down), len(down))
        inverses, signs, logs = _inverted(matrices)
        if not signs.all():
            change = np.eye(len(down)) + 0.1 * np.random.default_rng(0).random((len(down), len(down)))
            is_free = True if adjustable is None else np.stack([adjustable[i] for i in down], axis=-1)
            matrices += change * ((signs == 0)[..., None] & is_free)[..., None]
            inverses, signs, logs = _inverted(matrices)
        if not signs.all():
            raise SingularError("a unit does not respond, so its Jacobian is singular")
        log_det, sign = log_det + logs.sum(axis=(1, 2)), sign * signs.prod(axis=(1, 2))
        for a, j in enumerate(across):
            for b, i in enumerate(down):
                if (values := inverses[..., a, b]).any():
                    entries[j][i] = Diagonal(np.ascontiguousarray(values), rows[i], columns[j])
    return UnitInverse(Blocks(entries, blocks.columns, blocks.rows), log_det, sign)


def _inverted(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inverses, signs and log-determinants. The sign is 0 where rounding the entries could cancel the determinant."""
    signs, logs = np.linalg.slogdet(matrices)
    inverses = np.linalg.inv(np.where(signs[..., None, None] == 0, np.eye(matrices.shape[-1]), matrices))
    sensitivity = np.abs(matrices * inverses.swapaxes(-1, -2)).sum(axis=(-1, -2))
    return inverses, signs * (sensitivity * SINGULAR < 1), logs
