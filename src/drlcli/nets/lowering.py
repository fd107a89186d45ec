"""Rewriting a recorded graph into the form that Inductor makes the fastest code of.

Small matrix products are written out as sums, which Inductor vectorises for the processor at hand.
BLAS spends as long on packing such matrices as on multiplying them.
"""

import torch
from torch import Tensor, fx

aten = torch.ops.aten

OPTIONS = {
    "cpp.use_decompose_tanh": True,  # by exp, which is several times as fast
    "cpp.enable_floating_point_contract_flag": "fast",  # fused multiply-add
    "cpp.vec_isa_ok": True,  # trying the compiler out takes 8 s, and torch needs a new one anyway
    "aot_inductor.enable_line_tables": False,
    "memory_planning": True,  # a few blocks of memory for all the temporaries
    "pattern_matcher": False,  # slow, and has no pattern for these graphs
}
_TILE = 8
"""Rows whose sums stay in registers together."""
_LARGEST_TILED = 256 * 256


def lower(graph: fx.Graph) -> fx.GraphModule:
    for node in graph.nodes:
        if not node.kwargs:
            node.target = _REPLACEMENTS.get(node.target, node.target)
    return fx.GraphModule(torch.nn.Module(), graph)


def _product(a: Tensor, b: Tensor) -> Tensor:
    (rows, inner), columns = a.shape, b.shape[1]
    thinnest = min(rows, inner, columns)
    if a.dtype != torch.float32 or not thinnest:
        return a @ b
    if inner == thinnest <= _TILE:
        b = _stored(b)
        return sum((a[:, k, None] * b[k] for k in range(1, inner)), a[:, :1] * b[0])
    a = _stored(a) if a.stride(1) == 1 else _stored(a.t()).t()
    if columns == thinnest <= _TILE:
        return torch.stack([(a * column).sum(1) for column in _stored(b.t())], 1)
    tile = min(rows, _TILE)
    if rows % tile or inner * columns > _LARGEST_TILED:
        return a @ b
    tiles, b = a.unflatten(0, (-1, tile)), _stored(b)
    return torch.stack([(tiles[:, i, :, None] * b).sum(1) for i in range(tile)], 1).flatten(0, 1)


def _affine(bias: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return _product(a, b) + bias


def _stored(matrix: Tensor) -> Tensor:
    """Row by row in memory. Inductor would otherwise work each entry out anew at every use."""
    from torch._inductor.inductor_prims import force_stride_order

    stored: Tensor = force_stride_order(matrix, (matrix.shape[1], 1))
    return stored


_REPLACEMENTS: dict[object, fx.node.Target] = {
    aten.mm.default: _product,
    aten.addmm.default: _affine,
}
