"""Replay's storage: each frame is kept once, and stacks and n-step returns are made on reading.

Each environment writes round a ring of its own, interleaved with the others, so the slot after
`slot` is `slot + envs`. A slot holds a frame and the step taken from it; the next slot holds the
frame that followed. An episode's last frame therefore has a slot of its own, with no step.
"""

from typing import NamedTuple

import numpy as np

from drlcli.base.kernels import kernel
from drlcli.base.seeds import uniform
from drlcli.experience.collector import Steps

NO_STEP, STEP, TERMINAL_STEP = range(3)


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


class Paths[Array](NamedTuple):
    """`Transitions` of n steps, with the n − 1 observations that each passes through."""

    obs: Array
    action: Array
    reward: Array
    discount: Array
    next_obs: Array
    weight: Array
    between_obs: Array
    """[batch, n − 1, width]."""
    between_discount: Array
    """γ^k for the one reached after k steps, or 0 if the return stops there or before."""


class Ring(NamedTuple):
    frame: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    kind: np.ndarray
    history: np.ndarray
    """How many earlier frames of the same episode the slot's stack reaches back to."""
    written: np.ndarray
    """For each environment, how many slots it has moved on."""
    tree: np.ndarray
    """Sums of priorities: the root at 1, leaves in the second half, the highest ever at 0."""


@kernel
def set_priority(tree: np.ndarray, slot: int, priority: float) -> None:
    node = len(tree) // 2 + slot
    tree[node], tree[0] = priority, (priority if priority > tree[0] else tree[0])
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _mark(ring: Ring, slot: int, kind: int) -> None:
    ring.kind[slot] = kind
    if len(ring.tree):
        set_priority(ring.tree, slot, 0.0 if kind == NO_STEP else ring.tree[0])


@kernel
def _copy(source: np.ndarray, into: np.ndarray) -> None:
    for i in range(len(into)):
        into[i] = source[i]


@kernel
def add(ring: Ring, steps: Steps, slots: np.ndarray) -> None:
    """Stores the steps, and leaves in `slots` where each went."""
    envs, size, width = len(ring.written), len(ring.kind), ring.frame.shape[1]
    frames = steps.obs.shape[2] // width
    for t in range(len(steps.obs)):
        for env in range(envs):
            age = steps.age[t, env]
            ring.written[env] += age == 0  # step over the last frame of the episode before
            slot = (ring.written[env] * envs + env) % size
            following = (slot + envs) % size
            ring.written[env] += 1
            if age == 0:
                _copy(steps.obs[t, env][-width:], ring.frame[slot])
                ring.history[slot] = 0
            _copy(steps.next_obs[t, env][-width:], ring.frame[following])
            _copy(steps.action[t, env], ring.action[slot])
            ring.history[following] = age + 1 if age + 1 < frames else frames - 1
            ring.reward[slot] = steps.reward[t, env]
            _mark(ring, slot, TERMINAL_STEP if steps.terminated[t, env] else STEP)
            for ahead in range(frames):  # the oldest steps have just lost a frame of their stack
                _mark(ring, (following + ahead * envs) % size, NO_STEP)
            slots[t * envs + env] = slot


@kernel
def draw(
    ring: Ring, stream: np.ndarray, slots: np.ndarray, exponent: float, weight: np.ndarray
) -> None:
    """Fills `slots` at random: uniformly, or in proportion to priority (Schaul et al. 2016)."""
    used = 0
    for written in ring.written:
        used = max(used, min(written * len(ring.written), len(ring.kind)))
    tree, leaves, lowest = ring.tree, len(ring.tree) // 2, np.inf
    for i in range(len(slots)):
        slot = -1
        while not (0 <= slot < used and ring.kind[slot] != NO_STEP):
            if leaves:
                mass, node = uniform(stream, 0) * tree[1], 1
                while node < leaves:
                    node *= 2
                    if mass >= tree[node]:
                        mass, node = mass - tree[node], node + 1
                slot = node - leaves
            else:
                slot = int(uniform(stream, 0) * used)
        slots[i] = slot
        if leaves:
            lowest = min(lowest, tree[leaves + slot])
    for i in range(len(slots) if leaves else 0):
        weight[i] = (lowest / tree[leaves + slots[i]]) ** exponent


@kernel
def _stack(ring: Ring, slot: int, row: np.ndarray) -> None:
    envs, width = len(ring.written), ring.frame.shape[1]
    frames = len(row) // width
    for frame in range(frames):
        back = min(frames - 1 - frame, ring.history[slot])
        # A negative index wraps round, as the ring does.
        _copy(ring.frame[slot - back * envs], row[frame * width : (frame + 1) * width])


@kernel
def read(
    ring: Ring, slots: np.ndarray, n_step: int, gamma: float, batch: Transitions[np.ndarray]
) -> None:
    """A return stops short of n steps at an episode's end, and at the newest step."""
    envs, size = len(ring.written), len(ring.kind)
    for i in range(len(slots)):
        slot, reward, discount = slots[i], 0.0, 1.0
        _stack(ring, slot, batch.obs[i])
        _copy(ring.action[slot], batch.action[i])
        for _ in range(n_step):
            reward += discount * ring.reward[slot]
            discount *= 0.0 if ring.kind[slot] == TERMINAL_STEP else gamma
            slot += envs if slot + envs < size else envs - size
            if ring.kind[slot] == NO_STEP:
                break
        batch.reward[i], batch.discount[i] = reward, discount
        _stack(ring, slot, batch.next_obs[i])


@kernel
def read_between(
    ring: Ring, slots: np.ndarray, gamma: float, obs: np.ndarray, discount: np.ndarray
) -> None:
    """Past a return's end its first observation stands in, and counts for nothing."""
    envs, size = len(ring.written), len(ring.kind)
    for i in range(len(slots)):
        slot, factor = slots[i], 1.0
        for k in range(discount.shape[1]):
            slot = (slot + envs) % size
            factor *= 0.0 if ring.kind[slot] == NO_STEP else gamma
            _stack(ring, slot if factor else slots[i], obs[i, k])
            discount[i, k] = factor


@kernel
def reprioritize(tree: np.ndarray, slots: np.ndarray, priorities: np.ndarray) -> None:
    for i in range(len(slots)):
        set_priority(tree, slots[i], priorities[i])
