"""The processes of a distributed run. Outside one, each function here leaves things as they are."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from drlcli.base.errors import UserError

index, count = 0, 1
"""This process's rank, and how many there are."""

_gradient_group = ""
"""Gradients travel apart from all else. gloo's threads need the GIL to let go of a tensor from
Python, and a compiled update holds the GIL while it waits for them."""


def join() -> None:
    """Joins the ranks that `torchrun` has started."""
    global index, count, _gradient_group
    if sys.platform == "linux":
        _share_cores_with_gloo()
    dist.init_process_group("gloo")
    index, count = dist.get_rank(), dist.get_world_size()
    group = dist.new_group()
    assert isinstance(group, dist.ProcessGroup)  # every rank is a member
    _gradient_group = group.group_name


def _share_cores_with_gloo() -> None:
    if os.sched_getscheduler(0) == os.SCHED_OTHER:
        # On full cores, gloo's thread would push aside the one that holds its lock, and then spin.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    cores = sorted(os.sched_getaffinity(0))
    if os.environ.get("LOCAL_WORLD_SIZE") == str(len(cores)):
        # Its threads then wake on the core that waits for them, and not behind another rank.
        os.sched_setaffinity(0, [cores[int(os.environ["LOCAL_RANK"])]])


class RankLost(UserError):
    def __str__(self) -> str:
        return (
            "Another rank has ended, so the run has too. Its own output says why. "
            "Go on from the last checkpoint with `resume`, under the same torchrun command."
        )


@contextmanager
def minding_losses() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # A compiled update does not pass on what gloo said.
        if any(sign in str(error) for sign in ("gloo", "Connection", "API call failed")):
            raise RankLost from error
        raise


def averaged(values: torch.Tensor) -> torch.Tensor:
    """The mean over the ranks, by operations that compile with an update."""
    collectives = torch.ops._c10d_functional
    total = collectives.wait_tensor(collectives.all_reduce(values, "sum", _gradient_group))
    return torch.div(total, count)


def joined(rows: np.ndarray) -> np.ndarray:
    """Every rank's rows, in order. Each must give as many."""
    if count == 1:
        return rows
    whole = np.empty((count, *rows.shape), rows.dtype)
    dist.all_gather(list(torch.from_numpy(whole)), torch.from_numpy(np.ascontiguousarray(rows)))
    return whole.reshape(-1, *rows.shape[1:])


def own_part(rows: np.ndarray) -> np.ndarray:
    """This rank's part of what was `joined`."""
    size = len(rows) // count
    return rows[index * size : (index + 1) * size]


def from_leader(message: Any = None) -> Any:
    box = [message]
    dist.broadcast_object_list(box, 0)
    return box[0]


def to_leader(message: Any) -> list[Any]:
    messages: list[Any] = [None] * count
    dist.gather_object(message, None if index else messages, 0)
    return messages
