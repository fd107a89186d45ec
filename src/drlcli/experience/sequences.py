"""Batches of consecutive steps, for models with memory.

A step sees them as the rows that it knows, with `Sequences` in place of the observations.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from drlcli.base.kernels import kernel
from drlcli.base.memory import require_memory
from drlcli.experience.buffer import NO_STEP, ReplayBuffer, Slots, copy_row, read_stack
from drlcli.experience.samplers import NStep, Transitions
from drlcli.experience.steps import WAITED, Steps
from drlcli.nets.memory import Sequences
from drlcli.nets.model import Model


class TransitionSequences[Array](NamedTuple):
    """Transitions whose observations are given by their places among the steps of sequences."""

    step_obs: Array
    step_action: Array
    first: Array
    carry: Array
    at: Array
    """[n + 1, batch]: where each transition is after 0 to n steps, or where its return stops."""
    action: Array
    reward: Array
    discount: Array
    weight: Array
    between_discount: Array
    extras: Any

    def as_rows(self: Any) -> Transitions[Tensor]:
        def at(rows: Tensor) -> Any:
            return Sequences(self.step_obs, self.step_action, self.first, self.carry, rows)

        return Transitions(
            obs=at(self.at[0]),
            action=self.action,
            reward=self.reward,
            discount=self.discount,
            next_obs=at(self.at[-1]),
            weight=self.weight,
            between_obs=at(self.at[1:-1].flatten()),
            between_discount=self.between_discount,
            extras=self.extras,
        )


class _Blocks(NamedTuple):
    """Each environment's ring is cut into blocks, and a sequence is a block with its margins."""

    length: int
    burn_in: int
    carry: np.ndarray
    """[blocks, envs, carry_size]: the carry at the start of each block's burn-in."""


@kernel
def _keep_carries(blocks: _Blocks, ring: int, steps: Steps, added: np.ndarray) -> None:
    envs, count = steps.age.shape[1], 0
    for t in range(len(steps.age)):
        for env in range(envs):
            if steps.age[t, env] != WAITED:
                ahead = (added[count] // envs + blocks.burn_in) % ring
                if ahead % blocks.length == 0:
                    copy_row(steps.extras[t, env], blocks.carry[ahead // blocks.length, env])
                count += 1


@kernel
def _read_steps(
    slots: Slots,
    blocks: _Blocks,
    drawn: np.ndarray,
    batch: TransitionSequences[np.ndarray],
    learned: np.ndarray,
) -> None:
    """Also fills `learned` with the slot of each transition."""
    envs, size, count = len(slots.written), len(slots.kind), len(drawn)
    frames = batch.step_obs.shape[2] // slots.frame.shape[1]
    for i in range(count):
        place, env = drawn[i] // envs, drawn[i] % envs
        block, within = place // blocks.length, place % blocks.length
        start = (block * blocks.length - blocks.burn_in) * envs + env
        copy_row(blocks.carry[block, env], batch.carry[i])
        for t in range(len(batch.first)):
            slot = (start + t * envs) % size
            read_stack(slots, slot, frames, batch.step_obs[t, i])
            copy_row(slots.action[slot], batch.step_action[t, i])
            # No step leads to an episode's start, nor from the newest frame to the oldest.
            batch.first[t, i] = t > 0 and slots.kind[slot - envs] == NO_STEP
        for j in range(blocks.length):
            # The drawn step stands in where there is none, which keeps all steps equally likely.
            row, slot, t = j * count + i, drawn[i] + (j - within) * envs, blocks.burn_in + j
            if slot >= size or slots.kind[slot] == NO_STEP:
                slot, t = drawn[i], blocks.burn_in + within
            learned[row] = slot
            for k in range(len(batch.at)):
                batch.at[k, row] = t * count + i
                if slots.kind[slot] != NO_STEP:
                    slot, t = (slot + envs) % size, t + 1


class SequenceReader:
    """Reads the block around each drawn slot, after a burn-in from a stored carry (Kapturowski et
    al. 2019)."""

    saved = ("carry",)

    def __init__(
        self, buffer: ReplayBuffer, model: Model, rows: int, n: int, gamma: float, between: bool
    ) -> None:
        net, layout, self._slots = model.net, buffer.spaces.observations, buffer.slots
        envs, length = len(self._slots.written), min(net.memory_steps, rows)
        self.draws, self._ring = math.ceil(rows / length), len(self._slots.kind) // envs
        shape = net.burn_in + length + n, self.draws
        needed = 4 * math.prod(shape) * layout.width * layout.dtype.itemsize
        require_memory(needed, "The batch", "algo.batch_size or net.burn_in")
        carries = math.ceil(self._ring / length), envs, model.carry_size
        require_memory(4 * math.prod(carries), "The replay buffer", "algo.buffer_size")
        self.carry = np.zeros(carries, np.float32)
        self._blocks = _Blocks(length, net.burn_in, self.carry)
        self._learned = np.zeros(length * self.draws, np.int64)
        self._returns = NStep(buffer, len(self._learned), n, gamma, between)
        flat = self._returns.batch
        self.batch = TransitionSequences(
            step_obs=np.zeros((*shape, layout.width), layout.dtype),
            step_action=np.zeros((*shape, buffer.spaces.actions.width), np.float32),
            first=np.zeros(shape, bool),
            carry=np.zeros((self.draws, model.carry_size), np.float32),
            at=np.zeros((n + 1, len(self._learned)), np.int64),
            action=flat.action,
            reward=flat.reward,
            discount=flat.discount,
            weight=flat.weight,
            between_discount=flat.between_discount,
            extras=flat.extras,
        )
        self._for_kernels = self.batch._replace(extras=None)

    def on_add(self, steps: Steps, added: np.ndarray) -> None:
        _keep_carries(self._blocks, self._ring, steps.for_kernels(), added)

    def read(self, drawn: np.ndarray) -> TransitionSequences[np.ndarray]:
        _read_steps(self._slots, self._blocks, drawn, self._for_kernels, self._learned)
        self._returns.read(self._learned)
        return self.batch
