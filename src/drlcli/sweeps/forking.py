"""Workers that are copies of this process, and so start with torch already imported."""

import ctypes
import gc
import os
import stat
import sys
import traceback
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from drlcli.base import interpreter
from drlcli.base.processes import Worker
from drlcli.base.serving import serve


def can_fork() -> bool:
    """Only a process of one thread is safe to copy. OpenMP and CUDA both start more when used."""
    return sys.platform == "linux" and len(list(Path("/proc/self/task").iterdir())) == 1


class ForkedWorker(Worker):
    def _start(self, theirs: Sequence[int]) -> Any:
        return _Fork(theirs)


class _Fork:
    """As much of `subprocess.Popen` as a `Worker` uses."""

    def __init__(self, theirs: Sequence[int]) -> None:
        sys.stdout.flush()  # or the copy would print it again
        self._code: int | None = None
        self.pid = os.fork()
        if not self.pid:
            _serve_and_exit(theirs)

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def _reap(self, options: int) -> int | None:
        if self._code is None:
            ended, status = os.waitpid(self.pid, options)
            self._code = os.waitstatus_to_exitcode(status) if ended else None
        return self._code


def _serve_and_exit(theirs: Sequence[int]) -> None:
    status = 1
    try:
        gc.freeze()  # a collection would copy every page that is shared with the parent
        vars(weakref.finalize)["_registry"].clear()  # the parent's temporary folders are its own
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # not the progress bar's
        _let_go_of_pipes(kept={0, 1, 2, *theirs})
        serve(*theirs)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        interpreter.skip_unloading()
        # Python's whole shutdown. `sys.exit` would first unwind the parent's calls, and undo them.
        ctypes.pythonapi.Py_Exit(status)


def _let_go_of_pipes(kept: set[int]) -> None:
    """A worker learns of its parent's end from a pipe's closing, so no copy may hold it open."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(path.name) for path in Path("/proc/self/fd").iterdir()} - kept:
        with suppress(OSError):  # the listing's own descriptor is gone by now
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)
