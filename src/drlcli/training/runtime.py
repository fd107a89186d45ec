"""Deciding `device`, `compile`, `precision` and `threads`.

Each changes the last bits of a result. So they are decided once, before the first step, and
`config.yaml` records them: one `config.yaml` gives one result.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from drlcli.base.errors import UserError, say
from drlcli.base.limits import free_cores
from drlcli.base.processes import usable_cores
from drlcli.envs.batch import Spaces
from drlcli.envs.observations import picture_axes
from drlcli.nets.compiling import Runtime, has_native_bf16
from drlcli.nets.layers import LARGE_PICTURE, WIDE
from drlcli.training.settings import RunSettings

_PRODUCT_WORTH_THREADS = 2**23
_MOST_THREADS = 8


def decide(settings: RunSettings, spaces: Spaces | None) -> RunSettings:
    """The same settings, with no `auto` among those four. Go has no `spaces`, and is heavy."""
    sides = [min(picture_axes(shape)[1:3]) for shape in _picture_shapes(spaces)]
    widest = max((a * b for a, b in itertools.pairwise(settings.net.hidden)), default=0)
    heavy = not spaces or widest >= WIDE or max(sides, default=0) >= LARGE_PICTURE
    rows = settings.algo.update_rows(settings.env.num_envs)

    device = settings.device
    if device == "auto":
        device = "cuda" if (heavy or sides) and torch.cuda.is_available() else "cpu"
    elif device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise UserError(f"device={device}, but torch finds no such GPU. Use device=cpu.")

    precision = settings.precision
    if precision == "auto":
        precision = "bf16" if heavy and has_native_bf16() and device == "cpu" else "fp32"
    elif precision == "bf16" and device == "cpu" and _emulates_bf16():
        say("precision: bf16 -> fp32. This processor lacks bf16, and would emulate it slowly.")
        precision = "fp32"

    threads = settings.threads
    if threads == "auto":
        recurrent = 3 * settings.net.memory_size**2 if settings.net.memory else 0
        large = heavy or rows * max(widest, recurrent) >= _PRODUCT_WORTH_THREADS
        threads = _threads_to_be_had() if large and device == "cpu" else 1

    chosen = {"device": device, "precision": precision, "threads": threads}
    return settings.model_copy(update=chosen | {"compile": settings.compile is not False})


def _emulates_bf16() -> bool:
    return not (has_native_bf16() or torch.cpu.get_capabilities().get("bf16"))  # x86, or ARM


def _threads_to_be_had() -> int:
    """Threads wait for each other at every operation, so one without a core holds up them all."""
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    most = int(allowed) if allowed.isdecimal() and int(allowed) else _MOST_THREADS
    return free_cores(min(usable_cores(), _MOST_THREADS, most))


def _picture_shapes(spaces: Spaces | None) -> list[tuple[int, ...]]:
    return [part.space.shape or () for part in spaces.observations.pictures] if spaces else []


def acting_threads(model: nn.Module, threads: int) -> int:
    """How many of torch's threads acting keeps busy, whose cores no worker can then have."""
    return threads if any(isinstance(each, nn.Conv2d) for each in model.modules()) else 1


def runtime_of(decided: RunSettings) -> Runtime:
    return Runtime(decided.device, decided.compile is True, decided.precision)


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def on_device(device: str) -> Iterator[None]:
    """On a GPU, graphs are captured on that one, and convolutions repeat exactly and are fp32."""
    with ExitStack() as stack:
        if device != "cpu":
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(torch.random.fork_rng([torch.cuda.current_device()]))
            exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
            stack.enter_context(exact)
        yield
