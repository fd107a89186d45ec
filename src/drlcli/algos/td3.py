"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018)."""

import numpy as np
import torch
from torch import Tensor

from drlcli.algos.setup import OffPolicySettings, Setup
from drlcli.base.fields import Count, NonNegative
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Replay
from drlcli.experience.ring import Transitions
from drlcli.maths.losses import half_square, td_target
from drlcli.maths.schedules import Schedule
from drlcli.nets.model import Design
from drlcli.nets.optimizer import descend


class TD3Settings(OffPolicySettings):
    beta: Schedule
    """β, the step size of the policy network."""
    explore_noise: Schedule
    """Deviation of the noise on actions taken, in halves of each dimension's range."""
    target_noise: NonNegative
    """Deviation of the noise that smooths the target's action."""
    target_noise_clip: NonNegative
    """Where that noise is cut."""
    policy_delay: Count
    """Updates of the critics for each update of the policy and the target networks."""


class TD3:
    Settings = TD3Settings
    saved = ("actor", "critic", "target", "updates")

    def __init__(self, settings: TD3Settings, setup: Setup) -> None:
        self.settings, self.setup, self.dials = settings, setup, setup.dials
        self.model = setup.model(Design("deterministic", "action", critics=2))
        self.target = self.model.target_copy()
        self.actor, self.critic = setup.optimizer(self.model.theta), setup.optimizer(self.model.w)
        self.update_critics = setup.update(self.critic_step)
        self.update_policy = setup.update(self.policy_step)
        self.updates = 0

    def source(self, collector: Collector) -> Replay:
        return Replay(collector, self.settings, self.settings.explore_noise, self.setup.seed)

    def critic_step(self, batch: Transitions[Tensor], noise: Tensor) -> dict[str, Tensor]:
        model, dials = self.model, self.dials
        with torch.no_grad():
            seen_next, clip = model.see(batch.next_obs), dials.target_noise_clip
            smoothing = (dials.target_noise * noise).clamp(-clip, clip)
            next_action = (self.target.greedy(seen_next) + smoothing).clamp(-1, 1)
            next_value = self.target.q(seen_next, next_action).amin(0)
        q = model.q(model.see(batch.obs), batch.action)
        delta = q - td_target(batch.reward, batch.discount, next_value)
        value_loss = half_square(delta).mean(1).sum()
        return {
            "value_loss": value_loss * model.value_scale.square(),
            "td_error": delta.abs().mean() * model.value_scale,
            "grad_norm": descend(value_loss, (self.critic, dials.alpha)),
        }

    def policy_step(self, batch: Transitions[Tensor]) -> dict[str, Tensor]:
        model, dials, seen = self.model, self.dials, self.model.see(batch.obs)
        policy_loss = -model.critic.forward(seen, model.greedy(seen)).mean()
        descend(policy_loss, (self.actor, dials.beta))
        self.target.theta.follow(model.theta, dials.tau)
        self.target.w.follow(model.w, dials.tau)
        return {"policy_loss": policy_loss * model.value_scale}

    def learn(self, batch: Transitions[np.ndarray], steps: int) -> None:
        self.update_critics(batch, self.setup.rng.standard_normal(batch.action.shape, np.float32))
        self.updates += 1
        if self.updates % self.settings.policy_delay == 0:
            self.update_policy(batch)
