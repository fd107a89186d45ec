"""Running a sweep's members, each with its own log, under one progress display."""

import gc
import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from drlcli.base.errors import NotFinite, UserError, listeners, say
from drlcli.base.interpreter import keep_freed_memory
from drlcli.config.runs import resume_run
from drlcli.runs.events import last_step
from drlcli.runs.folder import read_config, sweep_of
from drlcli.sweeps import pinning
from drlcli.sweeps.members import LOG, record_failure
from drlcli.sweeps.pool import Pool
from drlcli.training.building import Extras
from drlcli.training.ended_run import Run
from drlcli.training.interrupts import Interrupted, stop_requests
from drlcli.training.loop import Pruner
from drlcli.training.progress import open_display

_passed_on: set[str] = set()


class Diverged(UserError):
    """A failure that trying again would only repeat."""


def run_member(folder: Path, prune: Pruner | None = None, trusted: bool = False) -> Run:
    """Starts it, or goes on with it. A failure is recorded in its folder, and raised in brief."""
    failure = UserError
    keep_freed_memory()
    try:
        with _printing_to(folder / LOG):
            code = pinning.pinned(sweep, trusted) if (sweep := sweep_of(folder)) else None
            words = ["trust=true"] if trusted else []
            return resume_run(folder, words, Extras(prune=prune, quiet=True), code)
    except UserError as error:
        cause = details = str(error)
        failure = Diverged if isinstance(error, NotFinite) else UserError
    except (Exception, SystemExit) as error:
        cause, details = f"{type(error).__name__}: {error}", traceback.format_exc()
    finally:
        gc.collect()  # a run's cycles hold large arrays and open files, but set off no pass
    record_failure(folder, cause, details)
    raise failure(cause)


@contextmanager
def _printing_to(path: Path) -> Iterator[None]:
    """By descriptor, so that what native code prints goes there too."""

    def point(stdout: int, stderr: int) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)

    with path.open("ab") as log, os.fdopen(os.dup(1)) as out, os.fdopen(os.dup(2)) as err:
        point(log.fileno(), log.fileno())
        listeners.append(lambda message: _pass_on(message, err.fileno()))
        try:
            yield
        finally:
            listeners.pop()
            point(out.fileno(), err.fileno())


def _pass_on(message: str, stderr: int) -> None:
    """drl's own notices, such as that it is compiling, also reach the user: once from a worker."""
    if message not in _passed_on:
        _passed_on.add(message)
        over_the_bar = "\r\x1b[K" * os.isatty(stderr)
        with suppress(OSError):
            os.write(stderr, f"{over_the_bar}{message}\n".encode(errors="replace"))


class Member(NamedTuple):
    """A pool's job."""

    folder: Path

    def __call__(self) -> None:
        with suppress(KeyboardInterrupt):  # it has saved, and the sweep says how to go on
            run_member(self.folder)


def run_members(pool: Pool, sweep: Path, folders: Sequence[Path]) -> list[Exception | None]:
    """Returns each one's error, if it had one."""
    errors: dict[Path, Exception | None] = {}
    with stop_requests() as stop, closing(_Progress(pool, folders)) as progress:

        def on_wait() -> bool:
            if not stop.signal_number:
                progress.show()
            return not stop.signal_number

        for (folder,), _, error in pool.run(map(Member, folders), on_wait):
            errors[folder] = error
            progress.ended(folder, failed=error is not None)
            if error:
                note_failure(folder, error)
                say(f"{folder.relative_to(sweep)} failed: {error}")
    if stop.signal_number:
        raise Interrupted(sweep, stop.signal_number)
    return [errors[folder] for folder in folders]


def note_failure(folder: Path, error: Exception) -> None:
    """Records what a worker had no chance to, such as its own death."""
    if type(error) not in (UserError, Diverged):
        record_failure(folder, str(error), str(error))


class _Progress:
    """Counts steps rather than runs, so that it also moves while a few long ones train."""

    def __init__(self, pool: Pool, folders: Sequence[Path]) -> None:
        self._pool, self._began = pool, time.monotonic()
        self._first = {folder: last_step(folder) for folder in folders}
        self._left = {
            folder: max(_total_steps(folder) - first, 1) for folder, first in self._first.items()
        }
        self._steps = self._ended = self._failed = 0
        self._display = open_display(sum(self._left.values()), "steps")

    def ended(self, folder: Path, failed: bool) -> None:
        self._steps += self._left[folder]
        self._ended += 1
        self._failed += failed

    def show(self) -> None:
        steps = self._steps
        for (folder,) in self._pool.busy.values():
            steps += min(max(last_step(folder) - self._first[folder], 0), self._left[folder])
        failed = f", {self._failed} failed" if self._failed else ""
        note = f"{self._ended:,}/{len(self._left):,} runs{failed}"
        self._display.show(steps, note, steps / (time.monotonic() - self._began))

    def close(self) -> None:
        self._display.close()


def _total_steps(folder: Path) -> int:
    try:
        return int(read_config(folder)["total_steps"])
    except UserError, KeyError, TypeError, ValueError:
        return 1  # the member will fail, and say why
