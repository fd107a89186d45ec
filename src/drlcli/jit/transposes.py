"""The kernel of a transposing copy. Shuffling a block is five times as quick as gathering it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from drlcli.jit.ir import Function
from drlcli.jit.loops import Dim, LoopKernel


class TransposeKernel(NamedTuple):
    dtype: torch.dtype
    outer: tuple[Dim, ...]
    read: Dim
    """The dimension in which the source's elements are adjacent."""
    written: Dim

    @classmethod
    def in_place_of(cls, loop: LoopKernel, lanes: int) -> TransposeKernel | None:
        """If the loop only copies whole square blocks of 32-bit elements to their transposes."""
        steps = [(each.op, each.operand) for each in loop.instructions]
        if (
            steps != [("load", 0), ("store", 1)]
            or (dtype := loop.instructions[0].dtype).itemsize != 4
        ):
            return None
        whole = [dim for dim in loop.dims if dim.size % lanes == 0]
        read, written = ([dim for dim in whole if dim.strides[side] == 1] for side in (0, 1))
        if len(read) != 1 or len(written) != 1 or read == written:
            return None
        return cls(
            dtype, tuple(dim for dim in loop.dims if dim not in read + written), *read, *written
        )

    def emit(self, code: Function, lanes: int) -> None:
        loops = [*((dim, 1) for dim in self.outer), (self.read, lanes), (self.written, lanes)]
        self._nest(code, loops, code.operand(0), code.operand(1), lanes)

    def _nest(
        self, code: Function, loops: Sequence[tuple[Dim, int]], source: str, to: str, lanes: int
    ) -> None:
        if not loops:
            self._block(code, source, to, lanes)
            return
        (dim, step), *inner = loops
        for start, _ in code.blocks(dim.size, step):
            further_source = code.advanced(source, self.dtype, [(start, dim.strides[0])])
            further_to = code.advanced(to, self.dtype, [(start, dim.strides[1])])
            self._nest(code, inner, further_source, further_to, lanes)

    def _block(self, code: Function, source: str, to: str, lanes: int) -> None:
        def row(pointer: str, index: int, stride: int) -> str:
            return code.advanced(pointer, self.dtype, [(str(index), stride)])

        starts = [row(source, index, self.written.strides[0]) for index in range(lanes)]
        rows = [code.load(start, self.dtype, lanes, 1) for start in starts]
        interleaved = [lane for first in range(lanes) for lane in (first, first + lanes)]
        halves = interleaved[:lanes], interleaved[lanes:]
        for _ in range(lanes.bit_length() - 1):
            pairs = zip(rows[: lanes // 2], rows[lanes // 2 :], strict=True)
            rows = [code.shuffled(half, *pair) for pair in pairs for half in halves]
        for index, transposed in enumerate(rows):
            code.store(row(to, index, self.read.strides[1]), transposed, 1)
