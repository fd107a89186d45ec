"""Trying an environment out, on copies that serve nothing else.

A few random steps show its mistakes, its masks, the size of its numbers and its speed. Taken again
by a second copy while the first steps too, they show whether copies disturb each other.
"""

import copy
import functools
import importlib
import math
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium.wrappers import TimeLimit

from drlcli.base.errors import UserError, say
from drlcli.base.processes import Worker, WorkerError
from drlcli.envs import process_state
from drlcli.envs.answers import figure, missing_metric
from drlcli.envs.batch import MASK_KEY, Frame, Spaces
from drlcli.envs.building import EnvFactory, is_gymnasiums, layers, misleading_wrapper
from drlcli.envs.env_copy import EnvCopy
from drlcli.envs.parts import pick
from drlcli.envs.statics import Statics, keeps_state_in, statics_of

type Copies = Literal["together", "apart", "one"]

FEWEST_STEPS, _MOST_STEPS, _MOST_SECONDS = 7, 30, 0.3
_MOST_COLUMNS = 4096
_FLOAT32_TO_SPARE = 2**10
"""A number that is this many times its own changes keeps under 14 bits of them in float32."""


@dataclass(frozen=True)
class Findings:
    is_gymnasiums: bool
    has_time_limit: bool
    mask_source: str
    """info, method or observation; none if there can be no masks, and unseen if none has come."""
    uses_torch: bool
    step_seconds: float
    origin: np.ndarray
    """For `Observations.origin`."""
    copies: Copies
    cause: str
    """Why they cannot be together."""
    fingerprint: str | None = None
    """Of its first steps, if they repeat. It changes with the data that the environment reads."""

    @property
    def obstacle(self) -> str:
        """Why a copy cannot be restored, whatever its state."""
        return "" if self.copies == "together" else self.cause


class Player:
    """A copy that acts at random, and keeps a row of what came of each call."""

    def __init__(self, factory: EnvFactory, seed: int) -> None:
        settings = factory.settings
        self.copy, self._rng = EnvCopy(factory, seed), np.random.default_rng(seed)
        self._layout = settings.drop, settings.frame_stack
        self._settings = settings
        self.rows: list[np.ndarray] = []
        self.observed: list[Any] = []
        self.seconds: list[float] = []
        self.mask_source = "unseen"
        self._info: Mapping[str, Any] = {}
        self._ending: Mapping[str, Any] | None = None
        """The `info` with which the latest episode ended."""

    def spaces(self, masked: bool = False) -> Spaces:
        spaces = self.copy.env.observation_space, self.copy.env.action_space
        return Spaces.of(*spaces, *self._layout, masked, self._settings.pictures)

    def begin(self) -> None:
        self._spaces = spaces = self.spaces()
        self._frame = np.zeros(spaces.observations.frame_width, spaces.observations.dtype)
        self.reset()

    def reset(self) -> None:
        observation, info = self.copy.reset()
        self._note(observation, info, 0.0, False)

    def step(self) -> None:
        actions, rng = self._spaces.actions, self._rng
        row = rng.uniform(-1, 1, (1, actions.width)).astype(np.float32)
        liking = rng.random(actions.logits) + self._legal
        for index, choice in enumerate(np.split(liking, np.cumsum(actions.choices))[:-1]):
            row[0, index] = choice.argmax()
        (action,), began = actions.decode(row), time.perf_counter()
        observation, reward, terminated, truncated, info = self.copy.step(action)
        self.seconds.append(time.perf_counter() - began)
        self._note(observation, info, reward, terminated or truncated)
        self._info = info
        if terminated or truncated:
            self._ending = dict(info)
            self.reset()

    def look_for(self, key: str) -> None:
        """Refuses a key that `info` lacks at the end of an episode, if one ends soon enough."""
        deadline = time.perf_counter() + _MOST_SECONDS
        while self._ending is None and key not in self._info and time.perf_counter() < deadline:
            self.step()
        if math.isnan(figure(self._ending or self._info, key)) and self._ending is not None:
            raise missing_metric(key, self._ending)

    def trace(self) -> np.ndarray:
        return np.array(self.rows)

    def close(self) -> None:
        with self.copy.process:
            self.copy.close()

    def _note(self, observation: Any, info: Any, reward: float, ended: bool) -> None:
        spaces = self._spaces
        Frame(spaces, self._frame).write(observation)
        some = self._frame[:: 1 + len(self._frame) // _MOST_COLUMNS]
        self.rows.append(np.concatenate([some, [reward, ended]]))
        if len(self.observed) < FEWEST_STEPS:
            numbers = (part for part in spaces.observations.parts if part.kind == "numbers")
            values = (np.asarray(pick(observation, part.path), np.float64) for part in numbers)
            self.observed.append(np.concatenate([[], *map(np.ravel, values)]))
        if self.mask_source == "unseen":
            self.mask_source = self._find_masks(observation, info)
        mask = None if ended else self.copy.mask(self.mask_source, observation, info, False)
        self._legal = 1 if mask is None else spaces.actions.encode_mask(mask)

    def _find_masks(self, observation: Any, info: Any) -> str:
        wanted = self._settings.masks
        if wanted == "none" or not self._spaces.actions.logits:
            return "none"
        if info.get(MASK_KEY) is not None:
            return "info"
        if wanted == "auto" and self._spaces.mask_is_observed:
            return "observation"
        if wanted == "auto" and self.copy.mask("method", observation, info, False) is not None:
            return "method"
        return "unseen"


class _PlayerInWorker:
    def __init__(self, factory: EnvFactory, seed: int, uses_torch: bool) -> None:
        build = functools.partial(_build_player, factory, seed, uses_torch)
        self._worker = Worker("An environment worker", build)
        self.close = self._worker.close

    def __getattr__(self, method: str) -> Callable[[], Any]:
        def call() -> Any:
            self._worker.send(method)
            return self._worker.receive()

        return call


def _build_player(factory: EnvFactory, seed: int, uses_torch: bool) -> Player:
    if uses_torch:
        importlib.import_module("torch")
    return Player(factory.imported(), seed)


class Trial:
    """Its copies stay open until `close`, since closing one may end what the real ones need, as
    `pygame.quit()` does."""

    def __init__(self, factory: EnvFactory, is_new: bool, metrics: Sequence[str] = ()) -> None:
        """`metrics` are keys that `info` must hold when an episode ends."""
        self._factory, self._open = factory, ExitStack()
        try:
            self._first = self._player()
            self.spaces, self.findings = self._run(is_new, metrics)
        except BaseException:
            self.close()
            raise
        finally:
            process_state.leave()

    def statics(self) -> Statics:
        """What its copies share, as it is now."""
        return statics_of(self._first.copy, self._factory)

    def close(self) -> None:
        self._open.close()

    def _run(self, is_new: bool, metrics: Sequence[str]) -> tuple[Spaces, Findings]:
        first, asked = self._first, self._factory.settings.copies
        if fault := misleading_wrapper(first.copy.env):
            if is_new:
                raise UserError(fault)
            say(fault)
        known = is_gymnasiums(first.copy.env)
        first.begin()
        statics, rewritten = self.statics(), None

        began = time.perf_counter()
        for steps in range(FEWEST_STEPS if known else _MOST_STEPS):
            if steps >= FEWEST_STEPS and time.perf_counter() > began + _MOST_SECONDS:
                break
            first.step()
            if steps in (0, FEWEST_STEPS - 1):  # a clock may be back at 0 by the end
                rewritten = rewritten or statics.rewritten()
        alone = _Alone(first.trace(), len(first.seconds), self._player)
        for key in metrics:
            first.look_for(key)
        first.reset()  # with no seed, as all later ones are

        spaces = first.spaces(masked=first.mask_source not in ("none", "unseen"))
        findings = Findings(
            is_gymnasiums=known,
            has_time_limit=any(isinstance(each, TimeLimit) for each in layers(first.copy.env)),
            mask_source=first.mask_source,
            uses_torch=statics.uses_torch or first.copy.process.drew_from_torch,
            step_seconds=float(np.median(first.seconds)),
            origin=_origin(np.array(first.observed)) * (not known),
            copies="together" if asked == "auto" else asked,
            cause=f"env.copies={asked} says so",
        )
        if asked == "auto" and not known:
            rewritten = rewritten or statics.rewritten()
            copies, cause = self._how_copies_exist(alone, statics, rewritten, findings.uses_torch)
            fingerprint = _fingerprint(alone.trace[: FEWEST_STEPS + 1]) if alone.repeats else None
            findings = copy.replace(findings, copies=copies, cause=cause, fingerprint=fingerprint)
        if known or findings.copies != "together":
            self.close()
        return Spaces.from_json(spaces.to_json()), findings  # without the copy's generators

    def _how_copies_exist(
        self, alone: _Alone, statics: Statics, rewritten: str | None, uses_torch: bool
    ) -> tuple[Copies, str]:
        # A program that passed its class in may well read its globals afterwards, and copies that
        # each opened one log would write over each other.
        may_move = not self._factory.function and not statics.has_open_file
        shared = statics.generator or (rewritten if may_move else None)
        try:
            disturbed = alone.differs_from(_trace(self._player(), self._first, alone.steps))
        except UserError:
            raise
        except Exception as error:
            cause = f"a second copy fails while the first is open, with {error!r}"
            return "one" if self._trace_apart(alone.steps, uses_torch) is None else "apart", cause
        if disturbed:
            apart = self._trace_apart(alone.steps, uses_torch)
            helps = apart is not None and not alone.differs_from(apart)
            return "apart" if helps else "one", "its copies disturb each other"
        if shared and not self._factory.unsendable():
            return "apart", keeps_state_in(shared)
        return "together", ""

    def _trace_apart(self, steps: int, uses_torch: bool) -> np.ndarray | None:
        """Of two copies in two processes, if they can be."""
        self.close()
        process_state.leave()
        if self._factory.unsendable():
            return None
        with suppress(WorkerError, UserError), ExitStack() as stack:
            ours, other = (
                stack.enter_context(closing(_PlayerInWorker(self._factory, seed, uses_torch)))
                for seed in (0, 1)
            )
            other.begin()
            return _trace(ours, other, steps)
        return None

    def _player(self) -> Player:
        return self._open.enter_context(closing(Player(self._factory, seed=0)))


class _Alone:
    """What a copy does when no other steps."""

    def __init__(self, trace: np.ndarray, steps: int, new_player: Callable[[], Player]) -> None:
        self.trace, self.steps, self._new_player = trace, steps, new_player
        self.repeats = False
        """Whether another copy has been seen to do the same."""

    def differs_from(self, beside: np.ndarray) -> bool:
        """By more than the environment's own chance."""
        if np.array_equal(beside, self.trace):
            self.repeats = True
            return False
        if np.array_equal(self._again, self.trace):
            return True
        # It has chance that no seed reaches. What moves, and yet repeats, must repeat here too.
        rows = min(map(len, (self.trace, self._again, beside)))
        alone, again, beside = self.trace[:rows], self._again[:rows], beside[:rows]
        telling = (alone == again).all(0) & ((np.diff(alone, axis=0) != 0).mean(0) > 0.5)
        return bool((alone != beside)[:, telling].any())

    @functools.cached_property
    def _again(self) -> np.ndarray:
        return _trace(self._new_player(), None, self.steps)


def _trace(player: Any, other: Any, steps: int) -> np.ndarray:
    player.begin()
    for _ in range(steps):
        if other:
            other.step()
        player.step()
    trace: np.ndarray = player.trace()
    return trace


def _fingerprint(trace: np.ndarray) -> str:
    """Of three digits of each number, since the last ones differ from processor to processor."""
    fraction, exponent = np.frexp(trace)
    return f"{zlib.crc32(np.ldexp(fraction.round(3), exponent).tobytes()):08x}"


def _origin(observed: np.ndarray) -> np.ndarray:
    """The first value of each number that is large beside its changes, or large and still."""
    first, changes = observed[0], np.ptp(observed, axis=0)
    return np.where(np.abs(first) > _FLOAT32_TO_SPARE * np.where(changes, changes, 1), first, 0.0)
