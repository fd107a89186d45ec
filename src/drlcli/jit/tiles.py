"""The kernel of a matrix product, which sums a tile of the result in registers."""

from typing import NamedTuple

import torch

from drlcli.jit.ir import Function
from drlcli.jit.views import Shape


def tile_width(lanes: int, dtype: torch.dtype) -> int:
    vectors = 4 if lanes == 16 else 2  # AVX-512 has twice the registers
    return vectors * lanes * 4 // dtype.itemsize


class ProductKernel(NamedTuple):
    dtype: torch.dtype
    """Of the factors."""
    sizes: Shape
    """Batch, rows, columns, and the terms of each sum."""
    strides: tuple[Shape, ...]
    """Of the result and the two factors."""

    def emit(self, code: Function, lanes: int) -> None:
        batch, rows, columns, _ = self.sizes
        pointers = [code.operand(index) for index in range(3)]
        for matrix, _ in code.blocks(batch, 1):
            for column, width in code.blocks(columns, tile_width(lanes, self.dtype)):
                tall = width * self.dtype.itemsize <= lanes * (8 if lanes == 16 else 4)
                for row, height in code.blocks(rows, 8 if tall else 4):
                    corners = (matrix, row, column), (matrix, row, "0"), (matrix, "0", column)
                    out, a, b = (
                        code.advanced(pointer, self.dtype, zip(corner, strides, strict=True))
                        for pointer, corner, strides in zip(
                            pointers, corners, self.strides, strict=True
                        )
                    )
                    self._tile(
                        code, (out, a, b), height, _vectors(width, lanes * 4 // self.dtype.itemsize)
                    )

    def _tile(
        self, code: Function, corners: tuple[str, ...], height: int, vectors: list[tuple[int, int]]
    ) -> None:
        (out, a, b), dtype, (of_out, of_a, of_b) = corners, self.dtype, self.strides

        def at(pointer: str, *steps: tuple[int | str, int]) -> str:
            return code.advanced(pointer, dtype, [(str(index), step) for index, step in steps])

        paired = dtype == torch.int32
        sums = {
            (row, start): code.variable(
                code.literal("0.0", torch.float32 if paired else dtype, width)
            )
            for row in range(height)
            for start, width in vectors
        }
        for term, _ in code.blocks(self.sizes[3], 1):
            column, line = at(a, (term, of_a[2])), at(b, (term, of_b[1]))
            left = [code.load(at(column, (row, of_a[1])), dtype, 1, 0) for row in range(height)]
            right = {
                start: code.load(at(line, (start, 1)), dtype, width, 1) for start, width in vectors
            }
            for (row, start), total in sums.items():
                factors = [left[row], right[start], code.get(total)]
                code.set(
                    total,
                    code.dot_pairs(*factors) if paired else code.apply("fmuladd", dtype, factors),
                )
        for (row, start), total in sums.items():
            code.store(at(out, (row, of_out[1]), (start, of_out[2])), code.get(total), of_out[2])


def _vectors(width: int, lanes: int) -> list[tuple[int, int]]:
    """The start and the width of each vector in a row. The last overlaps, so as to be whole."""
    lanes = min(lanes, width)
    return [(min(start, width - lanes), lanes) for start in range(0, width, lanes)]
