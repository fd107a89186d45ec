"""Sources of transitions: drawn from a replay buffer, or just the latest."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from drlcli.base.errors import UserError
from drlcli.base.fields import Count, Fraction, Settings, Whole
from drlcli.base.seeds import derive
from drlcli.envs.goals import Goals
from drlcli.experience.buffer import ReplayBuffer
from drlcli.experience.collector import Collector
from drlcli.experience.hindsight import HindsightReader
from drlcli.experience.samplers import NStep, Prioritized, Transitions, Uniform
from drlcli.experience.sequences import SequenceReader, TransitionSequences
from drlcli.experience.source import Collecting
from drlcli.maths.schedules import Linear
from drlcli.nets.actor import AT_RANDOM
from drlcli.nets.columns import without_carries

type Batch = Transitions[np.ndarray] | TransitionSequences[np.ndarray]
ALWAYS_SAMPLE = Linear(1.0, 1.0)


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
    her: bool = False
    """Hindsight: four in five transitions get a goal that their episode went on to achieve."""

    def updates_due(self, steps: int) -> int:
        return max(steps - self.learning_starts, 0) // self.train_every * self.gradient_steps


class Latest(Collecting):
    """No replay: a batch is the steps that were taken since the last one."""

    saved = ("buffer",)

    def __init__(
        self,
        collector: Collector,
        every: int,
        gamma: float,
        n_step: int = 1,
        explore: Linear = ALWAYS_SAMPLE,
    ) -> None:
        super().__init__(collector, max(1, every // collector.count))
        rows = self.latest.reward.size
        self.buffer, self._explore = _buffer_for(collector, 2 * rows), explore
        self._reader = NStep(self.buffer, rows, n_step, gamma)

    def next_round(self, progress: float) -> Iterable[Batch]:
        added = self.buffer.add(self.collector.collect(self.latest, self._explore(progress)))
        return (_in_learning_units(self._reader.read(added), self.collector),)


class Replay(Collecting):
    """For a model with memory, the transitions of a batch come in sequences."""

    saved: tuple[str, ...] = ("buffer", "sampler")

    def __init__(
        self,
        collector: Collector,
        settings: ReplaySettings,
        seed: int,
        explore: Linear = ALWAYS_SAMPLE,
        sampler: Callable[[ReplayBuffer, int], Uniform] = Uniform,
        keeps_between: bool = False,
    ) -> None:
        """`explore` gives `noise.scale`, once the warm-up of random actions is over."""
        super().__init__(collector, max(1, settings.train_every // collector.count))
        self._settings, self._explore = settings, explore
        self.buffer = _buffer_for(collector, settings.buffer_size)
        self.sampler = sampler(self.buffer, seed)
        batches = settings.batch_size, settings.n_step, settings.gamma
        self.reader: NStep | SequenceReader | HindsightReader
        if (model := collector.actor.model).net.memory:
            if isinstance(self.sampler, Prioritized):
                raise UserError("Replay by priority has no sequences. Leave out net.memory.")
            self.reader = SequenceReader(self.buffer, model, *batches, keeps_between)
        elif settings.her:
            goals, clips = Goals(collector.envs), getattr(collector.rewards, "clips", False)
            self.reader = HindsightReader(
                self.buffer, *batches, goals, derive(seed, "goals"), clips
            )
        else:
            self.reader = NStep(self.buffer, *batches, keeps_between)
        if hasattr(self.reader, "saved"):
            self.saved += ("reader",)
        self.drawn = np.zeros(self.reader.draws, np.int64)

    def next_round(self, progress: float) -> Iterator[Batch]:
        settings, sampler, before = self._settings, self.sampler, self.steps
        explore = AT_RANDOM if before < settings.learning_starts else self._explore(progress)
        added = self.buffer.add(steps := self.collector.collect(self.latest, explore))
        sampler.on_add(added)
        if isinstance(self.reader, SequenceReader):
            self.reader.on_add(steps, added)
        for _ in range(settings.updates_due(before + len(added)) - settings.updates_due(before)):
            sampler.draw(self.drawn, self.reader.batch.weight, progress)
            yield _in_learning_units(self.reader.read(self.drawn), self.collector)
            sampler.on_learned(self.drawn)


def _buffer_for(collector: Collector, size: int) -> ReplayBuffer:
    actor = collector.actor  # with net.memory, one carry for each sequence is enough
    record = without_carries(actor.record) if actor.model.net.memory else actor.record
    return ReplayBuffer(collector.envs.spaces, collector.count, size, record)


def _in_learning_units(batch: Batch, collector: Collector) -> Batch:
    if collector.rewards:
        collector.rewards.transform_batch(batch.reward)
    return batch
