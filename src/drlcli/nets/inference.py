"""A network's outputs for numpy rows, without gradients.

A small MLP runs in a kernel, since one call to torch takes longer than its arithmetic. This is the
one place where a network is written twice; a property test ties the kernel to the torch module.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from drlcli.base.kernels import vector_kernel
from drlcli.nets.compiling import Runtime, accelerated
from drlcli.nets.encoder import CLIP, Body
from drlcli.nets.mirror import Mirror
from drlcli.nets.model import Model, Network

# Multiplications in a call, above which torch's matrix products beat the kernel's row at a time.
_MOST_KERNEL_WORK = 2_000_000
_NARROW = 20_000
_MOST_TORCH_ROWS, _MOST_TORCH_NUMBERS = 1024, 2**22  # larger blocks are mapped anew at each call


class Perceptron(NamedTuple):
    weights: np.ndarray
    """Each layer's W and then its b."""
    sizes: np.ndarray
    relu: bool
    shift: np.ndarray
    scale: np.ndarray
    limit: np.float32
    scratch: np.ndarray


@vector_kernel
def _tanh(x: np.float32) -> np.float32:
    """tanh in plain arithmetic, which vectorises, to within 1e-6.

    A Padé approximant gives tanh(x/4), and the double-angle formula is applied twice.
    """
    f = np.float32
    x = f(0.25) * (f(-9) if x < f(-9) else f(9) if x > f(9) else x)
    square = x * x
    above = x * (f(10395) + square * (f(1260) + square * f(21)))
    below = f(10395) + square * (f(4725) + square * (f(210) + square))
    t = above / below
    square = t * t
    return f(4) * t * (f(1) + square) / (f(1) + square * (f(6) + square))


@vector_kernel
def _layer(x: np.ndarray, weights: np.ndarray, y: np.ndarray) -> None:
    inputs, outputs = len(x), len(y)
    bias = weights[inputs * outputs :]
    for j in range(outputs):
        y[j] = bias[j]
    for i in range(0, inputs - 3, 4):
        w0, w1 = weights[i * outputs :], weights[(i + 1) * outputs :]
        w2, w3 = weights[(i + 2) * outputs :], weights[(i + 3) * outputs :]
        x0, x1, x2, x3 = x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(outputs):
            y[j] += x0 * w0[j] + x1 * w1[j] + x2 * w2[j] + x3 * w3[j]
    for i in range(inputs - inputs % 4, inputs):
        w0, x0 = weights[i * outputs :], x[i]
        for j in range(outputs):
            y[j] += x0 * w0[j]


@vector_kernel
def forward(net: Perceptron, rows: np.ndarray, outputs: np.ndarray) -> None:
    """Fills the first columns of `outputs`."""
    features, layers = len(net.shift), len(net.sizes) - 1
    frames = net.sizes[0] // features
    frame_width = rows.shape[1] // frames
    for row in range(len(rows)):
        x = net.scratch[0][: net.sizes[0]]
        for frame in range(frames):
            for i in range(features):
                z = (rows[row, frame * frame_width + i] - net.shift[i]) * net.scale[i]
                z = -net.limit if z < -net.limit else net.limit if z > net.limit else z
                x[frame * features + i] = z
        at = 0
        for layer in range(1, layers + 1):
            y = (outputs[row] if layer == layers else net.scratch[layer % 2])[: net.sizes[layer]]
            _layer(x, net.weights[at:], y)
            at += (len(x) + 1) * len(y)
            if layer < layers and net.relu:
                for j in range(len(y)):
                    y[j] = np.float32(0) if y[j] < 0 else y[j]
            elif layer < layers:
                for j in range(len(y)):
                    y[j] = _tanh(y[j])
            x = y


class Inference:
    def __init__(self, model: Model, network: Network, rows: int, runtime: Runtime) -> None:
        """`rows` is the usual number in a call."""
        self._model, self._network, self._rows = model, network, rows
        self.width = network.head.sizes[-1]
        self.perceptron: Perceptron | None = None
        self._mirrors: list[Mirror] = []
        size = sum(parameter.numel() for parameter in network.head.parameters())
        plain = isinstance(network.body, Body) and not network.body.cnns
        if plain and (size < _NARROW or size * rows < _MOST_KERNEL_WORK):
            # `Weights` has laid the layers end to end, from the first one's W on.
            flat = network.head.weights_and_biases[0][0].as_strided((size,), (1,))
            self._mirrors = [
                Mirror(each) for each in (flat, model.reader.shift, model.reader.scale)
            ]
            weights, shift, scale = (mirror.array for mirror in self._mirrors)
            self.perceptron = Perceptron(
                weights,
                np.array(network.head.sizes),
                network.head.activation == "relu",
                shift,
                scale,
                np.float32(CLIP if model.reader.normalize else np.inf),
                np.zeros((2, max(network.head.sizes)), np.float32),
            )
        self._runtime = runtime
        self._graph: Callable[[np.ndarray], np.ndarray] | None = None

    def refresh(self) -> None:
        """Call after the weights change."""
        for mirror in self._mirrors:
            mirror.pull()

    def __call__(self, rows: np.ndarray, outputs: np.ndarray) -> None:
        if self.perceptron is not None:
            forward(self.perceptron, rows, outputs)
        elif self._runtime.compile and len(rows) == self._rows <= _MOST_TORCH_ROWS:
            self._graph = self._graph or self._capture(rows)
            outputs[:, : self.width] = self._graph(rows)
        else:
            most = min(_MOST_TORCH_ROWS, math.ceil(_MOST_TORCH_NUMBERS / rows.shape[1]))
            for start in range(0, len(rows), most):
                span = slice(start, start + most)
                some = torch.from_numpy(rows[span]).to(self._runtime.device, copy=True)
                outputs[span, : self.width] = self._torch_forward(some).cpu().numpy()

    @torch.no_grad()
    def _torch_forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self._network.forward(self._model.see(rows))

    def _capture(self, example: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        given = Mirror(torch.from_numpy(example).to(self._runtime.device, copy=True))
        taken = Mirror(given.tensor.new_zeros(len(example), self.width, dtype=torch.float32))

        def compute() -> None:
            taken.tensor.copy_(self._torch_forward(given.tensor))

        replay = accelerated(compute, self._runtime, "acting network")

        def call(rows: np.ndarray) -> np.ndarray:
            given.array[:] = rows
            given.push()
            replay()
            taken.pull()
            return taken.array

        return call
