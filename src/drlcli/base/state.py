"""Exporting and restoring everything that changes during a run.

A class lists its changing attributes in `saved`. Arrays and tensors are restored in place, because
kernels and compiled updates hold on to their memory. A class that needs more than that defines
`export_state` and `restore_state`.
"""

from typing import Any

import numpy as np
import torch

type State = dict[str, Any]


def export_state(thing: Any) -> Any:
    """A tree of dicts whose leaves are JSON values and arrays. The arrays are not copies."""
    if hasattr(thing, "export_state"):
        return thing.export_state()
    if isinstance(thing, torch.nn.Module):
        return {name: export_state(tensor) for name, tensor in thing.state_dict().items()}
    if hasattr(thing, "saved"):
        return {name: export_state(getattr(thing, name)) for name in thing.saved}
    if isinstance(thing, torch.Tensor):
        return thing.detach().cpu().numpy()
    if isinstance(thing, np.random.Generator):
        return thing.bit_generator.state
    return thing


def restore_state(thing: Any, state: Any) -> Any:
    """Put `thing` back as it was exported. Returns it, or its new value if it is immutable."""
    if hasattr(thing, "restore_state"):
        thing.restore_state(state)
    elif isinstance(thing, torch.nn.Module):
        thing.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
    elif hasattr(thing, "saved"):
        for name in thing.saved:
            setattr(thing, name, restore_state(getattr(thing, name), state[name]))
    elif isinstance(thing, torch.Tensor):
        thing.detach().copy_(torch.from_numpy(state))
    elif isinstance(thing, np.ndarray):
        thing[...] = state
    elif isinstance(thing, np.random.Generator):
        thing.bit_generator.state = state
    else:
        return state
    return thing
