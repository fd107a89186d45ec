"""Proximal policy optimisation (Schulman et al. 2017), with each of its three objectives."""

import math
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from drlcli.algos.algorithm import Setup
from drlcli.algos.policy_gradient import StochasticModel
from drlcli.algos.settings import RolloutSettings
from drlcli.base import ranks
from drlcli.base.fields import Count, Fraction, NonNegative, Positive
from drlcli.experience.advantages import Advantages
from drlcli.experience.batches import AnyBatch, OnPolicyBatch, with_standard_advantages
from drlcli.experience.collector import Collector
from drlcli.experience.rollouts import Rollouts
from drlcli.experience.steps import Steps
from drlcli.maths.losses import (
    adapted_kl_coef,
    clipped_surrogate,
    half_square,
    importance_surrogate,
)
from drlcli.maths.schedules import Schedule
from drlcli.nets.distributions import Joint
from drlcli.nets.optimizer import descend
from drlcli.nets.update import as_tensors


class PPOSettings(RolloutSettings):
    distributes = True
    objective: Literal["clip", "kl", "importance"]
    """What holds π near π_old: the clipped ratio, an adaptive KL penalty, or nothing."""
    clip_eps: Schedule
    """ε: the ratio π/π_old is clipped to [1 − ε, 1 + ε]."""
    kl_coef: NonNegative
    """The KL penalty's first weight."""
    kl_target: Positive
    """The KL penalty doubles above 1.5 times this KL(π_old‖π), and halves below it over 1.5."""
    stop_kl: Positive | None
    """Skip a rollout's remaining epochs once KL(π_old‖π) is above this. null is off."""
    epochs: Annotated[Count, Field(le=10_000)]
    """Passes over each rollout."""
    minibatches: Annotated[Count, Field(le=2**20)]
    """Updates in each pass. If they do not divide the rollout, a few steps are used twice."""
    gae_lambda: Fraction
    """λ of generalised advantage estimation."""
    normalize_advantages: bool
    """Standardise the advantages of each rollout."""
    value_coef: NonNegative
    """Weight of the value loss ½δ². It matters where the networks share layers."""

    def update_rows(self, envs: int) -> int:
        return math.ceil(super().update_rows(envs) / self.minibatches)


class PPO:
    Settings = PPOSettings
    Model = StochasticModel

    def __init__(self, settings: PPOSettings, setup: Setup) -> None:
        self.settings, self.setup, self.dials = settings, setup, setup.dials
        self.model = setup.model(self.Model)
        self.actor_optimizer = setup.optimizer(self.model.theta())
        self.critic_optimizer = setup.optimizer(self.model.w())
        self.kl_factor = torch.ones((), device=setup.runtime.device)
        self.advantages = Advantages(
            self.model, settings.gamma, settings.gae_lambda, setup.metrics, setup.runtime
        )
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> Rollouts:
        return Rollouts(collector, self.settings.rollout_steps)

    def policy_loss(self, log_ratio: Tensor, advantage: Tensor, old: Joint, new: Joint) -> Tensor:
        if self.settings.objective == "clip":
            return clipped_surrogate(log_ratio, advantage, self.dials.clip_eps)
        loss = importance_surrogate(log_ratio, advantage)
        if self.settings.objective == "kl":
            loss = loss + self.dials.kl_coef * self.kl_factor * old.kl(new).mean()
        return loss

    def loss(self, batch: OnPolicyBatch[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        dials, obs = self.dials, self.model.preprocess(batch.obs)
        new, value = self.model.policy_and_value(obs)
        old = self.model.distribution(batch.extras["policy"], obs)
        log_ratio = new.log_prob(batch.action) - old.log_prob(batch.action)

        policy_loss = self.policy_loss(log_ratio, batch.advantage, old, new)
        value_loss = half_square(value - batch.value_target).mean()
        entropy = new.entropy().mean()
        loss = policy_loss + dials.value_coef * value_loss - dials.entropy_coef * entropy

        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        with torch.no_grad():
            metrics["kl"] = old.kl(new).mean()
            if self.settings.objective == "clip":
                metrics["clip_fraction"] = (log_ratio.expm1().abs() > dials.clip_eps).float().mean()
        return loss, metrics

    def step(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        loss, metrics = self.loss(batch)
        steps = (self.actor_optimizer, self.dials.beta), (self.critic_optimizer, self.dials.alpha)
        return metrics | {"grad_norm": descend(loss, *steps)}

    def learn(self, rollout: Steps, steps: int) -> None:
        settings, batch = self.settings, self.advantages(rollout)
        if settings.normalize_advantages:
            batch = with_standard_advantages(batch)
        epochs = self.shuffled(len(batch.obs))
        if settings.stop_kl is None:
            self.update(batch, minibatches=epochs.reshape(-1, epochs.shape[2]))
        else:
            for minibatches in epochs:
                self.update(batch, minibatches=minibatches)
                if self.kl_from_old(batch) > settings.stop_kl:
                    break
        if settings.objective == "kl":
            factor = self.kl_factor.item()
            self.setup.metrics.note(kl_coef=settings.kl_coef * factor)
            self.kl_factor.fill_(
                adapted_kl_coef(factor, self.kl_from_old(batch), settings.kl_target)
            )

    def shuffled(self, rows: int) -> np.ndarray:
        """Indices of rows, or of sequences: [epochs, minibatches, minibatch size]."""
        epochs, minibatches = self.settings.epochs, min(self.settings.minibatches, rows)
        orders = self.setup.rng.permuted(np.broadcast_to(np.arange(rows), (epochs, rows)), axis=1)
        spare = minibatches * math.ceil(rows / minibatches) - rows
        return np.concatenate([orders, orders[:, :spare]], 1).reshape(epochs, minibatches, -1)

    @torch.no_grad()
    def kl_from_old(self, batch: AnyBatch) -> float:
        rows = as_tensors(batch, self.setup.runtime.device)
        obs = self.model.preprocess(rows.obs)
        old = self.model.distribution(rows.extras["policy"], obs)
        return float(ranks.joined(old.kl(self.model.policy(obs)).cpu().numpy()).mean())
