"""An algorithm of your own, in one file: the first soft actor-critic (Haarnoja et al. 2018).

    drl train --config-dir examples algo=soft_value env=Pendulum

It has three networks of its own making, each with an optimiser: π(a|s), q(s,a) and V(s). Run it
from the top of the checkout, where `examples/algo/soft_value.yaml` looks for this file.
"""

import numpy as np
import torch
from torch import Tensor, nn

from drlcli.algos.algorithm import Setup
from drlcli.algos.catalogue import require_bounded
from drlcli.algos.settings import OffPolicySettings
from drlcli.base.fields import Count, NonNegative
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Replay
from drlcli.experience.samplers import Transitions
from drlcli.maths.losses import half_square, td_target
from drlcli.nets.distributions import Gaussian
from drlcli.nets.encoder import Obs
from drlcli.nets.model import Acted, Model, Noise
from drlcli.nets.networks import NetSpec
from drlcli.nets.optimizer import descend, polyak_update


class SoftValueSettings(OffPolicySettings):
    temperature: NonNegative
    """The weight of entropy beside reward."""
    width: Count
    """Of each hidden layer."""


class Residual(nn.Module):
    def __init__(self, spec: NetSpec, actions: int, width: int, outputs: int) -> None:
        super().__init__()
        self.encoder = spec.encoder()
        self.stem = nn.Linear(self.encoder.features + actions, width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width))
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(width, outputs))

    def forward(self, obs: Obs, *action: Tensor) -> Tensor:
        x = self.stem(torch.cat([self.encoder(obs), *action], 1))
        return self.head(x + self.block(x))


class SoftValueModel(Model):
    stochastic = True

    def __init__(self, spec: NetSpec, width: int) -> None:
        super().__init__(spec)
        require_bounded(spec.spaces.actions)
        actions = spec.spaces.actions.continuous
        self.actor = Residual(spec, 0, width, 2 * actions)
        self.q_net = Residual(spec, actions, width, 1)
        self.v_net = Residual(spec, 0, width, 1)

    def gaussian(self, obs: Obs) -> Gaussian:
        mean, log_std = self.actor(obs).chunk(2, dim=1)
        return Gaussian(mean, log_std.clamp(-20, 2))

    def act(self, obs: Obs, carry: Tensor, noise: Noise) -> Acted:
        return self.gaussian(obs).sample(noise.scale * noise.normal).tanh(), carry, {}

    def value(self, obs: Obs, carry: Tensor) -> Tensor:
        return self.v_net(obs).squeeze(1)


class SoftValue:
    Settings = SoftValueSettings

    def __init__(self, settings: SoftValueSettings, setup: Setup) -> None:
        self.settings, self.setup = settings, setup
        self.model = setup.model(SoftValueModel, width=settings.width)
        self.target = self.model.target_copy()
        networks = self.model.actor, self.model.q_net, self.model.v_net
        self.optimizers = [setup.optimizer(network.parameters()) for network in networks]
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> Replay:
        return Replay(collector, self.settings, self.setup.seed)

    def losses(self, batch: Transitions[Tensor], noise: Tensor) -> dict[str, Tensor]:
        model, temperature = self.model, self.setup.dials.temperature
        obs, next_obs = model.preprocess(batch.obs), model.preprocess(batch.next_obs)
        action, log_prob = model.gaussian(obs).squashed_sample(noise)
        soft_q = model.q_net(obs, action).squeeze(1) - temperature * log_prob
        q_target = td_target(batch.reward, batch.discount, self.target.v_net(next_obs).squeeze(1))
        return {
            "policy_loss": -soft_q.mean(),
            "q_loss": half_square(model.q_net(obs, batch.action).squeeze(1) - q_target).mean(),
            "value_loss": half_square(model.v_net(obs).squeeze(1) - soft_q.detach()).mean(),
        }

    def step(self, batch: Transitions[Tensor], noise: Tensor) -> dict[str, Tensor]:
        dials, losses = self.setup.dials, self.losses(batch, noise)
        for loss, optimizer in zip(losses.values(), self.optimizers, strict=True):
            descend(loss, (optimizer, dials.alpha))  # each loss moves its own network alone
        polyak_update(self.target.v_net, self.model.v_net, dials.tau)
        return losses

    def learn(self, batch: Transitions[np.ndarray], steps: int) -> None:
        self.update(batch, self.setup.rng.standard_normal(batch.action.shape, np.float32))
