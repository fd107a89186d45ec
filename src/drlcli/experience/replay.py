"""Sources of transitions: drawn from a replay buffer, or just the latest."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from drlcli.base.errors import diverged
from drlcli.base.fields import Count, Fraction, Settings, Whole
from drlcli.base.memory import require_memory
from drlcli.base.on_disk import fill_from
from drlcli.base.seeds import streams
from drlcli.experience import ring
from drlcli.experience.collector import Collector
from drlcli.experience.ring import Paths, Ring, Transitions
from drlcli.maths.schedules import Linear
from drlcli.nets.choosing import AT_RANDOM

type Batch = Transitions[np.ndarray]
_REMEDY = "algo.buffer_size or algo.batch_size"


class ReplaySettings(Settings):
    gamma: Fraction
    buffer_size: Count
    """Observations that the replay buffer holds."""
    batch_size: Annotated[Count, Field(le=2**20)]
    """Transitions in each update."""
    learning_starts: Whole
    """Steps of random actions before the first update."""
    train_every: Count
    """Environment steps from one round of updates to the next."""
    gradient_steps: Annotated[Count, Field(le=100_000)]
    """Updates in each such round."""
    n_step: Annotated[Count, Field(le=10_000)]
    """Rewards in a target, before it bootstraps."""

    def updates_due(self, steps: int) -> int:
        return max(steps - self.learning_starts, 0) // self.train_every * self.gradient_steps


class Latest:
    """No replay: a batch is the steps that were taken since the last one."""

    def __init__(
        self, collector: Collector, every: int, gamma: float, n_step: int, explore: Linear
    ) -> None:
        self._collector, self._explore, self._returns = collector, explore, (n_step, gamma)
        self._steps = collector.allocate(max(1, every // collector.count))
        rows = self._steps.reward.size
        self._ring, self._batch = _allocate(collector, 2 * rows, rows, prioritized=False)
        self._slots = np.zeros(rows, np.int64)

    def next_round(self, progress: float) -> Iterable[Batch]:
        steps = self._collector.collect(self._steps, self._explore(progress))
        ring.add(self._ring, steps, self._slots)
        ring.read(self._ring, self._slots, *self._returns, self._batch)
        if self._collector.rewards:
            self._collector.rewards.transform_batch(self._batch.reward)
        return (self._batch,)

    def export_state(self) -> dict[str, Any]:
        return _export_ring(self._ring)

    def restore_state(self, state: dict[str, Any]) -> None:
        _restore_ring(self._ring, state)


class Priorities(NamedTuple):
    """How replay favours surprising transitions."""

    exponent: float
    correction: Linear
    errors: Callable[[], np.ndarray]
    """Gives |δ| for each row of the last batch."""


class Replay:
    def __init__(
        self,
        collector: Collector,
        settings: ReplaySettings,
        explore: Linear,
        seed: int,
        priorities: Priorities | None = None,
    ) -> None:
        self._collector, self._settings = collector, settings
        self._explore, self._priorities = explore, priorities
        self._steps = collector.allocate(max(1, settings.train_every // collector.count))
        self._ring, self._batch = _allocate(
            collector, settings.buffer_size, settings.batch_size, priorities is not None
        )
        self._added = np.zeros(self._steps.reward.size, np.int64)
        self._drawn = np.zeros(settings.batch_size, np.int64)
        self._stream = streams(seed, 1)

    def next_round(self, progress: float) -> Iterator[Batch]:
        settings, priorities, before = self._settings, self._priorities, self._collector.steps
        explore = AT_RANDOM if before < settings.learning_starts else self._explore(progress)
        ring.add(self._ring, self._collector.collect(self._steps, explore), self._added)
        due = settings.updates_due(before + len(self._added)) - settings.updates_due(before)
        correction = priorities.correction(progress) if priorities else 0.0
        for _ in range(due):
            ring.draw(self._ring, self._stream, self._drawn, correction, self._batch.weight)
            ring.read(self._ring, self._drawn, settings.n_step, settings.gamma, self._batch)
            if self._collector.rewards:
                self._collector.rewards.transform_batch(self._batch.reward)
            yield self._batch
            if priorities:
                errors = priorities.errors().astype(np.float64)
                if not np.isfinite(errors).all():
                    raise diverged("The TD error")
                ring.reprioritize(
                    self._ring.tree, self._drawn, (errors + 1e-6) ** priorities.exponent
                )

    def export_state(self) -> dict[str, Any]:
        return _export_ring(self._ring) | {"stream": self._stream}

    def restore_state(self, state: dict[str, Any]) -> None:
        _restore_ring(self._ring, state)
        self._stream[:] = state["stream"]


class PathReplay(Replay):
    """For a target that has a term at each step: its batches are `Paths`."""

    def __init__(
        self, collector: Collector, settings: ReplaySettings, explore: Linear, seed: int
    ) -> None:
        super().__init__(collector, settings, explore, seed)
        obs, shape = self._batch.obs, (settings.batch_size, settings.n_step - 1)
        require_memory(4 * obs.nbytes * shape[1], "The batch", "algo.n_step or algo.batch_size")
        self._between = np.zeros((*shape, obs.shape[1]), obs.dtype), np.zeros(shape, np.float32)

    def next_round(self, progress: float) -> Iterator[Any]:
        for batch in super().next_round(progress):
            ring.read_between(self._ring, self._drawn, self._settings.gamma, *self._between)
            yield Paths(*batch, *self._between)


def _export_ring(stored: Ring) -> dict[str, Any]:
    used = (stored.written.max() + 1) * len(stored.written)
    return {
        name: array[: None if name == "tree" else used] for name, array in stored._asdict().items()
    }


def _restore_ring(stored: Ring, state: dict[str, Any]) -> None:
    for name, array in stored._asdict().items():
        fill_from(state[name], array)


def _allocate(collector: Collector, size: int, rows: int, prioritized: bool) -> tuple[Ring, Batch]:
    layout, actions = collector.envs.spaces.observations, collector.envs.spaces.actions.width
    envs = collector.count
    slots = envs * (-(-size // envs) + 2 * layout.frames + 1)
    frame_bytes = layout.frame_width * layout.dtype.itemsize
    slot_bytes = frame_bytes + 4 * actions + 7 + 32 * prioritized
    needed = slots * slot_bytes + 4 * rows * layout.frames * frame_bytes
    require_memory(needed, "The replay buffer", _REMEDY)
    stored = Ring(
        frame=np.zeros((slots, layout.frame_width), layout.dtype),
        action=np.zeros((slots, actions), np.float32),
        reward=np.zeros(slots, np.float32),
        kind=np.zeros(slots, np.uint8),
        history=np.zeros(slots, np.int16),
        written=np.zeros(envs, np.int64),
        tree=np.zeros(prioritized * 2 << (slots - 1).bit_length()),
    )
    stored.tree[:1] = 1.0
    batch = Transitions(
        obs=np.zeros((rows, layout.width), layout.dtype),
        action=np.zeros((rows, actions), np.float32),
        reward=np.zeros(rows, np.float32),
        discount=np.zeros(rows, np.float32),
        next_obs=np.zeros((rows, layout.width), layout.dtype),
        weight=np.ones(rows, np.float32),
    )
    return stored, batch
