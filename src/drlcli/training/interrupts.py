"""Turning Ctrl-C and SIGTERM into a request to stop, which the loop honours at a safe point."""

from contextlib import AbstractContextManager
from pathlib import Path

from drlcli.base import signals
from drlcli.runs.folder import shell_word

StopRequest = signals.Request


class Interrupted(KeyboardInterrupt):
    """The run was stopped by a signal."""

    def __init__(self, folder: Path, signal_number: int, saved: bool = True) -> None:
        super().__init__(folder, signal_number, saved)
        self.folder, self.signal_number, self.saved = folder, signal_number, saved

    def __str__(self) -> str:
        how = "and saved. Go on" if self.saved else "at once. Go on from the last checkpoint"
        return f"Stopped {how} with:\n  drl resume {shell_word(self.folder)}"


def stop_requests() -> AbstractContextManager[StopRequest]:
    """A second signal shows where the run is and stops it at once, leaving the last checkpoint."""
    return signals.handled_by(StopRequest())
