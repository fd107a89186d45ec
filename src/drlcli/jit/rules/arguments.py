"""What rules share in reading their arguments."""

import math
from collections.abc import Callable, Sequence

import torch

from drlcli.jit.expressions import (
    Expr,
    Operand,
    Unsupported,
    load,
    position,
)
from drlcli.jit.views import Shape, View

type Rules = dict[str, Callable[..., object]]
type Dims = Sequence[int] | int | None


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


def dims_of(x: View, dims: Dims) -> list[int]:
    """None, or an empty list, means all."""
    require(x.numel)
    if dims is None or dims == [] or not x.shape:
        return list(range(len(x.shape)))
    return sorted(dim % len(x.shape) for dim in ([dims] if isinstance(dims, int) else dims))


def kept(out: View, x: View, dims: list[int]) -> View:
    """The result of a reduction, as with keepdim=True."""
    if len(out.shape) < len(x.shape):
        for dim in dims:
            out = out.unsqueeze(dim)
    return out


def count(x: View, dims: list[int]) -> int:
    return math.prod(x.shape[dim] for dim in dims)


def along(shape: Shape, dims: list[int]) -> Expr:
    """Each element's index in `dims`, as if they were flattened."""
    sizes = tuple(size if dim in dims else 1 for dim, size in enumerate(shape))
    return position(View.temporary(sizes, torch.int64))


def number_or_load(source: View | float) -> Operand:
    return load(source) if isinstance(source, View) else source


def kept_shape(x: View, dims: list[int]) -> Shape:
    return tuple(1 if dim in dims else size for dim, size in enumerate(x.shape))
