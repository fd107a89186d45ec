"""TD7 (Fujimoto et al. 2023): TD3 on learned codes of states and of state-action pairs."""

import copy
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from drlcli.algos.algorithm import Setup
from drlcli.algos.catalogue import require_bounded
from drlcli.algos.settings import ReplayingSettings, TwinDelayedSettings
from drlcli.base.errors import UserError
from drlcli.base.fields import Count, Fraction
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Replay
from drlcli.experience.samplers import Prioritized, Transitions
from drlcli.maths.losses import huber, smoothed, td_target
from drlcli.maths.schedules import Linear
from drlcli.nets.encoder import Obs
from drlcli.nets.layers import Dense
from drlcli.nets.model import Acted, Model, Noise
from drlcli.nets.networks import Critics, NetSpec
from drlcli.nets.optimizer import descend, polyak_update


class TD7Settings(TwinDelayedSettings, ReplayingSettings):
    copy_every: Count
    """Updates between the moments at which the target networks and the frozen codes are renewed."""
    priority_exponent: Fraction
    """Transitions are replayed in proportion to max(1, |δ|) to this power."""

    def against_memory(self) -> str:
        return f"{self.name} replays by priority, and has no memory. Use algo=td3 or algo=sac"


def normalized(x: Tensor) -> Tensor:
    return x / x.abs().mean(1, keepdim=True).clamp(min=1e-8)


class Codes(nn.Module):
    """z for a state, and y for a state and an action. y learns to foresee the next z."""

    def __init__(self, spec: NetSpec, width: int) -> None:
        super().__init__()
        self.encoder = spec.encoder()
        self.of_state = spec.head(self.encoder.features, width, activation="elu")
        self.of_pair = spec.head(width + spec.spaces.actions.continuous, width, activation="elu")

    def z(self, obs: Obs) -> Tensor:
        return normalized(self.of_state(self.encoder(obs)))

    def y(self, z: Tensor, action: Tensor) -> Tensor:
        code: Tensor = self.of_pair(torch.cat([z, action], 1))
        return code


class WithCodes(nn.Module):
    """A network that reads codes, beside one layer on the observation and perhaps the action."""

    def __init__(self, spec: NetSpec, width: int, is_critic: bool) -> None:
        super().__init__()
        self.encoder, actions = spec.encoder(), spec.spaces.actions.continuous
        self.first = Dense(self.encoder.features + (actions if is_critic else 0), width, None)
        if is_critic:
            self.head = spec.head(3 * width, 1, activation="elu")
        else:
            self.head = spec.head(2 * width, actions)

    def forward(self, obs: Obs, codes: Tensor, *action: Tensor) -> Tensor:
        own = normalized(self.first(torch.cat([self.encoder(obs), *action], 1)))
        outputs: Tensor = self.head(torch.cat([own, codes], 1))
        return outputs


class CodedModel(Model):
    """μ(s, z) and two critics q(s, a, z, y). Its codes are frozen between copies."""

    targets_seen: Tensor
    """The least and the greatest so far, in the environment's rewards."""
    value_limits: Tensor
    """Those two at the last copy, between which the next state's value is held."""

    def __init__(self, spec: NetSpec) -> None:
        super().__init__(spec)
        require_bounded(spec.spaces.actions)
        if not spec.settings.hidden:
            raise UserError("This algorithm's codes are as wide as net.hidden. Give it a layer.")
        width = spec.settings.hidden[0]
        self.codes = Codes(spec, width)
        self.critics = Critics([WithCodes(spec, width, is_critic=True) for _ in range(2)])
        self.actor = WithCodes(spec, width, is_critic=False)
        self.register_buffer("targets_seen", torch.tensor([1e30, -1e30]))
        self.register_buffer("value_limits", torch.zeros(2))

    def mu(self, obs: Obs, z: Tensor) -> Tensor:
        return torch.tanh(self.actor(obs, z))

    def both_q(self, obs: Obs, z: Tensor, action: Tensor) -> Tensor:
        values: Tensor = self.critics(obs, torch.cat([self.codes.y(z, action), z], 1), action)
        return values

    def act(self, obs: Obs, carry: Tensor, noise: Noise) -> Acted:
        action = self.mu(obs, self.codes.z(obs)) + noise.scale * noise.normal
        return action.clamp(-1, 1), carry, {}

    def q(self, obs: Obs, carry: Tensor, action: Tensor | None = None) -> Tensor:
        if action is None:
            return super().q(obs, carry)  # which asks for one
        return self.both_q(obs, self.codes.z(obs), action).amin(0)


class TD7:
    Settings = TD7Settings
    Model = CodedModel

    def __init__(self, settings: TD7Settings, setup: Setup) -> None:
        self.settings, self.setup, self.dials = settings, setup, setup.dials
        self.model = setup.model(self.Model)
        self.target = self.model.target_copy()
        self.codes = copy.deepcopy(self.model.codes)
        self.actor_optimizer = setup.optimizer(self.model.actor.parameters())
        self.critic_optimizer = setup.optimizer(self.model.critics.parameters())
        self.code_optimizer = setup.optimizer(self.codes.parameters())
        self.errors = torch.zeros(settings.batch_size, device=setup.runtime.device)
        self.update_critics = setup.update(self.critic_step)
        self.update_policy = setup.update(self.policy_step)
        self.updates = 0

    def source(self, collector: Collector) -> Replay:
        by_error = partial(
            Prioritized,
            exponent=self.settings.priority_exponent,
            correction=Linear(0.0, 0.0),
            errors=lambda: self.errors.cpu().numpy(),
            renews_highest=lambda: self.updates % self.settings.copy_every == 0,
        )
        settings = self.settings
        return Replay(collector, settings, self.setup.seed, settings.explore_noise, by_error)

    def code_loss(self, batch: Transitions[Tensor]) -> Tensor:
        with torch.no_grad():
            next_z = self.codes.z(self.model.preprocess(batch.next_obs))
        y = self.codes.y(self.codes.z(self.model.preprocess(batch.obs)), batch.action)
        return (y - next_z).square().mean()

    @torch.no_grad()
    def targets(self, batch: Transitions[Tensor], noise: Tensor) -> Tensor:
        next_obs, clip = self.model.preprocess(batch.next_obs), self.dials.target_noise_clip
        z = self.target.codes.z(next_obs)
        next_action = smoothed(self.target.mu(next_obs, z), self.dials.target_noise * noise, clip)
        low, high = self.model.value_limits / self.model.value_scale
        next_value = self.target.both_q(next_obs, z, next_action).amin(0).clamp(low, high)
        return td_target(batch.reward, batch.discount, next_value)

    def critic_loss(self, batch: Transitions[Tensor], target: Tensor) -> tuple[Tensor, Tensor]:
        """And δ for each critic and row."""
        obs = self.model.preprocess(batch.obs)
        delta = self.model.both_q(obs, self.model.codes.z(obs), batch.action) - target
        return huber(delta).mean(1).sum(), delta

    def actor_loss(self, batch: Transitions[Tensor]) -> Tensor:
        obs = self.model.preprocess(batch.obs)
        z = self.model.codes.z(obs)
        return -self.model.both_q(obs, z, self.model.mu(obs, z)).mean()

    def critic_step(self, batch: Transitions[Tensor], noise: Tensor) -> dict[str, Tensor]:
        code_loss, unit = self.code_loss(batch), self.model.value_scale
        descend(code_loss, (self.code_optimizer, self.dials.alpha))
        target = self.targets(batch, noise)
        value_loss, delta = self.critic_loss(batch, target)
        grad_norm = descend(value_loss, (self.critic_optimizer, self.dials.alpha))

        error, seen = delta.detach().abs(), self.model.targets_seen
        self.errors.copy_(error.amax(0).clamp(min=1))
        low, high = seen[0].minimum(target.amin() * unit), seen[1].maximum(target.amax() * unit)
        seen.copy_(torch.stack([low, high]))
        return {
            "code_loss": code_loss,
            "value_loss": value_loss * unit.square(),
            "td_error": error.mean() * unit,
            "grad_norm": grad_norm,
        }

    def policy_step(self, batch: Transitions[Tensor]) -> dict[str, Tensor]:
        policy_loss = self.actor_loss(batch)
        descend(policy_loss, (self.actor_optimizer, self.dials.beta))
        return {"policy_loss": policy_loss * self.model.value_scale}

    def learn(self, batch: Transitions[np.ndarray], steps: int) -> None:
        self.update_critics(batch, self.setup.rng.standard_normal(batch.action.shape, np.float32))
        self.updates += 1
        if self.updates % self.settings.policy_delay == 0:
            self.update_policy(batch)
        if self.updates % self.settings.copy_every == 0:
            polyak_update(self.target, self.model)  # with the codes that its critics learned on
            polyak_update(self.model.codes, self.codes)
            self.model.value_limits.copy_(self.model.targets_seen)
