"""A copy whose state can be rebuilt in another process.

Copying or pickling a simulator silently loses state. So it keeps an *anchor*, a snapshot from
between two episodes, and the actions and calls since. To restore is to put that into a new copy
and play them again. A checksum of all that was observed tells whether that gave the same states.
"""

import itertools
import json
import time
import zlib
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from drlcli.base.errors import UserError
from drlcli.envs.answers import figure
from drlcli.envs.batch import MASK_KEY, Frame, Spaces
from drlcli.envs.building import is_atari
from drlcli.envs.calls import Call
from drlcli.envs.env_copy import EnvCopy
from drlcli.envs.snapshots import Snapshots, Unsaveable

LONGEST_REPLAY = 1_000_000
"""Steps. In a longer episode the actions are let go, to keep memory flat."""
_STEPS_BETWEEN_ANCHORS = 2_000
_STEPPING_TO_ANCHORING = 100
_NEGLIGIBLE_SECONDS = 0.02

_CLEARED_BY_RESET = {
    "gymnasium.envs.mujoco.mujoco_env": ("data", "mujoco_renderer"),
    "gymnasium.envs.box2d.lunar_lander": ("world", "moon", "lander", "legs", "drawlist"),
    "ale_py.env": ("ale",),  # all but its generator, which an anchor holds apart
}


def outcome_dtype(spaces: Spaces, info_keys: Sequence[str]) -> np.dtype:
    """What one step leaves. `first` is filled when an episode starts."""
    frame = (spaces.observations.dtype, (spaces.observations.frame_width,))
    fields = [("reward", "f8"), ("info", "f8", (len(info_keys),)), ("next", *frame)]
    return np.dtype([*fields, ("first", *frame), ("terminated", "?"), ("truncated", "?")], True)


def _holding_no_state(part: Any) -> Container[str]:
    reset = getattr(type(part), "reset", None)
    cleared = _CLEARED_BY_RESET.get(getattr(reset, "__module__", ""), ())
    is_wrapper = type(part).__module__.startswith("gymnasium.wrappers")
    return (*cleared, "_cached_spec", "_saved_kwargs") if is_wrapper else cleared


class ResumableEnv:
    """It writes each step into `outcome`, and resets when an episode ends."""

    def __init__(
        self,
        copy: EnvCopy,
        spaces: Spaces,
        mask_source: str,
        info_keys: Sequence[str],
        outcome: np.ndarray,
    ) -> None:
        self._copy, self._spaces, self._info_keys = copy, spaces, info_keys
        self._mask_source = mask_source
        self._next, self._first = (Frame(spaces, outcome[key][0]) for key in ("next", "first"))
        self._info = outcome["info"][0]
        self._ending = outcome["reward"], outcome["terminated"], outcome["truncated"]
        self._checksum = self._steps = self._anchor_due = 0
        self._not_before = 0.0
        self._actions = bytearray()
        self._calls: list[tuple[int, str]] = []
        """Each with the number of steps that came before it."""
        self._snapshots: Snapshots | None = None
        self._anchor: dict[str, Any] | None = None
        self._obstacle: str | None = "it is not watched"
        self._reset()

    def watch(self, definitions: Mapping[str, Any]) -> None:
        """Call before the first step. `definitions` are what its snapshots may name."""
        self._copy.process.enter()
        try:
            self._snapshots = Snapshots([self._copy.env, *self._copy.spaces], _holding_no_state)
            self._snapshots.definitions = {**definitions, **self._snapshots.definitions}
            self._anchor, self._obstacle = {"objects": self._snapshots.take()}, None
        except Unsaveable as why:
            self._snapshots, self._obstacle = None, str(why)

    def step(self, action: Any, row: np.ndarray) -> None:
        """`action` is `row`, decoded."""
        observation, reward, terminated, truncated, info = self._copy.step(action)
        self._steps += 1
        if self._steps <= LONGEST_REPLAY and not self._obstacle:
            self._actions += row.tobytes()
        self._see(observation, info, self._next, terminated, truncated)
        rewards, terminations, truncations = self._ending
        rewards[0], terminations[0], truncations[0] = reward, terminated, truncated
        self._checksum = zlib.crc32(rewards.tobytes(), self._checksum)
        for index, key in enumerate(self._info_keys):
            self._info[index] = figure(info, key)
        if terminated or truncated:
            if self._steps >= self._anchor_due and time.monotonic() >= self._not_before:
                self._drop_anchor()
            self._reset()

    def call(self, call: str) -> Any:
        answer = self._copy.call(Call.read(call))
        if self._steps <= LONGEST_REPLAY and not self._obstacle:
            self._calls.append((self._steps, call))
        return answer

    def restart(self) -> None:
        self._drop_anchor()  # a replay knows only the resets that follow an ending
        self._reset()

    def export_state(self) -> dict[str, Any]:
        if self._steps > LONGEST_REPLAY:
            return {"obstacle": f"an episode has lasted over {LONGEST_REPLAY:,} steps"}
        if self._obstacle:
            return {"obstacle": self._obstacle}
        actions = np.frombuffer(bytes(self._actions), np.float32)
        since = {"actions": actions, "calls": list(self._calls), "checksum": self._checksum}
        return {"anchor": json.dumps(self._anchor), **since}

    def replay(self, state: dict[str, Any]) -> str | None:
        """Brings a new copy to an exported state. If it does not get there, says why."""
        if not self._snapshots:
            return self._obstacle
        try:
            self._copy.process.enter()
            self._snapshots.put_back((anchor := json.loads(state["anchor"]))["objects"])
            if "process" in anchor:
                self._put_back_natives(anchor)
                self._anchor, self._checksum = anchor, 0
                self._reset()
            self._anchor_due = LONGEST_REPLAY + 1  # so that the checksum runs on
            rows = state["actions"].reshape(-1, self._spaces.actions.width)
            steps = zip(self._spaces.actions.decode(rows), rows, strict=True)
            for before, call in [*state.get("calls", ()), (len(rows), None)]:
                for action, row in itertools.islice(steps, before - self._steps):
                    self.step(action, row)
                if call:
                    self.call(call)
            self._anchor_due = 0
            if self._checksum == state["checksum"]:
                return None
        except Unsaveable as why:
            return str(why)
        except Exception as error:  # in other states the old actions may be illegal
            return f"playing its last actions again raised {error!r}"
        return "the same actions led to other states"

    def _drop_anchor(self) -> None:
        if not self._snapshots:
            return
        began = time.monotonic()
        self._copy.process.enter()
        try:
            self._anchor = {"objects": self._snapshots.take(), **self._natives()}
            self._obstacle = None
        except Unsaveable as why:
            self._anchor, self._obstacle = None, str(why)
        self._actions.clear()
        self._calls.clear()
        self._checksum = self._steps = 0
        # Where the anchors lie changes no result, so a clock may decide.
        cost, self._anchor_due = time.monotonic() - began, _STEPS_BETWEEN_ANCHORS
        self._not_before = began + _STEPPING_TO_ANCHORING * cost * (cost > _NEGLIGIBLE_SECONDS)

    def _natives(self) -> dict[str, Any]:
        natives: dict[str, Any] = {"process": self._copy.process.export_state()}
        if is_atari(env := self._copy.env):
            emulator = env.get_wrapper_attr("clone_state")(include_rng=True)
            natives["emulator"] = emulator.serialize().hex()
        return natives

    def _put_back_natives(self, anchor: dict[str, Any]) -> None:
        self._copy.process.restore_state(anchor["process"])
        if "emulator" in anchor:
            from ale_py import ALEState

            emulator = ALEState(bytes.fromhex(anchor["emulator"]))
            self._copy.env.get_wrapper_attr("restore_state")(emulator)

    def _reset(self) -> None:
        observation, info = self._copy.reset()
        self._see(observation, info, self._first, False, False)

    def _see(
        self, observation: Any, info: Any, frame: Frame, terminated: bool, truncated: bool
    ) -> None:
        mask = None
        if self._mask_source == "unseen" and info.get(MASK_KEY) is not None:
            raise UserError(
                f"info['{MASK_KEY}'] appeared in the middle of a run. Return it from reset() too."
            )
        if self._spaces.observations.mask_size and not terminated:
            mask = self._copy.mask(self._mask_source, observation, info, truncated)
        frame.write(observation, mask)
        self._checksum = zlib.crc32(frame.bytes, self._checksum)
