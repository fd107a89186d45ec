"""Recording the tensor operations of a function, as the graph to compile and as its cache key.

The key is the maths itself, so no edit to any code, a user's included, can meet a stale build, and
no change that leaves the maths alone builds anew. Unlike torch's tracers, this imports no compiler,
which would take longer than a short run.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_UNREPEATABLE = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.nondeterministic_seeded,
}


def _follows_values(op: Any, args: Any) -> bool:
    """Whether what it does next time may be other than a recording of this time."""
    if op is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return not _UNREPEATABLE.isdisjoint(op.tags)


class _Exports(TorchFunctionMode):
    """Notices values that leave torch, which they do by no operation."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__):
            self._recording.obstacle = f"it uses Tensor.{func.__name__}"
        return func(*args, **kwargs or {})


class Recording(TorchDispatchMode):
    """`graph(*inputs)` does what `function()` does: it changes its inputs, and returns nothing.

    The inputs are the blocks of memory that the function touched but did not make. They are put
    back as they were, so making a recording has no effect.
    """

    def __init__(self, function: Callable[[], None]) -> None:
        super().__init__()
        self.graph = fx.Graph()
        self.inputs: list[Tensor] = []
        self.obstacle: str | None = None
        self._before: list[Tensor] = []
        self._nodes: dict[int, tuple[fx.Node, Tensor]] = {}  # the tensor keeps its id taken
        self._blocks: dict[int, fx.Node] = {}
        self._first, self._last = self.graph.placeholder("first"), self.graph.output(())
        with torch.random.fork_rng(devices=[]), _Exports(self), self:
            function()
        self.graph.erase_node(self._first)
        self.undo()
        self._nodes.clear()

    def undo(self) -> None:
        for block, before in zip(self.inputs, self._before, strict=True):
            block.copy_(before)

    def fingerprint(self) -> str:
        return f"{[(block.dtype, len(block)) for block in self.inputs]}{self.graph}"

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _follows_values(op, args):
            self.obstacle = f"it uses {op.name()}"
        node = self._call(op, *map_aggregate((args, kwargs), self._node))
        # Only the shapes matter here, so other ranks are not troubled.
        result = args[0].clone() if op.namespace == "_c10d_functional" else op(*args, **kwargs)
        if isinstance(result, Tensor):
            self._nodes[id(result)] = node, result
        elif isinstance(result, list | tuple):
            for index, item in enumerate(result):
                if isinstance(item, Tensor):
                    self._nodes[id(item)] = self._call(operator.getitem, (node, index)), item
        return result

    def _call(self, op: Any, args: Any, kwargs: Any = None) -> fx.Node:
        with self.graph.inserting_before(self._last):
            return self.graph.call_function(op, args, kwargs)

    def _node(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if id(value) not in self._nodes:
            self._nodes[id(value)] = self._view_of_input(value), value
        return self._nodes[id(value)][0]

    def _view_of_input(self, tensor: Tensor) -> fx.Node:
        # Parameters share memory with the flat tensor that the optimiser changes. The compiler
        # must see that, so both become views of one input.
        storage = tensor.untyped_storage()
        if storage._cdata not in self._blocks:
            block = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(storage)
            self.inputs.append(block)
            self._before.append(block.clone())
            with self.graph.inserting_before(self._first):
                self._blocks[storage._cdata] = self.graph.placeholder(f"block{len(self.inputs)}")
        whole, start = self._blocks[storage._cdata], tensor.storage_offset()
        if not tensor.is_contiguous():
            return self._call(
                aten.as_strided.default, (whole, [*tensor.shape], tensor.stride(), start)
            )
        piece = self._call(aten.slice.Tensor, (whole, 0, start, start + tensor.numel()))
        return self._call(aten.view.default, (piece, [*tensor.shape]))
