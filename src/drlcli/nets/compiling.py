"""Where and how a run's tensors are computed."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch

from drlcli.jit.compiled import Compiled


@dataclass(frozen=True)
class Runtime:
    """With every `auto` decided."""

    device: str = "cpu"
    compile: bool = False
    precision: str = "fp32"

    def without_builds(self) -> Runtime:
        """For work that would not repay a compiler's time. A CUDA graph costs none."""
        return copy.replace(self, compile=self.compile and self.device != "cpu")


def has_native_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def accelerated(function: Callable[[], None], runtime: Runtime, name: str = "update") -> Compiled:
    """Does what `function` does to the tensors that it closes over, compiled if the run is."""
    return Compiled(function, runtime.device, name, eager=not runtime.compile)
