"""From observation rows to the features that a network's hidden layers read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from drlcli.base import user_code
from drlcli.base.errors import UserError
from drlcli.envs.observations import Observations, Part, picture_axes
from drlcli.nets.layers import CNN

if TYPE_CHECKING:
    from drlcli.nets.memory import Past

CLIP = 10.0
"""Standard deviations at which a normalised observation is cut."""


class Obs(NamedTuple):
    """A batch of observations as a network takes them."""

    vector: Tensor
    """[batch, frames, features], normalised."""
    pictures: list[Tensor]
    """Each [batch, frames × channels, height, width]; uint8 pictures are scaled to [0, 1]."""
    legal: Tensor | None
    past: Past | None = None
    """What came before, for a model with memory."""


class Preprocessor(nn.Module):
    """Unpacks rows and normalises them. It has no weights, so a model's networks share it."""

    shift: Tensor
    scale: Tensor

    def __init__(self, layout: Observations, normalize: bool) -> None:
        super().__init__()
        self.layout, self.normalize = layout, normalize and layout.numbers > 0
        self.register_buffer("shift", torch.zeros(layout.features))
        self.register_buffer("scale", torch.ones(layout.features))

    def forward(self, rows: Tensor) -> Obs:
        layout = self.layout
        frames = rows.unflatten(1, (layout.frames, layout.frame_width))
        if rows.dtype == torch.float32:
            return self.unpack(frames, frames)
        floats = frames[..., : 4 * layout.floats]
        floats = floats.contiguous().view(torch.float32) if layout.floats else floats.float()
        return self.unpack(floats, frames[..., 4 * layout.floats :])

    def unpack(self, floats: Tensor, picture_bytes: Tensor) -> Obs:
        layout = self.layout
        vector = floats if layout.features == layout.floats else floats[..., : layout.features]
        if self.normalize:
            vector = ((vector - self.shift) * self.scale).clamp(-CLIP, CLIP)
        pictures = [
            _picture(part, picture_bytes if part.kind == "byte_picture" else floats)
            for part in layout.pictures
        ]
        legal = floats[:, -1, layout.mask_start :] > 0 if layout.mask_size else None
        return Obs(vector, pictures, legal)


def _picture(part: Part, source: Tensor) -> Tensor:
    before, height, width, after = picture_axes(part.space.shape or ())
    pixels = source[..., part.columns].unflatten(2, (before, height, width, after))
    pixels = pixels.permute(0, 3, 4, 1, 2, 5).flatten(3).contiguous().to(torch.float32, copy=True)
    brightest = np.max(getattr(part.space, "high", 1))
    if 1 < brightest <= 255:
        pixels *= 1 / float(brightest)
    return pixels.permute(0, 3, 1, 2)


def _picture_shape(part: Part, frames: int) -> tuple[int, int, int]:
    before, height, width, after = picture_axes(part.space.shape or ())
    return frames * before * after, height, width


class Encoder(nn.Module):
    """The vector as it is, joined by a CNN's features for each picture."""

    def __init__(self, layout: Observations) -> None:
        super().__init__()
        cnns = [CNN(*_picture_shape(part, layout.frames)) for part in layout.pictures]
        self.cnns = nn.ModuleList(cnns)
        self.features = layout.frames * layout.features + sum(cnn.features for cnn in cnns)

    def forward(self, obs: Obs) -> Tensor:
        if isinstance(obs, Tensor):
            raise UserError("An encoder was given raw rows. Pass it model.preprocess(batch.obs).")
        vector = obs.vector.flatten(1)
        if not obs.pictures:
            return vector
        features = [cnn(picture) for cnn, picture in zip(self.cnns, obs.pictures, strict=True)]
        return torch.cat([vector, *features] if vector.shape[1] else features, dim=1)


class OwnEncoder(nn.Module):
    """A user's module. It gets each part in its own shape: a tensor, or a dict if nested."""

    def __init__(
        self, layout: Observations, build: Callable[..., nn.Module], kwargs: dict[str, Any]
    ) -> None:
        super().__init__()
        self._layout = layout
        blank = Obs(
            torch.zeros(2, layout.frames, layout.features),
            [torch.zeros(2, *_picture_shape(part, layout.frames)) for part in layout.pictures],
            None,
        )
        shapes = {name: tuple(value.shape[1:]) for name, value in self._parts(blank).items()}
        self.module = user_code.call(build, "net.kwargs", shapes.get("", shapes), **kwargs)
        if not isinstance(self.module, nn.Module):
            raise UserError(f"net.module gave a {type(self.module).__name__}, not an nn.Module.")
        # Dropout and batch statistics would make the learner's π differ from the actor's.
        self.module.eval()
        with torch.no_grad():
            features = self.forward(blank)
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            raise UserError("net.module's forward() must return one tensor: [batch, features].")
        self.features = features.shape[1]

    def forward(self, obs: Obs) -> Tensor:
        parts = self._parts(obs)
        features: Tensor = self.module(parts.get("", parts))
        return features

    def _parts(self, obs: Obs) -> dict[str, Tensor]:
        layout = self._layout
        parts = dict(zip((part.name for part in layout.pictures), obs.pictures, strict=True))
        for part in layout.parts[: len(layout.parts) - len(parts)]:
            values = obs.vector[..., part.columns]
            if part.kind != "choices":
                values = values.unflatten(2, part.space.shape or (1,))
            parts[part.name] = values if layout.frames > 1 else values[:, 0]
        return parts
