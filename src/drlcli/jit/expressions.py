"""The arithmetic of one element. Each operation here is one instruction of LLVM's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from drlcli.jit.views import View

FLOATS = torch.float32, torch.float64
INTEGERS = torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8
DTYPES = *FLOATS, *INTEGERS, torch.bool, torch.bfloat16
"""bfloat16 is only stored. As in torch, its arithmetic is float32's, rounded at the end."""
LIBM = {"exp", "exp2", "log", "log2", "log10", "pow", "sin", "cos"}
"""Operations for which LLVM calls C's maths library."""
BAD_INDEX, BAD_ARGUMENT = 1, 2
FAILURES = {
    BAD_INDEX: (IndexError, "an index is out of range"),
    BAD_ARGUMENT: (RuntimeError, "a check of arguments, as in torch.distributions, failed"),
}
"""By the status with which a kernel stops the program."""

type Operand = Expr | float


class Unsupported(Exception):
    """A rule does not cover this case, so torch will run the operation."""


@dataclass(eq=False, slots=True)
class Expr:
    op: str
    dtype: torch.dtype
    args: tuple[Expr, ...] = ()
    detail: Any = None
    view: View | None = None

    def __add__(self, other: Operand) -> Expr:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return self if other == 1 else apply("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Operand) -> Expr:
        return on_floats("div", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return on_floats("div", other, self)

    def __neg__(self) -> Expr:
        return apply("neg", self) if self.dtype in FLOATS else 0 - self

    def __abs__(self) -> Expr:
        return apply("fabs", self) if self.dtype in FLOATS else where(self < 0, -self, self)

    def __and__(self, other: Operand) -> Expr:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Expr:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Expr:
        return apply("xor", self, other)

    def __invert__(self) -> Expr:
        return self ^ {torch.bool: 1, torch.uint8: 255}.get(self.dtype, -1)

    def __lshift__(self, bits: int) -> Expr:
        return apply("shl", self, bits)

    def __rshift__(self, bits: int) -> Expr:
        return apply("ashr", self, bits)

    def __lt__(self, other: Operand) -> Expr:
        return _compare("lt", self, other)

    def __le__(self, other: Operand) -> Expr:
        return _compare("le", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return _compare("lt", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return _compare("le", other, self)

    def eq(self, other: Operand) -> Expr:
        return _compare("eq", self, other)

    def ne(self, other: Operand) -> Expr:
        return _compare("ne", self, other)

    def isnan(self) -> Expr:
        return self.ne(self)

    def bits_as(self, dtype: torch.dtype) -> Expr:
        return Expr("bitcast", dtype, (self,))

    def to(self, dtype: torch.dtype) -> Expr:
        if dtype == self.dtype:
            return self
        if self.dtype == torch.bfloat16:
            return (
                (self.bits_as(torch.int16).to(torch.int32) << 16).bits_as(torch.float32).to(dtype)
            )
        if dtype == torch.bfloat16:  # to the nearest, and ties to even
            single = self.to(torch.float32)
            bits = single.bits_as(torch.int32)
            rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
            return where(single.isnan(), 0x7FC0, rounded).to(torch.int16).bits_as(dtype)
        if dtype == torch.bool:
            return self.ne(0)
        if self.dtype in FLOATS and dtype.itemsize < 4:  # so that it wraps round, as in torch
            return self.to(torch.int64).to(dtype)
        return Expr("convert", dtype, (self,))


def nodes(*roots: Expr | None) -> Iterator[Expr]:
    seen, waiting = set(), [root for root in roots if root]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += node.args
            yield node


def computed_as(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype == torch.bfloat16 else dtype


def load(view: View) -> Expr:
    return Expr("load", view.dtype, view=view)


def value(view: View) -> Expr:
    """Loaded, and ready for arithmetic."""
    return load(view).to(computed_as(view.dtype))


def position(view: View) -> Expr:
    """The offset that each element of `view` has. No memory is read."""
    return Expr("position", torch.int64, view=view)


def checked(index: Expr, size: int) -> Expr:
    """An index outside [0, size) stops the program, before any memory is touched through it."""
    return Expr("check", torch.int64, (index.to(torch.int64),), (size, BAD_INDEX))


def ensured(condition: Expr) -> Expr:
    """Stops the program if `condition` is false."""
    return Expr(
        "check", torch.int64, ((~condition.to(torch.bool)).to(torch.int64),), (1, BAD_ARGUMENT)
    )


def gather(view: View, offset: Expr) -> Expr:
    """The element that lies `offset` elements after each of `view`'s."""
    return Expr("gather", view.dtype, (offset,), view=view)


def constant(number: Operand, dtype: torch.dtype) -> Expr:
    if isinstance(number, Expr):
        assert number.dtype == dtype, f"{number.dtype} meets {dtype}"
        return number
    if not isinstance(number, int | float):
        raise Unsupported
    if dtype == torch.bfloat16:
        return constant(number, torch.float32).to(dtype)
    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            exact = np.float64(np.float32(number) if dtype == torch.float32 else number)
        return Expr("constant", dtype, detail=f"0x{exact.view(np.uint64):016X}")
    if dtype == torch.bool:
        return Expr("constant", dtype, detail=str(int(bool(number))))
    lowest, highest = limits(dtype)
    if not lowest <= number <= highest or number != int(number):
        raise Unsupported
    return Expr("constant", dtype, detail=str(int(number)))


def limits(dtype: torch.dtype) -> tuple[float, float]:
    if dtype in INTEGERS:
        return torch.iinfo(dtype).min, torch.iinfo(dtype).max
    return (0, 1) if dtype == torch.bool else (-math.inf, math.inf)


def alike(*operands: Operand) -> tuple[Expr, ...]:
    """With each number as a constant of the others' dtype."""
    dtype = next(each.dtype for each in operands if isinstance(each, Expr))
    return tuple(constant(each, dtype) for each in operands)


def apply(op: str, *operands: Operand) -> Expr:
    args = alike(*operands)
    if args[0].dtype == torch.bool and op == "add":
        op = "or"
    return Expr(op, args[0].dtype, args)


def on_floats(op: str, *operands: Operand) -> Expr:
    result = apply(op, *operands)
    if result.dtype not in FLOATS:
        raise Unsupported
    return result


def _compare(op: str, a: Operand, b: Operand) -> Expr:
    return Expr(op, torch.bool, alike(a, b))


def where(condition: Expr, a: Operand, b: Operand) -> Expr:
    args = alike(a, b)
    return Expr("select", args[0].dtype, (condition.to(torch.bool), *args))


def maximum(a: Expr, b: Operand) -> Expr:
    """NaN if either is."""
    return where(a < b if _is_number(b) else (a < b) | alike(a, b)[1].isnan(), b, a)


def minimum(a: Expr, b: Operand) -> Expr:
    return where(a > b if _is_number(b) else (a > b) | alike(a, b)[1].isnan(), b, a)


def _is_number(operand: Operand) -> bool:
    return not isinstance(operand, Expr) and not math.isnan(operand)


def sqrt(x: Expr) -> Expr:
    return on_floats("sqrt", x)


def fma(a: Operand, b: Operand, c: Operand) -> Expr:
    """a·b + c, rounded once where the processor can."""
    return on_floats("fmuladd", a, b, c)
