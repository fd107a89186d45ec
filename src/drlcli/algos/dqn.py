"""Deep Q-learning (Mnih et al. 2015), from the bare TD step to most of Rainbow."""

from functools import partial
from typing import Literal, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor, nn

from drlcli.algos.algorithm import Setup
from drlcli.algos.catalogue import require_discrete
from drlcli.algos.settings import OffPolicySettings
from drlcli.base.fields import Count, Fraction, Whole
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Latest, Replay
from drlcli.experience.samplers import Prioritized, Transitions
from drlcli.maths.losses import half_square, huber, td_target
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
    huber: bool
    """Use the Huber loss in place of ½δ²."""
    prioritized: bool
    """Replay transitions in proportion to |δ| to the power of priority_exponent."""
    priority_exponent: Fraction
    """0 is uniform replay."""
    importance_exponent: Schedule
    """How fully importance weights undo the bias of prioritised replay: 0 to 1."""

    @model_validator(mode="after")
    def _priorities_need_replay(self) -> Self:
        if self.prioritized and not self.replay:
            raise ValueError("prioritized=true needs replay. Set algo.prioritized=false")
        return self

    @property
    def explore(self) -> Linear:
        return Linear(self.explore_start, self.explore_end, self.explore_fraction)

    def against_memory(self) -> str | None:
        if self.replay and not self.prioritized:
            return None
        remedy = "algo.prioritized=false" if self.replay else "algo.replay=true"
        return f"{self.name}'s memory learns from evenly replayed sequences. Set {remedy}"

    def dial_values(self) -> dict[str, object]:
        unused = {} if self.prioritized else {"importance_exponent": None}
        return super().dial_values() | {"explore": self.explore} | unused


class Dueling(nn.Module):
    """Q = V + A − mean A (Wang et al. 2016, eq. 9).

    V has the last `own_layers` hidden layers to itself. With none, it is the head's last output.
    """

    def __init__(self, spec: NetSpec, own_layers: int) -> None:
        super().__init__()
        net, actions = spec.settings, spec.spaces.actions.logits
        own_layers = min(own_layers, len(net.hidden))
        self.encoder, self.shared = spec.encoder(), len(net.hidden) - own_layers
        self.head = spec.head(self.encoder.features, actions if own_layers else actions + 1)
        stream = [*self.head.sizes[self.shared : -1], 1]
        self.value = MLP(stream, net.activation, None) if own_layers else None

    def forward(self, obs: Obs) -> Tensor:
        trunk = self.head(self.encoder(obs), stop=self.shared)
        advantage: Tensor = self.head(trunk, start=self.shared)
        if self.value:
            value = self.value(trunk)
        else:
            advantage, value = advantage[:, :-1], advantage[:, -1:]
        return value + advantage - advantage.mean(1, keepdim=True)


class QModel(Model):
    """Q(s,·;w), on which it acts ε-greedily."""

    def __init__(
        self, spec: NetSpec, dueling: bool = False, stream_layers: int = 0, critics: int = 1
    ) -> None:
        super().__init__(spec)
        require_discrete(spec.spaces.actions)
        if dueling:
            networks = [Dueling(spec, stream_layers) for _ in range(critics)]
            self.critics = Critics(networks, "each_action")
        else:
            self.critics = spec.critics("each_action", critics)

    def q_values(self, obs: Obs) -> Tensor:
        values: Tensor = self.critics[0](obs)
        return values

    def act(self, obs: Obs, carry: Tensor, noise: Noise) -> Acted:
        greedy = best_of(masked(self.q_values(obs), obs.legal))
        explores = noise.uniform < noise.scale
        return torch.where(explores, self.random_action(obs, noise), greedy), carry, {}


class DQN:
    Settings = DQNSettings
    Model = QModel

    def __init__(self, settings: DQNSettings, setup: Setup) -> None:
        self.settings, self.setup, self.dials = settings, setup, setup.dials
        self.model = setup.model(
            self.Model, dueling=settings.dueling, stream_layers=settings.stream_layers
        )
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

    def loss(self, batch: Transitions[Tensor]) -> tuple[Tensor, Tensor]:
        """And δ for each row."""
        obs, next_obs = self.model.preprocess(batch.obs), self.model.preprocess(batch.next_obs)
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
