"""The replay buffer. Each frame is kept once; samplers make stacks and returns as they read.

Each environment writes round a ring of its own, interleaved with the others, so the slot after
`slot` is `slot + envs`. A slot holds a frame and the step taken from it; the next slot holds the
frame that followed. An episode's last frame therefore has a slot of its own, with no step.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from drlcli.base.kernels import bound, kernel
from drlcli.base.memory import require_memory
from drlcli.base.on_disk import fill_from
from drlcli.envs.batch import Spaces
from drlcli.experience.steps import WAITED, Steps

NO_STEP, STEP, TERMINAL_STEP = range(3)
NO_EXTRAS = np.dtype([])


class Slots(NamedTuple):
    frame: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    extras: np.ndarray
    kind: np.ndarray
    history: np.ndarray
    """How many earlier frames of the same episode the slot's stack reaches back to."""
    written: np.ndarray
    """For each environment, how many slots it has moved on."""


@kernel
def copy_row(source: np.ndarray, into: np.ndarray) -> None:
    for i in range(len(into)):
        into[i] = source[i]


@kernel
def _add(slots: Slots, steps: Steps, added: np.ndarray) -> int:
    envs, size, width = len(slots.written), len(slots.kind), slots.frame.shape[1]
    frames, count = steps.obs.shape[2] // width, 0
    for t in range(len(steps.obs)):
        for env in range(envs):
            age = steps.age[t, env]
            if age == WAITED:
                continue
            slots.written[env] += age == 0  # step over the last frame of the episode before
            slot = (slots.written[env] * envs + env) % size
            following = (slot + envs) % size
            slots.written[env] += 1
            if age == 0:
                copy_row(steps.obs[t, env][-width:], slots.frame[slot])
                slots.history[slot] = 0
            copy_row(steps.next_obs[t, env][-width:], slots.frame[following])
            copy_row(steps.action[t, env], slots.action[slot])
            copy_row(steps.extras[t, env][-slots.extras.shape[1] :], slots.extras[slot])
            slots.history[following] = age + 1 if age + 1 < frames else frames - 1
            slots.reward[slot] = steps.reward[t, env]
            slots.kind[slot] = TERMINAL_STEP if steps.terminated[t, env] else STEP
            for ahead in range(frames):  # the oldest steps have just lost a frame of their stack
                slots.kind[(following + ahead * envs) % size] = NO_STEP
            added[count] = slot
            count += 1
    return count


@kernel
def read_stack(slots: Slots, slot: int, frames: int, row: np.ndarray) -> None:
    """Fills `row` with the observation at `slot`."""
    envs, width = len(slots.written), slots.frame.shape[1]
    for frame in range(frames):
        back = min(frames - 1 - frame, slots.history[slot])
        # A negative index wraps round, as the ring does.
        copy_row(slots.frame[slot - back * envs], row[frame * width : (frame + 1) * width])


class ReplayBuffer:
    def __init__(self, spaces: Spaces, envs: int, size: int, record: np.dtype = NO_EXTRAS) -> None:
        """`record` names the extras that it keeps, which are the last of each step's."""
        self.spaces, self.record = spaces, record
        layout, actions = spaces.observations, spaces.actions.width
        count = envs * (math.ceil(size / envs) + 2 * layout.frames + 1)
        slot_bytes = layout.frame_width * layout.dtype.itemsize + 4 * actions + record.itemsize + 7
        require_memory(count * slot_bytes, "The replay buffer", "algo.buffer_size")
        self.slots = Slots(
            frame=np.zeros((count, layout.frame_width), layout.dtype),
            action=np.zeros((count, actions), np.float32),
            reward=np.zeros(count, np.float32),
            extras=np.zeros((count, record.itemsize // 4), np.float32),
            kind=np.zeros(count, np.uint8),
            history=np.zeros(count, np.int16),
            written=np.zeros(envs, np.int64),
        )
        self._last: tuple[Steps, np.ndarray, Callable[[], int]] | None = None

    def add(self, steps: Steps) -> np.ndarray:
        """Returns the slots that the steps went to, which the next call may overwrite."""
        if not self._last or self._last[0] is not steps:
            added = np.empty(steps.age.size, np.int64)
            self._last = steps, added, bound(_add, self.slots, steps.for_kernels(), added)
        _, added, add = self._last
        return added[: add()]

    def export_state(self) -> dict[str, Any]:
        used = (self.slots.written.max() + 1) * len(self.slots.written)
        return {name: array[:used] for name, array in self.slots._asdict().items()}

    def restore_state(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            fill_from(saved, getattr(self.slots, name))
