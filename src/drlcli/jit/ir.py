"""Writing one function of LLVM IR, as text. Every value is a vector, of any width from 1 up."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

from drlcli.jit.expressions import FLOATS, LIBM, Expr

_SCALARS = {torch.float32: "float", torch.float64: "double", torch.bool: "i1"}
_INTRINSICS = {"sqrt", "fabs", "fmuladd", "floor", "ceil", "trunc", "roundeven", *LIBM}
_UNSIGNED = torch.uint8, torch.bool


class Value(NamedTuple):
    name: str
    dtype: torch.dtype
    width: int
    """A value of width 1 stands for the same in every lane."""

    @property
    def type(self) -> str:
        return f"<{self.width} x {Function.scalar(self.dtype)}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class Function:
    """`void (ptr operands, ptr failed)`: an array of addresses, and where to put a failure."""

    def __init__(self) -> None:
        self.declarations: set[str] = set()
        self._variables: list[str] = []
        self._lines: list[str] = []

    def text(self, name: str) -> str:
        head = f"define void @{name}(ptr %operands, ptr %failed) #0 {{"
        return "\n".join([head, *self._variables, *self._lines, "ret void", "}"])

    @staticmethod
    def scalar(dtype: torch.dtype) -> str:
        return _SCALARS.get(dtype) or f"i{8 * dtype.itemsize}"

    def _let(self, instruction: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def _intrinsic(self, result: str, name: str, *arguments: tuple[str, str]) -> str:
        types = ", ".join(kind.removesuffix(" align 1") for kind, _ in arguments)
        self.declarations.add(f"declare {result} @llvm.{name}({types})")
        return f"call {result} @llvm.{name}({', '.join(' '.join(each) for each in arguments)})"

    # Control

    def blocks(self, size: int, step: int) -> Iterator[tuple[str, int]]:
        """Writes a loop round what the caller writes meanwhile, and then the remainder.

        Yields the start of a block, as a name or a number, and its length.
        """
        whole = size - size % step
        if whole == step:
            yield "0", step
        elif whole:
            loop = f"loop{len(self._lines)}"
            self._variables.append(f"%{loop}.at = alloca i64")
            self._lines += [f"store i64 0, ptr %{loop}.at", f"br label %{loop}", f"{loop}:"]
            start = self._let(f"load i64, ptr %{loop}.at")
            yield start, step
            after = self._let(f"add nuw nsw i64 {start}, {step}")
            done = self._let(f"icmp eq i64 {after}, {whole}")
            self._lines.append(f"store i64 {after}, ptr %{loop}.at")
            self._lines += [f"br i1 {done}, label %{loop}.end, label %{loop}", f"{loop}.end:"]
        if size > whole:
            yield str(whole), size - whole

    def variable(self, first: Value) -> Value:
        variable = first._replace(name=f"%variable{len(self._variables)}")
        self._variables.append(f"{variable.name} = alloca {first.type}")
        self.set(variable, first)
        return variable

    def get(self, variable: Value) -> Value:
        return variable._replace(name=self._let(f"load {variable.type}, ptr {variable.name}"))

    def set(self, variable: Value, value: Value) -> None:
        self._lines.append(f"store {self.widened(value, variable.width)}, ptr {variable.name}")

    def checked(self, index: Value, size: int, failure: int, status: Value) -> Value:
        """`index`, with 0 for what is out of range. The variable `status` is then `failure`."""
        bad = self._let(f"icmp uge {index}, splat (i64 {size})")
        flags = Value(bad, torch.bool, index.width)
        some = self._let(f"bitcast {flags} to i{index.width}")
        some = self._let(f"icmp ne i{index.width} {some}, 0")
        choices = self.literal(str(failure), status.dtype), self.get(status)
        self.set(
            status,
            self.apply("select", status.dtype, [self._from_scalar(some, torch.bool), *choices]),
        )
        return self.apply("select", index.dtype, [flags, self.literal("0", index.dtype), index])

    def report(self, status: Value) -> None:
        failure = self._to_scalar(self.get(status))
        failed = self._let(f"icmp ne i64 {failure}, 0")
        self._lines += [f"br i1 {failed}, label %fail, label %pass", "fail:"]
        self._lines += [f"store i64 {failure}, ptr %failed", "br label %pass", "pass:"]

    # Memory

    def operand(self, index: int) -> str:
        slot = self._let(f"getelementptr ptr, ptr %operands, i64 {index}")
        return self._let(f"load ptr, ptr {slot}")

    def advanced(self, pointer: str, dtype: torch.dtype, steps: Iterable[tuple[str, int]]) -> str:
        """`steps` are pairs of an index and its stride."""
        for index, stride in steps:
            if stride and index != "0":
                element = f"[{stride * dtype.itemsize} x i8]"
                pointer = self._let(f"getelementptr inbounds {element}, ptr {pointer}, i64 {index}")
        return pointer

    def position(self, steps: Iterable[tuple[str, int]], width: int, stride: int) -> Value:
        total = "0"
        for index, step in steps:
            total = self._let(f"add i64 {total}, {self._let(f'mul i64 {index}, {step}')}")
        first = self._from_scalar(total, torch.int64)
        return self.apply("add", torch.int64, [first, _ramp(width, stride)]) if stride else first

    def load(
        self, pointer: str, dtype: torch.dtype, width: int, stride: int, offset: Value | None = None
    ) -> Value:
        """`width` elements that lie `stride` apart, each moved on by its `offset`."""
        if dtype == torch.bool:
            byte = self.load(pointer, torch.uint8, width, stride, offset)
            return self.apply("ne", dtype, [byte, self.literal("0", byte.dtype)])
        if offset and offset.width == 1:
            pointer, offset = self.advanced(pointer, dtype, [(self._to_scalar(offset), 1)]), None
        value = Value("", dtype, width if stride or offset else 1)
        if value.width == 1 or (stride == 1 and not offset):
            return value._replace(name=self._let(f"load {value.type}, ptr {pointer}, align 1"))
        offsets = _ramp(width, stride)
        offsets = self.apply("add", torch.int64, [offsets, offset]) if offset else offsets
        call = self._intrinsic(
            value.type,
            f"masked.gather.{_suffix(value)}.v{width}p0",
            self._pointers(pointer, dtype, offsets),
            (f"<{width} x i1>", "splat (i1 1)"),
            (value.type, "poison"),
        )
        return value._replace(name=self._let(call))

    def store(self, pointer: str, value: Value, stride: int, offset: Value | None = None) -> None:
        if value.dtype == torch.bool:
            value = self.apply("convert", torch.uint8, [value])
        if offset:
            pointer = self.advanced(pointer, value.dtype, [(self._to_scalar(offset), 1)])
        if value.width == 1 or stride == 1:
            self._lines.append(f"store {value}, ptr {pointer}, align 1")
            return
        for lane in range(value.width):  # as quick as a processor's own scatter
            element = self._let(f"extractelement {value}, i32 {lane}")
            to = self.advanced(pointer, value.dtype, [(str(lane), stride)])
            self._lines.append(f"store {self.scalar(value.dtype)} {element}, ptr {to}, align 1")

    def _pointers(self, pointer: str, dtype: torch.dtype, offsets: Value) -> tuple[str, str]:
        pointers = self._let(f"getelementptr {self.scalar(dtype)}, ptr {pointer}, {offsets}")
        return f"<{offsets.width} x ptr> align 1", pointers

    # Lanes

    def literal(self, text: str, dtype: torch.dtype, width: int = 1) -> Value:
        return Value(f"splat ({self.scalar(dtype)} {text})", dtype, width)

    def _from_scalar(self, name: str, dtype: torch.dtype) -> Value:
        kind = self.scalar(dtype)
        return Value(
            self._let(f"insertelement <1 x {kind}> poison, {kind} {name}, i32 0"), dtype, 1
        )

    def _to_scalar(self, value: Value) -> str:
        assert value.width == 1
        return self._let(f"extractelement {value}, i32 0")

    def shuffled(self, lanes: Sequence[int], a: Value, b: Value | None = None) -> Value:
        """The chosen lanes of `a`, and of `b` after it."""
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        name = self._let(f"shufflevector {a}, {b or a._replace(name='poison')}, {mask}")
        return Value(name, a.dtype, len(lanes))

    def widened(self, value: Value, width: int) -> Value:
        if value.width == width or value.name.startswith("splat"):
            return value._replace(width=width)
        assert value.width == 1
        return self.shuffled([0] * width, value)

    # Arithmetic

    def dot_pairs(self, a: Value, b: Value, total: Value) -> Value:
        """`total` plus, in each of 16 lanes, the products of the two bfloat16s that it holds."""
        kind = "<32 x bfloat>"
        pairs = [
            (kind, self._let(f"bitcast {self.widened(each, 16)} to {kind}")) for each in (a, b)
        ]
        name = "x86.avx512bf16.dpbf16ps.512"
        call = self._intrinsic(total.type, name, (total.type, total.name), *pairs)
        return total._replace(name=self._let(call))

    def evaluate(self, expr: Expr, given: dict[Expr, Value]) -> Value:
        if expr in given:
            return given[expr]
        if expr.op == "constant":
            return self.literal(expr.detail, expr.dtype)
        return self.apply(expr.op, expr.dtype, [self.evaluate(each, given) for each in expr.args])

    def apply(self, op: str, dtype: torch.dtype, arguments: Sequence[Value]) -> Value:
        result = Value("", dtype, max(each.width for each in arguments))
        a, *others = arguments = [self.widened(each, result.width) for each in arguments]
        real, sign = a.dtype in FLOATS, "u" if a.dtype in _UNSIGNED else "s"
        if op in _INTRINSICS:
            pairs = ((each.type, each.name) for each in arguments)
            text = self._intrinsic(a.type, f"{op}.{_suffix(a)}", *pairs)
        elif op == "select":
            text = f"select {a}, {others[0]}, {others[1]}"
        elif op in ("lt", "le", "eq", "ne"):
            if real:  # of the four, only ≠ holds for NaN
                test = f"fcmp {'u' if op == 'ne' else 'o'}{op}"
            else:
                test = f"icmp {sign if op in ('lt', 'le') else ''}{op}"
            text = f"{test} {a}, {others[0].name}"
        elif op == "convert":
            text = f"{_conversion(a.dtype, dtype)} {a} to {result.type}"
            if real and dtype not in FLOATS:  # out of range it is some number, and not poison
                text = f"freeze {result.type} {self._let(text)}"
        elif op == "bitcast":
            text = f"bitcast {a} to {result.type}"
        else:
            prefix = "f" if real else sign if op in ("div", "rem") else ""
            text = f"{prefix}{op} {a.type} {', '.join(each.name for each in arguments)}"
        return result._replace(name=self._let(text))


def _ramp(width: int, stride: int) -> Value:
    return Value(f"<{', '.join(f'i64 {i * stride}' for i in range(width))}>", torch.int64, width)


def _suffix(value: Value) -> str:
    return f"v{value.width}{'f' if value.dtype in FLOATS else 'i'}{8 * value.dtype.itemsize}"


def _conversion(source: torch.dtype, target: torch.dtype) -> str:
    grows = source == torch.bool or target.itemsize > source.itemsize
    if source in FLOATS:
        return "fptosi" if target not in FLOATS else "fpext" if grows else "fptrunc"
    if target in FLOATS:
        return "uitofp" if source in _UNSIGNED else "sitofp"
    if grows:
        return "zext" if source in _UNSIGNED else "sext"
    return "bitcast" if target.itemsize == source.itemsize else "trunc"
