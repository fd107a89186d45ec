"""Hindsight replay (Andrychowicz et al. 2017): a step is also learned from as if its goal had been
one that the episode went on to achieve."""

import numpy as np

from drlcli.base.errors import UserError
from drlcli.base.kernels import kernel
from drlcli.base.seeds import streams, uniform
from drlcli.envs.goals import Goals
from drlcli.experience.buffer import NO_STEP, ReplayBuffer
from drlcli.experience.samplers import NStep, Transitions

RELABELLED_SHARE = 0.8
_FURTHEST_GOAL = 1000
"""In steps, so that a draw takes no longer in an episode that never ends."""


@kernel
def _draw_later(kind: np.ndarray, envs: int, stream: np.ndarray, at: np.ndarray) -> None:
    """Moves each slot on to a later frame of its episode."""
    for i in range(len(at)):
        later = 1
        while later < _FURTHEST_GOAL and kind[(at[i] + later * envs) % len(kind)] != NO_STEP:
            later += 1
        at[i] = (at[i] + (1 + int(uniform(stream, 0) * later)) * envs) % len(kind)


class HindsightReader:
    saved = ("stream",)

    def __init__(
        self,
        buffer: ReplayBuffer,
        rows: int,
        n: int,
        gamma: float,
        goals: Goals,
        seed: int,
        clips: bool,
    ) -> None:
        self._slots, self._gamma, self._goals, self._clips = buffer.slots, gamma, goals, clips
        self._returns = NStep(buffer, rows, n, gamma, keeps_between=True)
        self.batch, self.draws, self.stream = self._returns.batch, rows, streams(seed, 1)
        self._is_checked = False

    def read(self, at: np.ndarray) -> Transitions[np.ndarray]:
        """The slots come in no order, so it is the first rows that are relabelled."""
        batch, goals, count = self._returns.read(at), self._goals, round(RELABELLED_SHARE * len(at))
        between = batch.between_obs.reshape(-1, *batch.obs.shape)
        achieved = goals.achieved(np.concatenate([between, batch.next_obs[None]]))
        factors = np.concatenate([np.ones((1, len(at)), np.float32), batch.between_discount])
        desired = goals.desired(batch.obs)
        if not self._is_checked:
            self._check(batch.reward, (factors * self._rewards(achieved, desired)).sum(0))

        later = at[:count].copy()
        _draw_later(self._slots.kind, len(self._slots.written), self.stream, later)
        goal = goals.achieved(self._slots.frame[later])
        for rows in (batch.obs, batch.next_obs, *between):
            goals.set_desired(rows[:count], goal)

        achieved, factors = achieved[:, :count], factors[:, :count]
        if goals.can_tell_endings:
            # An ending that the real goal does not explain, such as a crash, stands.
            stands = batch.discount[:count] == 0
            stands[stands] = ~goals.terminated(achieved[-1, stands], desired[:count][stands])
            goes_on = np.cumprod(~goals.terminated(achieved, goal), axis=0)
            discount = self._gamma ** np.count_nonzero(factors, axis=0)
            batch.discount[:count] = discount * goes_on[-1] * ~stands
            factors[1:] *= goes_on[:-1]
            batch.between_discount[:, :count] = factors[1:]
        batch.reward[:count] = (factors * self._rewards(achieved, goal)).sum(0)
        return batch

    def _rewards(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        rewards = self._goals.reward(achieved, desired)
        return rewards.clip(-1, 1) if self._clips else rewards

    def _check(self, given: np.ndarray, computed: np.ndarray) -> None:
        """A few may differ, where float32 puts a goal on the other side of a threshold."""
        self._is_checked, differs = True, ~np.isclose(given, computed, rtol=1e-3, atol=1e-4)
        if differs.mean() > 0.25:
            raise UserError(
                f"algo.her=true, but step() paid {given[differs][0]:.5g} where compute_reward() "
                f"gives {computed[differs][0]:.5g}. Make step() return what compute_reward() does "
                "for the new observation, and take out any wrapper that changes rewards or goals."
            )
