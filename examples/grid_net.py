"""A network for MiniGrid, whose image holds the codes of things and not their colours.

Use it with env.drop=[mission] net.module=examples/grid_net.py:GridNet.
"""

import torch
from torch import Tensor, nn

KINDS = 11
"""Of thing that a cell can hold."""


class GridNet(nn.Module):
    def __init__(self, shapes: dict[str, tuple[int, ...]], width: int = 64) -> None:
        super().__init__()
        _, rows, columns = shapes["image"]
        self.layer = nn.Linear(KINDS * rows * columns, width)

    def forward(self, obs: dict[str, Tensor]) -> Tensor:
        codes = (255 * obs["image"][:, 0].flatten(1)).round()  # pictures arrive in [0, 1]
        one_hot = codes[:, None] == torch.arange(KINDS, device=codes.device)[:, None]
        return torch.cat([self.layer(one_hot.flatten(1).float()).relu(), obs["direction"]], 1)
