"""Recording the tensor operations of one call of a function, forward and backward alike.

Unlike torch's tracers this imports no compiler, which would take longer than a short run.
"""

import functools
import gc
import itertools
import os
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.nn.functional import one_hot
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from drlcli.jit.expressions import BAD_ARGUMENT, FAILURES
from drlcli.jit.views import Buffer, View

aten = torch.ops.aten
_FOLLOWS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_UNDECLARED_VIEWS = {aten._unsafe_view, aten.unsafe_split, aten.unsafe_split_with_sizes}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_INNER_FOLDERS = tuple(f"{Path(file).parent}{os.sep}" for file in (torch.__file__, __file__))
_EXPORTS = {Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__, Tensor.__repr__}


class Call(NamedTuple):
    """`result = op(*args, **kwargs)`, with a `View` for each tensor."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    with_grad: bool = False
    """oneDNN's LSTM keeps what its backward pass needs only if gradients are on."""

    @property
    def inputs(self) -> list[View]:
        return list(leaves(View, (self.args, self.kwargs)))

    @property
    def outputs(self) -> list[View]:
        return list(leaves(View, self.result))


def leaves[Leaf](kind: type[Leaf], tree: Any) -> Iterator[Leaf]:
    if isinstance(tree, kind):
        yield tree
    elif isinstance(tree, list | tuple | dict):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(kind, branch)


def with_leaves[Leaf](kind: type[Leaf], change: Callable[[Leaf], Any], tree: Any) -> Any:
    if isinstance(tree, kind):
        return change(tree)
    if isinstance(tree, dict):
        return {name: with_leaves(kind, change, branch) for name, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)([with_leaves(kind, change, branch) for branch in tree])
    return tree


class Recording(TorchDispatchMode):
    """Calls `function` once, for real. `undo` puts tensors and torch's generators back."""

    def __init__(self, function: Callable[[], object]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.obstacle: str | None = None
        """Why repeating the calls may not do what the function would do next time."""
        self.draws = False
        self._buffers: WeakKeyDictionary[UntypedStorage, Buffer] = WeakKeyDictionary()
        self._before: list[tuple[UntypedStorage, UntypedStorage]] = []
        self._generators = {torch.default_generator: torch.get_rng_state()}
        self._literals: set[Buffer] = set()
        self._borrowed: set[Buffer] = set()
        """The memory of numpy arrays."""
        with _Exports(self), self:
            function()
        spans = sorted((each.data_ptr(), each.nbytes()) for each in self.inputs if each.nbytes())
        if any(start + size > after for (start, size), (after, _) in itertools.pairwise(spans)):
            self.obstacle = "two of its tensors share memory without being views of each other"

    @property
    def inputs(self) -> list[UntypedStorage]:
        """The memory that the function touched but did not make."""
        return [storage for storage, _ in self._before]

    @property
    def variables(self) -> list[UntypedStorage]:
        """The inputs, less those that only hold the values of a `torch.tensor(…)`."""
        return [each for each in self.inputs if self._buffers[each] not in self._literals]

    def refuse(self, operation: str) -> None:
        """Notes the first obstacle, and the line outside torch that led to it."""
        frames = (frame for frame, _ in traceback.walk_stack(None))
        caller = next(f for f in frames if not f.f_code.co_filename.startswith(_INNER_FOLDERS))
        what = "reads a tensor's value" if "local_scalar" in operation else f"uses {operation}"
        place = f"{Path(caller.f_code.co_filename).name}, line {caller.f_lineno}"
        self.obstacle = self.obstacle or f"it {what} ({place})"

    def undo(self) -> Callable[[], None]:
        """Returns a way to redo the call's effects, without calling the function again."""
        after = [(storage, storage.clone()) for storage in self.inputs]
        states = {generator: generator.get_state() for generator in self._generators}
        _restore(self._before, self._generators)
        return functools.partial(_restore, after, states)

    def keeps_tensors(self) -> bool:
        """Does a tensor that the function made live on, as in an attribute or in `.grad`?"""

        def alive() -> bool:
            return any(buffer.storage is None for buffer in self._buffers.values())

        if alive():
            gc.collect()
        return alive()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._run(op, args, kwargs or {})

    def _run(self, op: Any, args: Any, kwargs: Any) -> Any:
        if self.obstacle:
            return op(*args, **kwargs)
        if op is aten._local_scalar_dense.default and self._is_passed_check(args[0]):
            _, message = FAILURES[BAD_ARGUMENT]
            self.calls.append(
                Call(aten._assert_async.msg, (self._input(args[0]), message), {}, None)
            )
            return True
        if torch.is_inference_mode_enabled() and op.has_kernel_for_dispatch_key(_COMPOSITE):
            with self:  # autograd would have broken it up, as linear into a product
                return op._op_dk(_COMPOSITE, *args, **kwargs)
        if not _is_repeatable(op, args, kwargs):
            self.refuse(op.name())
            return op(*args, **kwargs)
        if op is aten.lift_fresh.default:
            return self._literal(args[0])
        if torch.Tag.nondeterministic_seeded in op.tags:
            self.draws = True
            for generator in leaves(torch.Generator, (args, kwargs)):
                self._generators.setdefault(generator, generator.get_state())
        given, named = with_leaves(Tensor, self._input, (args, kwargs))
        result = op(*args, **kwargs)
        if all(map(_is_plain, leaves(Tensor, result))):
            made = with_leaves(Tensor, self._output, result)
            self._note(Call(op, given, named, made, torch.is_grad_enabled()))
        else:
            self.refuse(op.name())
        return result

    def _note(self, call: Call) -> None:
        op = call.op
        is_view = op.is_view or op.overloadpacket in _UNDECLARED_VIEWS
        if is_view and all(view.buffer is call.args[0].buffer for view in call.outputs):
            return
        if op._schema.is_mutable and any(view.buffer in self._borrowed for view in call.outputs):
            self.obstacle = "it writes to a numpy array"
        elif torch.Tag.inplace_view not in op.tags:
            self.calls.append(call)
        elif call.args[0].buffer.storage is not None or op.overloadpacket is aten.set_:
            self.refuse(op.name())

    def _is_passed_check(self, tensor: Tensor) -> bool:
        """Torch reads such a value only to raise an error if it is false."""
        last = self.calls[-1] if self.calls else None
        if not last or last.op is not aten._is_all_true.default or not tensor.is_cpu:
            return False
        return self._buffers.get(tensor.untyped_storage()) is last.result.buffer and bool(tensor)

    def _literal(self, tensor: Tensor) -> Tensor:
        """`torch.tensor(…)` is a new tensor at each call, which the function may then change."""
        if tensor.untyped_storage() not in self._buffers:
            value, made = self._input(tensor.clone()), self._output(tensor)
            self.calls.append(Call(aten.copy_.default, (made, value), {}, made))
            self._literals.add(value.buffer)
            if not tensor.untyped_storage().resizable():
                self._borrowed.add(made.buffer)
        return tensor

    def _input(self, tensor: Tensor) -> View:
        storage = tensor.untyped_storage()
        if storage not in self._buffers:
            self._buffers[storage] = Buffer(storage.nbytes(), storage)
            self._before.append((storage, storage.clone()))
        return self._output(tensor)

    def _output(self, tensor: Tensor) -> View:
        storage = tensor.untyped_storage()
        buffer = self._buffers.setdefault(storage, Buffer(0))
        if buffer.nbytes not in (0, storage.nbytes()):
            self.refuse("resize_")
        buffer.nbytes = storage.nbytes()
        return View.of(tensor, buffer)


def _restore(
    memory: list[tuple[UntypedStorage, UntypedStorage]], states: dict[torch.Generator, Tensor]
) -> None:
    for storage, content in memory:
        storage.copy_(content)
    for generator, state in states.items():
        generator.set_state(state)


def _is_repeatable(op: Any, args: Any, kwargs: Any) -> bool:
    if op is aten.index.Tensor:
        masks = torch.bool, torch.uint8
        follows_values = any(index.dtype in masks for index in leaves(Tensor, args[1]))
    else:
        follows_values = not _FOLLOWS_VALUES.isdisjoint(op.tags)
    waits_in_python = op.namespace == "c10d"
    plain = all(map(_is_plain, leaves(Tensor, (args, kwargs))))
    return plain and not follows_values and not waits_in_python


def _is_plain(tensor: Tensor) -> bool:
    """Do its memory and its strides say all that there is to say?"""
    special = tensor.is_nested or tensor.is_quantized or tensor.is_meta or tensor._is_zerotensor()
    lazy = tensor.is_conj() or tensor.is_neg()
    ordinary = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    return ordinary and tensor.layout == torch.strided and not special and not lazy


class _Exports(TorchFunctionMode):
    """Notices values that leave torch, which they do by no operation."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _EXPORTS:
            self._recording.refuse(f"Tensor.{func.__name__}")
        return (_one_hot if func is one_hot else func)(*args, **kwargs or {})


def _one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Torch's own reads the indices into Python to check them. A scatter checks them too."""
    if num_classes < 1 or input.dtype != torch.int64:
        return one_hot(input, num_classes)
    return input.new_zeros((*input.shape, num_classes)).scatter_(-1, input.unsqueeze(-1), 1)
