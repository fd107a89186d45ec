"""On a GPU, a recorded function is replayed as a CUDA graph."""

from collections.abc import Callable

import torch

from drlcli.base.errors import UserError
from drlcli.jit.recording import Recording


class CudaGraph:
    def __init__(self, function: Callable[[], object], recording: Recording) -> None:
        self._inputs = recording.inputs  # a graph holds only their addresses
        stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            function()  # libraries set up their workspaces on first use, which a graph cannot hold
        try:
            with torch.cuda.graph(self._graph, stream=stream):
                function()
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"Compiling failed: {cause}. Run with compile=false.") from error
        recording.undo()

    def __call__(self, times: int = 1) -> None:
        for _ in range(times):
            self._graph.replay()
