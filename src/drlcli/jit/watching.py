"""Telling a watcher of each Python function that some code calls, through `sys.monitoring`."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType, FrameType
from typing import Any, Protocol

import torch

from drlcli.base.interpreter import without_collections
from drlcli.jit.recording import Recording

_EVENTS = sys.monitoring.events
_TOOLS = 3, 4
"""The ids that Python sets aside for no debugger or profiler."""
_RECORDER = {
    *("drlcli.jit.recording", "drlcli.jit.views", "drlcli.jit.guards", __name__),
    *("torch._library.simple_registry", "torch._ops", "torch.overrides"),
}
"""The modules by which an operation is recorded. They run most, and hold nothing to watch."""
_DISPATCH = Recording.__torch_dispatch__.__code__
_one_at_a_time = threading.Lock()


class Watcher(Protocol):
    obstacle: str | None

    def entered(self, frame: FrameType) -> None: ...

    def calls(self, frame: FrameType, function: Any) -> None: ...

    def returned_to(self, frame: FrameType, value: Any) -> None: ...


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(_one_at_a_time)
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))  # as on a GPU
        stack.enter_context(without_collections())  # which run other people's code
        tool = next((each for each in _TOOLS if sys.monitoring.get_tool(each) is None), None)
        if tool is None:
            watcher.obstacle = "other tools have taken sys.monitoring"
            yield
            return
        sys.monitoring.use_tool_id(tool, "drl")
        stack.callback(sys.monitoring.free_tool_id, tool)
        callbacks = _Listener(watcher).callbacks()
        for event, callback in callbacks.items():
            sys.monitoring.register_callback(tool, event, callback)
        sys.monitoring.set_events(tool, sum(callbacks))
        try:
            yield
        finally:
            sys.monitoring.set_events(tool, _EVENTS.NO_EVENTS)


class _Listener:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._thread = watcher, threading.get_ident()
        self._aside: FrameType | None = None
        """A call that is no part of what is watched, for as long as it lasts."""

    def callbacks(self) -> dict[int, Callable[..., object]]:
        return {
            _EVENTS.PY_START: self._on_entry,
            _EVENTS.PY_RESUME: self._on_entry,
            _EVENTS.PY_RETURN: self._on_return,
            _EVENTS.PY_YIELD: self._on_return,
            _EVENTS.PY_UNWIND: self._on_unwind,
            _EVENTS.CALL: self._on_call,
        }

    def _on_entry(self, code: CodeType, offset: int) -> object:
        frame = sys._getframe(1)
        if _is_recorders(frame):
            return sys.monitoring.DISABLE
        if self._is_watching():
            if _is_aside(frame):
                self._aside = frame
            else:
                self._tell(self._watcher.entered, frame)
        return None

    def _on_return(self, code: CodeType, offset: int, value: Any) -> object:
        frame = sys._getframe(1)
        if _is_recorders(frame):
            return sys.monitoring.DISABLE
        if frame is self._aside:
            self._aside = None
        elif self._is_watching() and frame.f_back and not _is_recorders(frame.f_back):
            self._tell(self._watcher.returned_to, frame.f_back, value)
        return None

    def _on_unwind(self, code: CodeType, offset: int, error: BaseException) -> None:
        if sys._getframe(1) is self._aside:
            self._aside = None

    def _on_call(self, code: CodeType, offset: int, function: Any, argument: Any) -> object:
        frame = sys._getframe(1)
        if _is_recorders(frame):
            return sys.monitoring.DISABLE
        if self._is_watching():
            self._tell(self._watcher.calls, frame, function)
        return None

    def _is_watching(self) -> bool:
        return not self._aside and threading.get_ident() == self._thread

    def _tell(self, look: Callable[..., None], frame: FrameType, *values: Any) -> None:
        try:
            look(frame, *values)
        except Exception as error:  # an object may do anything when it is looked at
            name = frame.f_code.co_qualname
            self._watcher.obstacle = f"what {name} reads cannot be watched ({error})"


def _is_recorders(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") in _RECORDER and frame.f_code is not _DISPATCH


def _is_aside(frame: FrameType) -> bool:
    """Recording an operation is no part of the function, nor a first import, nor a signal."""
    if frame.f_code is _DISPATCH or frame.f_code.co_filename == "<frozen importlib._bootstrap>":
        return True
    groups = (each if type(each) is tuple else [each] for each in frame.f_locals.values())
    return any(each is frame.f_back for group in groups for each in group)  # as handlers are told
