"""Running an algorithm's step on numpy batches: eagerly, compiled, or in a CUDA graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from drlcli.nets.compiling import Runtime, accelerated
from drlcli.nets.mirror import Mirror

type StepFunction = Callable[..., dict[str, Tensor]]
_MOST_METRICS = 64


class _Plan(NamedTuple):
    """The step for one shape of batch, and the tensors that it reads."""

    inputs: list[Mirror]
    run: Callable[[], object]


class Update:
    """`step(batch, *extras)` takes tensors, changes the weights, and returns scalar metrics.

    It must not branch on a tensor's value or call `.item()`. Calling an `Update` with arrays runs
    it; the metrics are summed on the device until they are drained, so nothing waits for a GPU.
    """

    saved = ("names", "sums", "calls")

    def __init__(self, step: StepFunction, runtime: Runtime) -> None:
        self._step, self._runtime = step, runtime
        self._plans: dict[object, _Plan] = {}
        self.names: list[str] = []
        self.sums = torch.zeros(_MOST_METRICS, dtype=torch.float64, device=runtime.device)
        self.calls = 0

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
            if not self._runtime.compile:  # shapes may then be without number
                self._plans.clear()
            self._plans[shape] = self._plan(type(batch), arrays, minibatches is not None)
        inputs, run = self._plans[shape]
        for mirror, array in zip(inputs, arrays, strict=True):
            mirror.array[...] = array
            mirror.push()
        for _ in range(steps):
            run()
        self.calls += steps

    def means(self) -> dict[str, float]:
        if not self.calls:
            return {}
        return dict(zip(self.names, (self.sums / self.calls).tolist(), strict=False))

    def clear(self) -> None:
        self.sums.zero_()
        self.calls = 0

    def _plan(self, batch_type: Any, arrays: tuple[np.ndarray, ...], indexed: bool) -> _Plan:
        device = self._runtime.device
        tensors = [torch.from_numpy(np.ascontiguousarray(array)) for array in arrays]
        tensors = [each.to(device, _computed_as(each.dtype), copy=True) for each in tensors]
        fields = len(batch_type._fields)
        turn = torch.zeros(1, dtype=torch.int64, device=device)

        def step() -> None:
            columns, extras = tensors[:fields], tensors[fields:]
            if indexed:
                minibatches = extras.pop()
                rows = minibatches.index_select(0, turn)[0]
                turn.add_(1).remainder_(len(minibatches))
                columns = [column.index_select(0, rows) for column in columns]
            metrics = self._step(batch_type(*columns), *extras)
            self.names = list(metrics)
            with torch.no_grad():
                self.sums[: len(metrics)].add_(torch.stack(list(metrics.values())))

        return _Plan([Mirror(each) for each in tensors], accelerated(step, self._runtime))


def _computed_as(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype == torch.float64 else dtype
