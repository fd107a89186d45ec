"""A recording, ready to run: tapes of native kernels, with calls to torch between them."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from drlcli.jit import planning
from drlcli.jit.native import Processor, host
from drlcli.jit.recording import Call, leaves, with_leaves
from drlcli.jit.tape import Tape, usable_threads
from drlcli.jit.views import Buffer, View


class Program:
    def __init__(self, calls: list[Call], processor: Processor | None = None) -> None:
        processor = processor or host()
        self.plan = planning.plan(calls, processor.target, usable_threads())
        self._places, size = planning.lay_out(self.plan)
        self._arena = torch.zeros(size, dtype=torch.uint8).untyped_storage()
        self._results: dict[Buffer, tuple[View, Tensor]] = {}
        """What torch has allocated in this run, for as long as it is needed."""
        native = (planning.parts_of(step) for step in self.plan if not isinstance(step, Call))
        processor.addresses(part.kernel for parts in native for part in parts)  # in one build

        stretches: list[Tape | Call] = []
        for by_torch, steps in itertools.groupby(self.plan, lambda step: isinstance(step, Call)):
            group: list[Any] = list(steps)
            stretches += group if by_torch else [Tape(group, processor, self._arena)]
        self._tapes = [each for each in stretches if isinstance(each, Tape)]
        for tape in self._tapes:
            for buffer in tape.slots:
                if home := self._home(buffer):
                    tape.point(buffer, home[0].data_ptr() + home[1])
        self.tape = self._tapes[0] if len(stretches) == len(self._tapes) == 1 else None
        """The whole program, if it needs no torch."""

        last_use = {
            buffer: at
            for at, each in enumerate(stretches)
            for buffer in (each.slots if isinstance(each, Tape) else planning.buffers_of(each))
            if not self._home(buffer)
        }
        self._steps: list[tuple[Callable[[], None], list[Buffer]]] = [
            (each if isinstance(each, Tape) else self._by_torch(each), []) for each in stretches
        ]
        for buffer, at in last_use.items():
            self._steps[at][1].append(buffer)

    def __call__(self, times: int = 1) -> None:
        if self.tape:
            self.tape(times)
            return
        for _ in range(times):
            for run, finished in self._steps:
                run()
                for buffer in finished:
                    del self._results[buffer]

    def _home(self, buffer: Buffer) -> tuple[UntypedStorage, int] | None:
        """Where a buffer lies, unless torch allocates it anew at each run."""
        if buffer.storage is not None:
            return buffer.storage, 0
        return (self._arena, self._places[buffer]) if buffer in self._places else None

    def _tensor(self, view: View) -> Tensor | View:
        home = self._home(view.buffer)
        return view.tensor(*home) if home else view

    def _result(self, view: View) -> Tensor:
        whole, tensor = self._results[view.buffer]
        return tensor if view == whole else view.tensor(tensor.untyped_storage())

    def _by_torch(self, call: Call) -> Callable[[], None]:
        arguments = with_leaves(View, self._tensor, (call.args, call.kwargs))
        fixed = not any(leaves(View, arguments))
        made = [
            (at, call.outputs[at], [tape for tape in self._tapes if buffer in tape.slots])
            for buffer, at in planning.made_by_torch(call).items()
        ]

        def run() -> None:
            args, kwargs = arguments if fixed else with_leaves(View, self._result, arguments)
            with torch.set_grad_enabled(call.with_grad):
                result = call.op(*args, **kwargs)
            tensors = [result] if isinstance(result, Tensor) else list(leaves(Tensor, result))
            for at, view, tapes in made:
                tensor = _laid_out(tensors[at], view, call)
                self._results[view.buffer] = view, tensor
                for tape in tapes:
                    tape.point(view.buffer, tensor.data_ptr() - view.start)

        return run


def _laid_out(tensor: Tensor, view: View, call: Call) -> Tensor:
    """Kernels count on a result's lying in memory as it did when it was recorded."""
    if tensor.shape != view.shape or tensor.dtype != view.dtype:
        raise RuntimeError(f"{call.op.name()} changed its result's shape. Run with compile=false")
    if tensor.stride() == view.strides and tensor.storage_offset() == view.offset:
        return tensor
    return view.tensor(UntypedStorage(view.buffer.nbytes)).copy_(tensor)
