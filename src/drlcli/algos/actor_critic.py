"""One-step actor-critic, with an action-value critic or, for the TD error, a state-value one."""

from typing import Literal, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from drlcli.algos.algorithm import Setup
from drlcli.algos.policy_gradient import StochasticModel
from drlcli.algos.settings import RolloutSettings
from drlcli.base.errors import UserError
from drlcli.experience.collector import Collector
from drlcli.experience.replay import Latest
from drlcli.experience.samplers import Transitions
from drlcli.maths.losses import half_square, score_function, td_target
from drlcli.nets.distributions import Joint, one_hot
from drlcli.nets.encoder import Obs
from drlcli.nets.networks import CriticKind
from drlcli.nets.optimizer import descend

_DRAWS_FOR_A_MEAN = 4


class ActorCriticSettings(RolloutSettings):
    form: Literal["sampled", "expected"]
    """The gradient at the action taken, or summed over all actions (Discrete actions only)."""
    weight: Literal["q", "advantage", "td_error"]
    """q(s,a); q less its mean under π; or r + γV(s′) − V(s), for which the critic is V."""

    @model_validator(mode="after")
    def _expected_needs_q(self) -> Self:
        if self.form == "expected" and self.weight == "td_error":
            raise ValueError(
                "form=expected sums q over actions, and weight=td_error has no q. "
                "Use algo.form=sampled or algo.weight=advantage"
            )
        return self

    def against_memory(self) -> str:
        return f"{self.name} learns from single steps, and has no memory. Use algo=a2c"


class ActorCritic:
    Settings = ActorCriticSettings
    Model = StochasticModel

    def __init__(self, settings: ActorCriticSettings, setup: Setup) -> None:
        self.settings, self.dials, self.rng = settings, setup.dials, setup.rng
        self.actions = setup.spec.spaces.actions
        if settings.form == "expected" and not self.actions.single_choice:
            raise UserError("algo.form=expected needs Discrete actions. Use algo.form=sampled.")
        q: CriticKind = "each_action" if self.actions.single_choice else "action"
        self.model = setup.model(self.Model, critic="state" if settings.weight == "td_error" else q)
        self.actor_optimizer = setup.optimizer(self.model.theta())
        self.critic_optimizer = setup.optimizer(self.model.w())
        self.update = setup.update(self.step)

    def source(self, collector: Collector) -> Latest:
        every = self.settings.rollout_steps * collector.count
        return Latest(collector, every, self.settings.gamma)

    def q(self, obs: Obs, action: Tensor) -> Tensor:
        if self.actions.single_choice:
            return self.model.critics(obs)[0].gather(1, action.long()).squeeze(1)
        return self.model.critics(obs, one_hot(action, self.model.choices))[0]

    def mean_q(self, obs: Obs, policy: Joint, noise: Tensor) -> Tensor:
        """Under π: exact for Discrete actions, and otherwise from draws that are not the action."""
        if self.actions.single_choice:
            return (policy.probs * self.model.critics(obs)[0]).sum(1)
        return torch.stack([self.q(obs, policy.sample(each)) for each in noise]).mean(0)

    def loss(self, batch: Transitions[Tensor], noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        model, settings, dials = self.model, self.settings, self.dials
        obs, next_obs = model.preprocess(batch.obs), model.preprocess(batch.next_obs)
        if settings.weight == "td_error":
            policy, value = model.policy_and_value(obs)
            with torch.no_grad():
                target = td_target(batch.reward, batch.discount, model.critics(next_obs)[0])
                weight = target - value  # −δ, since δ is prediction − target
        else:
            policy = model.policy(obs)
            value = self.q(obs, batch.action)
            with torch.no_grad():
                imagined = model.policy(next_obs).sample(noise[0])  # ã, which is never executed
                next_q = self.q(next_obs, imagined)
                target = td_target(batch.reward, batch.discount, next_q)
                centred = settings.weight == "advantage"
                weight = value - (self.mean_q(obs, policy, noise[1:]) if centred else 0)
        delta = value - target

        if settings.form == "sampled":
            policy_loss = score_function(policy.log_prob(batch.action), weight).mean()
        else:  # Σ_a ∇π(a|s) is 0, so q and the advantage give the same gradient
            policy_loss = -(policy.probs * model.critics(obs)[0].detach()).sum(1).mean()
        value_loss, entropy = half_square(delta).mean(), policy.entropy().mean()
        loss = policy_loss + value_loss - dials.entropy_coef * entropy
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "td_error": delta.abs().mean() * model.value_scale,
            "entropy": entropy,
        }

    def step(self, batch: Transitions[Tensor], noise: Tensor) -> dict[str, Tensor]:
        loss, metrics = self.loss(batch, noise)
        steps = (self.actor_optimizer, self.dials.beta), (self.critic_optimizer, self.dials.alpha)
        return metrics | {"grad_norm": descend(loss, *steps)}

    def learn(self, batch: Transitions[np.ndarray], steps: int) -> None:
        draws = {"action": 1 + _DRAWS_FOR_A_MEAN, "each_action": 1}.get(self.model.critics.kind, 0)
        size = draws, len(batch.obs)
        gumbel = self.rng.gumbel(size=(*size, self.actions.logits))
        normal = self.rng.standard_normal((*size, self.actions.continuous))
        self.update(batch, np.concatenate([gumbel, normal], 2))
