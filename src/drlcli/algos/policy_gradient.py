"""The model of the policy-gradient methods: a stochastic policy π(a|s;θ), and a critic."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from drlcli.nets.distributions import Joint
from drlcli.nets.encoder import Obs
from drlcli.nets.model import Acted, Model, Noise
from drlcli.nets.networks import CriticKind, NetSpec


class StochasticModel(Model):
    """A state-value critic shares the actor's encoder by default, which counts as part of θ."""

    stochastic = True

    def __init__(self, spec: NetSpec, critic: CriticKind = "state", critics: int = 1) -> None:
        super().__init__(spec)
        actions = spec.spaces.actions
        self.actor = spec.network(actions.logits + actions.continuous, output_gain=0.01)
        log_std = torch.full((actions.continuous,), math.log(spec.settings.initial_std))
        self.log_std = nn.Parameter(log_std) if actions.continuous else None
        shared = self.actor.encoder if critic == "state" and self.net.share_encoder else None
        self.critics = spec.critics(critic, critics, output_gain=1.0, shared_encoder=shared)

    def theta(self) -> list[nn.Parameter]:
        return [*self.actor.parameters(), *self.parameters(recurse=False)]

    def w(self) -> list[nn.Parameter]:
        theta = set(self.theta())
        return [each for each in self.critics.parameters() if each not in theta]

    def act(self, obs: Obs, carry: Tensor, noise: Noise) -> Acted:
        features = self.actor.encoder(obs)
        extras = {"policy": self.policy_outputs(features)}
        if self.critics.kind == "state":
            extras["value"] = self.v(obs, features)
        policy = self.distribution(extras["policy"], obs)
        return (
            policy.sample(noise.scale * torch.cat([noise.gumbel, noise.normal], 1)),
            carry,
            extras,
        )

    def policy_outputs(self, features: Tensor) -> Tensor:
        """The logits, the means and the log deviations: all that it takes to rebuild π(·|s)."""
        outputs: Tensor = self.actor.head(features)
        if self.log_std is None:
            return outputs
        return torch.cat([outputs, self.log_std.expand(outputs.shape[0], -1)], 1)

    def distribution(self, outputs: Tensor, obs: Obs) -> Joint:
        return Joint(outputs, self.choices, obs.legal)

    def v(self, obs: Obs, actors_features: Tensor) -> Tensor:
        critic: Any = self.critics[0]
        value: Tensor = critic.head(actors_features) if self.net.share_encoder else critic(obs)
        return value.squeeze(1)

    def policy(self, obs: Obs) -> Joint:
        return self.distribution(self.policy_outputs(self.actor.encoder(obs)), obs)

    def policy_and_value(self, obs: Obs) -> tuple[Joint, Tensor]:
        features = self.actor.encoder(obs)
        return self.distribution(self.policy_outputs(features), obs), self.v(obs, features)

    def probabilities(self, obs: Obs, carry: Tensor) -> Tensor:
        return self.policy(obs).probs
