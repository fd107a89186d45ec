"""A policy as one ONNX graph: raw observations in, the environment's own actions out."""

import importlib
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from drlcli.base.errors import UserError, missing_extra
from drlcli.base.files import replacing
from drlcli.envs.actions import ActionPart
from drlcli.envs.batch import MASK_KEY
from drlcli.envs.observations import Part
from drlcli.envs.parts import dotted
from drlcli.nets.model import Model, Noise

_OPSET = 18


def export_onnx(model: Model, path: Path, sampled: bool) -> list[str]:
    """Returns a line on each of the graph's inputs and outputs."""
    try:
        importlib.import_module("onnxscript")
    except ModuleNotFoundError:
        raise missing_extra("Exporting", "export") from None
    examples = _example_inputs(model)
    with replacing(path) as partial:
        partial.touch()  # a folder that is missing is found before the slow part
        try:
            with _quiet():
                program: Any = torch.onnx.export(
                    _Deployed(model, sampled).eval(),
                    (list(examples.values()),),
                    input_names=list(examples),
                    output_names=_output_names(model),
                    dynamic_shapes=([{0: "batch"}] * len(examples),),
                    opset_version=_OPSET,
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            if not model.net.module and type(model).__module__.startswith("drlcli."):
                raise
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise UserError(
                f"torch cannot export your network: {cause.rstrip('.')}. It must use "
                "only torch operations, and must not branch on the values of a tensor."
            ) from None
        _forget_sources(program.model)
        partial.write_bytes(program.model_proto.SerializeToString())
    graph = program.model.graph
    return [
        f"{side} {value.name}: {value.dtype.numpy()} [{', '.join(map(str, value.shape))}]"
        for side, values in (("input ", graph.inputs), ("output", graph.outputs))
        for value in values
    ]


def _forget_sources(model: Any) -> None:
    """The exporter notes where each node came from, with the paths of this machine."""
    for graph in (model.graph, *model.functions.values()):
        for each in (graph, *graph.all_nodes()):
            each.metadata_props.clear()
            each.doc_string = None


class _Deployed(nn.Module):
    """`Policy.act` in tensors, for a batch."""

    def __init__(self, model: Model, sampled: bool) -> None:
        super().__init__()
        self.model, self.sampled = model, sampled

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        layout, actions = self.model.spaces.observations, self.model.spaces.actions
        floats: list[Tensor] = []
        picture_bytes: list[Tensor] = []
        for part, value in zip(layout.parts, inputs, strict=False):
            value = value.reshape(value.shape[0], layout.frames, -1)
            if (origin := layout.origin_of(part)) is not None:
                value = value.double() - torch.tensor(origin)
            columns = _columns(part, value.float())
            (picture_bytes if part.kind == "byte_picture" else floats).append(columns)
        absent = [columns[..., :0]]
        obs = self.model.preprocessor.unpack(
            torch.cat(floats or absent, 2), torch.cat(picture_bytes or absent, 2)
        )
        if layout.mask_size:
            choices = inputs[len(layout.parts)].split(self.model.choices, 1)
            obs = obs._replace(legal=torch.cat([c | ~c.any(1, True) for c in choices], 1))
        batch = obs.vector.shape[0]
        carry = inputs[-1] if self.model.carry_size else torch.zeros(batch, 0)
        obs = self.model.after(carry, obs)
        rows, carry, _ = self.model.act(obs, carry, self._noise(batch))
        carry = self.model.next_carry(carry, obs, rows)
        decoded = [_decoded(part, rows.float()) for part in actions.parts]
        return [*decoded, carry] if self.model.carry_size else decoded

    def _noise(self, batch: int) -> Noise:
        actions = self.model.spaces.actions
        width = actions.logits + actions.continuous + 1  # ONNX draws nothing of width 0
        uniform = gumbel = normal = torch.zeros(batch, width)
        if self.sampled:
            uniform, normal = torch.rand(batch, width), torch.randn(batch, width)
            gumbel = -(-uniform.clamp(1e-10, 1 - 1e-7).log()).log()
        draws = gumbel[:, : actions.logits], normal[:, actions.logits : -1], uniform[:, -1:]
        return Noise(*draws, torch.tensor(float(self.sampled)))


def _columns(part: Part, values: Tensor) -> Tensor:
    if not part.choices:
        return values
    one_hots = [
        values[..., index, None] == torch.arange(start, start + size, dtype=torch.float32)
        for index, (size, start) in enumerate(part.choices)
    ]
    return torch.cat(one_hots, 2).float()


def _decoded(part: ActionPart, rows: Tensor) -> Tensor:
    scale, offset, low, high = map(torch.tensor, (part.scale, part.offset, part.low, part.high))
    values = (rows[:, part.columns].double() * scale + offset).maximum(low).minimum(high)
    values = values.round() if part.whole else values
    return values.to(getattr(torch, str(part.space.dtype))).reshape(-1, *(part.space.shape or ()))


def _example_inputs(model: Model) -> dict[str, Tensor]:
    layout = model.spaces.observations
    leading = (2, layout.frames) if layout.frames > 1 else (2,)  # torch fixes a batch size of 1
    examples = {
        dotted(("obs", *part.path)): np.zeros(leading + (part.space.shape or ()), part.space.dtype)
        for part in layout.parts
    }
    if layout.mask_size:
        examples[MASK_KEY] = np.ones((2, layout.mask_size), bool)
    if model.carry_size:
        examples["carry"] = np.zeros((2, model.carry_size), np.float32)
    return {name: torch.from_numpy(example) for name, example in examples.items()}


def _output_names(model: Model) -> list[str]:
    actions = [dotted(("action", *part.path)) for part in model.spaces.actions.parts]
    return [*actions, "next_carry"] if model.carry_size else actions


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, and of optional packages that it does not need."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
