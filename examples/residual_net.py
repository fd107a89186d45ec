"""A network of your own. It turns observations into features; drl adds the heads.

drl train env=CartPole net.module=examples/residual_net.py:ResidualNet net.kwargs.blocks=1
"""

import math

import torch
from torch import Tensor, nn

Shape = tuple[int, ...]


class ResidualNet(nn.Module):
    def __init__(self, shape: Shape | dict[str, Shape], width: int = 64, blocks: int = 2) -> None:
        """A Dict or Tuple observation comes as a dict: of shapes here, and of tensors below."""
        super().__init__()
        shapes = shape.values() if isinstance(shape, dict) else [shape]
        self.stem = nn.Linear(sum(map(math.prod, shapes)), width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())
            for _ in range(blocks)
        )

    def forward(self, obs: Tensor | dict[str, Tensor]) -> Tensor:
        parts = obs.values() if isinstance(obs, dict) else [obs]
        features = self.stem(torch.cat([part.flatten(1) for part in parts], dim=1))
        for block in self.blocks:
            features = features + block(features)
        return features
