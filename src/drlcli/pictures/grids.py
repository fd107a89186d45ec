"""Recognising a grid world by how it moves: its width, and the way that each action leads."""

import numpy as np

from drlcli.pictures.dimensions import Choice, Dimension
from drlcli.pictures.playing import Steps

_SHARE_OF_SHORT_MOVES = 0.6
"""The rest may be jumps, such as back to the start."""
_MOVES = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])
_LEAST_DRIFT, _SHARE_OF_CELLS = 0.2, 0.15


def columns_of(cell: Choice, steps: Steps) -> int | None:
    """The width with which most moves lead to a neighbouring cell, if there is one."""
    pairs = np.stack([cell.read(steps.obs), cell.read(steps.next_obs)], 1) - cell.first
    pairs = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
    shares = {}
    for columns in (each for each in range(2, cell.size // 2 + 1) if cell.size % each == 0):
        down, across = (np.abs(np.diff(each))[:, 0] for each in np.divmod(pairs, columns))
        if ((down == 1) & (across == 0)).any() and ((down == 0) & (across == 1)).any():
            # A width that is wrong by one makes diagonals of straight moves.
            shares[columns] = np.mean((np.maximum(down, across) == 1) / np.hypot(down, across))
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] >= _SHARE_OF_SHORT_MOVES else None


def directions_of(x: Dimension, y: Dimension, steps: Steps, actions: int) -> np.ndarray | None:
    """[action, (dx, dy)], with zeros for an action that leads no one way. None if it is no grid."""
    here, there = (np.stack([x.read(at), y.read(at)], 1) for at in (steps.obs, steps.next_obs))
    made = (there[:, None] - here[:, None] == _MOVES).all(2)
    if made.sum() < _SHARE_OF_SHORT_MOVES * (here != there).any(1).sum():
        return None
    # Walls would bias the mean move, so each way counts only from cells where it is open.
    cell = np.unique(here, axis=0, return_inverse=True)[1]
    is_open = np.zeros((cell.max() + 1, len(_MOVES)), bool)
    np.logical_or.at(is_open, cell, made)
    # A jump may happen to land next door, from a cell or two.
    made &= is_open.sum(0) > _SHARE_OF_CELLS * is_open.sum(0).max()
    taken = (steps.action[:, 0] == np.arange(actions)[:, None]).astype(float)
    drift = (taken @ made) / np.maximum(taken @ is_open[cell], 1) @ _MOVES
    nearest = _MOVES[(drift @ (_MOVES.T / np.hypot(*_MOVES.T))).argmax(1)]
    directions: np.ndarray = nearest * (np.hypot(*drift.T) > _LEAST_DRIFT)[:, None]
    return directions if len(np.unique(directions[directions.any(1)], axis=0)) > 1 else None
