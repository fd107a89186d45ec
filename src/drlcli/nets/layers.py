"""The built-in layers."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "elu": nn.functional.elu,
}
WIDE = 256 * 128
"""The number of weights from which a layer gains by bf16 and by threads."""
LARGE_PICTURE = 36
"""The shortest side that the three strided convolutions fit."""
_ROWS_WORTH_A_CAST = 32
"""With fewer, casting a layer's weights to bf16 takes longer than multiplying by them."""


class Dense(nn.Module):
    """x·W + b. W is stored [inputs, outputs], so a product reads it in order."""

    def __init__(self, inputs: int, outputs: int, orthogonal_gain: float | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        if orthogonal_gain is None:
            for parameter in (self.weight, self.bias):
                nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5)
        else:
            nn.init.orthogonal_(self.weight, orthogonal_gain)
        self.low_precision = False

    def forward(self, x: Tensor) -> Tensor:
        if self.low_precision and len(x) >= _ROWS_WORTH_A_CAST:
            return (x.bfloat16() @ self.weight.bfloat16()).float() + self.bias
        return torch.addmm(self.bias, x, self.weight)


class MLP(nn.Module):
    def __init__(self, sizes: Sequence[int], activation: str, output_gain: float | None) -> None:
        """With an `output_gain` the weights start orthogonal, as policy gradients prefer."""
        super().__init__()
        self.sizes, self.activation = tuple(sizes), ACTIVATIONS[activation]
        gains = [output_gain and math.sqrt(2)] * (len(sizes) - 2) + [output_gain]
        self.layers = nn.ModuleList(
            Dense(sizes[i], sizes[i + 1], gain) for i, gain in enumerate(gains)
        )

    def forward(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """Through that slice of the layers. The last layer has no activation."""
        layers = tuple(self.layers)
        for layer in layers[start:stop]:
            x = layer(x) if layer is layers[-1] else self.activation(layer(x))
        return x


class CNN(nn.Module):
    """Mnih et al.'s (2015) network, or for small grids Young and Tian's (2019)."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        large = min(height, width) >= LARGE_PICTURE
        plan = [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if large else [(16, 3, 1)]
        self.features = 512 if large else 128
        self.convolutions = nn.ModuleList()
        for filters, size, stride in plan:
            self.convolutions.append(_orthogonal(nn.Conv2d(channels, filters, size, stride)))
            channels = filters
            height, width = (height - size) // stride + 1, (width - size) // stride + 1
        self.linear = _orthogonal(nn.Linear(channels * height * width, self.features))
        self.low_precision = False

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, self.low_precision, cache_enabled=False):
            for convolution in self.convolutions:
                x = convolution(x).relu()
            x = x.permute(0, 2, 3, 1).flatten(1)  # channels lie last in memory
            if self.low_precision and len(x) >= _ROWS_WORTH_A_CAST:
                return self.linear(x).float().relu()
        return self.linear(x.float()).relu()


def use_bf16(model: nn.Module) -> None:
    """In its convolutions and its wide hidden layers."""
    for module in model.modules():
        if isinstance(module, CNN):
            module.low_precision = True
        elif isinstance(module, MLP):
            for layer in module.layers[:-1]:
                if isinstance(layer, Dense):
                    layer.low_precision = layer.weight.numel() >= WIDE


def _orthogonal(layer: nn.Module) -> nn.Module:
    nn.init.orthogonal_(layer.get_parameter("weight"), math.sqrt(2))
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer
