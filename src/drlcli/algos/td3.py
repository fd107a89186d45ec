"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018)."""

import numpy as np
import torch
from torch import Tensor

from drlcli.algos.algorithm import Setup
from drlcli.algos.catalogue import require_bounded
from drlcli.algos.settings import OffPolicySettings, TwinDelayedSettings
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Replay
from drlcli.experience.samplers import Transitions
from drlcli.maths.losses import half_square, smoothed, td_target
from drlcli.nets.encoder import Obs
from drlcli.nets.model import Acted, Model, Noise
from drlcli.nets.networks import CriticKind, NetSpec
from drlcli.nets.optimizer import descend, polyak_update


class TD3Settings(TwinDelayedSettings, OffPolicySettings):
    pass


class DeterministicModel(Model):
    """μ(s;θ), to which it adds Gaussian noise to explore."""

    def __init__(self, spec: NetSpec, critic: CriticKind = "action", critics: int = 2) -> None:
        super().__init__(spec)
        require_bounded(spec.spaces.actions)
        self.critics = spec.critics(critic, critics)
        self.actor = spec.network(spec.spaces.actions.continuous)

    def mu(self, obs: Obs) -> Tensor:
        return torch.tanh(self.actor(obs))

    def act(self, obs: Obs, carry: Tensor, noise: Noise) -> Acted:
        return (self.mu(obs) + noise.scale * noise.normal).clamp(-1, 1), carry, {}


class TD3:
    Settings = TD3Settings
    Model = DeterministicModel

    def __init__(self, settings: TD3Settings, setup: Setup) -> None:
        self.settings, self.setup, self.dials = settings, setup, setup.dials
        self.model = setup.model(self.Model)
        self.target = self.model.target_copy()
        self.actor_optimizer = setup.optimizer(self.model.actor.parameters())
        self.critic_optimizer = setup.optimizer(self.model.critics.parameters())
        self.update_critics = setup.update(self.critic_step)
        self.update_policy = setup.update(self.policy_step)
        self.updates = 0

    def source(self, collector: Collector) -> Replay:
        return Replay(collector, self.settings, self.setup.seed, self.settings.explore_noise)

    def critic_loss(self, batch: Transitions[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """And δ for each critic and row."""
        model, dials = self.model, self.dials
        with torch.no_grad():
            next_obs, clip = model.preprocess(batch.next_obs), dials.target_noise_clip
            next_action = smoothed(self.target.mu(next_obs), dials.target_noise * noise, clip)
            next_value = self.target.critics(next_obs, next_action).amin(0)
        q = model.critics(model.preprocess(batch.obs), batch.action)
        delta = q - td_target(batch.reward, batch.discount, next_value)
        return half_square(delta).mean(1).sum(), delta

    def actor_loss(self, batch: Transitions[Tensor]) -> Tensor:
        obs = self.model.preprocess(batch.obs)
        return -torch.mean(self.model.critics[0](obs, self.model.mu(obs)))

    def critic_step(self, batch: Transitions[Tensor], noise: Tensor) -> dict[str, Tensor]:
        value_loss, delta = self.critic_loss(batch, noise)
        return {
            "value_loss": value_loss * self.model.value_scale.square(),
            "td_error": delta.abs().mean() * self.model.value_scale,
            "grad_norm": descend(value_loss, (self.critic_optimizer, self.dials.alpha)),
        }

    def policy_step(self, batch: Transitions[Tensor]) -> dict[str, Tensor]:
        policy_loss = self.actor_loss(batch)
        descend(policy_loss, (self.actor_optimizer, self.dials.beta))
        polyak_update(self.target, self.model, self.dials.tau)
        return {"policy_loss": policy_loss * self.model.value_scale}

    def learn(self, batch: Transitions[np.ndarray], steps: int) -> None:
        self.update_critics(batch, self.setup.rng.standard_normal(batch.action.shape, np.float32))
        self.updates += 1
        if self.updates % self.settings.policy_delay == 0:
            self.update_policy(batch)
