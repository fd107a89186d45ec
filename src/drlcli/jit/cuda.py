"""On a GPU, a recorded function is replayed as a CUDA graph."""

from collections.abc import Callable

import torch

from drlcli.base.interpreter import without_collections
from drlcli.jit.recording import Recording


def graph_obstacle(recording: Recording) -> str | None:
    """Why a graph, which holds only the GPU's work, would not do all that the function does."""
    if recording.draws:
        return "it draws random numbers"
    if any(storage.device.type == "cpu" for storage in recording.variables):
        return "it uses a tensor that is not on the GPU"
    return None


class CudaGraph:
    def __init__(self, function: Callable[[], object], recording: Recording) -> None:
        self._inputs = recording.inputs  # a graph holds only their addresses
        stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            function()  # libraries set up their workspaces on first use, which a graph cannot hold
        torch.cuda.current_stream().wait_stream(stream)
        # Collecting an old graph would spoil the capture.
        with without_collections(), torch.cuda.graph(self._graph, stream=stream):
            function()
        recording.undo()

    def __call__(self, times: int = 1) -> None:
        for _ in range(times):
            self._graph.replay()
