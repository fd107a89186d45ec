"""Deep Q-learning (Mnih et al. 2015), from the bare TD step to most of Rainbow."""

from typing import Literal, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from drlcli.algos.setup import OffPolicySettings, Setup
from drlcli.base.fields import Count, Fraction, Whole
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Latest, Priorities, Replay
from drlcli.experience.ring import Transitions
from drlcli.maths.losses import half_square, huber, td_target
from drlcli.maths.schedules import Linear, Schedule
from drlcli.nets.distributions import masked
from drlcli.nets.model import Design
from drlcli.nets.optimizer import descend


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

    def dial_values(self) -> dict[str, object]:
        unused = {} if self.prioritized else {"importance_exponent": None}
        return super().dial_values() | {"explore": self.explore} | unused


class DQN:
    Settings = DQNSettings
    saved = ("optimizer", "target", "syncs")

    def __init__(self, settings: DQNSettings, setup: Setup) -> None:
        self.settings, self.setup, self.dials = settings, setup, setup.dials
        self.model = setup.model(
            Design("greedy", "each_action", 1, settings.dueling, settings.stream_layers)
        )
        self.target = self.model if settings.target_network == "none" else self.model.target_copy()
        self.optimizer = setup.optimizer(self.model.w)
        self.errors = torch.zeros(settings.batch_size, device=setup.runtime.device)
        self.syncs = 0
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> Latest | Replay:
        s = self.settings
        if not s.replay:
            return Latest(collector, s.train_every, s.gamma, s.n_step, s.explore)
        priorities = Priorities(
            s.priority_exponent, s.importance_exponent, lambda: self.errors.cpu().numpy()
        )
        return Replay(
            collector, s, s.explore, self.setup.seed, priorities if s.prioritized else None
        )

    @torch.no_grad()
    def next_value(self, next_obs: Tensor) -> Tensor:
        """max_a Q(s′,a), over the legal actions."""
        seen = self.model.see(next_obs)
        q = masked(self.target.q_values(seen), seen.legal)
        if not self.settings.double:
            return q.amax(1)
        best = masked(self.model.q_values(seen), seen.legal).argmax(1, keepdim=True)
        return q.gather(1, best).squeeze(1)

    def step(self, batch: Transitions[Tensor]) -> dict[str, Tensor]:
        settings, dials = self.settings, self.dials
        q = self.model.q_values(self.model.see(batch.obs)).gather(1, batch.action.long()).squeeze(1)
        delta = q - td_target(batch.reward, batch.discount, self.next_value(batch.next_obs))
        loss = (batch.weight * (huber if settings.huber else half_square)(delta)).mean()
        grad_norm = descend(loss, (self.optimizer, dials.alpha))

        error = delta.detach().abs()
        if settings.prioritized:
            self.errors.copy_(error)
        if settings.target_network == "averaged":
            self.target.w.follow(self.model.w, dials.tau)
        unit = self.model.value_scale
        return {
            "value_loss": loss * unit.square(),
            "td_error": error.mean() * unit,
            "grad_norm": grad_norm,
        }

    def learn(self, batch: Transitions[np.ndarray], steps: int) -> None:
        if (
            self.settings.target_network == "hard"
            and steps // self.settings.target_every > self.syncs
        ):
            self.syncs = steps // self.settings.target_every
            self.target.w.follow(self.model.w)
        self.update(batch)
