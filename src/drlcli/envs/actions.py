"""An action space as one float32 row: the index of each choice, then the continuous values.

Policies work in [−1, 1] wherever a dimension has both bounds, so noise scales with its range.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from drlcli.base.errors import UserError
from drlcli.envs.parts import categories, dotted, leaves, nest, pick

# People write ±float32 max, or 1e30, to mean "no bound".
_LARGEST_REAL_BOUND = 1e18


class Actions:
    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.parts = list(leaves(space))
        chosen = [_choices(part, dotted(path)) for path, part in self.parts]
        boxes = [part for _, part in self.parts if isinstance(part, spaces.Box)]
        self.choices = np.concatenate([sizes for sizes, _ in chosen])
        first = np.concatenate([start for _, start in chosen])
        low = np.concatenate([[], *(box.low.ravel() for box in boxes)])
        high = np.concatenate([[], *(box.high.ravel() for box in boxes)])
        bounded = np.maximum(np.abs(low), np.abs(high)) < _LARGEST_REAL_BOUND

        self.logits, self.continuous = int(self.choices.sum()), len(low)
        self.width = len(self.choices) + self.continuous
        self.bounded = bool(bounded.all())
        finite_low, finite_high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        centre = np.where(bounded, (finite_high + finite_low) / 2, np.clip(0, low, high))
        self.scale = np.concatenate([np.ones(len(first)), (finite_high - finite_low) / 2])
        self.offset = np.concatenate([first, centre])
        self.low = np.concatenate([first, low])
        self.high = np.concatenate([first + self.choices - 1, high])

        self.columns: list[slice] = []
        starts = {False: 0, True: len(self.choices)}
        for _, part in self.parts:
            is_box, size = isinstance(part, spaces.Box), int(np.prod(part.shape or ()))
            self.columns.append(slice(starts[is_box], starts[is_box] + size))
            starts[is_box] += size
        self._formats = [
            (columns, part.shape, part.dtype, rounds(part), isinstance(part, spaces.Discrete))
            for columns, (_, part) in zip(self.columns, self.parts, strict=True)
        ]

    @property
    def single_choice(self) -> bool:
        return len(self.choices) == self.width == 1

    def decode(self, row: np.ndarray) -> Any:
        """The member of the environment's own space that a row stands for."""
        values = np.minimum(np.maximum(row * self.scale + self.offset, self.low), self.high)
        parts = []
        for columns, shape, dtype, whole, scalar in self._formats:
            part = (np.rint(values[columns]) if whole else values[columns]).astype(dtype)
            parts.append(part.item() if scalar else part.reshape(shape))
        return nest(self.space, iter(parts))

    def encode_mask(self, mask: Any) -> np.ndarray:
        """1 for each legal logit. Takes a flat mask, or one nested as for `space.sample`."""
        try:
            if isinstance(mask, Mapping) or isinstance(self.space, spaces.Tuple | spaces.Dict):
                mask = self._masks_in_order(mask)
            legal = np.concatenate([[], *_flattened(mask)]) != 0
        except (KeyError, IndexError, TypeError, ValueError):
            legal = np.zeros(0, bool)
        if len(legal) != self.logits:
            raise UserError(
                f"The action mask {mask!r} does not fit {self.space}. "
                f"It needs {self.logits} entries, one for each value of each choice."
            )
        for choice in np.split(legal, np.cumsum(self.choices)[:-1]):
            choice |= not choice.any()  # as in a final state; some action must be drawn
        return legal

    def _masks_in_order(self, mask: Any) -> Any:
        if not isinstance(mask, Mapping | tuple):
            return mask
        return [pick(mask, path) for path, part in self.parts if not isinstance(part, spaces.Box)]


def rounds(part: Space[Any]) -> bool:
    """Whether a part is a Box of whole numbers, which a continuous policy must round to."""
    return isinstance(part, spaces.Box) and not np.issubdtype(part.dtype, np.floating)


def _choices(part: Space[Any], name: str) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(part, spaces.MultiBinary | spaces.Box):
        bits = int(np.prod(part.shape)) if isinstance(part, spaces.MultiBinary) else 0
        return np.full(bits, 2, np.int64), np.zeros(bits, np.int64)
    if (found := categories(part)) is None:
        raise UserError(
            f"The action {name or 'space'} is {type(part).__name__}, which no algorithm can act "
            "in. Use Discrete, MultiDiscrete, MultiBinary or Box, or a Dict or Tuple of them."
        )
    return found


def _flattened(mask: Any) -> list[np.ndarray]:
    if isinstance(mask, list | tuple):
        return [flat for inner in mask for flat in _flattened(inner)]
    return [np.ravel(mask)]
