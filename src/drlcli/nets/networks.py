"""The networks that `net.*` describes, for an algorithm to build its model of."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from drlcli.base.memory import require_memory
from drlcli.envs.batch import Spaces
from drlcli.nets.encoder import Encoder, Obs, OwnEncoder
from drlcli.nets.layers import MLP
from drlcli.nets.memory import Memory
from drlcli.nets.settings import NetSettings

type NetBuilder = Callable[..., nn.Module]
type AnyEncoder = Encoder | OwnEncoder | Memory
type CriticKind = Literal["none", "state", "each_action", "action"]
"""No critic; V(s); Q(s,·) with an output for each action; or q(s,a) with the action as an input."""

_BYTES_A_WEIGHT = 4 * 6 * 2  # with its gradient, moments and temporaries, in an actor and a critic


class Network(nn.Module):
    def __init__(self, encoder: AnyEncoder, head: MLP) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, obs: Obs, action: Tensor | None = None) -> Tensor:
        features = self.encoder(obs)
        return self.head(features if action is None else torch.cat([features, action], 1))


class Critics(nn.ModuleList):
    """Networks that each estimate the same values."""

    def __init__(self, networks: Iterable[nn.Module], kind: CriticKind = "action") -> None:
        super().__init__(networks)
        self.kind = kind

    def forward(self, obs: Obs, *action: Tensor) -> Tensor:
        """[critics, batch], or for Q(s,·) [critics, batch, actions]."""
        values = torch.stack([critic(obs, *action) for critic in self])
        return values if self.kind == "each_action" else values.squeeze(2)

    @torch.no_grad()
    def multiply(self, factor: float) -> None:
        """Multiplies the values, in so far as they come from the built-in heads."""
        for head in (part for critic in self for part in critic.children()):
            for parameter in head.layers[-1].parameters() if isinstance(head, MLP) else ():
                parameter.mul_(factor)


@dataclass(frozen=True)
class NetSpec:
    spaces: Spaces
    settings: NetSettings
    own_module: NetBuilder | None = None

    def encoder(self) -> AnyEncoder:
        """From `Obs` to [batch, encoder.features]: the vector and CNNs, or `net.module`; and then
        `net.memory`."""
        layout, own, net = self.spaces.observations, self.own_module, self.settings
        encoder = OwnEncoder(layout, own, net.kwargs) if own else Encoder(layout)
        if not net.memory:
            return encoder
        weights = 4 * net.memory_size * (net.memory_size + encoder.features)
        require_memory(_BYTES_A_WEIGHT * weights, "Training this network", "net.memory_size")
        actions = self.spaces.actions
        return Memory(encoder, net, actions.logits + actions.continuous)

    def head(
        self, inputs: int, outputs: int, output_gain: float | None = None, activation: str = ""
    ) -> MLP:
        sizes = [inputs, *self.settings.hidden, outputs]
        weights = sum(a * b for a, b in itertools.pairwise(sizes))
        require_memory(_BYTES_A_WEIGHT * weights, "Training this network", "net.hidden")
        return MLP(sizes, activation or self.settings.activation, output_gain)

    def network(self, outputs: int, output_gain: float | None = None) -> Network:
        encoder = self.encoder()
        return Network(encoder, self.head(encoder.features, outputs, output_gain))

    def critics(
        self,
        kind: CriticKind,
        count: int = 1,
        output_gain: float | None = None,
        shared_encoder: AnyEncoder | None = None,
    ) -> Critics:
        one_hot = self.spaces.actions.logits + self.spaces.actions.continuous

        def critic() -> Network:
            encoder = shared_encoder or self.encoder()
            inputs = encoder.features + (one_hot if kind == "action" else 0)
            outputs = one_hot if kind == "each_action" else 1
            return Network(encoder, self.head(inputs, outputs, output_gain))

        return Critics([] if kind == "none" else [critic() for _ in range(count)], kind)
