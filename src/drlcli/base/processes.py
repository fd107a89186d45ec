"""A worker process that serves one object.

Workers are fresh interpreters, so a user's script needs no `__main__` guard. They talk over pipes,
and close their object and end when their parent does, however it ends.
"""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Any

import cloudpickle

from drlcli.base import signals, user_code
from drlcli.base.errors import UserError, say
from drlcli.base.limits import cpu_quota
from drlcli.base.serving import SECONDS_TO_CLOSE, Inbox
from drlcli.base.serving import WorkerError as WorkerError
from drlcli.base.watchdog import kill_with_descendants

_SECONDS_IN_A_HURRY = 3.0

# The standard library comes first, whatever the user's files are called.
_BOOT = """
import os, sys
standard = [each for each in sys.path if each.startswith(os.path.dirname(os.__file__))]
sys.path[:] = [each for each in standard if "-packages" not in each] + sys.argv[4:]
from drlcli.base.serving import serve
pipes, sys.argv[1:] = sys.argv[1:4], []
serve(*map(int, pipes))
"""


class WorkerDied(UserError):
    """The process ended without an answer."""


class Worker:
    """Calls `build()` in a new process. `send` calls a method of the result; `receive` waits."""

    def __init__(self, name: str, build: Callable[[], Any]) -> None:
        self.name, self._calling, self._hung_up = name, False, False
        recipe = pickle.dumps((user_code.session(), cloudpickle.dumps(build)))
        with ExitStack() as their_ends, ExitStack() as our_ends:

            def pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
                ends = os.pipe()
                reader.callback(os.close, ends[0])
                writer.callback(os.close, ends[1])
                return ends

            try:
                their_calls, our_calls = pipe(their_ends, our_ends)
                our_answers, their_answers = pipe(our_ends, their_ends)
                their_lifeline, self._lifeline = pipe(their_ends, our_ends)
                with signals.held_back():
                    self._process = self._start((their_calls, their_answers, their_lifeline))
            except OSError as error:
                raise UserError(
                    f"{name} cannot start: {error.strerror}. "
                    "Use fewer workers, or raise the limit (`ulimit -n`, `ulimit -u`)."
                ) from None
            our_ends.pop_all()
        self._calls, self._answers = os.fdopen(our_calls, "wb"), Inbox(our_answers)
        self._write(recipe)

    @property
    def pid(self) -> int:
        return self._process.pid

    def fileno(self) -> int:
        """Lets `multiprocessing.connection.wait` wait for several workers at once."""
        return self._answers.pipe.fileno()

    def send(self, method: str, *args: Any) -> None:
        self._calling = True
        self._write(pickle.dumps((method, args)))

    def receive(self) -> Any:
        try:
            answer, error = self._answers.take()
        except EOFError, pickle.UnpicklingError:
            code = self._process.wait()
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited ({code})"
            raise WorkerDied(
                f"{self.name} (process {self.pid}) {how}. "
                "Look for a crash in native code, or a lack of memory."
            ) from None
        self._calling = False
        if error is not None:
            raise error
        return answer

    def close(self) -> None:
        close_all([self])

    def _hang_up(self) -> None:
        """The worker then leaves the call that it is in, closes its object, and exits."""
        if self._hung_up:
            return
        self._hung_up = True
        if signals.hurried and self._calling and not self._answers.has_mail():
            self._show_where("was here")
        with suppress(BrokenPipeError):
            os.write(self._lifeline, b".")  # closing would not do if a fork holds this end too
        os.close(self._lifeline)
        for pipe in (self._calls, self._answers.pipe):
            with suppress(BrokenPipeError):
                pipe.close()

    def _show_where(self, news: str) -> None:
        if self._process.poll() is None:
            say(f"{self.name} (process {self.pid}) {news}:")
            os.kill(self.pid, signals.SHOW)
            time.sleep(0.02)  # so that several do not print at once

    def _start(self, theirs: tuple[int, ...]) -> Any:
        command = [sys.executable, "-P", "-c", _BOOT, *map(str, theirs), *map(str, sys.path)]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=theirs)

    def _write(self, message: bytes) -> None:
        with suppress(BrokenPipeError):  # `receive` says why
            self._calls.write(message)
            self._calls.flush()


def close_all(workers: Iterable[Worker]) -> None:
    """They close side by side. One that takes too long is killed, with all that it has started."""
    left, began = list(workers), time.monotonic()
    allowed = _SECONDS_IN_A_HURRY if signals.hurried else SECONDS_TO_CLOSE
    try:
        for worker in left:
            worker._hang_up()
        while left := [worker for worker in left if worker._process.poll() is None]:
            if (waited := time.monotonic() - began) > allowed:
                break
            time.sleep(min(0.001 + waited / 50, 0.05))
        for worker in () if signals.hurried else left:
            worker._show_where(f"has not closed in {allowed:.0f} s, and is killed. It was here")
    finally:
        for worker in left:
            if worker._process.poll() is None:
                kill_with_descendants(worker.pid)
                worker._process.wait()


def usable_cores() -> int:
    return max(int(min(os.process_cpu_count() or 1, cpu_quota())), 1)
