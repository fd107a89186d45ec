"""What runs in a tracker's process: it reads the run's event files, and passes on what is new."""

import importlib
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from drlcli.base.errors import say
from drlcli.runs import folder as run_folder
from drlcli.runs.events import read_rows
from drlcli.runs.history import History
from drlcli.trackers.tracker import Name, Tracker

_SECONDS_BETWEEN_LOOKS, _LONGEST_PAUSE = 2.0, 300.0
_IDLE_TO_BUSY = 20
_UNLESS_SET = {
    # The user asked for a tracker, and not for reports to its maker.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    # Its client would go on trying for minutes, and a run's end waits for it.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    # They would write over the progress bar.
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "WANDB_SILENT": "true",
}


class Follower:
    def __init__(self, name: Name, folder: Path, run_id: str, project: str) -> None:
        os.environ.update(_UNLESS_SET | dict(os.environ))
        with suppress(OSError):  # a client's files are in one place, wherever the run is resumed
            os.chdir(project)
        self._name, self._folder, self._run_id = name, folder, run_id
        self._tracker: Tracker | None = None
        self._rows_sent = 0
        self._ending, self._sending = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def end(self, folder: Path) -> str | None:
        """Sends the rest, and the result. Returns what went wrong, if anything did."""
        self._ending.set()
        self._thread.join()
        self._folder = folder
        try:
            self._catch_up()
            self._open().end(run_folder.read_result(folder))
        except Exception as error:
            return _brief(error)
        return None

    def close(self) -> None:
        """If the run is killed, what is under way is finished, and the rest left to a resume."""
        self._sending.acquire()

    def _follow(self) -> None:
        pause, busy, has_failed = 0.0, 0.0, False
        while not self._ending.wait(pause):
            try:
                # If the folder has lost its name, another run may have taken it.
                if History.read(self._folder).id == self._run_id:
                    self._open()
                    began = time.thread_time()
                    self._catch_up()
                    busy = time.thread_time() - began
                pause = max(_SECONDS_BETWEEN_LOOKS, _IDLE_TO_BUSY * busy)
            except Exception as error:
                if not has_failed and not self._ending.is_set():
                    say(f"log.to: {self._name} failed, and will be tried again: {_brief(error)}")
                self._tracker, has_failed = None, True
                pause = min(2 * pause + _SECONDS_BETWEEN_LOOKS, _LONGEST_PAUSE)

    def _open(self) -> Tracker:
        if self._tracker is None:
            module = importlib.import_module(f"drlcli.trackers.{self._name}")
            with self._sending:
                self._tracker = module.Tracker(self._folder, run_folder.read_config(self._folder))
            self._rows_sent = 0
        return self._tracker

    def _catch_up(self) -> None:
        tracker, rows = self._open(), read_rows(self._folder)
        # No tracker can take a point back, so the steps that a resume takes again are left out.
        new = (
            row._replace(
                values={k: v for k, v in row.values.items() if row.step > tracker.reached(k)}
            )
            for row in rows[self._rows_sent :]
        )
        if unsent := [row for row in new if row.values]:
            with self._sending:
                tracker.add(self._folder, unsent)
        self._rows_sent = len(rows)


def _brief(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
