"""Running an algorithm's step on numpy batches: eagerly, compiled, or in a CUDA graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from drlcli.base.errors import say
from drlcli.base.state import State, export_state, restore_state
from drlcli.jit.compiled import Compiled
from drlcli.nets.compiling import Runtime
from drlcli.nets.mirror import Mirror

type StepFunction = Callable[..., dict[str, Tensor]]
_MOST_METRICS = 64
_MOST_SHAPES = 32


class _Plan(NamedTuple):
    """The step for one shape of batch, and the tensors that it reads."""

    inputs: list[Mirror]
    run: Compiled


class Update:
    """`step(batch, *extras)` takes tensors, changes the weights, and returns scalar metrics.

    Calling an `Update` with arrays runs it; the metrics are summed on the device until they are
    drained, so nothing waits for a GPU.
    """

    def __init__(self, step: StepFunction, runtime: Runtime) -> None:
        self._step, self._runtime = step, runtime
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
        shape = len(arrays[0]), arrays[-1].shape
        if shape not in self._plans:
            if len(self._plans) == _MOST_SHAPES:
                say("The update runs eagerly, which is slower, because its batches vary in size.")
                self.gave_up = True
            if self._is_eager():  # shapes may then be without number
                self._plans.clear()
            self._plans[shape] = self._plan(type(batch), arrays, minibatches is not None)
        inputs, run = self._plans[shape]
        for mirror, array in zip(inputs, arrays, strict=True):
            mirror.array[...] = array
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
        tensors = [torch.from_numpy(np.ascontiguousarray(array)) for array in arrays]
        tensors = [each.to(device, _computed_as(each.dtype), copy=True) for each in tensors]
        fields = len(batch_type._fields)
        turn = torch.zeros(1, dtype=torch.int64, device=device)

        def step() -> list[str]:
            columns, extras = tensors[:fields], tensors[fields:]
            if indexed:
                minibatches = extras.pop()
                rows = minibatches.index_select(0, turn)[0]
                turn.add_(1).remainder_(len(minibatches))
                columns = [column.index_select(0, rows) for column in columns]
            metrics = self._step(batch_type(*columns), *extras)
            with torch.no_grad():
                self.sums[: len(metrics)].add_(torch.stack(list(metrics.values())))
            return list(metrics)

        return _Plan(
            [Mirror(each) for each in tensors], Compiled(step, device, eager=self._is_eager())
        )


def _computed_as(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype == torch.float64 else dtype
