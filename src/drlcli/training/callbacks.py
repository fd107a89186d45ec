"""The user's callbacks: building them, calling their hooks, and going on with them on a resume.

A hook counts whole or not at all. If it raises, the checkpoint holds the callback as it was before,
and a resume tries the hook again. Calls that had reached the environments are then answered from a
record, and not made twice. `on_start` is repeated in the same way on every resume.
"""

import inspect
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from drlcli.base import user_code
from drlcli.base.errors import UserError, say
from drlcli.base.seeds import derive
from drlcli.base.state import State
from drlcli.envs.objects import attributes_of
from drlcli.envs.process_state import ProcessState
from drlcli.envs.snapshots import Unsaveable
from drlcli.runs.naming import PYTHON_CALLBACK
from drlcli.runs.policy import Policy
from drlcli.training.callback_state import CallbackState
from drlcli.training.live_run import Effects, LiveRun, Surroundings
from drlcli.training.settings import RunSettings

HOOKS = ("on_start", "on_log", "on_eval", "on_end")
_NEGLIGIBLE_SECONDS, _TRAINING_TO_COPYING = 0.01, 100

type Metrics = dict[str, float]


class _Callback:
    def __init__(self, thing: object) -> None:
        self.hooks = dict(_hooks_of(thing))
        self.state = CallbackState(thing)
        self.start_calls: list[Any] | None = None
        """What its `on_start` asked of the environments, once it has run."""
        self._not_before = 0.0

    def state_now(self) -> State | None:
        """None if it is so large that a copy before each hook would slow training."""
        if (began := time.monotonic()) < self._not_before:
            return None
        state, cost = self.state.export_state(), time.monotonic() - began
        self._not_before = began + _TRAINING_TO_COPYING * cost * (cost > _NEGLIGIBLE_SECONDS)
        return state


class Callbacks:
    def __init__(
        self,
        settings: RunSettings,
        objects: Sequence[object],
        load_policy: Callable[[dict[str, Any]], Policy],
        fresh: bool,
    ) -> None:
        """`objects` are those that were passed from Python."""
        self._settings, self._load_policy = settings, load_policy
        self._process = self._new_process()
        self._all: dict[str, _Callback] = {}
        if settings.callbacks:
            with self._process:
                self._all = {key: _Callback(each) for key, each in _built(settings, objects)}
        self.inputs = list(map(_fingerprint, objects)) if fresh else []
        self._saved: State = {}
        self._stopped_under = ""
        self._cut_short: State | None = None
        """The hook that raised, and what it takes to try it again."""
        self._own_tags = {"train/return", "eval/return", f"eval/{settings.eval.metric}"}
        self._bound: tuple[LiveRun, Surroundings] | None = None

    @property
    def have_stopped_it(self) -> bool:
        return bool(self._stopped_under) and self._stopped_under == self._terms

    def start(self, around: Surroundings) -> None:
        self._bound = (run := LiveRun(self._settings, around, self._load_policy)), around
        for key, callback in self._all.items():
            callback.state.apart.append(run)
            if key in self._saved:
                self._bring_back(callback, self._saved[key]["state"])
        cut_short, self._saved, self._cut_short = self._cut_short, {}, None
        new = [key for key, each in self._all.items() if each.start_calls is None]
        if cut_short and cut_short["hook"] == "on_start":
            self._tell("on_start", {}, new, cut_short["calls"])
            return
        self._tell("on_start", {}, new, {})
        if cut_short:
            left = [key for key in cut_short["left"] if key in self._all]
            self._tell(cut_short["hook"], cut_short["metrics"], left, cut_short["calls"])

    def tell(self, hook: str, metrics: Metrics) -> None:
        if self._all:
            self._own_tags.update(metrics)
            self._tell(hook, metrics, list(self._all), {})

    def export_state(self) -> State:
        generators = self._cut_short["generators"] if self._cut_short else self._generators()
        each = {
            key: {"state": callback.state.export_state(), "start_calls": callback.start_calls}
            for key, callback in self._all.items()
            if key not in self._saved
        }
        state = {"each": each | self._saved, "generators": generators}
        return state | {"stopped_under": self._stopped_under, "cut_short": self._cut_short}

    def restore_state(self, state: State) -> None:
        """Their attributes wait for `start`, since `on_start` may be what makes them."""
        self._stopped_under, self._cut_short = state["stopped_under"], state["cut_short"]
        self._saved = {key: saved for key, saved in state["each"].items() if key in self._all}
        for key, saved in self._saved.items():
            self._all[key].start_calls = saved["start_calls"]
        with self._process, suppress(Unsaveable):
            self._process.restore_state(state["generators"] | {"folder": "."})

    @property
    def _terms(self) -> str:
        """A stop holds until the run is given other steps or other callbacks."""
        return f"{self._settings.total_steps} {list(self._all)}"

    def _new_process(self) -> ProcessState:
        """Their draws from the global generators repeat, and disturb nobody else's."""
        return ProcessState(derive(self._settings.seed, "callbacks") % 2**31, str(Path.cwd()))

    def _generators(self) -> State:
        with self._process:
            return self._process.export_state()

    def _bring_back(self, callback: _Callback, state: State) -> None:
        """`on_start` can open its files again. All else that it does is undone."""
        if callback.start_calls is not None and "on_start" in callback.hooks:
            callback.state.restore_state(state)  # but for the objects that `on_start` makes
            effects = Effects(self._new_process(), list(callback.start_calls))
            self._call(callback, "on_start", {}, effects)
        for name in callback.state.restore_state(state):
            say(
                f"{name} held objects that were made during the run, so it is as __init__ and "
                "on_start leave it. Numbers, text, arrays, lists and dicts are always restored."
            )

    def _tell(self, hook: str, metrics: Metrics, keys: list[str], made: State) -> None:
        """`made` has, by its key, the calls of a callback that has tried this hook before."""
        for index, key in enumerate(keys):
            callback, effects = self._all[key], Effects(self._process, list(made.get(key, ())))
            if hook in callback.hooks:
                before, generators = callback.state_now(), self._generators()
                try:
                    self._call(callback, hook, metrics, effects)
                    self._refuse_own_tags(effects.logged)
                except Exception:
                    if before:
                        self._saved[key] = {"state": before, "start_calls": callback.start_calls}
                    self._cut_short = {
                        "hook": hook,
                        "metrics": metrics,
                        "left": keys[index if before else index + 1 :],
                        "calls": {key: effects.calls + effects.made_before},
                        "generators": generators,
                    }
                    raise
            if hook == "on_start":
                callback.start_calls = effects.calls
            if effects.logged:
                assert self._bound
                around = self._bound[1]
                around.write(around.driver.steps, effects.logged)
            if effects.stops:
                self._stopped_under = self._terms

    def _call(self, callback: _Callback, hook: str, metrics: Metrics, effects: Effects) -> None:
        assert self._bound
        run = self._bound[0]
        try:
            with run.recording(effects):
                callback.hooks[hook](run, dict(metrics))
        except SystemExit as exit:  # or the run would seem to have ended well
            message = f"A callback called sys.exit({exit.code!r}). To end a run, use run.stop()."
            raise RuntimeError(message) from exit

    def _refuse_own_tags(self, logged: Metrics) -> None:
        for tag in logged.keys() & self._own_tags:
            raise UserError(f"run.log: drl writes the curve '{tag}' itself. Choose another name.")


def _built(settings: RunSettings, objects: Sequence[object]) -> Iterator[tuple[str, object]]:
    """Each with the key of its state, which outlasts a move of its file and a change of others."""
    given, counts = iter(objects), Counter[str]()
    for arguments in deepcopy(settings.callbacks):
        reference = arguments.pop("_target_")
        name = reference.replace(":", ".").rpartition(".")[2]
        if not reference.startswith(PYTHON_CALLBACK):
            found = user_code.load(reference)
            is_built = not callable(found) and not arguments
            thing = found if is_built else user_code.call(found, "callbacks", **arguments)
        elif (thing := next(given, None)) is None:
            raise UserError(
                f"This run's callback {name} was passed from Python. Pass it again in callbacks=, "
                f"or name where it is defined: callbacks=[path/to/file.py:{name}]."
            )
        counts[name] += 1
        yield f"{name}.{counts[name]}", thing


def _hooks_of(thing: object) -> Iterator[tuple[str, Callable[[LiveRun, Metrics], Any]]]:
    kind, hooks = type(thing).__name__, [hook for hook in HOOKS if hasattr(thing, hook)]
    for name in dir(thing):
        if name.startswith("on_") and name not in HOOKS and callable(getattr(thing, name)):
            raise UserError(
                f"{kind}.{name} would never be called. The hooks are {', '.join(HOOKS)}; begin "
                "any other method's name with _. For each step, use env.wrappers."
            )
    if not hooks:
        raise UserError(f"{kind} is no callback. Give it any of the methods {', '.join(HOOKS)}.")
    for hook in hooks:
        method = getattr(thing, hook)
        if _takes(method, 2):
            yield hook, method
        elif _takes(method, 1):
            yield hook, _without_metrics(method)
        else:
            raise UserError(f"{kind}.{hook} must take (self, run) or (self, run, metrics).")


def _without_metrics(method: Callable[[LiveRun], Any]) -> Callable[[LiveRun, Metrics], Any]:
    return lambda run, _: method(run)


def _takes(method: Any, count: int) -> bool:
    try:
        inspect.signature(method).bind(*[None] * count)
    except TypeError:
        return False
    return True


def _fingerprint(thing: object) -> str | None:
    """Of the numbers that it was given, which no setting shows."""
    numbers = {k: v for k, v in attributes_of(thing).items() if isinstance(v, int | float)}
    return f"{zlib.crc32(repr(sorted(numbers.items())).encode()):08x}" if numbers else None
