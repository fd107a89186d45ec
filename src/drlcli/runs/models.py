"""A model as a policy file holds it: what builds it, and its weights.

A file can name only a built-in model. Any other is built by its algorithm, which the user passes.
"""

import copy
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import nn

from drlcli.algos import catalogue
from drlcli.algos.algorithm import Algorithm, Setup
from drlcli.algos.settings import AlgoSettings
from drlcli.base import global_generators
from drlcli.base.errors import UserError
from drlcli.base.state import export_state, restore_state
from drlcli.envs.batch import Spaces
from drlcli.nets.attributes import PREFIX
from drlcli.nets.compiling import Runtime
from drlcli.nets.model import Model
from drlcli.nets.networks import NetBuilder, NetSpec
from drlcli.nets.settings import NetSettings
from drlcli.runs.folder import flattened


class Builder:
    """Notes a model as it is built, to tell later whether its algorithm has altered it."""

    def __init__(self) -> None:
        self._options: dict[str, Any] = {}
        self._parts: list[object] = []

    def note(self, model: Model, options: dict[str, Any]) -> None:
        self._options, self._parts = options, _parts_of(model)

    def described(self, model: Model, settings: AlgoSettings) -> dict[str, Any]:
        kind, parts = type(model), _parts_of(model)
        is_built_in = catalogue.MODELS.get(kind.__name__) == kind.__module__
        if is_built_in and list(map(id, parts)) == list(map(id, self._parts)):
            return {"model": kind.__name__, "options": self._options}
        return {"algo": settings.model_dump(mode="json", by_alias=True)}


def _parts_of(model: nn.Module) -> list[object]:
    """Each module's class and attributes, and its tables of weights, children and hooks."""
    attributes = (value for each in model.modules() for value in (type(each), *vars(each).values()))
    return [
        part
        for value in attributes
        for part in (value.values() if isinstance(value, dict) else [value])
    ]


def model_of(saved: dict[str, Any], net: NetBuilder | None, algo: Any = None) -> Model:
    settings, builder = NetSettings(**saved["net"]), saved["builder"]
    if settings.module and net is None:
        raise UserError(
            f"This policy has a network of your own ({settings.module}), and loading runs no code "
            "by itself. Pass the class: drlcli.load(run, net=MyNet)."
        )
    if "algo" in builder and not hasattr(algo, "Settings"):
        raise UserError(
            f"This policy has a model of your own algorithm's ({builder['algo']['_target_']}), and "
            "loading runs no code by itself. Pass the algorithm's class: "
            "drlcli.load(run, algo=MyAlgo)."
        )
    spec = NetSpec(Spaces.from_json(saved["spaces"]), settings, net if settings.module else None)
    with global_generators.kept():
        if "algo" in builder:
            model = _built_by(algo, builder["algo"], spec)
        else:
            kind = catalogue.built_in_model(builder["model"])
            model = kind(spec, **builder["options"]).on("cpu", "fp32")
    load_weights(model, saved["model"], "Give the network that it was trained with.")
    return model.eval()


def _built_by(algo: Any, written: dict[str, Any], spec: NetSpec) -> Model:
    try:
        settings = algo.Settings.model_validate(written)
    except ValueError:
        raise UserError(
            f"The settings that this policy was trained with do not fit {algo.__name__}. Pass "
            f"the class that was {written['_target_']}, and give each newer setting a default."
        ) from None
    algorithm: Algorithm = algo(settings, Setup(settings, Runtime(), 0, spec))
    return algorithm.model


def load_weights(model: nn.Module, weights: dict[str, np.ndarray], remedy: str) -> None:
    ours = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    theirs = {name: array.shape for name, array in weights.items() if not name.startswith(PREFIX)}
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            raise UserError(
                f"The saved weights do not fit this network: {name} is "
                f"{theirs.get(name, 'absent')} there and {ours.get(name, 'absent')} here. {remedy}"
            )
    restore_state(model, weights)


def fingerprint_of(weights: dict[str, Any]) -> str:
    checksum = 0
    for _, array in sorted(flattened(weights).items()):
        checksum = zlib.crc32(array.tobytes(), checksum)
    return f"{checksum:08x}"


@contextmanager
def weights_kept(model: nn.Module) -> Iterator[None]:
    weights = copy.deepcopy(export_state(model))
    try:
        yield
    finally:
        restore_state(model, weights)
