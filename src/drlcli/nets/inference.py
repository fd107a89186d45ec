"""A function of a model on numpy rows, without gradients."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from drlcli.base import global_generators
from drlcli.jit.compiled import Compiled
from drlcli.nets.compiling import Runtime
from drlcli.nets.mirror import Mirror


class Inference:
    """It takes any number of rows, `block` at a time, since each shape is compiled apart."""

    def __init__(self, function: Callable[..., Tensor], runtime: Runtime, block: int) -> None:
        self._function, self._device, self._block = function, runtime.device, block
        self._compiled = Compiled(self._step, runtime.device, "critic", eager=not runtime.compile)
        self._inputs: list[Mirror] = []

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        if not self._inputs:
            self._allocate(arrays)
        count, output = len(arrays[0]), self._output
        results = np.empty((count, *output.array.shape[1:]), output.array.dtype)
        for start in range(0, count, self._block):
            rows = min(self._block, count - start)
            for mirror, array in zip(self._inputs, arrays, strict=True):
                mirror.array[:rows] = array[start : start + rows]
                mirror.push()
            self._compiled()
            output.pull()
            results[start : start + rows] = output.array[:rows]
        return results

    @torch.no_grad()
    def _allocate(self, arrays: tuple[np.ndarray, ...]) -> None:
        blanks = (np.zeros((self._block, *each.shape[1:]), each.dtype) for each in arrays)
        self._inputs = [Mirror(torch.from_numpy(each).to(self._device)) for each in blanks]
        with global_generators.torchs_kept():  # a resumed run comes here at another step
            example = self._function(*(each.tensor for each in self._inputs))
        self._output = Mirror(example.new_zeros(example.shape))

    @torch.no_grad()
    def _step(self) -> None:
        self._output.tensor.copy_(self._function(*(each.tensor for each in self._inputs)))
