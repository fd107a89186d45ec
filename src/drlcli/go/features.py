"""A position as a network sees it: planes, in one of the board's 8 symmetries."""

import functools
from typing import NamedTuple

import numpy as np

from drlcli.base.kernels import kernel
from drlcli.go.board import (
    BLACK,
    EMPTY,
    RECENT,
    WHITE,
    Board,
    count_liberties,
    is_playable,
    point_of,
    repeats,
)
from drlcli.go.playouts import fills_eye

PLANES = 2 * RECENT + 1
LIBERTY_PLANES = 3


class Views(NamedTuple):
    planes: np.ndarray
    """[position, row, column, plane]: Black's stones now and in the 7 positions before, the same
    for White, and 1 if Black is to move. After these 17 come the stones with 1, 2 and 3
    liberties."""
    sensible: np.ndarray
    """[position, move]: the legal moves, but for those that fill one's own eye."""


def new_views(count: int, size: int) -> Views:
    planes = np.zeros((count, size, size, PLANES + LIBERTY_PLANES), np.uint8)
    return Views(planes, np.zeros((count, size * size + 1), bool))


@functools.cache
def symmetries(size: int) -> np.ndarray:
    """[8, move]: the move on the board that each move of a turned or mirrored view stands for."""
    grid = np.arange(size * size).reshape(size, size)
    turned = [np.rot90(each, turns).ravel() for each in (grid, grid.T) for turns in range(4)]
    return np.column_stack([turned, np.full(8, size * size)])


@kernel
def mark_sensible(board: Board, symmetry: np.ndarray, sensible: np.ndarray) -> None:
    for seen in range(len(sensible) - 1):
        point = point_of(board, symmetry[seen])
        playable = board.colour[point] == EMPTY and is_playable(board, point)
        sensible[seen] = playable and not (fills_eye(board, point) or repeats(board, point))
    sensible[-1] = True


@kernel
def look(board: Board, symmetry: np.ndarray, views: Views, index: int) -> None:
    mark_sensible(board, symmetry, views.sensible[index])
    count_liberties(board)
    for row in range(board.size):
        for column in range(board.size):
            point = point_of(board, symmetry[row * board.size + column])
            planes = views.planes[index, row, column]
            for age in range(RECENT):
                colour = board.recent[(board.moves - age) % RECENT, point]
                planes[age], planes[RECENT + age] = colour == BLACK, colour == WHITE
            planes[2 * RECENT] = board.turn == BLACK
            for i in range(LIBERTY_PLANES):
                planes[PLANES + i] = board.counted[board.chain[point]] == i + 1
