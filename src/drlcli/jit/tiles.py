"""The kernel of a matrix product, which sums a tile of the result in registers."""

import itertools
from typing import NamedTuple

import torch

from drlcli.jit.ir import Function, Value
from drlcli.jit.views import Shape

type Corners = tuple[str, ...]
"""Where a tile begins in the result and in the two factors."""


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
    by_dots: bool

    def emit(self, code: Function, lanes: int) -> None:
        batch, rows, columns, _ = self.sizes
        pointers = [code.operand(index) for index in range(3)]
        if self.by_dots:  # as many sums as a vector has lanes
            write, tallest = self._dots, min(rows, lanes // 4)
            widest = lanes // tallest
        else:
            write, widest = self._outer_products, tile_width(lanes, self.dtype)
        for matrix, _ in code.blocks(batch, 1):
            for column, width in code.blocks(columns, widest):
                if not self.by_dots:
                    tallest = 8 if 2 * width <= widest else 4
                for row, height in code.blocks(rows, tallest):
                    starts = (matrix, row, column), (matrix, row, "0"), (matrix, "0", column)
                    corners = tuple(
                        self._at(code, pointer, *zip(start, steps, strict=True))
                        for pointer, start, steps in zip(
                            pointers, starts, self.strides, strict=True
                        )
                    )
                    write(code, corners, height, width, lanes * 4 // self.dtype.itemsize)

    def _at(self, code: Function, pointer: str, *steps: tuple[int | str, int]) -> str:
        return code.advanced(pointer, self.dtype, [(str(index), step) for index, step in steps])

    def _outer_products(
        self, code: Function, corners: Corners, height: int, width: int, lanes: int
    ) -> None:
        """The lanes of a vector lie along a row of the result."""
        (out, a, b), dtype, (of_out, of_a, of_b) = corners, self.dtype, self.strides
        lanes, paired = min(lanes, width), dtype == torch.int32
        starts = [min(at, width - lanes) for at in range(0, width, lanes)]  # the last may overlap
        zero = code.literal("0.0", torch.float32 if paired else dtype, lanes)
        sums = {place: code.variable(zero) for place in itertools.product(range(height), starts)}
        for term, _ in code.blocks(self.sizes[3], 1):
            column, line = self._at(code, a, (term, of_a[2])), self._at(code, b, (term, of_b[1]))
            left = [self._load(code, column, row, of_a[1], 1) for row in range(height)]
            right = {start: self._load(code, line, start, 1, lanes) for start in starts}
            for (row, start), total in sums.items():
                self._accumulate(code, left[row], right[start], total)
        for (row, start), total in sums.items():
            place = self._at(code, out, (row, of_out[1]), (start, of_out[2]))
            code.store(place, code.get(total), of_out[2])

    def _dots(self, code: Function, corners: Corners, height: int, width: int, lanes: int) -> None:
        """The lanes of a vector lie along the terms of a sum."""
        (out, a, b), (of_out, of_a, of_b) = corners, self.strides
        zero = code.literal("0.0", self.dtype, lanes)
        places = itertools.product(range(height), range(width))
        sums = {place: code.variable(zero) for place in places}
        for term, _ in code.blocks(self.sizes[3], lanes):
            rows, columns = self._at(code, a, (term, 1)), self._at(code, b, (term, 1))
            left = [self._load(code, rows, row, of_a[1], lanes) for row in range(height)]
            right = [self._load(code, columns, at, of_b[2], lanes) for at in range(width)]
            for (row, column), total in sums.items():
                self._accumulate(code, left[row], right[column], total)
        totals = _sums_of_lanes(code, [code.get(total) for total in sums.values()])
        for row in range(height):
            line = code.shuffled(range(row * width, (row + 1) * width), totals)
            code.store(self._at(code, out, (row, of_out[1])), line, of_out[2])

    def _load(self, code: Function, pointer: str, index: int, stride: int, width: int) -> Value:
        return code.load(self._at(code, pointer, (index, stride)), self.dtype, width, 1)

    def _accumulate(self, code: Function, a: Value, b: Value, total: Value) -> None:
        if self.dtype == torch.int32:
            code.set(total, code.dot_pairs(a, b, code.get(total)))
        else:
            code.set(total, code.apply("fmuladd", self.dtype, [a, b, code.get(total)]))


def _sums_of_lanes(code: Function, vectors: list[Value]) -> Value:
    """One vector, whose lane i is the sum of the lanes of `vectors[i]`."""
    lanes, dtype = vectors[0].width, vectors[0].dtype
    halves = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
    for _ in range(lanes.bit_length() - 1):
        vectors = [
            code.apply("add", dtype, [code.shuffled(half, pair[0], pair[-1]) for half in halves])
            for pair in itertools.batched(vectors, 2, strict=False)
        ]
    return vectors[0]
