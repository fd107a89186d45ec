"""The other end of a `Worker`: what runs in its process."""

import os
import pickle
import select
import signal
import threading
import time
import traceback
from contextlib import suppress
from typing import Any, BinaryIO

from drlcli.base import interpreter, signals, user_code
from drlcli.base.errors import UserError
from drlcli.base.watchdog import kill_with_descendants

SECONDS_TO_CLOSE = 60.0
_SECONDS_TO_FINISH_A_CALL = 0.25
_ABANDON = signal.SIGIO

_SECONDS_AWAKE = 1e-3
_SECONDS_OF_ANOTHERS_TURN = 1e-4
_ASLEEP_TO_LOST = 50


class WorkerError(Exception):
    """An exception in a worker. Its message is the worker's traceback."""


class Inbox:
    """Waits awake for a moment first: a core that has gone idle is slow to wake, and then cold."""

    def __init__(self, descriptor: int, closes: bool = True) -> None:
        self.pipe, self._arrivals = os.fdopen(descriptor, "rb", closefd=closes), select.poll()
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

    def has_mail(self) -> bool:
        return bool(self._arrivals.poll(0))


def serve(calls_fd: int, answers_fd: int, lifeline_fd: int) -> None:
    """Answers calls until the parent hangs up or dies, and then closes the object."""
    _keep_from_children(calls_fd, answers_fd, lifeline_fd)
    signals.leave_to_parent()
    signals.show_where_on_request(then=signals.hurry)
    server = _Server()
    signal.signal(_ABANDON, server.abandon)
    threading.Thread(target=server.end_with_parent, args=(lifeline_fd,), daemon=True).start()
    try:
        with (
            suppress(KeyboardInterrupt, EOFError, pickle.UnpicklingError, BrokenPipeError),
            os.fdopen(answers_fd, "wb", closefd=False) as answers,
        ):
            server.answer(Inbox(calls_fd, closes=False), answers)
    finally:
        server.closing = True
        if hasattr(server.served, "close"):
            server.served.close()
        interpreter.flush_open_files()


class _Server:
    served: Any = None
    closing = False

    def answer(self, calls: Inbox, answers: BinaryIO) -> None:
        session, recipe = calls.take()
        user_code.adopt(session)
        while not self.closing:
            method, args = calls.take()
            answer: tuple[Any, Exception | None]
            try:
                self.served = pickle.loads(recipe)() if self.served is None else self.served
                answer = getattr(self.served, method)(*args), None
            except UserError as error:
                answer = None, error
            except Exception, SystemExit:
                answer = None, WorkerError(f"In a worker process:\n{traceback.format_exc()}")
            pickle.dump(answer, answers)
            answers.flush()

    def abandon(self, *_: object) -> None:
        if not self.closing:
            self.closing = True
            raise KeyboardInterrupt

    def end_with_parent(self, lifeline_fd: int) -> None:
        os.read(lifeline_fd, 1)
        time.sleep(_SECONDS_TO_FINISH_A_CALL)
        if not self.closing:
            signal.pthread_kill(threading.main_thread().ident or 0, _ABANDON)
        time.sleep(SECONDS_TO_CLOSE + 1)  # a parent that is alive does this first
        kill_with_descendants(os.getpid())
        os._exit(1)


def _keep_from_children(*descriptors: int) -> None:
    """The parent learns of a crash from the pipes' closing, so no simulator may hold them open."""
    held = list(descriptors)

    def let_go() -> None:
        nothing = os.open(os.devnull, os.O_RDWR)
        while held:
            os.dup2(nothing, held.pop(), inheritable=False)
        os.close(nothing)

    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=let_go)
