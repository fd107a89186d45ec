"""Where and how a run's tensors are computed."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Runtime:
    """With every `auto` decided."""

    device: str = "cpu"
    compile: bool = False
    precision: str = "fp32"


def has_native_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
