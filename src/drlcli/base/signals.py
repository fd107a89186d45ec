"""Ctrl-C and SIGTERM. The first asks a process to stop, and a second of either kind makes it."""

import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType

STOPS = (signal.SIGINT, signal.SIGTERM)
SHOW = signal.SIGURG
"""Makes a process print where it is. It is harmless to one that does not expect it."""
ECHO_SECONDS = 0.5
"""`timeout`, `make` and the like pass on a signal that the whole process group has had already."""

obeys_parent = False
"""A worker hears each signal from the terminal and from its parent, so it does not count them."""
hurried = False
"""A second signal has come. What is closed from now on gets little time."""


class Signalled(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


@dataclass
class Request:
    """A signal handler. If it is `patient` it only notes the first signal, for others to act on."""

    patient: bool = True
    signal_number: int = 0
    _made_at: float = field(default=0.0, init=False)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        if not self.signal_number:
            self.signal_number, self._made_at = number, now
            if not self.patient:
                raise Signalled(number)
        elif not obeys_parent and now > self._made_at + ECHO_SECONDS:
            self._made_at = now
            hurry()
            _show_where(frame)
            raise Signalled(number)


def hurry() -> None:
    global hurried
    hurried = True


def _show_where(frame: FrameType | None) -> None:
    # Not through `sys.stderr`, which may be what was interrupted.
    stack = "".join(traceback.format_stack(frame))
    os.write(2, f"\nThe second signal found it here:\n{stack}".encode(errors="replace"))


@contextmanager
def handled_by(request: Request) -> Iterator[Request]:
    """Only the main thread hears signals. In any other this does nothing."""
    global hurried
    numbers = STOPS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request) for number in numbers}
    hurried = False
    try:
        yield request
    finally:
        for number, handler in before.items():
            if isinstance(handler, Request) and request.signal_number:
                handler.signal_number, handler._made_at = request.signal_number, request._made_at
            signal.signal(number, handler)


def leave_to_parent() -> None:
    """Signals reach the whole process group, but a parent needs its workers while it saves.

    They are caught, not ignored: a simulator that this process starts would ignore them too.
    """
    global obeys_parent
    obeys_parent = True
    for number in STOPS:
        signal.signal(number, Request())
        signal.siginterrupt(number, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)


@contextmanager
def held_back() -> Iterator[None]:
    """A process that starts in here gets no signal until it says how to handle them."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def show_where_on_request(then: Callable[[], None] = lambda: None) -> None:
    """It works even in native code that holds the GIL."""
    faulthandler.unregister(SHOW)  # a fork has its parent's
    signal.signal(SHOW, lambda *_: then())
    if sys.__stderr__:
        faulthandler.register(SHOW, os.dup(2), chain=True)


# A simulator that `multiprocessing` forks would keep these handlers, and outlive `terminate()`.
_forking = threading.local()


def _before_fork() -> None:
    _forking.ours = [number for number in STOPS if isinstance(signal.getsignal(number), Request)]
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _forking.ours)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_fork() -> None:
    for number in _forking.ours:
        usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        signal.signal(number, usual)
        signal.set_wakeup_fd(-1)
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_fork)
