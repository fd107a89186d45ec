"""Refusing, before anything is allocated, what cannot fit in memory."""

import os
from contextlib import suppress
from pathlib import Path

from drlcli.base.errors import UserError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(size: float, what: str, remedy: str) -> None:
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
        installed = min(installed, int(_CONTAINER_LIMIT.read_text()))
    if size > installed:
        raise UserError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory, and this machine has "
            f"{installed / 2**30:,.1f} GiB. Lower {remedy}."
        )
