"""The built-in networks."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

ACTIVATIONS = {"tanh": torch.tanh, "relu": torch.relu}
WIDE = 256 * 128
"""The number of weights from which a layer gains by bf16 and by threads."""
LARGE_PICTURE = 36
"""The shortest side that the three strided convolutions fit."""


class Dense(nn.Module):
    """x·W + b. W is stored [inputs, outputs], the order in which the inference kernel reads it."""

    def __init__(self, inputs: int, outputs: int, orthogonal_gain: float | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        if orthogonal_gain is None:
            for parameter in (self.weight, self.bias):
                nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5)
        else:
            nn.init.orthogonal_(self.weight, orthogonal_gain)


class MLP(nn.Module):
    def __init__(self, sizes: Sequence[int], activation: str, output_gain: float | None) -> None:
        """With an `output_gain` the weights start orthogonal, as policy gradients prefer."""
        super().__init__()
        self.sizes, self.activation = list(sizes), activation
        gains = [output_gain and math.sqrt(2)] * (len(sizes) - 2) + [output_gain]
        layers = [Dense(sizes[i], sizes[i + 1], gain) for i, gain in enumerate(gains)]
        self.layers = nn.ModuleList(layers)
        # Looking up a module's attribute costs as much as a small layer's arithmetic.
        self.weights_and_biases = [(layer.weight, layer.bias) for layer in layers]
        self.low_precision = False

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        """`x` is the input of layer `start`."""
        weight, bias = self.weights_and_biases[-1]
        return torch.addmm(bias, self.hidden(x, start, -1), weight)

    def hidden(self, x: Tensor, start: int, stop: int) -> Tensor:
        """Through that slice of the hidden layers."""
        activation = ACTIVATIONS[self.activation]
        for weight, bias in self.weights_and_biases[start:stop]:
            if self.low_precision and weight.numel() >= WIDE:
                x = activation((x.bfloat16() @ weight.bfloat16()).float() + bias)
            else:
                x = activation(torch.addmm(bias, x, weight))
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
            x = self.linear(x.permute(0, 2, 3, 1).flatten(1))  # channels lie last in memory
        return x.float().relu()


def _orthogonal(layer: nn.Module) -> nn.Module:
    nn.init.orthogonal_(layer.get_parameter("weight"), math.sqrt(2))
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer
