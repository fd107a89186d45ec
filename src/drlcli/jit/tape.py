"""Launching kernels one after another, without returning to Python.

A tape is data: 64-bit words that hold every address. One small function plays any tape.
"""

import ctypes
import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import UntypedStorage

from drlcli.jit.expressions import FAILURES
from drlcli.jit.native import Processor
from drlcli.jit.planning import Launch, Repeat
from drlcli.jit.views import Buffer, View

_PLAYER = """
%Tape = type { i64, ptr, ptr, ptr, ptr, ptr }  ; failed, first row, end, and OpenMP's functions
%Row = type { ptr, ptr, i64, ptr }             ; kernel, operands, parts in its launch, tape

define internal void @share(ptr %first) nounwind {
start:
  %head = load %Row, ptr %first
  %parts = extractvalue %Row %head, 2
  %tape = extractvalue %Row %head, 3
  %header = load %Tape, ptr %tape
  %get_thread = extractvalue %Tape %header, 4
  %get_threads = extractvalue %Tape %header, 5
  %thread = call i32 %get_thread()
  %threads = call i32 %get_threads()
  %own = zext i32 %thread to i64
  %step = zext i32 %threads to i64
  br label %test
test:
  %part = phi i64 [%own, %start], [%next, %run]
  %more = icmp ult i64 %part, %parts
  br i1 %more, label %run, label %done
run:
  %at = getelementptr %Row, ptr %first, i64 %part
  %row = load %Row, ptr %at
  %kernel = extractvalue %Row %row, 0
  %operands = extractvalue %Row %row, 1
  call void %kernel(ptr %operands, ptr %tape)
  %next = add i64 %part, %step
  br label %test
done:
  ret void
}

define i64 @play(ptr %tape, i64 %times) nounwind {
start:
  store i64 0, ptr %tape
  %header = load %Tape, ptr %tape
  %first = extractvalue %Tape %header, 1
  %end = extractvalue %Tape %header, 2
  %parallel = extractvalue %Tape %header, 3
  br label %rewind
rewind:
  %left = phi i64 [%times, %start], [%fewer, %next]
  %fewer = sub i64 %left, 1
  %again = icmp sgt i64 %left, 0
  br i1 %again, label %next, label %done
next:
  %at = phi ptr [%first, %rewind], [%after, %check]
  %over = icmp eq ptr %at, %end
  br i1 %over, label %rewind, label %launch
launch:
  %row = load %Row, ptr %at
  %parts = extractvalue %Row %row, 2
  %after = getelementptr %Row, ptr %at, i64 %parts
  %single = icmp eq i64 %parts, 1
  br i1 %single, label %alone, label %together
alone:
  %kernel = extractvalue %Row %row, 0
  %operands = extractvalue %Row %row, 1
  call void %kernel(ptr %operands, ptr %tape)
  br label %check
together:
  call void %parallel(ptr @share, ptr %at, i32 0, i32 0)
  br label %check
check:
  %failed = load i64, ptr %tape
  %fine = icmp eq i64 %failed, 0
  br i1 %fine, label %next, label %done
done:
  %status = load i64, ptr %tape
  ret i64 %status
}

%Repeat = type { ptr, i64, ptr, ptr, i64 }     ; tape, times, its operands, their advances, count

define internal void @advance(%Repeat %repeat, i64 %turns) nounwind {
start:
  %operands = extractvalue %Repeat %repeat, 2
  %advances = extractvalue %Repeat %repeat, 3
  %count = extractvalue %Repeat %repeat, 4
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %move]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %move, label %done
move:
  %operand = getelementptr i64, ptr %operands, i64 %index
  %advance = getelementptr i64, ptr %advances, i64 %index
  %address = load i64, ptr %operand
  %bytes = load i64, ptr %advance
  %distance = mul i64 %bytes, %turns
  %moved = add i64 %address, %distance
  store i64 %moved, ptr %operand
  %next = add i64 %index, 1
  br label %test
done:
  ret void
}

define void @repeat(ptr %words, ptr %outer) nounwind {
start:
  %repeat = load %Repeat, ptr %words
  %tape = extractvalue %Repeat %repeat, 0
  %times = extractvalue %Repeat %repeat, 1
  br label %turn
turn:
  %before = phi i64 [0, %start], [%turns, %turn]
  %status = call i64 @play(ptr %tape, i64 1)
  call void @advance(%Repeat %repeat, i64 1)
  %turns = add i64 %before, 1
  %more = icmp slt i64 %turns, %times
  %fine = icmp eq i64 %status, 0
  %again = and i1 %more, %fine
  br i1 %again, label %turn, label %done
done:
  %back = sub i64 0, %turns
  call void @advance(%Repeat %repeat, i64 %back)
  store i64 %status, ptr %outer
  ret void
}
"""
_HEADER_WORDS, _ROW_WORDS, _WORD = 6, 4, 8

Player = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
"""`play(tape, times)` returns 0, or one of `FAILURES` as soon as a kernel meets it."""


@functools.cache
def _player_and_repeater(processor: Processor) -> list[int]:
    return processor.load(_PLAYER, ["play", "repeat"])


@functools.cache
def _openmp() -> list[int]:
    """Torch's own threads. A second pool would fight them for the cores."""
    library = ctypes.CDLL(torch._C.__file__)
    names = "GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads"
    if not all(hasattr(library, name) for name in names):
        return [0] * len(names)
    return [ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names]


def usable_threads() -> int:
    return torch.get_num_threads() if all(_openmp()) else 1


class Tape:
    """Native code, such as a numba kernel, can run it too: `play(address, times)`."""

    def __init__(
        self, steps: Sequence[Launch | Repeat], processor: Processor, arena: UntypedStorage
    ) -> None:
        self._arena = arena  # the temporaries, which must last for as long as anyone has the tape
        self.player, repeater = _player_and_repeater(processor)
        """The address of `play`."""
        self.play = Player(self.player)
        self._loops: list[tuple[Tape, np.ndarray]] = []
        rows: list[tuple[int, Sequence[View | int], int]] = []
        for step in steps:
            if isinstance(step, Repeat):
                rows.append((repeater, self._loop(step, processor), 1))
            else:
                kernels = processor.addresses(part.kernel for part in step)
                rows += [(k, p.operands, len(step)) for k, p in zip(kernels, step, strict=True)]

        start = _HEADER_WORDS + _ROW_WORDS * len(rows)
        words = self._words = np.zeros(start + sum(len(each) for _, each, _ in rows), np.int64)
        self.address, self.operands = words.ctypes.data, words[start:]
        table, end = [0, self._word(_HEADER_WORDS), self._word(start), *_openmp()], start
        slots: defaultdict[Buffer, list[tuple[np.ndarray, int, int]]] = defaultdict(list)
        for kernel, operands, parts in rows:
            table += [kernel, self._word(end), parts, self.address]
            for operand in operands:
                if isinstance(operand, View):
                    slots[operand.buffer].append((words, end, operand.start))
                else:
                    words[end] = operand
                end += 1
        words[:start] = table
        for inner, _ in self._loops:
            for buffer, more in inner.slots.items():
                slots[buffer] += more
        self.slots: dict[Buffer, list[tuple[np.ndarray, int, int]]] = dict(slots)
        """For each buffer, the words that point into it, and to which of its bytes."""

    def _loop(self, repeat: Repeat, processor: Processor) -> list[int]:
        """The operands with which `repeat` plays a tape of its own."""
        tape = Tape(repeat.launches, processor, self._arena)
        advances = np.array(repeat.advances, np.int64)
        self._loops.append((tape, advances))
        addresses = tape.operands.ctypes.data, advances.ctypes.data
        return [tape.address, repeat.times, *addresses, len(advances)]

    def _word(self, index: int) -> int:
        return int(self.address + _WORD * index)

    def point(self, buffer: Buffer, address: int) -> None:
        for words, index, start in self.slots[buffer]:
            words[index] = address + start

    def __call__(self, times: int = 1) -> None:
        raise_if_failed(self.play(self.address, times))


def raise_if_failed(status: int) -> None:
    """`status` is what a `Player` returned."""
    if status:
        kind, message = FAILURES[status]
        raise kind(f"{message}. Run with compile=false to see which")
