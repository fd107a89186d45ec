"""Matrix products: choosing a way for each.

BLAS spends as long on packing a 64-wide layer as on multiplying it, so only large ones go to torch.
"""

import math

import torch

from drlcli.jit.expressions import FLOATS, computed_as, load, value
from drlcli.jit.rules.arguments import Rules, require
from drlcli.jit.statements import Block, Product
from drlcli.jit.tiles import tile_width
from drlcli.jit.views import View

_TOO_LARGE = 2**20
"""Elements of the smaller factor. From here on it leaves the cache, which BLAS plans for."""
_MOST_BFLOAT16S = 2**18
_CYCLES_TO_MOVE, _CYCLES_TO_SUM_LANES = 2, 4
"""For one element that is out of order; for the lanes of one vector."""


def _multiply(block: Block, out: View, a: View, b: View) -> None:
    if len(out.shape) == 2:
        out, a, b = out.unsqueeze(0), a.unsqueeze(0), b.unsqueeze(0)
    require(a.numel and b.numel)
    if a.dtype == torch.bfloat16:
        _multiply_pairs(block, out, a, b)
        return
    (_, rows, inner), columns = a.shape, b.shape[2]
    require(out.dtype in FLOATS and inner * min(rows, columns) < _TOO_LARGE)
    upright, flipped = Product(out, a, b), Product(out.transposed, b.transposed, a.transposed)
    tiled = min(upright, flipped, key=lambda factors: _tiled_cycles(factors, block.lanes))
    if _tiled_cycles(tiled, block.lanes) <= _dotted_cycles(upright, block.lanes):
        block.statements.append(_tiled(block, tiled.out, tiled.a, tiled.b))
        return
    left, right = _ordered(block, a), _ordered(block, b.transposed)
    if _fills_vectors(a, block.lanes):
        block.statements.append(Product(out, left, right.transposed, by_dots=True))
    else:
        terms = load(left.unsqueeze(2)) * load(right.unsqueeze(1))
        block.assign(out.unsqueeze(3), block.reduce("sum", terms, (*out.shape, inner), [3]))


def _multiply_pairs(block: Block, out: View, a: View, b: View) -> None:
    (_, rows, inner), columns = a.shape, b.shape[2]
    require(block.dots_bfloat16 and inner % 2 == 0 and columns % block.lanes == 0)
    require(rows >= block.lanes and inner * columns <= _MOST_BFLOAT16S)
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


def _multiply_and_add(
    block: Block, out: View, bias: View, a: View, b: View, beta: float, alpha: float
) -> None:
    require(alpha and beta)  # torch ignores a term whose factor is 0, even if it is NaN
    product = View.temporary(out.shape, computed_as(out.dtype))
    _multiply(block, product, a, b)
    block.assign(out, load(product) * alpha + value(bias) * beta)


def _is_ordered(matrices: View) -> bool:
    return matrices.strides[-1] == 1 or matrices.shape[-1] == 1


def _cycles_to_order(matrices: View) -> float:
    in_blocks = matrices.dtype.itemsize == 4 and not any(size % 16 for size in matrices.shape[1:])
    return _cycles_to_scatter(matrices) / (8 if in_blocks and matrices.strides[1] == 1 else 1)


def _cycles_to_scatter(matrices: View) -> int:
    return 0 if _is_ordered(matrices) else _CYCLES_TO_MOVE * math.prod(matrices.shape[1:])


def _ordered(block: Block, matrices: View) -> View:
    return matrices if _is_ordered(matrices) else _packed(block, matrices)


def _packed(block: Block, matrices: View) -> View:
    return block.assign(View.temporary(matrices.shape, matrices.dtype), load(matrices))


def _tiled_cycles(product: Product, lanes: int) -> float:
    out, a, b, _ = product
    products = math.prod(a.shape[1:]) * math.ceil(b.shape[2] / lanes)
    return products / 2 + _cycles_to_order(b) + _cycles_to_scatter(out)


def _fills_vectors(a: View, lanes: int) -> bool:
    return a.dtype == torch.float32 and a.shape[2] % lanes == 0


def _dotted_cycles(product: Product, lanes: int) -> float:
    """If the lanes of a vector lie along the terms of each sum."""
    out, a, b, _ = product
    vectors = math.ceil(a.shape[2] / lanes)
    a_sum = 0.7 * vectors + 1.5 if _fills_vectors(a, lanes) else vectors + _CYCLES_TO_SUM_LANES
    return math.prod(out.shape[1:]) * a_sum + _cycles_to_order(a) + _cycles_to_order(b.transposed)


def _tiled(block: Block, out: View, a: View, b: View) -> Product:
    (batch, rows, columns), width = out.shape, tile_width(block.lanes, out.dtype)
    if batch > 1 or columns % width or columns <= 2 * width or rows < 32:
        return Product(out, a, _ordered(block, b))

    # The rows of a wide matrix compete for a few sets of the cache, so it is cut into panels.
    def panels(matrix: View) -> View:
        step = matrix.strides[2]
        return matrix.with_dims([(columns // width, width * step), matrix.dims[1], (width, step)])

    return Product(
        panels(out), a.expand((columns // width, *a.shape[1:])), _packed(block, panels(b))
    )


def _multiply_vector(block: Block, out: View, matrix: View, vector: View) -> None:
    _multiply(block, out.unsqueeze(1), matrix, vector.unsqueeze(1))


def _dot(block: Block, out: View, a: View, b: View) -> None:
    _multiply(block, out.expand((1, 1)), a.unsqueeze(0), b.unsqueeze(1))


RULES: Rules = {
    "mm.default": _multiply,
    "bmm.default": _multiply,
    "addmm.default": _multiply_and_add,
    "baddbmm.default": _multiply_and_add,
    "mv": _multiply_vector,
    "dot": _dot,
}
