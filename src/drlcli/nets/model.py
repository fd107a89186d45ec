"""All the networks of one agent. A saved policy is one of these."""

import copy
import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from drlcli.base.errors import UserError
from drlcli.base.memory import require_memory
from drlcli.envs.actions import Actions
from drlcli.envs.batch import Spaces
from drlcli.nets.choosing import LOG_STD_RANGE
from drlcli.nets.distributions import Gaussian, Joint, masked
from drlcli.nets.encoder import Body, OwnBody, Reader, Seen
from drlcli.nets.layers import CNN, MLP
from drlcli.nets.optimizer import Weights
from drlcli.nets.settings import NetSettings

_BYTES_A_WEIGHT = 4 * 6 * 2  # with its gradient, moments and temporaries, in an actor and a critic


@dataclass(frozen=True)
class Design:
    """Which networks an algorithm needs."""

    policy: Literal["stochastic", "squashed", "deterministic", "greedy"]
    """π(a|s); a tanh of a Gaussian; tanh μ(s); or no policy network, and argmax Q."""
    critic: Literal["none", "state", "each_action", "action"]
    """V(s); Q(s,·) with an output for each action; or q(s,a) with the action as an input."""
    critics: int = 1
    dueling: bool = False
    stream_layers: int = 0
    """How many of a dueling network's last hidden layers V and A each have to themselves."""


def _require_fit(design: Design, actions: Actions) -> None:
    any_space = "ppo, ppo_kl, a2c, a3c, reinforce or actor_critic"
    all_continuous = actions.continuous == actions.width
    if design.policy == "greedy" and not actions.single_choice:
        able = f"sac, td3, {any_space}" if all_continuous and actions.bounded else any_space
        raise UserError(f"This algorithm needs Discrete actions, not {actions.space}. Use {able}.")
    if design.policy in ("squashed", "deterministic"):
        if not all_continuous:
            able = f"dqn, {any_space}" if actions.single_choice else any_space
            raise UserError(f"This algorithm needs Box actions, not {actions.space}. Use {able}.")
        if not actions.bounded:
            raise UserError(
                f"This algorithm needs bounded actions, not {actions.space}. "
                f"Give the action space its real bounds, or use {any_space}."
            )


class Network(nn.Module):
    def __init__(self, body: Body | OwnBody, head: MLP) -> None:
        super().__init__()
        self.body, self.head = body, head

    def forward(self, seen: Seen, action: Tensor | None = None) -> Tensor:
        features = self.body.forward(seen)
        return self.head.forward(features if action is None else torch.cat([features, action], 1))


class Dueling(Network):
    """Two streams (Wang et al. 2016). The head gives A, which is enough to act on.

    V has hidden layers of its own, which branch off after the head's first `shared`.
    """

    def __init__(self, body: Body | OwnBody, head: MLP, shared: int) -> None:
        super().__init__(body, head)
        self.shared = shared
        self.value = MLP([*head.sizes[shared:-1], 1], head.activation, None)

    def streams(self, seen: Seen) -> tuple[Tensor, Tensor]:
        """A(s,·) and V(s)."""
        trunk = self.head.hidden(self.body.forward(seen), 0, self.shared)
        return self.head.forward(trunk, self.shared), self.value.forward(trunk)


class Model(nn.Module):
    value_scale: Tensor
    """What the critic's values are to be multiplied by, to be in the environment's rewards."""

    def __init__(
        self,
        spaces: Spaces,
        net: NetSettings,
        design: Design,
        own_module: Callable[..., nn.Module] | None = None,
    ) -> None:
        super().__init__()
        self.spaces, self.net, self.design = spaces, net, design
        layout, actions = spaces.observations, spaces.actions
        _require_fit(design, actions)
        self.choices: list[int] = actions.choices.tolist()
        self.reader = Reader(layout, net.normalize_obs)
        self.register_buffer("value_scale", torch.ones(()))
        self._targets: list[Model] = []
        on_policy = design.policy == "stochastic"

        own_layers = min(design.stream_layers, len(net.hidden)) if design.dueling else 0

        def network(outputs: int, gain: float, inputs: int = 0) -> Network:
            body = OwnBody(layout, own_module, net.kwargs) if own_module else Body(layout)
            sizes = [body.features + inputs, *net.hidden, outputs]
            weights = sum(a * b for a, b in itertools.pairwise(sizes))
            require_memory(_BYTES_A_WEIGHT * weights, "Training this network", "net.hidden")
            head = MLP(sizes, net.activation, gain if on_policy else None)
            if own_layers:
                return Dueling(body, head, shared=len(net.hidden) - own_layers)
            return Network(body, head)

        encoded = actions.logits + actions.continuous
        outputs, inputs = {
            "each_action": (encoded + (design.dueling and not own_layers), 0),
            "action": (1, encoded),
        }.get(design.critic, (1, 0))
        count = 0 if design.critic == "none" else design.critics
        self.critics = nn.ModuleList(network(outputs, 1.0, inputs) for _ in range(count))
        self.actor: Network | None = None
        if design.policy != "greedy":
            self.actor = network(encoded * (2 if design.policy == "squashed" else 1), 0.01)
        self.log_std = nn.Parameter(
            torch.full((actions.continuous * on_policy,), math.log(net.initial_std))
        )
        self.shares_body = on_policy and design.critic == "state"
        if self.shares_body:
            self.critic.body = self.acting.body

    @property
    def acting(self) -> Network:
        """The network whose outputs decide the action."""
        return self.critic if self.actor is None else self.actor

    @property
    def critic(self) -> Network:
        return self.q_networks[0]

    @functools.cached_property
    def q_networks(self) -> list[Network]:
        return [critic for critic in self.critics if isinstance(critic, Network)]

    def ready_to_train(self, device: str, precision: str) -> Model:
        """Moves it to `device`, and gathers the weights: θ in `theta`, and w in `w`."""
        self.to(device)
        for module in self.modules():
            if isinstance(module, MLP | CNN):
                module.low_precision = precision == "bf16"
        if self.actor is not None:
            spread = [self.log_std] if len(self.log_std) else []
            self.theta = Weights([*self.actor.parameters(), *spread])
        if self.critics:
            self.w = Weights((self.critic.head if self.shares_body else self.critics).parameters())
        return self

    def see(self, rows: Tensor) -> Seen:
        return self.reader.forward(rows)

    def distribution(self, outputs: Tensor, legal: Tensor | None) -> Joint:
        """π from the policy network's outputs, with the learned deviations appended if absent."""
        if len(self.log_std) and outputs.shape[1] == self.acting.head.sizes[-1]:
            outputs = torch.cat([outputs, self.log_std.expand(outputs.shape[0], -1)], 1)
        return Joint(outputs, self.choices, legal)

    def policy(self, seen: Seen) -> Joint:
        return self.distribution(self.acting.forward(seen), seen.legal)

    def policy_and_value(self, seen: Seen) -> tuple[Joint, Tensor]:
        features = self.acting.body.forward(seen)
        policy = self.distribution(self.acting.head.forward(features), seen.legal)
        return policy, self.critic.head.forward(features).squeeze(1)

    def gaussian(self, seen: Seen) -> Gaussian:
        """A squashed policy's distribution before the tanh."""
        mean, log_std = self.acting.forward(seen).chunk(2, dim=1)
        return Gaussian(mean, log_std.clamp(*LOG_STD_RANGE))

    def v(self, seen: Seen) -> Tensor:
        return self.critic.forward(seen).squeeze(1)

    def q_values(self, seen: Seen) -> Tensor:
        """Q(s,·). A dueling network's is V + A − mean A (Wang et al. 2016, eq. 9)."""
        if not self.design.dueling:
            return self.critic.forward(seen)
        if isinstance(self.critic, Dueling):
            advantage, value = self.critic.streams(seen)
        else:
            outputs = self.critic.forward(seen)
            advantage, value = outputs[:, :-1], outputs[:, -1:]
        return value + advantage - advantage.mean(1, keepdim=True)

    def q(self, seen: Seen, action: Tensor) -> Tensor:
        """q(s,a) by each critic: [critics, batch]."""
        return torch.stack([critic.forward(seen, action).squeeze(1) for critic in self.q_networks])

    def greedy(self, seen: Seen) -> Tensor:
        """The most likely, or best valued, action row."""
        actions = self.spaces.actions
        if self.design.policy == "stochastic":
            no_noise = seen.vector.new_zeros(1, actions.logits + actions.continuous)
            return self.policy(seen).sample(no_noise)
        if self.design.policy == "greedy":
            return masked(self.q_values(seen), seen.legal).argmax(1, keepdim=True).float()
        return self.acting.forward(seen)[:, : actions.continuous].tanh()

    def value(self, seen: Seen) -> Tensor:
        """The critic's estimate of the return from here, in the environment's rewards."""
        match self.design.critic, self.design.policy:
            case "none", _:
                raise UserError("This policy has no critic. Train with algo.baseline=value.")
            case "state", _:
                value = self.v(seen)
            case "each_action", "greedy":
                value = masked(self.q_values(seen), seen.legal).amax(1)
            case "each_action", _:
                value = (self.policy(seen).probs * self.q_values(seen)).sum(1)
            case _, "stochastic":
                value = self.q(seen, self.policy(seen).one_hot(self.greedy(seen))).amin(0)
            case _:
                value = self.q(seen, self.greedy(seen)).amin(0)
        return value * self.value_scale

    @torch.no_grad()
    def multiply_values(self, factor: float) -> None:
        """Multiplies all that the critics give, and their target copies too."""
        for critic in self.q_networks:
            for stream in (critic.head, *([critic.value] if isinstance(critic, Dueling) else [])):
                for parameter in stream.weights_and_biases[-1]:
                    parameter.mul_(factor)
        for twin in self._targets:
            twin.multiply_values(factor)

    def target_copy(self) -> Model:
        """A copy with weights of its own, which reads observations as this one does."""
        shared = {id(each): each for each in (self.reader, self.spaces, self.spaces.observations)}
        twin = copy.deepcopy(self, shared | {id(self._targets): []})
        self._targets.append(twin)
        for name in ("theta", "w"):
            if hasattr(twin, name):
                setattr(twin, name, Weights(getattr(twin, name).parameters))
        return twin
