"""REINFORCE (Williams 1992): the policy gradient from whole episodes."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field
from torch import Tensor

from drlcli.algos.setup import PolicyGradientSettings, Setup
from drlcli.base.fields import Count
from drlcli.experience.advantages import Advantages, as_rows
from drlcli.experience.collector import Collector, Steps
from drlcli.experience.rollouts import WholeEpisodes
from drlcli.maths.losses import half_square, score_function
from drlcli.maths.returns import discounted_sums, leave_one_out_means
from drlcli.nets.model import Design
from drlcli.nets.optimizer import descend


class ReinforceSettings(PolicyGradientSettings):
    episodes: Annotated[Count, Field(le=100_000)]
    """N, the whole episodes in each update."""
    credit: Literal["trajectory", "to_go"]
    """An action's weight: its episode's total reward, or the discounted return u_t from it on."""
    baseline: Literal["none", "mean", "value"]
    """Subtracted from that weight: nothing, its mean over the other episodes, or a learned V(s)."""


class Credited[Array](NamedTuple):
    obs: Array
    action: Array
    weight: Array
    """Less the baseline."""
    to_go: Array
    real: Array
    """0 for the rows that pad a batch."""


class Reinforce:
    Settings = ReinforceSettings
    saved = ("actor", "critic")

    def __init__(self, settings: ReinforceSettings, setup: Setup) -> None:
        self.settings, self.dials, self.pad = settings, setup.dials, setup.runtime.compile
        has_critic = settings.baseline == "value"
        self.model = setup.model(Design("stochastic", "state" if has_critic else "none"))
        self.actor = setup.optimizer(self.model.theta)
        self.critic = setup.optimizer(self.model.w) if has_critic else None
        if has_critic:
            self.advantages = Advantages(
                self.model, settings.gamma, 1.0, setup.metrics, setup.runtime
            )
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> WholeEpisodes:
        return WholeEpisodes(collector, self.settings.episodes)

    def credit(self, episodes: Steps) -> Credited[np.ndarray]:
        settings, episode = self.settings, np.cumsum(episodes.age == 0) - 1
        if self.critic:  # with a V at hand, a return that a time limit cut short is completed by it
            judged = self.advantages(episodes)
            to_go, baseline = judged.value_target, judged.value_target - judged.advantage
        else:
            ended = episodes.terminated | episodes.truncated
            to_go = discounted_sums(episodes.reward, ended, settings.gamma).ravel()
            baseline = np.zeros_like(to_go)
        totals = np.bincount(episode, episodes.reward.ravel())
        weight = to_go if settings.credit == "to_go" else totals[episode]
        if settings.baseline == "mean":
            baseline = leave_one_out_means(weight, episode)
        obs, action = as_rows(episodes.obs), as_rows(episodes.action)
        return Credited(obs, action, weight - baseline, to_go, np.ones_like(to_go))

    def step(self, batch: Credited[Tensor]) -> dict[str, Tensor]:
        dials, seen, share = self.dials, self.model.see(batch.obs), batch.real / batch.real.sum()
        steps, metrics = [(self.actor, dials.beta)], {}
        if self.critic:
            policy, value = self.model.policy_and_value(seen)
            metrics["value_loss"] = (share * half_square(value - batch.to_go)).sum()
            steps.append((self.critic, dials.alpha))
        else:
            policy = self.model.policy(seen)
        per_episode = batch.real / self.settings.episodes  # (1/N) Σ_n Σ_t
        policy_loss = (
            per_episode * score_function(policy.log_prob(batch.action), batch.weight)
        ).sum()
        entropy = policy.entropy()
        bonus = dials.entropy_coef * (per_episode * entropy).sum()
        loss = policy_loss - bonus + metrics.get("value_loss", 0)
        return metrics | {
            "policy_loss": policy_loss,
            "entropy": (share * entropy).sum(),
            "grad_norm": descend(loss, *steps),
        }

    def learn(self, episodes: Steps, steps: int) -> None:
        batch = self.credit(episodes)
        if self.pad:  # to a power of two, since each size is compiled apart
            rows = len(batch.real)
            padded = np.arange(max(1024, 1 << (rows - 1).bit_length())) % rows
            batch = Credited(*(column[padded] for column in batch))
            batch.real[rows:] = 0
        self.update(batch)
