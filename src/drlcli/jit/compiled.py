"""A function of fixed tensors that runs as native code, for as long as that gives its result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from drlcli.base.errors import say
from drlcli.jit.cuda import CudaGraph, graph_obstacle
from drlcli.jit.facts import Facts
from drlcli.jit.guards import Guards
from drlcli.jit.program import Program
from drlcli.jit.recording import Recording
from drlcli.jit.tape import Tape

_FREE_RECORDINGS, _CALLS_A_RECORDING = 4, 100
"""A recording takes as long as some tens of eager calls, so it must last for about as many."""
_within_recording = ContextVar("within_recording", default=False)
_checked: ContextVar[set[object] | None] = ContextVar("checked", default=None)


@contextmanager
def checked_once() -> Iterator[None]:
    """For a stretch in which the caller changes no Python value that a compiled function reads."""
    with _checked.set(set()):
        yield


def _forget_checks() -> None:
    """A function that has run in Python may have changed anything."""
    if checked := _checked.get():
        checked.clear()


class Compiled:
    """Calling it does what calling `function` does to the tensors that it closes over.

    The first call is recorded. If it can be repeated, its effects are undone and made again by
    native code, so a resumed run has the same last bits. If not, it stands as the first eager call.
    """

    def __init__(
        self,
        function: Callable[[], object],
        device: str = "cpu",
        name: str = "update",
        eager: bool = False,
    ) -> None:
        self._function, self._device, self._name, self.eager = function, device, name, eager
        self.result: Any = None
        """What the function last returned, which may hold no tensor."""
        self.program: Program | CudaGraph | None = None
        self._changed: Callable[[], str | None] = lambda: "nothing"
        self._calls = self.recordings = 0

    def __call__(self, times: int = 1) -> None:
        if not _within_recording.get():
            self._run(times)
            return
        for _ in range(times):  # the function that calls this one must see what it does
            self.result = self._function()

    def _run(self, times: int) -> None:
        self._calls += times
        while times and not self.eager:
            changed = self._what_changed()
            if self.program and not changed:
                self.program(times)
                return
            if self.recordings >= _FREE_RECORDINGS + self._calls // _CALLS_A_RECORDING:
                self._give_up(f"{changed} keeps changing")
            else:
                with _within_recording.set(True):
                    self._record()
                times -= 1
                _forget_checks()
        for _ in range(times):
            self.result = self._function()
        _forget_checks()

    def _what_changed(self) -> str | None:
        checked = _checked.get()
        if checked and self in checked:
            return None
        changed = self._changed()
        if checked is not None and not changed:
            checked.add(self)
        return changed

    def tape(self) -> Tape | None:
        """For native code to play in place of a call, if the program is current and all native."""
        if isinstance(self.program, Program) and not self._what_changed():
            return self.program.tape
        return None

    def _record(self) -> None:
        self.recordings += 1
        self.program = None
        guards = Guards(self._function)
        recording = Recording(guards.watched_call)
        self.result, on_gpu = guards.result, self._device != "cpu"
        obstacle = recording.obstacle or guards.obstacle
        if obstacle := obstacle or (graph_obstacle(recording) if on_gpu else None):
            self._give_up(obstacle)
            return
        self._changed = Facts(guards.facts).changed
        if recording.keeps_tensors():
            self._changed = lambda: "a tensor that it stores"
        if on_gpu and self._changed():  # capturing would call the function again
            return
        redo = recording.undo()
        try:
            program = CudaGraph(self._function, recording) if on_gpu else Program(recording.calls)
            program(1)
        except Exception as error:  # the call has just worked in torch, so it can go on there
            cause = str(error).strip().partition("\n")[0]
            self._give_up(f"compiling it failed ({type(error).__name__}: {cause})")
            redo()
        else:
            self.program = program

    def _give_up(self, reason: str) -> None:
        say(f"The {self._name} runs eagerly, which is slower, because {reason}.")
        self.eager, self.program = True, None
