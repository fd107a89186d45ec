"""The kernel of a fused loop: pointwise arithmetic, reductions, gathers and scatters."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from drlcli.jit.expressions import Expr, constant
from drlcli.jit.fusion import Loop, in_loop
from drlcli.jit.ir import Function, Value
from drlcli.jit.statements import FOLDS
from drlcli.jit.views import Buffer, Shape, View

_MEMORY = "load", "gather", "store", "scatter", "fold"


class Instruction(NamedTuple):
    op: str
    dtype: torch.dtype
    args: tuple[int, ...] = ()
    """Earlier instructions."""
    detail: Any = None
    operand: int | None = None


class Dim(NamedTuple):
    size: int
    strides: Shape
    """Of each operand."""
    folded: bool


class Body:
    """A loop's statements as one list of instructions, in which nothing is worked out twice."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.views: dict[View, int] = {}
        self.instructions: list[Instruction] = []
        self._known: dict[Instruction, int] = {}
        self._written: dict[View, int] = {}
        self._effects: list[tuple[str, View, tuple[int, ...], str | None]] = []
        for shape, out, value, fold, offset in loop.statements:
            seen: dict[Expr, int] = {}
            target, result = in_loop(out, shape), self._add(value, shape, seen)
            if offset:
                args = result, self._add(offset, shape, seen)
                self._effects.append(("scatter", target, args, None))
            elif fold:
                self._effects.append(("fold", target, (result,), fold))
            else:
                self._written[target] = result
        self._effects += [("store", out, (result,), None) for out, result in self._written.items()]

    def _add(self, expr: Expr, shape: Shape, seen: dict[Expr, int]) -> int:
        if expr in seen:
            return seen[expr]
        view = expr.view and in_loop(expr.view, shape)
        if expr.op == "load" and view in self._written:
            return self._written[view]
        args = tuple([self._add(each, shape, seen) for each in expr.args])
        operand = self.views.setdefault(view, len(self.views)) if view else None
        instruction = Instruction(expr.op, expr.dtype, args, expr.detail, operand)
        if instruction not in self._known:
            self._known[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        seen[expr] = self._known[instruction]
        return seen[expr]

    def reads(self) -> set[Buffer]:
        """What comes from memory, and not from an earlier statement of this loop."""
        return {view.buffer for view in self.views}

    def kernel(self, is_wanted: Callable[[Buffer], bool]) -> tuple[LoopKernel, list[View]]:
        """With the views that it steps through. Results that are not wanted stay in registers."""
        views, instructions = dict(self.views), list(self.instructions)
        for op, out, args, fold in self._effects:
            if is_wanted(out.buffer):
                operand = views.setdefault(out, len(views))
                instructions.append(Instruction(op, out.dtype, args, fold, operand))
        folded = self.loop.folded or [False] * len(self.loop.shape)
        dims = [
            Dim(size, tuple(view.strides[at] for view in views), folded[at])
            for at, size in enumerate(self.loop.shape)
        ]
        if not self.loop.scatters:
            dims.sort(key=lambda dim: (dim.folded, -sum(dim.strides)))
        dims = _merged(dims) or [Dim(1, (0,) * len(views), False)]
        return LoopKernel(tuple(dims), tuple(instructions)), list(views)


def _merged(dims: list[Dim]) -> list[Dim]:
    merged: list[Dim] = []
    for dim in dims:
        continued = Dim(0, tuple(dim.size * stride for stride in dim.strides), dim.folded)
        if merged and merged[-1]._replace(size=0) == continued:
            dim = dim._replace(size=dim.size * merged.pop().size)
        merged.append(dim)
    return merged


class LoopKernel(NamedTuple):
    dims: tuple[Dim, ...]
    """From the outermost in, with the folded ones last."""
    instructions: tuple[Instruction, ...]
    across: int = 0
    """The dimension along which the lanes of a vector lie."""

    def has(self, op: str) -> bool:
        return any(each.op == op for each in self.instructions)

    def vectorized(self, lanes: int) -> LoopKernel:
        inner_first = reversed(range(len(self.dims)))
        return self._replace(across=min(inner_first, key=lambda at: self._cycles(at, lanes)))

    def emit(self, code: Function, lanes: int) -> None:
        if self.has("scatter"):
            _Emitter(self, code, len(self.dims) - 1, 1).emit()
        else:
            _Emitter(self, code, self.across, min(lanes, self.dims[self.across].size)).emit()

    def _cycles(self, across: int, lanes: int) -> float:
        """Roughly, for one element, if the lanes of a vector lie along that dimension."""
        dim = self.dims[across]
        width, vectors = min(dim.size, lanes), math.ceil(dim.size / lanes)
        terms = math.prod(each.size for each in self.dims if each.folded)
        cycles = 0.0
        for each in self.instructions:
            if each.op in _MEMORY and each.operand is not None:
                cycles += 1 if dim.strides[each.operand] <= 1 else 2 * width
            cycles += 0.4
            if each.op == "fold" and dim.folded:
                cycles += 2 * math.log2(width) * dim.size / (terms * vectors)
        return cycles * vectors / dim.size


class _Emitter:
    def __init__(self, kernel: LoopKernel, code: Function, across: int, lanes: int) -> None:
        self._kernel, self._code, self._across, self._lanes = kernel, code, across, lanes
        self._strides = kernel.dims[across].strides
        self._pointers = [code.operand(index) for index in range(len(self._strides))]
        self._starts: dict[int, str] = {}
        self._status = code.variable(code.literal("0", torch.int64))

    def emit(self) -> None:
        code, (dims, instructions, _) = self._code, self._kernel
        order = sorted(range(len(dims)), key=lambda at: at == self._across)
        outer, inner = ([at for at in order if dims[at].folded == side] for side in (False, True))
        folds = [each for each in instructions if each.op == "fold"]
        for kept in self._nest(outer, self._lanes):
            totals = [code.variable(self._identity(each, kept)) for each in folds]
            for width in self._nest(inner, kept):
                values = self._body(width)
                for fold, total in zip(folds, totals, strict=True):
                    term = self._padded(fold, code.widened(values[fold.args[0]], width), kept)
                    code.set(total, self._combined(fold, code.get(total), term))
            for fold, total in zip(folds, totals, strict=True):
                result = code.get(total)
                result = self._across_lanes(fold, result) if self._across in inner else result
                code.store(self._address(fold, outer), result, self._stride(fold))
        if self._kernel.has("check"):
            code.report(self._status)

    def _nest(self, dims: list[int], width: int) -> Iterator[int]:
        """Writes the loops over `dims`. Yields the width of the vectors in each innermost body."""
        if not dims:
            yield width
            return
        at, *rest = dims
        step = self._lanes if at == self._across else 1
        for start, length in self._code.blocks(self._kernel.dims[at].size, step):
            self._starts[at] = start
            yield from self._nest(rest, length if at == self._across else width)

    def _steps(self, each: Instruction, dims: Any = None) -> list[tuple[str, int]]:
        assert each.operand is not None
        chosen = self._starts if dims is None else dims
        return [(self._starts[at], self._kernel.dims[at].strides[each.operand]) for at in chosen]

    def _address(self, each: Instruction, dims: list[int] | None = None) -> str:
        assert each.operand is not None
        return self._code.advanced(
            self._pointers[each.operand], each.dtype, self._steps(each, dims)
        )

    def _stride(self, each: Instruction) -> int:
        assert each.operand is not None
        return self._strides[each.operand]

    def _body(self, width: int) -> dict[int, Value]:
        code = self._code
        values: dict[int, Value] = {}
        for at, each in enumerate(self._kernel.instructions):
            args = [values[index] for index in each.args]
            match each.op:
                case "constant":
                    values[at] = code.literal(each.detail, each.dtype)
                case "position":
                    values[at] = code.position(self._steps(each), width, self._stride(each))
                case "check":
                    size, failure = each.detail
                    values[at] = code.checked(args[0], size, failure, self._status)
                case "load" | "gather":
                    source = self._address(each)
                    values[at] = code.load(source, each.dtype, width, self._stride(each), *args)
                case "store" | "scatter":
                    value = code.widened(args[0], width)
                    code.store(self._address(each), value, self._stride(each), *args[1:])
                case "fold":
                    pass
                case _:
                    values[at] = code.apply(each.op, each.dtype, args)
        return values

    def _identity(self, fold: Instruction, width: int) -> Value:
        start = constant(FOLDS[fold.detail].start(fold.dtype), fold.dtype)
        return self._code.literal(start.detail, fold.dtype, width)

    def _combined(self, fold: Instruction, a: Value, b: Value) -> Value:
        x, y = Expr("given", fold.dtype), Expr("given", fold.dtype)
        return self._code.evaluate(FOLDS[fold.detail].combine(x, y), {x: a, y: b})

    def _padded(self, fold: Instruction, value: Value, width: int) -> Value:
        if value.width == width:
            return value
        lanes = [min(lane, value.width) for lane in range(width)]
        return self._code.shuffled(lanes, value, self._identity(fold, value.width))

    def _across_lanes(self, fold: Instruction, value: Value) -> Value:
        while value.width > 1:
            half = 1 << (value.width - 1).bit_length() - 1
            halves = itertools.batched(range(2 * half), half, strict=True)
            value = self._padded(fold, value, 2 * half)
            value = self._combined(fold, *(self._code.shuffled(lanes, value) for lanes in halves))
        return value
