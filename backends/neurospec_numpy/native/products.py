"""A constant matrix times columns of vectors, in tiles whose sums stay in registers."""

import numpy as np

from neurospec_numpy.native.instructions import Function, scalar_type
from neurospec_numpy.native.program import Product

PARAMETERS = (
    "ptr noalias %weights, ptr noalias %panels, ptr noalias %columns, ptr %source, ptr %result, "
    "i64 %panel_count, i64 %tile_count, i64 %source_stride, i64 %result_stride"
)
REGISTER_BYTES = 32
TILES = {1: ((4, 3), (5, 2), (3, 3), (2, 4), (1, 8), (8, 1)), 2: ((6, 1), (2, 2), (1, 4))}  # by registers a vector
BUSY_SUMS = 8  # fewer sums than this in a tile leave the multipliers waiting


class Tiling:
    """A panel is `height` rows of the matrix, without their zeros at either end. A tile is `breadth` columns.

    The last panel overlaps the one before it, and the last tile repeats a column, so there are no remainders.
    """

    def __init__(self, product: Product, width: int) -> None:
        matrix, count = product.matrix, len(product.source_columns)
        registers = -(-width // REGISTER_BYTES)

        def cost(tile: tuple[int, int]) -> float:
            return (
                -(-len(matrix) // tile[0]) * -(-count // tile[1]) * (max(tile[0] * tile[1] * registers, BUSY_SUMS) + 1)
            )

        self.height, self.breadth = min((tile for tile in TILES[registers] if tile[0] <= len(matrix)), key=cost)
        blocks, panels, used = [], [], 0
        for top in np.minimum(np.arange(0, len(matrix), self.height), len(matrix) - self.height):
            rows = matrix[top : top + self.height]
            filled = np.flatnonzero(rows.any(axis=0))
            first, stop = (filled[0], filled[-1] + 1) if len(filled) else (0, 1)
            blocks.append(rows[:, first:stop].T.ravel())
            source, result = (access.strides[0] * width for access in (*product.operands, product.result))
            panels.append((used, stop - first, first * source, top * result))
            used += blocks[-1].nbytes
        self.weights, self.panels = np.concatenate(blocks), np.array(panels, np.int64)
        order = np.minimum(np.arange(-(-count // self.breadth) * self.breadth), count - 1).reshape(-1, self.breadth)
        self.columns = width * np.hstack([product.source_columns[order], product.result_columns[order]]).astype(
            np.int64
        )


def tiles(code: Function, dtype: np.dtype, height: int, breadth: int) -> Function:
    """The function that runs any `Tiling` of this shape."""
    vector, kind = code.vector(dtype), scalar_type(dtype)

    def numbers(table: str, row: str, count: int) -> list[str]:
        start = code.at(table, code.times(row, 8 * count))
        return [code.do(f"load i64, ptr {code.at(start, 8 * k)}") for k in range(count)]

    with code.counting("%tile_count") as tile, code.counting("%panel_count") as panel:
        columns = numbers("%columns", tile, 2 * breadth)
        weights, depth, first, top = numbers("%panels", panel, 4)
        sums = [[code.variable(vector, "zeroinitializer") for _ in range(breadth)] for _ in range(height)]
        with code.counting(depth) as k:
            layer = code.at(code.at("%source", first), code.times(k, "%source_stride"))
            values = [code.do(f"load {vector}, ptr {code.at(layer, column)}") for column in columns[:breadth]]
            row = code.at(code.at("%weights", weights), code.times(k, height * dtype.itemsize))
            for i in range(height):
                weight = code.splat(kind, code.do(f"load {kind}, ptr {code.at(row, i * dtype.itemsize)}"))
                for value, total in zip(values, sums[i], strict=True):
                    more = code.intrinsic(
                        "llvm.fmuladd", dtype, [weight, value, code.do(f"load {vector}, ptr {total}")]
                    )
                    code.lines.append(f"store {vector} {more}, ptr {total}")
        place = code.at("%result", top)
        for row_of_sums in sums:
            for total, column in zip(row_of_sums, columns[breadth:], strict=True):
                code.lines.append(
                    f"store {vector} {code.do(f'load {vector}, ptr {total}')}, ptr {code.at(place, column)}"
                )
            place = code.at(place, "%result_stride")
    return code
