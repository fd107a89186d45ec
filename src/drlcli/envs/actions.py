"""An action space as one float32 row: the index of each choice, then the continuous values.

Policies work in [−1, 1] wherever a dimension has both bounds, so noise scales with its range.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from drlcli.base.errors import UserError
from drlcli.envs.parts import Path, categories, dotted, leaves, nest, pick

# People write ±float32 max, or 1e30, to mean "no bound".
_LARGEST_REAL_BOUND = 1e18


class ActionPart:
    """One leaf of the space. Its value is offset + scale × its columns, kept within its bounds."""

    def __init__(self, path: Path, space: Space[Any], start: int) -> None:
        self.path, self.space = path, space
        self.choices, first = _choices(space, dotted(path))
        if isinstance(space, spaces.Box):
            low, high = (bound.ravel().astype(np.float64) for bound in (space.low, space.high))
            real = np.maximum(np.abs(low), np.abs(high)) < _LARGEST_REAL_BOUND
            finite_low, finite_high = np.where(real, low, -1), np.where(real, high, 1)
            self.scale = (finite_high - finite_low) / 2
            self.offset = np.where(real, (finite_high + finite_low) / 2, np.clip(0, low, high))
            self.low, self.high, self.bounded = low, high, bool(real.all())
        else:
            self.scale, self.offset = np.ones(len(first)), first.astype(np.float64)
            self.low, self.high, self.bounded = self.offset, self.offset + self.choices - 1, True
        self.columns = slice(start, start + len(self.low))
        self.whole = not np.issubdtype(space.dtype, np.floating)
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None
        self._rescales = bool((self.scale != 1).any() or self.offset.any())
        self._shape, self._dtype = (-1, *(space.shape or ())), space.dtype
        self._limits: np.ndarray | None = None
        """[low, high] in the space's own type, if decoding does nothing but clip to them."""
        if not (self._rescales or self.whole):
            self._limits = np.array([self.low, self.high], self._dtype)

    def decode(self, rows: np.ndarray) -> list[Any]:
        if self._first is not None:
            return [self._first + int(index) for index in rows[:, self.columns.start].tolist()]
        values = self.decode_batch(rows)
        return [values[index, ...] for index in range(len(rows))]

    def decode_batch(self, rows: np.ndarray) -> np.ndarray:
        if self._limits is not None and rows.dtype == self._dtype:
            values = np.maximum(rows[:, self.columns], self._limits[0])
            return np.minimum(values, self._limits[1], out=values).reshape(self._shape)
        values = rows[:, self.columns].astype(np.float64)
        if self._rescales:
            values = values * self.scale + self.offset
        values = np.minimum(np.maximum(values, self.low), self.high)
        values = (np.rint(values) if self.whole else values).astype(self._dtype)
        return values.reshape(self._shape)


class Actions:
    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        found = list(leaves(space))
        if not found:
            raise UserError(f"The action space {space} is empty. Give it at least one part.")
        self.choices = np.concatenate([_choices(part, dotted(path))[0] for path, part in found])
        self.parts: list[ActionPart] = []
        used = {False: 0, True: len(self.choices)}
        for path, part in found:
            is_box = isinstance(part, spaces.Box)
            self.parts.append(ActionPart(path, part, used[is_box]))
            used[is_box] = self.parts[-1].columns.stop
        self.width, self.logits = used[True], int(self.choices.sum())
        self.continuous = self.width - len(self.choices)
        self.bounded = all(part.bounded for part in self.parts)

    @property
    def single_choice(self) -> bool:
        return len(self.choices) == self.width == 1

    def decode(self, rows: np.ndarray) -> list[Any]:
        """The members of the environment's own space that the rows stand for."""
        if not self.parts[0].path:
            return self.parts[0].decode(rows)
        by_part = (part.decode(rows) for part in self.parts)
        return [nest(self.space, iter(values)) for values in zip(*by_part, strict=True)]

    def decode_batch(self, rows: np.ndarray) -> Any:
        """The same, as a vector environment takes them: an array for each part."""
        return nest(self.space, (part.decode_batch(rows) for part in self.parts))

    def encode_mask(self, mask: Any) -> np.ndarray:
        """1 for each legal logit. Takes a flat mask, or one nested as for `space.sample`."""
        try:
            if isinstance(mask, Mapping) or isinstance(self.space, spaces.Tuple | spaces.Dict):
                mask = self._masks_in_order(mask)
            legal = np.concatenate([[], *_flattened(mask)]) != 0
        except KeyError, IndexError, TypeError, ValueError:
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
        return [pick(mask, part.path) for part in self.parts if len(part.choices)]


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
