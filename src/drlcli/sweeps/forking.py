"""Workers that are copies of this process, and so start with torch already imported."""

import gc
import math
import os
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from drlcli.base.processes import Worker, serve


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
            try:
                _serve(*theirs)
            finally:
                os._exit(1)

    def wait(self, timeout: float = math.inf) -> int:
        deadline = time.monotonic() + timeout
        while self._code is None:
            ended, status = os.waitpid(self.pid, os.WNOHANG)
            if ended:
                self._code = os.waitstatus_to_exitcode(status)
            elif time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("a worker", timeout)
            else:
                time.sleep(0.002)
        return self._code

    def kill(self) -> None:
        if self._code is None:
            os.kill(self.pid, signal.SIGKILL)


def _serve(*theirs: int) -> None:
    gc.freeze()  # a collection would copy every page that is shared with the parent
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # not the progress bar's
    _let_go_of_pipes(kept={0, 1, 2, *theirs})
    serve(*theirs)


def _let_go_of_pipes(kept: set[int]) -> None:
    """A worker learns of its parent's end from a pipe's closing, so no copy may hold it open."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(path.name) for path in Path("/proc/self/fd").iterdir()} - kept:
        with suppress(OSError):  # the listing's own descriptor is gone by now
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)
