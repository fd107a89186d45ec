"""Making, copying and rearranging tensors."""

from collections.abc import Callable
from typing import Any

import torch

from drlcli.jit.expressions import constant, gather, load
from drlcli.jit.rules.arguments import Rules, along, number_or_load, require
from drlcli.jit.statements import Block
from drlcli.jit.views import View


def _filled(number: float) -> Callable[..., object]:
    return lambda block, out, *_: block.assign(out, number)


def _copy(block: Block, out: View, x: View, *_: Any) -> None:
    block.assign(out, load(x))


def _arange(block: Block, out: View, *arguments: Any) -> None:
    numbers = arguments[:-4]  # then come the dtype, the layout, the device and pin_memory
    start, _, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    require(isinstance(start, int) and isinstance(step, int))
    block.assign(out, along(out.shape, [0]) * step + start)


def _cat(block: Block, out: View, parts: list[View], dim: int) -> None:
    start = 0
    for part in parts:
        if part.numel:
            block.assign(out.narrow(dim, start, part.shape[dim]), load(part))
            start += part.shape[dim]


def _stack(block: Block, out: View, parts: list[View], dim: int) -> None:
    for index, part in enumerate(parts):
        block.assign(out.select(dim % len(out.shape), index), load(part))


def _slice_backward(
    block: Block, out: View, grad: View, _: Any, dim: int, start: int, end: int, step: int
) -> None:
    chosen = range(out.shape[dim])[start:end:step]
    block.assign(out, 0)
    block.assign(out.narrow(dim, chosen.start, len(chosen), step), load(grad))


def _select_backward(block: Block, out: View, grad: View, _: Any, dim: int, index: int) -> None:
    block.assign(out, 0)
    block.assign(out.select(dim % len(out.shape), index % out.shape[dim]), load(grad))


def _repeat(block: Block, out: View, x: View, repeats: list[int]) -> None:
    x = x.expand((1,) * (len(repeats) - len(x.shape)) + x.shape)
    copies, source = [], []
    for times, (size, stride), step in zip(repeats, x.dims, out.strides, strict=True):
        copies += [(times, size * step), (size, step)]
        source += [(times, 0), (size, stride)]
    block.assign(out.with_dims(copies), load(x.with_dims(source)))


def _pad(block: Block, out: View, x: View, widths: list[int], number: float) -> None:
    """`widths` is in pairs, from the last dimension on. A negative one crops."""
    block.assign(out, number)
    for back, before in enumerate(widths[::2], start=1):
        to, start = max(before, 0), max(-before, 0)
        length = max(min(out.shape[-back] - to, x.shape[-back] - start), 0)
        out, x = out.narrow(-back, to, length), x.narrow(-back, start, length)
    block.assign(out, load(x))


def _flip(block: Block, out: View, x: View, dims: list[int]) -> None:
    require(x.numel and x.shape)
    offset = constant(0, torch.int64)
    for dim in dims:
        offset += (x.shape[dim] - 1 - along(out.shape, [dim % len(x.shape)])) * x.strides[dim]
        x = x.narrow(dim, 0, 1)
    block.assign(out, gather(x, offset))


RULES: Rules = {
    **dict.fromkeys(
        ["empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"], lambda *_: None
    ),
    **dict.fromkeys(["zero", "zeros", "zeros_like", "new_zeros"], _filled(0)),
    **dict.fromkeys(["ones", "ones_like", "new_ones"], _filled(1)),
    **dict.fromkeys(
        ["full", "full_like", "fill", "copy"],
        lambda block, out, _, source, *rest: block.assign(out, number_or_load(source)),
    ),
    "new_full": lambda block, out, _, size, number, *rest: block.assign(out, number),
    "scalar_tensor": lambda block, out, number, *_: block.assign(out, number),
    "arange": _arange,
    "clone": _copy,
    "_to_copy": _copy,
    "cat": _cat,
    "stack": _stack,
    "slice_backward": _slice_backward,
    "select_backward": _select_backward,
    "repeat": _repeat,
    "constant_pad_nd": _pad,
    "flip": _flip,
}
