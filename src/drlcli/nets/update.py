"""Running an algorithm's step on numpy batches: eagerly, compiled, or in a CUDA graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from drlcli.base.errors import UserError, say
from drlcli.base.state import State, export_state, restore_state
from drlcli.jit.compiled import Compiled
from drlcli.nets.columns import named, packed, unpacked
from drlcli.nets.compiling import Runtime
from drlcli.nets.mirror import Mirror

type StepFunction = Callable[..., dict[str, Tensor]]
_MOST_METRICS = 64
_MOST_SHAPES = 32


class _Plan(NamedTuple):
    """The step for one shape of batch, and the tensors that it reads."""

    inputs: list[tuple[int, Mirror, np.ndarray]]
    """For each array that is not empty: its place among the arguments, and where it goes."""
    run: Compiled


class Update:
    """`step(batch, *extras)` takes tensors, changes the weights, and returns scalar metrics.

    Calling an `Update` with arrays runs it; the metrics are summed on the device until they are
    drained, so nothing waits for a GPU. A field of the batch that holds records arrives as a dict,
    and a batch of sequences as its `as_rows()`.
    """

    def __init__(self, step: StepFunction, runtime: Runtime) -> None:
        self._step, self._runtime = step, runtime
        self._is_remote = runtime.device != "cpu"
        self._plans: dict[object, _Plan] = {}
        self.names: list[str] = []
        self.sums = torch.zeros(_MOST_METRICS, dtype=torch.float64, device=runtime.device)
        self.calls = 0
        self.gave_up = False
        """The step proved not to compile. A resumed run must know, to have the same last bits."""

    def __call__(
        self, batch: Any, *extras: np.ndarray, minibatches: np.ndarray | None = None
    ) -> None:
        """One step on the batch, or one on each row of indices in `minibatches`."""
        if minibatches is None:
            arrays, steps = (*batch, *extras), 1
        else:
            arrays, steps = (*batch, *extras, minibatches), len(minibatches)
        shape = tuple([array.shape for array in arrays])
        if shape not in self._plans:
            if len(self._plans) == _MOST_SHAPES:
                say("The update runs eagerly, which is slower, because its batches vary in size.")
                self.gave_up = True
            if self._is_eager():  # shapes may then be without number
                self._plans.clear()
            self._plans[shape] = self._plan(type(batch), arrays, minibatches is not None)
        inputs, run = self._plans[shape]
        for index, mirror, into in inputs:
            into[...] = arrays[index]
            if self._is_remote:
                mirror.push()
        run(steps)
        self.names = run.result
        self.gave_up |= run.eager and self._runtime.compile
        self.calls += steps

    def means(self) -> dict[str, float]:
        if not self.calls:
            return {}
        return dict(zip(self.names, (self.sums / self.calls).tolist(), strict=False))

    def clear(self) -> None:
        self.sums.zero_()
        self.calls = 0

    def export_state(self) -> State:
        state = {"names": self.names, "sums": export_state(self.sums), "calls": self.calls}
        return state | {"gave_up": True} if self.gave_up else state

    def restore_state(self, state: State) -> None:
        self.names, self.calls, self.gave_up = state["names"], state["calls"], "gave_up" in state
        restore_state(self.sums, state["sums"])

    def _is_eager(self) -> bool:
        return self.gave_up or not self._runtime.compile

    def _plan(self, batch_type: Any, arrays: tuple[np.ndarray, ...], indexed: bool) -> _Plan:
        device = self._runtime.device
        records, tensors = [*map(_record, arrays)], [_tensor(each, device) for each in arrays]
        fields = len(batch_type._fields)
        turn = torch.zeros(1, dtype=torch.int64, device=device)

        def step() -> list[str]:
            columns, extras = tensors[:fields], tensors[fields:]
            if indexed:
                minibatches = extras.pop()
                rows = minibatches.index_select(0, turn)[0]
                turn.add_(1).remainder_(len(minibatches))
                columns = [column.index_select(0, rows) for column in columns]
            metrics = self._step(_assembled(batch_type, columns, records), *extras)
            with torch.no_grad():
                values = _stacked(metrics, device)
                self.sums[: len(values)].add_(values)
            return list(metrics)

        inputs = [
            (index, mirror, mirror.array if record is None else named(mirror.array, record))
            for index, (mirror, record) in enumerate(
                zip(map(Mirror, tensors), records, strict=True)
            )
            if mirror.array.size
        ]
        return _Plan(inputs, Compiled(step, device, eager=self._is_eager()))


def as_tensors(batch: Any, device: str) -> Any:
    """A batch of arrays, as a step would be given it."""
    tensors = [_tensor(each, device) for each in batch]
    return _assembled(type(batch), tensors, [*map(_record, batch)])


def _record(array: np.ndarray) -> np.dtype | None:
    return array.dtype if array.dtype.names is not None else None


def _tensor(array: np.ndarray, device: str) -> Tensor:
    tensor = torch.tensor(np.ascontiguousarray(array if _record(array) is None else packed(array)))
    return tensor.to(device, torch.float32 if tensor.dtype == torch.float64 else tensor.dtype)


def _assembled(batch_type: Any, columns: list[Tensor], records: list[np.dtype | None]) -> Any:
    pairs = zip(columns, records, strict=False)
    batch = batch_type(
        *(each if record is None else unpacked(each, record) for each, record in pairs)
    )
    return batch.as_rows() if hasattr(batch, "as_rows") else batch


def _stacked(metrics: object, device: str) -> Tensor:
    if isinstance(metrics, dict) and len(metrics) <= _MOST_METRICS:
        values = [torch.as_tensor(each, device=device) for each in metrics.values()]
        if all(each.numel() == 1 for each in values):
            return torch.cat(
                [each.reshape(1) for each in values] or [torch.zeros(0, device=device)]
            )
    raise UserError(
        f"A step must return a dict of up to {_MOST_METRICS} single numbers, as in "
        "{'value_loss': loss.mean()}. They are logged."
    )
