"""Refusing, before anything is allocated, what cannot fit in memory."""

from drlcli.base.errors import UserError
from drlcli.base.limits import memory_limit


def require_memory(size: float, what: str, remedy: str) -> None:
    if size > (limit := memory_limit()):
        raise UserError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory, and this machine has "
            f"{limit / 2**30:,.1f} GiB for it. Lower {remedy}."
        )
