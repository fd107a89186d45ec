"""A worker process that serves one object.

Workers are fresh interpreters, so a user's script needs no `__main__` guard. They talk over pipes,
and end when their parent does, however it ends.
"""

import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle

from drlcli.base import user_code
from drlcli.base.errors import UserError
from drlcli.base.limits import cpu_quota

_SECONDS_AWAKE = 1e-3
_SECONDS_OF_ANOTHERS_TURN = 1e-4
_ASLEEP_TO_LOST = 50


class WorkerDied(UserError):
    """The process ended without an answer."""


class WorkerError(Exception):
    """An exception in a worker. Its message is the worker's traceback."""


class _Inbox:
    """Waits awake for a moment first: a core that has gone idle is slow to wake, and then cold."""

    def __init__(self, descriptor: int) -> None:
        self.pipe, self._arrivals = os.fdopen(descriptor, "rb"), select.poll()
        self._arrivals.register(descriptor, select.POLLIN)
        self._sleeps_until = 0.0

    def take(self) -> Any:
        began = now = time.perf_counter()
        while self._sleeps_until <= now < began + _SECONDS_AWAKE and not self._arrivals.poll(0):
            os.sched_yield()
            before, now = now, time.perf_counter()
            if now - before > _SECONDS_OF_ANOTHERS_TURN:  # on a busy core, a sleeper is back sooner
                self._sleeps_until = now + _ASLEEP_TO_LOST * (now - before)
        return pickle.load(self.pipe)


class Worker:
    """Calls `build()` in a new process. `send` calls a method of the result; `receive` waits."""

    def __init__(self, name: str, build: Callable[[], Any]) -> None:
        self.name = name
        their_calls, our_calls = os.pipe()
        our_answers, their_answers = os.pipe()
        their_lifeline, self._lifeline = os.pipe()
        theirs = (their_calls, their_answers, their_lifeline)
        self._process = self._start(theirs)
        for descriptor in theirs:
            os.close(descriptor)
        self._calls, self._answers = os.fdopen(our_calls, "wb"), _Inbox(our_answers)
        self._write(pickle.dumps((user_code.session(), cloudpickle.dumps(build))))

    @property
    def pid(self) -> int:
        return self._process.pid

    def fileno(self) -> int:
        """Lets `select` wait for several workers at once."""
        return self._answers.pipe.fileno()

    def send(self, method: str, *args: Any) -> None:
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
        if error is not None:
            raise error
        return answer

    def close(self) -> None:
        """Lets an idle worker close its object; a busy one is ended."""
        for pipe in (self._calls, self._answers.pipe):
            with suppress(BrokenPipeError):
                pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        self._process.kill()
        self._process.wait()
        os.close(self._lifeline)

    def _start(self, theirs: tuple[int, ...]) -> Any:
        command = [sys.executable, "-c", _BOOT, *map(str, theirs), *sys.path]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=theirs)

    def _write(self, message: bytes) -> None:
        with suppress(BrokenPipeError):  # `receive` says why
            self._calls.write(message)
            self._calls.flush()


# Ctrl-C and a scheduler's SIGTERM reach the whole process group, but the parent needs its workers
# alive while it saves.
_BOOT = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.path[:] = sys.argv[4:]
from drlcli.base.processes import serve
serve(*map(int, sys.argv[1:4]))
"""


def serve(calls_fd: int, answers_fd: int, lifeline_fd: int) -> None:
    for descriptor in (calls_fd, answers_fd, lifeline_fd):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_exit_with_parent, args=(lifeline_fd,), daemon=True).start()
    calls, answers = _Inbox(calls_fd), os.fdopen(answers_fd, "wb")
    session, recipe = calls.take()
    user_code.adopt(session)
    served: Any = None
    with suppress(EOFError, BrokenPipeError):
        while True:
            method, args = calls.take()
            answer: tuple[Any, Exception | None]
            try:
                served = pickle.loads(recipe)() if served is None else served
                answer = getattr(served, method)(*args), None
            except UserError as error:
                answer = None, error
            except Exception:
                answer = None, WorkerError(f"In a worker process:\n{traceback.format_exc()}")
            pickle.dump(answer, answers)
            answers.flush()
    if hasattr(served, "close"):
        served.close()
    sys.stdout.flush()
    os._exit(0)


def _exit_with_parent(lifeline_fd: int) -> None:
    os.read(lifeline_fd, 1)
    os._exit(1)


def usable_cores() -> int:
    return max(int(min(os.process_cpu_count() or 1, cpu_quota())), 1)
