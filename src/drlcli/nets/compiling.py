"""Making a function of fixed tensors fast: built by Inductor and cached, or as a CUDA graph."""

import copy
import functools
import hashlib
import os
import platform
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from drlcli.base.cache import cache_dir
from drlcli.base.errors import UserError, say
from drlcli.base.files import replacing
from drlcli.nets import lowering
from drlcli.nets.recording import Recording


@dataclass(frozen=True)
class Runtime:
    """Where and how tensors are computed, with every `auto` decided."""

    device: str = "cpu"
    compile: bool = False
    precision: str = "fp32"

    def without_builds(self) -> Runtime:
        """For work that would not repay a compiler's time. A CUDA graph costs none."""
        return copy.replace(self, compile=self.compile and self.device != "cpu")


def has_compiler() -> bool:
    default = "clang++" if sys.platform == "darwin" else "g++"
    return shutil.which(os.environ.get("CXX", default)) is not None


def has_native_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def accelerated(
    function: Callable[[], None], runtime: Runtime, name: str = "update"
) -> Callable[[], object]:
    """A faster way to do what `function` does to the tensors that it closes over."""
    if not runtime.compile:
        return function
    recording = Recording(function)
    if recording.obstacle:
        say(f"The {name} runs eagerly. It cannot be compiled, because {recording.obstacle}.")
        return function
    if runtime.device != "cpu":
        return _cuda_graph(function, recording)
    runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(_library(recording, name)), 1)
    return functools.partial(runner.run, recording.inputs)


def _cuda_graph(function: Callable[[], None], recording: Recording) -> Callable[[], object]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()  # libraries set up their workspaces on first use, which a graph cannot hold
    try:
        with torch.cuda.graph(graph, stream=stream):
            function()
    except RuntimeError as error:
        raise _cannot_compile(error) from error
    recording.undo()
    return functools.partial(_replay, graph, recording.inputs)


def _replay(graph: torch.cuda.CUDAGraph, inputs: list[torch.Tensor]) -> None:
    """A graph holds only the addresses of its `inputs`, so they are kept alive beside it."""
    graph.replay()


def _cannot_compile(error: Exception) -> UserError:
    cause = str(error).strip().partition("\n")[0]
    return UserError(f"Compiling failed: {cause}. Run with compile=false.")


def _library(recording: Recording, name: str) -> Path:
    # Built for this very processor, so machines that share a home folder must not share it.
    machine = platform.machine(), sorted(torch.cpu.get_capabilities().items())
    identity = (
        recording.fingerprint(),
        torch.__version__,
        machine,
        torch.get_num_threads(),
        Path(lowering.__file__).read_bytes(),
    )
    path = cache_dir("updates") / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}.so"
    if not path.exists():
        from filelock import FileLock

        with FileLock(path.with_suffix(".lock")):  # one of a sweep's workers builds for all
            if not path.exists():
                _build(recording, name, path)
    return path


def _build(recording: Recording, name: str, path: Path) -> None:
    say(f"Compiling the {name}. This takes 10 to 60 s, once for each shape of network and batch.")
    started = time.monotonic()
    from torch._inductor import aot_compile

    module = lowering.lower(recording.graph)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {**lowering.OPTIONS, "aot_inductor.output_path": f"{folder}/update.so"}
        try:
            built = aot_compile(module, tuple(recording.inputs), options=options)
        except Exception as error:
            raise _cannot_compile(error) from error
        with replacing(path) as partial:
            shutil.copy(str(built), partial)
    say(f"Compiled in {time.monotonic() - started:.0f} s.")
