"""REINFORCE (Williams 1992): the policy gradient from whole episodes."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from drlcli.algos.algorithm import Setup
from drlcli.algos.policy_gradient import StochasticModel
from drlcli.algos.settings import PolicyGradientSettings
from drlcli.base.fields import Count
from drlcli.experience.advantages import Advantages
from drlcli.experience.batches import OnPolicyBatch, OnPolicySequences
from drlcli.experience.collector import Collector
from drlcli.experience.rollouts import WholeEpisodes
from drlcli.experience.steps import Steps
from drlcli.maths.losses import half_square, score_function
from drlcli.maths.returns import discounted_sums, leave_one_out_means
from drlcli.nets.optimizer import descend


class ReinforceSettings(PolicyGradientSettings):
    episodes: Annotated[Count, Field(le=100_000)]
    """N, the whole episodes in each update."""
    credit: Literal["trajectory", "to_go"]
    """An action's weight: its episode's total reward, or the discounted return u_t from it on."""
    baseline: Literal["none", "mean", "value"]
    """Subtracted from that weight: nothing, its mean over the other episodes, or a learned V(s)."""


class Reinforce:
    Settings = ReinforceSettings
    Model = StochasticModel

    def __init__(self, settings: ReinforceSettings, setup: Setup) -> None:
        self.settings, self.dials, self.pad = settings, setup.dials, setup.runtime.compile
        has_critic = settings.baseline == "value"
        self.model = setup.model(self.Model, critic="state" if has_critic else "none")
        self.actor_optimizer = setup.optimizer(self.model.theta())
        self.critic_optimizer = setup.optimizer(self.model.w()) if has_critic else None
        if has_critic:
            self.advantages = Advantages(
                self.model, settings.gamma, 1.0, setup.metrics, setup.runtime
            )
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> WholeEpisodes:
        return WholeEpisodes(collector, self.settings.episodes)

    def credit(self, episodes: Steps) -> OnPolicyBatch[np.ndarray]:
        """The advantage is the weight less the baseline, and the value's target is u_t."""
        settings, episode = self.settings, np.cumsum(episodes.first) - 1
        if self.critic_optimizer:  # V completes a return that a time limit cut short
            to_go = self.advantages.for_each_step(episodes).value_target
            baseline = episodes.extras["value"][:, 0]
        else:
            to_go = discounted_sums(episodes.reward, episodes.ended, settings.gamma).ravel()
            baseline = np.zeros_like(to_go)
        totals = np.bincount(episode, episodes.reward.ravel())
        weight = to_go if settings.credit == "to_go" else totals[episode]
        if settings.baseline == "mean":
            baseline = leave_one_out_means(weight, episode)
        return OnPolicyBatch.of(episodes, weight - baseline, to_go)

    def loss(self, batch: OnPolicyBatch[Tensor], valid: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """`valid` is 0 for the rows that pad a batch."""
        obs, share, metrics = self.model.preprocess(batch.obs), valid / valid.sum(), {}
        if self.critic_optimizer:
            policy, value = self.model.policy_and_value(obs)
            metrics["value_loss"] = (share * half_square(value - batch.value_target)).sum()
        else:
            policy = self.model.policy(obs)
        per_episode = valid / self.settings.episodes  # (1/N) Σ_n Σ_t
        log_prob, entropy = policy.log_prob(batch.action), policy.entropy()
        policy_loss = (per_episode * score_function(log_prob, batch.advantage)).sum()
        bonus = self.dials.entropy_coef * (per_episode * entropy).sum()
        loss = policy_loss - bonus + metrics.get("value_loss", 0)
        return loss, metrics | {"policy_loss": policy_loss, "entropy": (share * entropy).sum()}

    def step(self, batch: OnPolicyBatch[Tensor], valid: Tensor) -> dict[str, Tensor]:
        loss, metrics = self.loss(batch, valid)
        steps = [(self.actor_optimizer, self.dials.beta)]
        if self.critic_optimizer:
            steps.append((self.critic_optimizer, self.dials.alpha))
        return metrics | {"grad_norm": descend(loss, *steps)}

    def learn(self, episodes: Steps, steps: int) -> None:
        batch, net = self.credit(episodes), self.model.net
        rows = size = len(batch.obs)
        if self.pad:  # to a power of two, since each size is compiled apart
            size = max(1024, 2 ** math.ceil(math.log2(rows)))
        if net.memory:
            length = min(net.memory_steps, size)
            at: np.ndarray = np.arange(math.ceil(size / length) * length).reshape(-1, length)
            padded: Any = OnPolicySequences.of(batch, at % rows)
        else:
            at = np.arange(size)
            padded = OnPolicyBatch(*(column[at % rows] for column in batch))
        self.update(padded, (at.T.ravel() < rows).astype(np.float32))
