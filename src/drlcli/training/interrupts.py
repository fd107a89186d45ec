"""Turning Ctrl-C and SIGTERM into a request to stop, which the loop honours at a safe point."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drlcli.training.folder import shell_word

_ECHO_SECONDS = 0.5
"""`timeout`, `make` and the like pass on a signal that the whole process group has had already."""


class Interrupted(KeyboardInterrupt):
    """The run was stopped by a signal."""

    def __init__(self, folder: Path, signal_number: int, saved: bool = True) -> None:
        super().__init__(folder, signal_number, saved)
        self.folder, self.signal_number, self.saved = folder, signal_number, saved

    def __str__(self) -> str:
        how = "and saved. Go on" if self.saved else "at once. Go on from the last checkpoint"
        return f"Stopped {how} with:\n  drl resume {shell_word(self.folder)}"


class StopRequest:
    signal_number = 0
    made_at = 0.0


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """A second Ctrl-C stops at once, and leaves the last checkpoint."""
    request = StopRequest()
    if threading.current_thread() is not threading.main_thread():
        yield request
        return

    def note(number: int, _: object) -> None:
        if not request.signal_number:
            request.signal_number, request.made_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > request.made_at + _ECHO_SECONDS:
            raise KeyboardInterrupt

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
