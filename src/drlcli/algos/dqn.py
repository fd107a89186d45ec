"""Deep Q-learning (Mnih et al. 2015), from the bare TD step to most of Rainbow."""

from functools import partial
from typing import Annotated, Literal, Self, cast

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from drlcli.algos.algorithm import Setup
from drlcli.algos.catalogue import require_discrete
from drlcli.algos.settings import OffPolicySettings
from drlcli.base.fields import Count, Fraction, Whole
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Latest, Replay
from drlcli.experience.samplers import Prioritized, Transitions
from drlcli.maths.losses import half_square, huber, quantile_huber, td_target
from drlcli.maths.schedules import Linear, Schedule
from drlcli.nets.distributions import best_of, masked
from drlcli.nets.encoder import Obs
from drlcli.nets.layers import MLP
from drlcli.nets.model import Acted, Model, Noise
from drlcli.nets.networks import Critics, NetSpec
from drlcli.nets.optimizer import descend, polyak_update


class DQNSettings(OffPolicySettings):
    explore_start: Fraction
    """The chance of a random action at first."""
    explore_end: Fraction
    """The chance of a random action once it has fallen."""
    explore_fraction: Fraction
    """The fraction of the run over which it falls."""
    replay: bool
    """Without replay, each update learns from the last train_every steps, once."""
    target_network: Literal["none", "hard", "averaged"]
    """The Q in the target: the learned one, a copy made every target_every steps, or an average."""
    target_every: Count
    """Environment steps between the copies of a hard target network."""
    double: bool
    """Choose the next action by the learned Q, and value it by the target network."""
    dueling: bool
    """Learn Q as V + A − mean A."""
    stream_layers: Whole = 0
    """How many of the last hidden layers V and A each have to themselves, when dueling."""
    quantiles: Annotated[Count, Field(le=1024)] | None = None
    """Learn this many quantiles of the return, always with the Huber loss. null learns its mean."""
    huber: bool
    """Use the Huber loss in place of ½δ²."""
    prioritized: bool
    """Replay transitions in proportion to |δ| to the power of priority_exponent."""
    priority_exponent: Fraction
    """0 is uniform replay."""
    importance_exponent: Schedule
    """How fully importance weights undo the bias of prioritised replay: 0 to 1."""

    @model_validator(mode="after")
    def _some_switches_need_replay(self) -> Self:
        for name in ("prioritized", "her"):
            if getattr(self, name) and not self.replay:
                raise ValueError(f"{name}=true needs replay. Set algo.{name}=false")
        return self

    @property
    def explore(self) -> Linear:
        return Linear(self.explore_start, self.explore_end, self.explore_fraction)

    def against_memory(self) -> str | None:
        if self.replay and not self.prioritized:
            return super().against_memory()
        remedy = "algo.prioritized=false" if self.replay else "algo.replay=true"
        return f"{self.name}'s memory learns from evenly replayed sequences. Set {remedy}"

    def dial_values(self) -> dict[str, object]:
        unused = {} if self.prioritized else {"importance_exponent": None}
        return super().dial_values() | {"explore": self.explore} | unused


class QNetwork(nn.Module):
    """Q(s,·), as the mean of some quantiles of the return. Without quantiles there is one.

    Dueling is Q = V + A − mean A (Wang et al. 2016, eq. 9). V has the last `own_layers` hidden
    layers to itself. With none, it is the head's last output.
    """

    def __init__(self, spec: NetSpec, dueling: bool, own_layers: int, quantiles: int) -> None:
        super().__init__()
        net, actions = spec.settings, spec.spaces.actions.logits
        own_layers = min(own_layers, len(net.hidden)) if dueling else 0
        self.dueling, self.count = dueling, quantiles
        self.encoder, self.shared = spec.encoder(), len(net.hidden) - own_layers
        outputs = actions + 1 if dueling and not own_layers else actions
        self.head = spec.head(self.encoder.features, outputs * quantiles)
        stream = [*self.head.sizes[self.shared : -1], quantiles]
        self.value = MLP(stream, net.activation, None) if own_layers else None

    def quantiles(self, obs: Obs) -> Tensor:
        """[batch, actions, quantiles]"""
        trunk = self.head(self.encoder(obs), stop=self.shared)
        outputs: Tensor = self.head(trunk, start=self.shared).unflatten(1, (-1, self.count))
        if not self.dueling:
            return outputs
        if self.value:
            advantage, value = outputs, self.value(trunk).unsqueeze(1)
        else:
            advantage, value = outputs[:, :-1], outputs[:, -1:]
        return value + advantage - advantage.mean(1, keepdim=True)

    def forward(self, obs: Obs) -> Tensor:
        quantiles = self.quantiles(obs)
        return quantiles.mean(2) if self.count > 1 else quantiles.squeeze(2)


class QModel(Model):
    """Q(s,·;w), on which it acts ε-greedily."""

    def __init__(
        self,
        spec: NetSpec,
        dueling: bool = False,
        stream_layers: int = 0,
        critics: int = 1,
        quantiles: int | None = None,
    ) -> None:
        super().__init__(spec)
        require_discrete(spec.spaces.actions)
        networks = [QNetwork(spec, dueling, stream_layers, quantiles or 1) for _ in range(critics)]
        self.critics = Critics(networks, "each_action")

    def q_values(self, obs: Obs) -> Tensor:
        values: Tensor = self.critics[0](obs)
        return values

    def quantiles(self, obs: Obs) -> Tensor:
        return cast(QNetwork, self.critics[0]).quantiles(obs)

    def act(self, obs: Obs, carry: Tensor, noise: Noise) -> Acted:
        greedy = best_of(masked(self.q_values(obs), obs.legal))
        explores = noise.uniform < noise.scale
        return torch.where(explores, self.random_action(obs, noise), greedy), carry, {}


def _of_action(quantiles: Tensor, action: Tensor) -> Tensor:
    return quantiles.gather(1, action[:, :, None].expand(-1, 1, quantiles.shape[2])).squeeze(1)


class DQN:
    Settings = DQNSettings
    Model = QModel

    def __init__(self, settings: DQNSettings, setup: Setup) -> None:
        self.settings, self.setup, self.dials = settings, setup, setup.dials
        shape = settings.model_dump(include={"dueling", "stream_layers", "quantiles"})
        self.model = setup.model(self.Model, **shape)
        self.target = self.model if settings.target_network == "none" else self.model.target_copy()
        self.optimizer = setup.optimizer(self.model.parameters())
        self.errors = torch.zeros(settings.batch_size, device=setup.runtime.device)
        self.syncs = 0
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> Latest | Replay:
        s, seed = self.settings, self.setup.seed
        if not s.replay:
            return Latest(collector, s.train_every, s.gamma, s.n_step, s.explore)
        if not s.prioritized:
            return Replay(collector, s, seed, s.explore)
        by_error = partial(
            Prioritized,
            exponent=s.priority_exponent,
            correction=s.importance_exponent,
            errors=lambda: self.errors.cpu().numpy(),
        )
        return Replay(collector, s, seed, s.explore, sampler=by_error)

    @torch.no_grad()
    def next_value(self, next_obs: Obs) -> Tensor:
        """max_a Q(s′,a), over the legal actions."""
        q = masked(self.target.q_values(next_obs), next_obs.legal)
        if not self.settings.double:
            return q.amax(1)
        best = masked(self.model.q_values(next_obs), next_obs.legal).argmax(1, keepdim=True)
        return q.gather(1, best).squeeze(1)

    @torch.no_grad()
    def next_quantiles(self, next_obs: Obs) -> Tensor:
        """Of the return after the best legal action."""
        quantiles = self.target.quantiles(next_obs)
        q = self.model.q_values(next_obs) if self.settings.double else quantiles.mean(2)
        return _of_action(quantiles, masked(q, next_obs.legal).argmax(1, keepdim=True))

    def loss(self, batch: Transitions[Tensor]) -> tuple[Tensor, Tensor]:
        """And δ for each row."""
        obs, next_obs = self.model.preprocess(batch.obs), self.model.preprocess(batch.next_obs)
        if self.settings.quantiles:
            reward, discount = batch.reward[:, None], batch.discount[:, None]
            targets = td_target(reward, discount, self.next_quantiles(next_obs))
            quantiles = _of_action(self.model.quantiles(obs), batch.action.long())
            losses = quantile_huber(quantiles[:, :, None] - targets[:, None, :])
            return (batch.weight * losses).mean(), (quantiles - targets).mean(1)
        q = self.model.q_values(obs).gather(1, batch.action.long()).squeeze(1)
        delta = q - td_target(batch.reward, batch.discount, self.next_value(next_obs))
        return (batch.weight * (huber if self.settings.huber else half_square)(delta)).mean(), delta

    def step(self, batch: Transitions[Tensor]) -> dict[str, Tensor]:
        loss, delta = self.loss(batch)
        grad_norm = descend(loss, (self.optimizer, self.dials.alpha))

        error, unit = delta.detach().abs(), self.model.value_scale
        if self.settings.prioritized:
            self.errors.copy_(error)
        if self.settings.target_network == "averaged":
            polyak_update(self.target, self.model, self.dials.tau)
        return {
            "value_loss": loss * unit.square(),
            "td_error": error.mean() * unit,
            "grad_norm": grad_norm,
        }

    def learn(self, batch: Transitions[np.ndarray], steps: int) -> None:
        syncs_due = steps // self.settings.target_every
        if self.settings.target_network == "hard" and syncs_due > self.syncs:
            self.syncs = syncs_due
            polyak_update(self.target, self.model, 1.0)
        self.update(batch)
