"""Refusing, before anything is allocated, what cannot fit in memory."""

import os

from drlcli.base.errors import UserError


def require_memory(size: float, what: str, remedy: str) -> None:
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > installed:
        raise UserError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory, and this machine has "
            f"{installed / 2**30:,.1f} GiB. Lower {remedy}."
        )
