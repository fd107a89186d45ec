"""An observation as one row of an array, so that buffers, kernels and workers know no spaces.

A frame holds float32 features (choices are one-hot), float pictures, the action mask, and then the
bytes of uint8 pictures. Where there are such bytes the whole frame is typed uint8. A row is the
last `frames` frames, oldest first.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from drlcli.base.errors import UserError, did_you_mean
from drlcli.envs.parts import Path, categories, dotted, leaves, pick, shown

type Kind = Literal["numbers", "bits", "choices", "float_picture", "byte_picture"]
_ORDER: tuple[Kind, ...] = ("numbers", "bits", "choices", "float_picture", "byte_picture")


@dataclass(frozen=True)
class Part:
    path: Path
    space: Space[Any]
    kind: Kind
    columns: slice
    """Where it lies among a frame's floats, or among its picture bytes."""

    @property
    def name(self) -> str:
        return dotted(self.path)

    @functools.cached_property
    def choices(self) -> list[tuple[int, int]]:
        """The size and the first value of each choice, if it is made of choices."""
        sizes, first = categories(self.space) or ((), ())
        return [(int(size), int(start)) for size, start in zip(sizes, first, strict=True)]

    @functools.cached_property
    def is_whole(self) -> bool:
        return bool(self.kind != "byte_picture" and np.dtype(self.space.dtype).kind in "iub")

    def write(self, observation: Any, slot: np.ndarray, origin: np.ndarray | None = None) -> None:
        """Copy this part of a whole observation into its columns, less the `origin`."""
        given = observation
        try:
            value = np.asarray(given := pick(observation, self.path))
            if value.dtype.kind == "O":
                value = np.array([float(each) for each in value.flat]).reshape(value.shape)
            if self.is_whole and value.dtype.kind == "f" and (value != value.round()).any():
                raise ValueError("the space holds whole numbers")
            if self.choices:
                _one_hot(self.choices, value.ravel().tolist(), slot)
                return
            if value.shape != slot.shape:
                if value.ndim > 1 and _long_axes(value.shape) != _long_axes(self.space.shape or ()):
                    raise ValueError(f"its shape is {value.shape}")
                if value.size != len(slot):
                    raise ValueError(f"it has {value.size} entries, not {len(slot)}")
                value = value.reshape(len(slot))
            slot[...] = value if origin is None else value.astype(np.float64) - origin
            if self.kind == "byte_picture" and value.dtype != slot.dtype and (slot != value).any():
                raise ValueError("its pixels are not whole numbers from 0 to 255")
        except (KeyError, IndexError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise UserError(
                f"The observation{self.name and ' ' + self.name} does not fit its space "
                f"{self.space}: {cause}. It is {shown(given)}. "
                "Make observation_space say what is returned. Give a policy all of it, and no info."
            ) from None


class Observations:
    def __init__(
        self,
        space: Space[Any],
        drop: Sequence[str] = (),
        frames: int = 1,
        mask_size: int = 0,
        pictures: str = "bounded",
    ) -> None:
        self.space, self.drop, self.frames, self.mask_size = space, tuple(drop), frames, mask_size
        self.picture_rule = pictures
        kept = [(path, part, _kind(path, part, pictures)) for path, part in _kept(space, drop)]
        self.parts: list[Part] = []
        used = {False: 0, True: 0}
        for path, part, kind in sorted(kept, key=lambda entry: _ORDER.index(entry[2])):
            chosen, in_bytes = categories(part), kind == "byte_picture"
            size = int(chosen[0].sum()) if chosen else math.prod(part.shape or ())
            self.parts.append(Part(path, part, kind, slice(used[in_bytes], used[in_bytes] + size)))
            used[in_bytes] += size

        self.pictures = [part for part in self.parts if part.kind.endswith("picture")]
        self.numbers = self._end_of("numbers")
        """How many leading features are measurements, the only ones worth normalising."""
        self.origin = np.zeros(self.numbers)
        """Taken from them in float64, where float32 would round their changes away."""
        self.features = self._end_of("numbers", "bits", "choices")
        self.mask_start, self.floats = used[False], used[False] + mask_size
        self.dtype = np.dtype(np.uint8 if used[True] else np.float32)
        self.frame_width = 4 * (self.floats + math.ceil(used[True] / 4)) // self.dtype.itemsize
        self.width = frames * self.frame_width

    def floats_of(self, frames: np.ndarray) -> np.ndarray:
        return frames.view(np.float32)[..., : self.floats]

    def slots(self, frame: np.ndarray) -> list[tuple[Part, np.ndarray]]:
        """Each part, with the view of `frame` that holds it."""
        floats, picture_bytes = frame.view(np.float32), frame[4 * self.floats :]
        return [
            (part, (picture_bytes if part.kind == "byte_picture" else floats)[part.columns])
            for part in self.parts
        ]

    def origin_of(self, part: Part) -> np.ndarray | None:
        origin = self.origin[part.columns]
        return origin if part.kind == "numbers" and origin.any() else None

    def _end_of(self, *kinds: Kind) -> int:
        return max((part.columns.stop for part in self.parts if part.kind in kinds), default=0)


def picture_axes(shape: Sequence[int]) -> tuple[int, int, int, int]:
    """(channels before, height, width, channels after), whichever order the picture is in."""
    pairs = range(len(shape) - 1)
    at = max(pairs, key=lambda i: (shape[i] == shape[i + 1] > 4, min(shape[i : i + 2]), -i))
    return math.prod(shape[:at]), shape[at], shape[at + 1], math.prod(shape[at + 2 :])


def _kept(space: Space[Any], drop: Sequence[str]) -> list[tuple[Path, Space[Any]]]:
    def within(path: Path, name: str) -> bool:
        return f"{dotted(path)}.".startswith(f"{name}.")

    parts = list(leaves(space))
    for name in drop:
        if not any(within(path, name) for path, _ in parts):
            near = did_you_mean(name, (dotted(path) for path, _ in parts))
            raise UserError(f"env.drop: the observation has no part '{name}'.{near}")
    kept = [(path, part) for path, part in parts if not any(within(path, name) for name in drop)]
    if not kept:
        raise UserError("The observation has no parts left. Keep one out of env.drop.")
    return kept


def _kind(path: Path, part: Space[Any], pictures: str) -> Kind:
    if categories(part):
        return "choices"
    if not isinstance(part, spaces.Box | spaces.MultiBinary):
        remedy = f"Leave it out with env.drop=[{dotted(path)}]." if path else "Make it a Box."
        raise UserError(
            f"The observation {dotted(path) or 'space'} is {type(part).__name__}, "
            f"which a network cannot read. {remedy}"
        )
    in_bytes = part.dtype in (np.uint8, np.bool_) or isinstance(part, spaces.MultiBinary)
    if len(part.shape) >= 2:
        _, height, width, _ = picture_axes(part.shape)
        # A 2-D array of floats is more often a table than a picture.
        smallest = 5 if len(part.shape) > 2 else 16 if in_bytes else math.inf
        if min(height, width) >= smallest and (in_bytes or pictures == "any" or _has_pixels(part)):
            return "byte_picture" if in_bytes else "float_picture"
    return "bits" if isinstance(part, spaces.MultiBinary) or part.dtype == np.bool_ else "numbers"


def _has_pixels(box: Any) -> bool:
    """A picture is not normalised, so a table of prices must not pass for one."""
    low, high = box.low.min(), box.high.max()
    return bool(low >= -1 and (1 <= high <= 255 if box.dtype.kind != "f" else high in (1, 255)))


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [length for length in shape if length != 1]


def _one_hot(choices: list[tuple[int, int]], values: list[int], into: np.ndarray) -> None:
    into.fill(0)
    at = 0
    for chosen, (size, start) in zip(values, choices, strict=True):
        if not 0 <= chosen - start < size:
            raise ValueError(f"{chosen} is out of range")
        into[at + int(chosen - start)] = 1
        at += size
