"""A loop over time that is recorded as one operation, so its length costs a build nothing."""

import pkgutil
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

type Tensors = Sequence[Tensor]
type Step = Callable[[Tensors, Tensors, Tensors], Tensors]
"""From the state, one slice of each input, and the constants; to the next state, then any more."""

_library = torch.library.Library("drl", "FRAGMENT")
_library.define(
    "scan(str step, Tensor(a!)[] state, Tensor[] inputs, Tensor[] constants, "
    "Tensor(b!)[] outputs, bool reverse) -> ()"
)
SCAN = torch.ops.drl.scan.default


@torch.no_grad()
def scan(
    step: Step, state: Tensors, inputs: Tensors, constants: Tensors, reverse: bool = False
) -> list[Tensor]:
    """All that `step` gives, stacked over the first axis of `inputs`. It takes no gradients.

    `step` is a function at the top of a module, and depends on nothing but its arguments.
    """
    state = [each.clone(memory_format=torch.contiguous_format) for each in state]
    example = step(state, [each[0] for each in inputs], constants)
    outputs = [each.new_empty(len(inputs[0]), *each.shape) for each in example]
    SCAN(f"{step.__module__}:{step.__qualname__}", state, inputs, constants, outputs, reverse)
    return outputs


def take_step(step: str, state: Tensors, x: Tensors, constants: Tensors, y: Tensors) -> None:
    for place, result in zip(y, pkgutil.resolve_name(step)(state, x, constants), strict=True):
        place.copy_(result)
    for place, result in zip(state, y, strict=False):
        place.copy_(result)


def _scan_in_torch(
    step: str, state: Tensors, inputs: Tensors, constants: Tensors, outputs: Tensors, reverse: bool
) -> None:
    for t in range(len(inputs[0]))[:: -1 if reverse else 1]:
        take_step(step, state, [x[t] for x in inputs], constants, [y[t] for y in outputs])


_library.impl("scan", _scan_in_torch, "CompositeExplicitAutograd")
