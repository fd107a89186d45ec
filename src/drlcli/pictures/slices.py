"""A slice through the states, along one dimension or two, and what a model says on it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drlcli.base.errors import UserError, did_you_mean, say
from drlcli.nets.model import Model
from drlcli.pictures.answers import Answers, answers_of
from drlcli.pictures.dimensions import Dimension, Number, floats_of
from drlcli.pictures.playing import Steps

_POINTS, _MARGIN = 80, 0.2
_ROWS_TO_COMPARE, _MOST_COMPARED = 256, 128
_MOST_NUMBERS = 2**26


class Slice(NamedTuple):
    axes: Sequence[Dimension]
    ticks: list[np.ndarray]
    """The values along each axis."""
    answers: Answers
    """With x changing fastest."""
    reached: np.ndarray
    """Whether any step began in the cell. On a continuous axis, all count as reached."""
    ends: np.ndarray
    """Whether steps into the cell have only ever ended the episode."""
    held: dict[Dimension, float]
    """The other dimensions that vary."""
    holds_pictures: bool
    forgets: bool

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """[y, x, ...]"""
        return values.reshape(*map(len, self.ticks[::-1]), *values.shape[1:])


def chosen_axes(
    model: Model, dimensions: Sequence[Dimension], visited: Steps, names: Sequence[str | None]
) -> list[Dimension]:
    """Those that are named, and in place of None those that matter most to the model."""
    known = {each.name: each for each in dimensions}
    for name in (name for name in names if name is not None and name not in known):
        some = ", ".join([*known][:12]) + ", ..." * (len(known) > 12)
        others = did_you_mean(name, known) or f" It has: {some or 'only pictures'}."
        raise UserError(f"The observation has no dimension '{name}'.{others}")
    if names[0] is not None and names[0] == names[1]:
        raise UserError("x= and y= name the same dimension. Give two, or only one of them.")
    free = [each for each in dimensions if each.name not in names]
    if len(free) > (wanted := names.count(None)):
        best = _by_importance(model, free, visited)[:wanted] if wanted else []
        free = [each for each in free if each in best]
    rest = iter(free)
    return [axis for name in names if (axis := known[name] if name else next(rest, None))]


def _by_importance(model: Model, dimensions: list[Dimension], steps: Steps) -> list[Dimension]:
    """By how much shuffling one changes the model's answers. Those that steps change come first."""
    rng = np.random.default_rng(0)
    rows = rng.choice(steps.obs, _ROWS_TO_COMPARE)
    moves = {each: (each.read(steps.obs) != each.read(steps.next_obs)).any() for each in dimensions}
    compared = sorted(dimensions, key=lambda each: not moves[each])[:_MOST_COMPARED]

    def said(rows: np.ndarray) -> list[np.ndarray]:
        found = answers_of(model, rows)
        return [
            found.value,
            np.hstack([found.probabilities, found.greedy[:, len(model.choices) :]]),
        ]

    before, changes = said(rows), []
    for dimension in compared:
        shuffled = rows.copy()
        dimension.write(shuffled, rng.permutation(dimension.read(rows)))
        changes.append([np.abs(a - b).sum() for a, b in zip(said(shuffled), before, strict=True)])
    shares = (changes / np.maximum(np.sum(changes, 0), 1e-30)).sum(1)
    ranks = dict(zip(compared, shares, strict=True))
    return sorted(compared, key=lambda each: (not moves[each], -ranks[each]))


def slice_of(
    model: Model,
    dimensions: Sequence[Dimension],
    axes: Sequence[Dimension],
    episode: Steps,
    visited: Steps,
    seen: Steps,
) -> Slice | None:
    """The other dimensions are as they typically are in `episode`. `seen` has all known steps."""
    layout, both = model.spaces.observations, np.concatenate([visited.obs, visited.next_obs])
    most_cells = _MOST_NUMBERS // layout.width
    points = min(_POINTS, math.isqrt(most_cells))
    ticks = [_ticks(axis, axis.read(both), points) for axis in axes]
    if (count := math.prod(map(len, ticks))) > most_cells:
        names = " and ".join(axis.name for axis in axes)
        say(f"The maps are left out: one over {names} would have {count:,} cells.")
        return None
    cells = [each.ravel() for each in np.meshgrid(*ticks)]
    rows, held = episode.obs[:1].copy(), {}
    for other in (each for each in dimensions if each not in axes):
        other.write(rows, typical := _typical(other, other.read(episode.obs)))
        if np.ptp(other.read(both)):
            held[other] = typical.item()
    floats_of(layout, rows)[:, :, layout.mask_start :] = 1
    rows = rows.repeat(len(cells[0]), 0)
    for axis, values in zip(axes, cells, strict=True):
        axis.write(rows, values)

    # A state that was met is taken as it was, with its mask and its earlier frames.
    def states(rows: np.ndarray) -> list[bytes]:
        return [each.tobytes() for each in floats_of(layout, rows)[:, -1, : layout.features]]

    met = dict(zip(states(seen.obs), seen.obs, strict=True))
    rows = np.array([met.get(state, row) for state, row in zip(states(rows), rows, strict=True)])

    def holds(rows: np.ndarray) -> np.ndarray:
        found = set(zip(*(axis.read(rows) for axis in axes), strict=True))
        return np.array([cell in found for cell in zip(*cells, strict=True)])

    has_cells = all(axis.levels is not None for axis in axes)
    reached = holds(seen.obs) if has_cells else np.ones(len(rows), bool)
    ends = ~reached & holds(seen.next_obs[seen.terminated])
    has_pictures = bool(model.spaces.observations.pictures)
    return Slice(
        axes,
        ticks,
        answers_of(model, rows),
        reached,
        ends,
        held,
        has_pictures,
        model.carry_size > 0,
    )


def _ticks(axis: Dimension, values: np.ndarray, points: int) -> np.ndarray:
    if axis.levels is not None:
        return axis.levels
    assert isinstance(axis, Number)
    low, high = values.min(), values.max()
    margin = _MARGIN * (high - low or abs(high) or 1)
    least, most = min(axis.bounds[0], low), max(axis.bounds[1], high)
    if least == most:
        least, most = low - margin, high + margin
    return np.linspace(max(low - margin, least), min(high + margin, most), points)


def _typical(dimension: Dimension, values: np.ndarray) -> np.ndarray:
    if dimension.levels is None:
        return np.median(values)[None]
    levels, counts = np.unique(values, return_counts=True)
    typical: np.ndarray = levels[[counts.argmax()]]
    return typical
