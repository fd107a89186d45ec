"""Drawing from a replay buffer: which slots, and what is read from each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from drlcli.base.errors import diverged
from drlcli.base.kernels import bound, kernel
from drlcli.base.memory import require_memory
from drlcli.base.on_disk import fill_from
from drlcli.base.seeds import streams, uniform
from drlcli.experience.buffer import (
    NO_STEP,
    TERMINAL_STEP,
    ReplayBuffer,
    Slots,
    copy_row,
    read_stack,
)
from drlcli.maths.schedules import Linear
from drlcli.nets.columns import packed

_WORTH_A_VECTOR_LOOP = 16


class Transitions[Array](NamedTuple):
    obs: Array
    action: Array
    reward: Array
    """Σ γ^k r over up to n steps."""
    discount: Array
    """What the value of `next_obs` counts for: γ to the number of steps, or 0 after termination."""
    next_obs: Array
    weight: Array
    """The importance weight that corrects for prioritised sampling; otherwise 1."""
    between_obs: Array
    """If asked for, the n − 1 observations that each passes through: [(n − 1) × batch, width]."""
    between_discount: Array
    """γ^k for the one reached after k steps, or 0 if the return stops sooner: [n − 1, batch]."""
    extras: Any
    """What `act` added at `obs`, by name."""


@kernel
def _draw_evenly(kind: np.ndarray, written: np.ndarray, stream: np.ndarray, at: np.ndarray) -> None:
    used = 0
    for count in written:
        used = max(used, min(count * len(written), len(kind)))
    for i in range(len(at)):
        at[i] = int(uniform(stream, 0) * used)
        while kind[at[i]] == NO_STEP:
            at[i] = int(uniform(stream, 0) * used)


class Uniform:
    saved: tuple[str, ...] = ("stream",)

    def __init__(self, buffer: ReplayBuffer, seed: int) -> None:
        self._buffer, self.stream = buffer, streams(seed, 1)

    def on_add(self, added: np.ndarray) -> None:
        """Steps have gone to these slots."""

    def draw(self, at: np.ndarray, weight: np.ndarray, progress: float) -> None:
        """Fills `at` with slots, and `weight` with their importance weights unless they are 1."""
        _draw_evenly(self._buffer.slots.kind, self._buffer.slots.written, self.stream, at)

    def on_learned(self, at: np.ndarray) -> None:
        """The slots that were last drawn have been learned from."""


@kernel
def _set_priority(tree: np.ndarray, slot: int, priority: float) -> None:
    node = len(tree) // 2 + slot
    tree[node], tree[0] = priority, (priority if priority > tree[0] else tree[0])
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _set_priorities(tree: np.ndarray, at: np.ndarray, priorities: np.ndarray) -> None:
    for i in range(len(at)):
        _set_priority(tree, at[i], priorities[i])


@kernel
def _admit(tree: np.ndarray, kind: np.ndarray, envs: int, frames: int, added: np.ndarray) -> None:
    """New steps get the highest priority, and those that they have pushed out get none."""
    for slot in added:
        _set_priority(tree, slot, tree[0])
        for ahead in range(frames + 1):
            if kind[(slot + ahead * envs) % len(kind)] == NO_STEP:
                _set_priority(tree, (slot + ahead * envs) % len(kind), 0.0)


@kernel
def _draw_by_priority(
    tree: np.ndarray, stream: np.ndarray, exponent: float, at: np.ndarray, weight: np.ndarray
) -> None:
    leaves, lowest = len(tree) // 2, np.inf
    for i in range(len(at)):
        node = 1
        while node == 1 or not tree[node]:  # rounding may lead to an empty leaf
            mass, node = uniform(stream, 0) * tree[1], 1
            while node < leaves:
                node *= 2
                if mass >= tree[node]:
                    mass, node = mass - tree[node], node + 1
        at[i], lowest = node - leaves, min(lowest, tree[node])
    for i in range(len(at)):
        weight[i] = (lowest / tree[leaves + at[i]]) ** exponent


class Prioritized(Uniform):
    """In proportion to |δ| to the power of `exponent` (Schaul et al. 2016)."""

    def __init__(
        self,
        buffer: ReplayBuffer,
        seed: int,
        exponent: float,
        correction: Linear,
        errors: Callable[[], np.ndarray],
        renews_highest: Callable[[], bool] = lambda: False,
    ) -> None:
        """`errors` gives |δ| for each row of the last batch. New steps get the highest priority
        there has been since `renews_highest` last said so."""
        super().__init__(buffer, seed)
        self._renews_highest = renews_highest
        self._exponent, self._correction, self._errors = exponent, correction, errors
        leaves = 2 ** (len(buffer.slots.kind) - 1).bit_length()
        require_memory(16 * leaves, "The replay buffer", "algo.buffer_size")
        self.tree = np.zeros(2 * leaves)
        """Sums of priorities: the root at 1, leaves in the second half, the highest ever at 0."""
        self.tree[0] = 1.0

    def on_add(self, added: np.ndarray) -> None:
        slots, frames = self._buffer.slots, self._buffer.spaces.observations.frames
        _admit(self.tree, slots.kind, len(slots.written), frames, added)

    def draw(self, at: np.ndarray, weight: np.ndarray, progress: float) -> None:
        _draw_by_priority(self.tree, self.stream, self._correction(progress), at, weight)

    def on_learned(self, at: np.ndarray) -> None:
        errors = self._errors().astype(np.float64)
        if not np.isfinite(errors).all():
            raise diverged("The TD error")
        _set_priorities(self.tree, at, (errors + 1e-6) ** self._exponent)
        if self._renews_highest():
            self.tree[0] = self.tree[len(self.tree) // 2 :].max()

    def export_state(self) -> dict[str, Any]:
        return {"stream": self.stream, "tree": self.tree}

    def restore_state(self, state: dict[str, Any]) -> None:
        self.stream[:] = state["stream"]
        fill_from(state["tree"], self.tree)


@kernel
def _gather(source: np.ndarray, at: np.ndarray, into: np.ndarray) -> None:
    width = into.shape[1]
    if width < _WORTH_A_VECTOR_LOOP:
        for column in range(width):
            for i in range(len(at)):
                into[i, column] = source[at[i], column]
    else:
        for i in range(len(at)):
            copy_row(source[at[i]], into[i])


@kernel
def _gather_stacks(slots: Slots, at: np.ndarray, frames: int, into: np.ndarray) -> None:
    if frames == 1:
        _gather(slots.frame, at, into)
    else:
        for i in range(len(at)):
            read_stack(slots, at[i], frames, into[i])


@kernel
def _read(
    slots: Slots,
    at: np.ndarray,
    n_step: int,
    gamma: float,
    batch: Transitions[np.ndarray],
    reached: np.ndarray,
) -> None:
    # A column at a time, so that many reads from far off in memory are under way at once.
    frames = batch.obs.shape[1] // slots.frame.shape[1]
    _gather(slots.action, at, batch.action)
    _gather(slots.extras, at, batch.extras)
    _gather_stacks(slots, at, frames, batch.obs)
    envs, size, between = len(slots.written), len(slots.kind), len(batch.between_discount)
    for i in range(len(at)):
        slot, reward, discount, going = at[i], 0.0, 1.0, True
        for k in range(n_step):
            if going:
                reward += discount * slots.reward[slot]
                discount *= 0.0 if slots.kind[slot] == TERMINAL_STEP else gamma
                slot += envs if slot + envs < size else envs - size
                going = slots.kind[slot] != NO_STEP
            if k < between:
                reached[k * len(at) + i] = slot
                batch.between_discount[k, i] = discount if going else 0.0
            elif not going:
                break
        batch.reward[i], batch.discount[i], reached[between * len(at) + i] = reward, discount, slot
    _gather_stacks(slots, reached[: between * len(at)], frames, batch.between_obs)
    _gather_stacks(slots, reached[between * len(at) :], frames, batch.next_obs)


class NStep:
    """Reads transitions. A return stops short at an episode's end, and at the newest step."""

    def __init__(
        self, buffer: ReplayBuffer, rows: int, n: int, gamma: float, keeps_between: bool = False
    ) -> None:
        self.draws = rows
        layout, between = buffer.spaces.observations, n - 1 if keeps_between else 0
        needed = 4 * rows * (1 + between) * layout.width * layout.dtype.itemsize
        require_memory(needed, "The batch", "algo.batch_size" + " or algo.n_step" * keeps_between)
        self.batch = Transitions(
            obs=np.zeros((rows, layout.width), layout.dtype),
            action=np.zeros((rows, buffer.spaces.actions.width), np.float32),
            reward=np.zeros(rows, np.float32),
            discount=np.zeros(rows, np.float32),
            next_obs=np.zeros((rows, layout.width), layout.dtype),
            weight=np.ones(rows, np.float32),
            between_obs=np.zeros((between * rows, layout.width), layout.dtype),
            between_discount=np.zeros((between, rows), np.float32),
            extras=np.zeros(rows, buffer.record),
        )
        reached = np.zeros((between + 1) * rows, np.int64)
        self._at, into = (
            np.zeros(rows, np.int64),
            self.batch._replace(extras=packed(self.batch.extras)),
        )
        self._read = bound(_read, buffer.slots, self._at, n, float(gamma), into, reached)

    def read(self, at: np.ndarray) -> Transitions[np.ndarray]:
        self._at[:] = at
        self._read()
        return self.batch
