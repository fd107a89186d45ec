"""Matrix products: choosing a way for each, and the kernel that sums a tile in registers.

BLAS spends as long on packing a 64-wide layer as on multiplying it, so only large ones go to torch.
"""

import math
from typing import NamedTuple

import torch

from drlcli.jit.expressions import FLOATS, Unsupported, computed_as, load, value
from drlcli.jit.ir import Function
from drlcli.jit.statements import Block, Product
from drlcli.jit.views import Shape, View

_TOO_LARGE = 2**20
"""Elements of the smaller factor. From here on it leaves the cache, which BLAS plans for."""
_MOST_BFLOAT16S = 2**18
_CYCLES_TO_MOVE, _CYCLES_TO_SUM_LANES = 2, 4
"""For one element that is out of order; for the lanes of one vector."""


def multiply(block: Block, out: View, a: View, b: View) -> None:
    if len(out.shape) == 2:
        out, a, b = out.unsqueeze(0), a.unsqueeze(0), b.unsqueeze(0)
    (batch, rows, inner), columns = a.shape, b.shape[2]
    if a.dtype == torch.bfloat16:
        return _multiply_pairs(block, out, a, b)
    large = inner * min(rows, columns) >= _TOO_LARGE
    if out.dtype not in FLOATS or large or not a.numel or not columns or not b.numel:
        raise Unsupported
    upright, flipped = Product(out, a, b), Product(out.transposed, b.transposed, a.transposed)
    tiled = min(upright, flipped, key=lambda factors: _tiled_cycles(factors, block.lanes))
    by_dots = rows * columns * (math.ceil(inner / block.lanes) + _CYCLES_TO_SUM_LANES)
    by_dots += _cycles_to_order(a) + _cycles_to_order(b.transposed)
    if by_dots < _tiled_cycles(tiled, block.lanes):
        left, right = _ordered(block, a).unsqueeze(2), _ordered(block, b.transposed).unsqueeze(1)
        shape = batch, rows, columns, inner
        block.assign(out.unsqueeze(3), block.reduce("sum", load(left) * load(right), shape, [3]))
    else:
        block.statements.append(_tiled(block, *tiled))
    return None


def _multiply_pairs(block: Block, out: View, a: View, b: View) -> None:
    inner, columns = b.shape[1:]
    fits = inner % 2 == 0 and columns % block.lanes == 0 and inner * columns <= _MOST_BFLOAT16S
    if (
        not block.dots_bfloat16
        or not fits
        or not a.numel
        or not columns
        or a.shape[1] < block.lanes
    ):
        raise Unsupported
    sums = View.temporary(out.shape, torch.float32)
    left = _pairs(block, a.transposed).transposed
    block.statements.append(_tiled(block, sums, left, _pairs(block, b)))
    block.assign(out, load(sums))


def _pairs(block: Block, matrices: View) -> View:
    """Each two rows of bfloat16s as one of int32s."""
    batch, (rows, step), columns = matrices.dims
    if step == 1 and not (matrices.offset % 2 or batch[1] % 2 or columns[1] % 2):
        dims = (batch[0], batch[1] // 2), (rows // 2, 1), (columns[0], columns[1] // 2)
        return matrices._replace(dtype=torch.int32, offset=matrices.offset // 2).with_dims(dims)
    even, odd = (
        load(matrices.narrow(1, first, rows // 2, 2)).bits_as(torch.int16).to(torch.int32)
        for first in (0, 1)
    )
    pairs = View.temporary((batch[0], rows // 2, columns[0]), torch.int32)
    return block.assign(pairs, (even & 0xFFFF) | (odd << 16))


def multiply_and_add(
    block: Block, out: View, bias: View, a: View, b: View, beta: float, alpha: float
) -> None:
    if not alpha or not beta:  # torch then ignores that term, even if it is NaN
        raise Unsupported
    product = View.temporary(out.shape, computed_as(out.dtype))
    multiply(block, product, a, b)
    block.assign(out, load(product) * alpha + value(bias) * beta)


def _is_ordered(matrices: View) -> bool:
    return matrices.strides[-1] == 1 or matrices.shape[-1] == 1


def _cycles_to_order(matrices: View) -> int:
    return 0 if _is_ordered(matrices) else _CYCLES_TO_MOVE * math.prod(matrices.shape[1:])


def _ordered(block: Block, matrices: View) -> View:
    return matrices if _is_ordered(matrices) else _packed(block, matrices)


def _packed(block: Block, matrices: View) -> View:
    return block.assign(View.temporary(matrices.shape, matrices.dtype), load(matrices))


def _tiled_cycles(product: Product, lanes: int) -> float:
    out, a, b = product
    products = math.prod(a.shape[1:]) * math.ceil(b.shape[2] / lanes)
    return products / 2 + _cycles_to_order(b) + _cycles_to_order(out)


def _tile_width(lanes: int, dtype: torch.dtype) -> int:
    vectors = 4 if lanes == 16 else 2  # AVX-512 has twice the registers
    return vectors * lanes * 4 // dtype.itemsize


def _tiled(block: Block, out: View, a: View, b: View) -> Product:
    (batch, rows, columns), width = out.shape, _tile_width(block.lanes, out.dtype)
    if batch > 1 or columns % width or columns <= 2 * width or rows < 32:
        return Product(out, a, _ordered(block, b))

    # The rows of a wide matrix compete for a few sets of the cache, so it is cut into panels.
    def panels(matrix: View) -> View:
        step = matrix.strides[2]
        return matrix.with_dims([(columns // width, width * step), matrix.dims[1], (width, step)])

    return Product(
        panels(out), a.expand((columns // width, *a.shape[1:])), _packed(block, panels(b))
    )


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
            for column, width in code.blocks(columns, _tile_width(lanes, self.dtype)):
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
