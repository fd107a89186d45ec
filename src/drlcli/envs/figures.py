"""Means of the numbers that `log.info` takes from an environment's `info`."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def mean_figure(total: float, given: float, ones: float, episodes: float) -> float:
    """Over the episodes that gave it. One that is only ever given as 1 is a flag, and else is 0."""
    return total / (episodes if ones == given else given)


class Figures:
    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self.totals = np.zeros((3, 2, len(keys)))
        """Sum and count at episodes' ends; the same over all steps; then ones, and episodes."""

    def add(self, at_ends: np.ndarray, at_steps: np.ndarray) -> None:
        """Each is [steps, keys], with NaN where `info` lacked one."""
        for totals, figures in zip(self.totals, (at_ends, at_steps), strict=False):
            totals += np.nansum(figures, axis=0), np.isfinite(figures).sum(axis=0)
        self.totals[2, 0] += (at_ends == 1).sum(axis=0)
        self.totals[2, 1] += len(at_ends)

    def drain(self) -> dict[str, float]:
        means = {}
        for key, totals in zip(self._keys, self.totals.transpose(2, 0, 1), strict=True):
            (total, given), (step_total, steps), (ones, episodes) = totals
            if given:
                means[key] = mean_figure(total, given, ones, episodes)
            if steps:
                means[f"{key}_per_step"] = step_total / steps
        self.totals[:] = 0
        return means

    def export_state(self) -> dict[str, Any]:
        return dict(zip(self._keys, self.totals.T.tolist(), strict=True))

    def restore_state(self, state: dict[str, Any]) -> None:
        """Format 1 has no count of ones, nor of episodes."""
        for index, key in enumerate(self._keys):
            saved = np.array(state.get(key, np.zeros((2, 3))))
            self.totals.T[index, :, : saved.shape[1]] = saved
