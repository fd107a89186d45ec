"""Playing a game out at random, and counting one."""

from collections.abc import Iterable

import numpy as np

from drlcli.base.kernels import kernel
from drlcli.base.seeds import uniform
from drlcli.go.board import (
    BLACK,
    EDGE,
    EMPTY,
    WHITE,
    Board,
    in_atari,
    is_new_chain,
    is_playable,
    neighbours,
    opponent,
    pass_turn,
    point_of,
    put_stone,
    set_up,
)

_LARGEST_SACRIFICE = 3
_DEAD_BELOW = -0.4
"""A chain is dead if its mean ownership is below this: it is lost in 70% of playouts."""


@kernel
def fills_eye(board: Board, point: int) -> bool:
    """Whether the point is a real eye of the player to move."""
    on_edge = False
    for beside in neighbours(board, point):
        if board.colour[beside] == EDGE:
            on_edge = True
        elif board.colour[beside] != board.turn or in_atari(board, board.chain[beside]):
            return False
    above, _, _, below = neighbours(board, point)
    flaws = int(on_edge)
    for diagonal in (above - 1, above + 1, below - 1, below + 1):
        flaws += board.colour[diagonal] == opponent(board.turn)
    return flaws < 2


@kernel
def _throws_away(board: Board, point: int) -> bool:
    """Whether it puts a large chain of one's own into atari, which is how a seki is lost."""
    stones, count, total, squares = 1, 0, 0, 0
    around = neighbours(board, point)
    for i in range(4):
        beside, chain = int(around[i]), board.chain[around[i]]
        if board.colour[beside] == EMPTY:
            count, total, squares = count + 1, total + beside, squares + beside * beside
        elif board.colour[beside] == board.turn:
            count, total, squares = count - 1, total - point, squares - point * point
            new = is_new_chain(board, around, i)
            stones += new * board.stones[chain]
            count += new * board.liberties[chain]
            total += new * board.liberty_sum[chain]
            squares += new * board.liberty_squares[chain]
        elif board.colour[beside] != EDGE and in_atari(board, chain):
            return False
    return stones > _LARGEST_SACRIFICE and count * squares == total * total


@kernel
def play_out(board: Board, stream: np.ndarray, careful: bool) -> None:
    """Random moves that fill no eye, until there are none. `careful` ones also keep a seki."""
    board.passes = 0
    for _ in range(4 * board.size * board.size):  # only the simple ko rule holds here
        slot = int(uniform(stream, 0) * board.empties)
        for _ in range(board.empties):
            point = board.empty[slot]
            sensible = is_playable(board, point) and not fills_eye(board, point)
            if sensible and not (careful and _throws_away(board, int(point))):
                put_stone(board, point)
                break
            slot = slot + 1 if slot + 1 < board.empties else 0
        else:
            pass_turn(board)
            if board.passes == 2:
                return


@kernel
def count_area(board: Board, owner: np.ndarray) -> int:
    """Black's area less White's. `owner` gets 1, −1 or 0 for each point of the board."""
    reach = board.slot  # borrowed, and put right below: the colours that an empty point reaches
    for slot in range(board.empties):
        reach[board.empty[slot]] = 0
    spreading = True
    while spreading:
        spreading = False
        for slot in range(board.empties):
            point = board.empty[slot]
            before = reach[point]
            for beside in neighbours(board, point):
                colour = board.colour[beside]
                reach[point] |= reach[beside] if colour == EMPTY else colour * (colour != EDGE)
            spreading |= reach[point] != before
    area = 0
    for row in range(board.size):
        first = point_of(board, row * board.size)
        for column in range(board.size):
            colour = board.colour[first + column] or reach[first + column]
            owner[row * board.size + column] = int(colour == BLACK) - int(colour == WHITE)
            area += int(colour == BLACK) - int(colour == WHITE)
    for slot in range(board.empties):
        reach[board.empty[slot]] = slot
    return area


@kernel
def _sum_owners(boards: np.ndarray, stream: np.ndarray, playouts: int, owners: np.ndarray) -> None:
    for index in range(playouts):
        boards[1] = boards[0]
        if index % 2:
            pass_turn(boards[1])
        play_out(boards[1], stream, True)
        count_area(boards[1], owners[1])
        for move in range(owners.shape[1]):
            owners[0, move] += owners[1, move]


def on_board(board: Board, field: str) -> np.ndarray:
    """A field's values by move, without the edge."""
    size = board["size"]
    return np.ravel(board[field][: (size + 1) ** 2].reshape(size + 1, -1)[1:, 1:])


def dead_stones(board: Board, stream: np.ndarray, playouts: int) -> np.ndarray:
    """The stones that do not survive when the game is played out, as moves."""
    colour, chain = on_board(board, "colour"), on_board(board, "chain")
    owners = np.zeros((2, len(colour)))
    _sum_owners(np.array([board, board]), stream, playouts, owners)
    kept = np.where(colour == BLACK, owners[0], -owners[0]) / playouts
    by_chain = np.bincount(chain, kept) / np.bincount(chain).clip(1)
    return np.flatnonzero((colour != EMPTY) & (by_chain[chain] < _DEAD_BELOW))


def final_area(board: Board, dead: Iterable[int] = ()) -> int:
    """Black's area less White's, once the `dead` stones are taken off."""
    board = board.copy()
    for move in dead:
        set_up(board, move, EMPTY)
    return count_area(board, np.zeros(board["size"] ** 2))
