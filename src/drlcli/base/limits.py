"""How much of the machine this process may use, under a container, a scheduler or `ulimit`."""

import math
import os
import resource
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
_SECONDS_A_LOOK, _LOOKS = 0.08, 4
_NEARLY_A_CORE = 0.6


def cpu_quota() -> float:
    """In cores."""
    quotas = [math.inf]
    for group in _control_groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, v1
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                quotas.append(quota / period if quota > 0 else math.inf)
    return min(quotas)


def memory_limit() -> float:
    """In bytes."""
    page = os.sysconf("SC_PAGE_SIZE")
    limits = [page * os.sysconf("SC_PHYS_PAGES")]
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):  # v2, v1
            with suppress(OSError, ValueError):
                limits.append(int((group / name).read_text()))
    addresses = resource.getrlimit(resource.RLIMIT_AS)[0]
    if addresses != resource.RLIM_INFINITY:
        with suppress(OSError):  # `ulimit -v` also counts the gigabytes that torch has mapped
            addresses -= page * int((_PROC / "self/statm").read_text().split()[0])
        limits.append(addresses)
    return min(limits)


def free_cores(wanted: int) -> int:
    """How many cores other work leaves free, from 1 to `wanted`. A moment's work does not count."""
    free = 1
    try:
        for _ in range(_LOOKS):
            if free < wanted:
                free = max(free, int(_cores_to_be_had() + 1 - _NEARLY_A_CORE))
    except OSError:  # only Linux tells
        return wanted
    return min(free, wanted)


def _cores_to_be_had() -> float:
    began, before = time.monotonic(), _idle_seconds() + time.process_time()
    while time.monotonic() < began + _SECONDS_A_LOOK:
        pass  # awake, so that runs which start together see each other
    return (_idle_seconds() + time.process_time() - before) / (time.monotonic() - began)


def _idle_seconds() -> float:
    rows = [line.split() for line in (_PROC / "stat").read_text().splitlines()]
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    idle_and_waiting = (int(row[4]) + int(row[5]) for row in rows if row[0] in ours)
    return sum(idle_and_waiting) / os.sysconf("SC_CLK_TCK")


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups, and of those above them, whose limits also bind."""
    with suppress(OSError):
        for line in (_PROC / "self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, group = _CGROUPS / (controllers and controller), Path(name.lstrip("/"))
                yield from (root / each for each in (group, *group.parents))
