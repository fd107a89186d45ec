"""The processes of a distributed run. Outside one, each function here leaves things as they are."""

import json
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.numpy
import torch
import torch.distributed as dist

from drlcli.base.errors import UserError, say

_ARRAY, _LOOPBACK = "$array", "127.0.0.1"

ON_ONE_MACHINE = (
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 torchrun --rdzv-backend c10d --rdzv-conf store_type=file"
)

index, count = 0, 1
"""This process's rank, and how many there are."""


def join() -> None:
    """Joins the ranks that `torchrun` has started."""
    global index, count
    if sys.platform == "linux":
        _share_cores_with_gloo()
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = _on_loopback(rank, size) if os.environ.get("LOCAL_WORLD_SIZE") == str(size) else None
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
    index, count = dist.get_rank(), dist.get_world_size()


def _on_loopback(rank: int, size: int) -> dist.Store | None:
    """Ranks on one machine listen to no other. Returns their store, if torchrun has none."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        if not rank:
            say(
                "torchrun itself is listening on every network interface. On one machine, use:\n"
                f"  {ON_ONE_MACHINE} --nproc-per-node {size} -m drlcli ..."
            )
        return None
    port = int(os.environ["MASTER_PORT"])
    # Left to itself, the store listens on every interface, whatever address it is given.
    listener = None if rank else socket.create_server((_LOOPBACK, port)).detach()
    return dist.TCPStore(_LOOPBACK, port, size, is_master=not rank, master_listen_fd=listener)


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
        if any(sign in str(error) for sign in ("gloo", "Connection")):
            raise RankLost from error
        raise


def averaged(values: torch.Tensor) -> torch.Tensor:
    """The mean over the ranks, by operations that compile with an update."""
    assert dist.group.WORLD
    group, collectives = dist.group.WORLD.group_name, torch.ops._c10d_functional
    total = collectives.wait_tensor(collectives.all_reduce(values, "sum", group))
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
    """Messages are trees of JSON values and arrays. Nothing that arrives is unpickled."""
    packed = None if index else _packed(message)
    size = torch.tensor(0 if packed is None else len(packed))
    dist.broadcast(size, 0)
    packed = torch.empty(int(size), dtype=torch.uint8) if packed is None else packed
    dist.broadcast(packed, 0)
    return _unpacked(packed) if index else message


def to_leader(message: Any) -> list[Any]:
    """Rank 0 gets every rank's, in order."""
    messages = [message]
    if index:
        packed = _packed(message)
        dist.send(torch.tensor(len(packed)), 0)
        dist.send(packed, 0)
    for rank in () if index else range(1, count):
        dist.recv(size := torch.tensor(0), rank)
        dist.recv(packed := torch.empty(int(size), dtype=torch.uint8), rank)
        messages.append(_unpacked(packed))
    return messages


def _packed(message: Any) -> torch.Tensor:
    arrays: dict[str, np.ndarray] = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        arrays[name := str(len(arrays))] = np.asarray(array, order="C")
        return {_ARRAY: name}

    text = json.dumps(message, default=set_aside).encode()
    whole = text + b"\n" + (safetensors.numpy.save(arrays) if arrays else b"")
    return torch.frombuffer(bytearray(whole), dtype=torch.uint8)


def _unpacked(packed: torch.Tensor) -> Any:
    text, _, rest = packed.numpy().tobytes().partition(b"\n")
    arrays = safetensors.numpy.load(rest) if rest else {}
    return json.loads(text, object_hook=lambda n: arrays[n[_ARRAY]] if _ARRAY in n else n)
