"""Drawing an action from a saved policy, in torch, so that it can be exported too."""

import torch
from torch import Tensor

from drlcli.nets.encoder import Seen
from drlcli.nets.model import Model


def can_sample(model: Model) -> bool:
    return model.design.policy in ("stochastic", "squashed")


def sample(model: Model, seen: Seen, gumbel: Tensor, normal: Tensor) -> Tensor:
    """An action row from π(·|s), given noise for each logit and each continuous dimension."""
    if model.design.policy == "squashed":
        return model.gaussian(seen).sample(normal).tanh()
    return model.policy(seen).sample(torch.cat([gumbel, normal], 1))
