"""On-policy sources: a fixed number of steps, or a number of whole episodes."""

from collections.abc import Iterable

import numpy as np

from drlcli.base.errors import UserError
from drlcli.experience.collector import Collector
from drlcli.experience.source import Collecting
from drlcli.experience.steps import Steps

LONGEST_EPISODE = 1_000_000


class Rollouts(Collecting):
    def __init__(self, collector: Collector, length: int) -> None:
        super().__init__(collector, length, "algo.rollout_steps or env.num_envs")

    def next_round(self, progress: float) -> Iterable[Steps]:
        return (self.collector.collect(self.latest, explore=1.0),)


class WholeEpisodes(Collecting):
    """Each batch holds its episodes end to end, as if from one environment."""

    def __init__(self, collector: Collector, episodes: int) -> None:
        super().__init__(collector, max(1, 1024 // collector.count))
        self._episodes = episodes

    def next_round(self, progress: float) -> Iterable[Steps]:
        collector, pieces = self.collector, []
        collector.quota[:] = quotas(self._episodes, collector.count)
        while collector.quota.any():
            pieces.append([column.copy() for column in collector.collect(self.latest, explore=1.0)])
            if collector.length.max() > LONGEST_EPISODE:
                raise UserError(
                    f"An episode has run for {LONGEST_EPISODE:,} steps, and this algorithm waits "
                    "for whole episodes. Set env.max_episode_steps."
                )
        by_env = Steps(*(np.concatenate(each).swapaxes(0, 1) for each in zip(*pieces, strict=True)))
        valid = by_env.valid
        return (Steps(*(column[valid][:, None] for column in by_env)),)


def quotas(episodes: int, envs: int) -> np.ndarray:
    """Shares fixed in advance. Taking the first episodes to end would favour short ones."""
    return (episodes + np.arange(envs)[::-1]) // envs
