"""The dimensions of a state, read from rows of observations and written into them."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from gymnasium import spaces

from drlcli.envs.observations import Observations, Part
from drlcli.envs.parts import dotted

_MOST_LEVELS = 64
"""Whole numbers with a wider range are drawn as if they were continuous."""


class Dimension(Protocol):
    name: str
    levels: np.ndarray | None
    """Its values, if it has few."""

    def read(self, rows: np.ndarray) -> np.ndarray: ...

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Into each frame of a stack."""


def label_of(dimension: Dimension) -> str:
    return dimension.name if dimension.name[0].isalpha() else f"observation {dimension.name}"


def floats_of(layout: Observations, rows: np.ndarray) -> np.ndarray:
    """A view, as [row, frame, column]."""
    return layout.floats_of(rows.reshape(len(rows), layout.frames, layout.frame_width))


@dataclass(eq=False)
class Number:
    name: str
    levels: np.ndarray | None
    layout: Observations
    column: int
    origin: float
    bounds: tuple[float, float]

    def read(self, rows: np.ndarray) -> np.ndarray:
        return floats_of(self.layout, rows)[:, -1, self.column].astype(float) + self.origin

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        floats_of(self.layout, rows)[:, :, self.column] = values[:, None] - self.origin


class Choice:
    def __init__(self, name: str, layout: Observations, start: int, size: int, first: int) -> None:
        self.name, self.size, self.first = name, size, first
        self.levels: np.ndarray | None = np.arange(first, first + size)
        self._layout, self._columns = layout, slice(start, start + size)

    def read(self, rows: np.ndarray) -> np.ndarray:
        index: np.ndarray = floats_of(self._layout, rows)[:, -1, self._columns].argmax(1)
        return index + self.first

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        hot = values[:, None, None] - self.first == np.arange(self.size)
        floats_of(self._layout, rows)[:, :, self._columns] = hot


class GridAxis:
    """The column or the row of a state that numbers a grid's cells, row by row."""

    def __init__(self, cell: Choice, columns: int, is_row: bool) -> None:
        self.name = "row" if is_row else "column"
        self._cell, self._stride = cell, columns if is_row else 1
        self._size = cell.size // columns if is_row else columns
        self.levels: np.ndarray | None = np.arange(self._size)

    def read(self, rows: np.ndarray) -> np.ndarray:
        return (self._cell.read(rows) - self._cell.first) // self._stride % self._size

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        self._cell.write(rows, self._cell.read(rows) + self._stride * (values - self.read(rows)))


def dimensions_of(layout: Observations, seen: np.ndarray) -> list[Dimension]:
    """All but its pictures. `seen` has rows that the environment gave."""
    parts = (part for part in layout.parts if part not in layout.pictures)
    return [each for part in parts for each in _of_part(layout, part, seen)]


def _of_part(layout: Observations, part: Part, seen: np.ndarray) -> list[Dimension]:
    start, count = part.columns.start, math.prod(part.space.shape or ())
    names = [dotted((*part.path, i) if count > 1 else part.path) or "state" for i in range(count)]
    if part.choices:
        starts = start + np.cumsum([0, *(size for size, _ in part.choices)])
        return [
            Choice(n, layout, at, *c) for n, at, c in zip(names, starts, part.choices, strict=False)
        ]
    values = floats_of(layout, seen)[:, -1, part.columns]
    if count > 2 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():  # one-hot
        return [Choice(part.name or "state", layout, start, count, 0)]

    box = part.space if isinstance(part.space, spaces.Box) else spaces.Box(0, 1, (count,))
    origins = layout.origin[part.columns] if part.kind == "numbers" else np.zeros(count)
    found: list[Dimension] = []
    for i, (low, high) in enumerate(zip(box.low.flat, box.high.flat, strict=True)):
        bounds, own = (float(low), float(high)), values[:, i] + origins[i]
        is_whole = part.is_whole or ((own == own.round()).all() and np.ptp(own) > 0)
        levels = None
        if is_whole and bounds[1] - bounds[0] < _MOST_LEVELS:
            levels = np.arange(math.ceil(bounds[0]), math.floor(bounds[1]) + 1)
        found.append(Number(names[i], levels, layout, start + i, origins[i], bounds))
    return found
