"""Turning Ctrl-C and SIGTERM into a request to stop, which the loop honours at a safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drlcli.training.folder import shell_word


class Interrupted(KeyboardInterrupt):
    """The run was stopped by a signal, and saved."""

    def __init__(self, folder: Path, signal_number: int) -> None:
        super().__init__(folder, signal_number)
        self.folder, self.signal_number = folder, signal_number

    def __str__(self) -> str:
        return f"Stopped and saved. Go on with:\n  drl resume {shell_word(self.folder)}"


class StopRequest:
    signal_number = 0


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """A second Ctrl-C stops at once, and leaves the last checkpoint."""
    request = StopRequest()
    if threading.current_thread() is not threading.main_thread():
        yield request
        return

    def note(number: int, _: object) -> None:
        if request.signal_number == number == signal.SIGINT:
            raise KeyboardInterrupt
        request.signal_number = number

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
