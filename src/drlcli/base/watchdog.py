"""Ending a command that a second signal has not, as in native code that holds the GIL.

No thread of that process can run then, so this file is run as a process beside it, on the standard
library alone. Python tells it of each signal before it needs the GIL (`signal.set_wakeup_fd`).
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path


def start(show: int, echo_seconds: float, seconds_to_obey: float = 5.0) -> None:
    theirs, ours = os.pipe()
    os.set_blocking(ours, False)
    arguments = map(str, (int(show), echo_seconds, seconds_to_obey))
    command = [sys.executable, "-I", "-S", __file__, *arguments]
    streams = [
        (os.POSIX_SPAWN_DUP2, theirs, 0),
        (os.POSIX_SPAWN_CLOSE, 1),
        (os.POSIX_SPAWN_CLOSE, 2),
    ]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setpgroup=0)
    os.close(theirs)
    signal.set_wakeup_fd(ours, warn_on_full_buffer=False)


def kill_with_descendants(pid: int) -> None:
    """Whatever it has started would otherwise be left behind."""
    for each in [*_descendants(pid), pid]:
        if each != os.getpid():
            with suppress(OSError):
                os.kill(each, signal.SIGKILL)


def _descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parent = int(status.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(status.parent.name))
    family = [root]
    for pid in family:
        family += children.get(pid, [])
    return family[1:]


def _watch(show: int, echo_seconds: float, seconds_to_obey: float) -> None:
    command, first, deadline = os.getppid(), None, None
    while select.select([0], [], [], deadline and max(deadline - time.monotonic(), 0))[0]:
        if not (numbers := os.read(0, 256)):
            return
        if {signal.SIGINT, signal.SIGTERM} & set(numbers):
            now = time.monotonic()
            first = first or now
            if now > first + echo_seconds:
                deadline = deadline or now + seconds_to_obey
    if os.getppid() == command:
        os.kill(command, show)
        time.sleep(0.5)
        kill_with_descendants(command)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), *map(float, sys.argv[2:]))
