"""The rules of Go: captures, no suicide, positional superko.

A *move* counts along the rows from the top left, and size² is the pass. A *point* indexes the same
board with an edge round it, so that every point has four neighbours.
"""

from typing import Any

import numpy as np

from drlcli.base.kernels import kernel

SMALLEST, LARGEST = 2, 25
EMPTY, BLACK, WHITE, EDGE = range(4)
RECENT = 8
_POINTS = (LARGEST + 2) * (LARGEST + 1) + 2
_REMEMBERED = 2048
"""Superko looks back over this many positions, which is more than any game is allowed to last."""
_KEYS = np.random.default_rng(0).integers(2**63, size=(3, _POINTS))

type Board = Any
"""One record of this type."""
BOARD = np.dtype(
    [
        *((name, "i8") for name in ("size", "turn", "moves", "passes", "ko", "key", "empties")),
        ("colour", "u1", _POINTS),
        ("chain", "u2", _POINTS),  # the stone that holds the figures of this stone's chain
        ("next", "u2", _POINTS),  # a chain is a ring
        ("stones", "u2", _POINTS),
        # A liberty counts once for each stone that touches it. It is a chain's only one when the
        # liberties have no variance, which their sum and their sum of squares tell.
        ("liberties", "i4", _POINTS),
        ("liberty_sum", "i4", _POINTS),
        ("liberty_squares", "i4", _POINTS),
        ("counted", "u2", _POINTS),  # a chain's true liberties, once `count_liberties` has run
        ("empty", "u2", _POINTS),  # the empty points, in no order
        ("slot", "u2", _POINTS),  # where a point is in `empty`
        ("vacated", "u1", _POINTS),
        ("recent", "u1", (RECENT, _POINTS)),  # the colours after move t are in row t mod 8
        ("keys", "i8", _REMEMBERED),
    ],
    align=True,
)


def new_boards(count: int, size: int) -> np.ndarray:
    boards = np.zeros(count, BOARD)
    clear(boards[0], size)
    boards[1:] = boards[0]
    return boards


def longest_game(size: int) -> int:
    """The number of moves at which a game is stopped and counted."""
    return 3 * size * size


@kernel
def opponent(colour: int) -> int:
    return BLACK + WHITE - colour


@kernel
def point_of(board: Board, move: int) -> int:
    return move + move // board.size + board.size + 2


@kernel
def neighbours(board: Board, point: int) -> tuple[Any, ...]:
    row = board.size + 1  # unsigned, so that no index is checked for being negative
    return (
        np.uint16(point - row),
        np.uint16(point - 1),
        np.uint16(point + 1),
        np.uint16(point + row),
    )


@kernel
def clear(board: Board, size: int) -> None:
    board.size, board.turn = size, BLACK
    board.moves = board.passes = board.ko = board.key = board.empties = board.keys[0] = 0
    for point in range((size + 2) * (size + 1) + 1):
        board.colour[point], board.chain[point], board.vacated[point] = EDGE, 0, False
        for age in range(RECENT):
            board.recent[age, point] = EMPTY
    for move in range(size * size):
        _make_empty(board, point_of(board, move))


@kernel
def in_atari(board: Board, chain: int) -> bool:
    total = np.int64(board.liberty_sum[chain])
    return bool(np.int64(board.liberties[chain]) * board.liberty_squares[chain] == total * total)


@kernel
def count_liberties(board: Board) -> None:
    for point in range((board.size + 1) * (board.size + 1)):
        board.counted[point] = 0
    for slot in range(board.empties):
        around = neighbours(board, board.empty[slot])
        for i in range(4):
            board.counted[board.chain[around[i]]] += is_new_chain(board, around, i)


@kernel
def is_new_chain(board: Board, around: tuple[Any, ...], i: int) -> bool:
    """Whether neighbour `i` is a stone, of a chain that no neighbour before it is of."""
    new = board.chain[around[i]] != 0
    for earlier in range(i):
        new &= board.chain[around[earlier]] != board.chain[around[i]]
    return bool(new)


@kernel
def is_playable(board: Board, point: int) -> bool:
    """Whether the empty point is neither suicide nor the immediate retaking of a ko."""
    if point == board.ko:
        return False
    for beside in neighbours(board, point):
        colour = board.colour[beside]
        if colour == EMPTY:
            return True
        if colour != EDGE and (colour == board.turn) != in_atari(board, board.chain[beside]):
            return True  # it joins a chain that has another liberty, or captures one that has not
    return False


@kernel
def repeats(board: Board, point: int) -> bool:
    """Whether a stone there would bring back an earlier position."""
    if not board.vacated[point]:
        return False
    key, around = board.key ^ _KEYS[board.turn, point], neighbours(board, point)
    for i in range(4):
        chain = board.chain[around[i]]
        captured = board.colour[around[i]] == opponent(board.turn) and in_atari(board, chain)
        for _ in range(board.stones[chain] if captured and is_new_chain(board, around, i) else 0):
            key ^= _KEYS[opponent(board.turn), chain]
            chain = board.next[chain]
    seen = False
    for t in range(min(board.moves + 1, _REMEMBERED)):
        seen |= board.keys[t] == key
    return seen


@kernel
def is_legal(board: Board, move: int, superko: bool) -> bool:
    if move == board.size * board.size:
        return True
    point = point_of(board, move)
    playable = board.colour[point] == EMPTY and is_playable(board, point)
    return playable and not (superko and repeats(board, point))


@kernel
def give_turn(board: Board, colour: int) -> None:
    """Records and GTP both let one colour move twice in a row."""
    if board.turn != colour:
        board.turn, board.ko = colour, 0


@kernel
def play(board: Board, move: int) -> None:
    """The move must be legal."""
    if move == board.size * board.size:
        pass_turn(board)
    else:
        put_stone(board, point_of(board, move))
    board.moves += 1
    _remember(board)


@kernel
def set_up(board: Board, move: int, colour: int) -> None:
    """Puts a stone, or `EMPTY`, in the place of whatever is there. It captures nothing."""
    point = point_of(board, move)
    if board.colour[point] != EMPTY:
        was, stones, stone = board.colour[point], board.stones[board.chain[point]], point
        _remove(board, board.chain[point])
        for _ in range(stones):
            following = board.next[stone]
            if stone != point:
                _add(board, stone, was)
            stone = following
    if colour != EMPTY:
        _add(board, point, colour)
    board.ko = 0
    _remember(board)


@kernel
def pass_turn(board: Board) -> None:
    board.turn, board.ko, board.passes = opponent(board.turn), 0, board.passes + 1


@kernel
def put_stone(board: Board, point: int) -> None:
    """A move without its history, which playouts do not need."""
    other, empties = opponent(board.turn), board.empties
    _add(board, point, board.turn)
    for beside in neighbours(board, point):
        if board.colour[beside] == other and not board.liberties[board.chain[beside]]:
            _remove(board, board.chain[beside])
    chain = board.chain[point]
    is_ko = board.empties == empties and board.stones[chain] == 1 and board.liberties[chain] == 1
    board.turn, board.ko, board.passes = other, board.empty[empties - 1] if is_ko else 0, 0


@kernel
def _remember(board: Board) -> None:
    board.keys[board.moves % _REMEMBERED], now = board.key, board.recent[board.moves % RECENT]
    for point in range((board.size + 1) * (board.size + 1)):
        now[point] = board.colour[point]


@kernel
def _count_liberty(board: Board, chain: int, point: int, times: int) -> None:
    board.liberties[chain] += times
    board.liberty_sum[chain] += times * point
    board.liberty_squares[chain] += times * point * point


@kernel
def _make_empty(board: Board, point: int) -> None:
    board.colour[point], board.chain[point] = EMPTY, 0
    board.empty[board.empties], board.slot[point] = point, board.empties
    board.empties += 1


@kernel
def _add(board: Board, point: int, colour: int) -> None:
    board.empties -= 1
    last = board.empty[board.empties]
    board.empty[board.slot[point]], board.slot[last] = last, board.slot[point]
    board.key ^= _KEYS[colour, point]
    board.colour[point], board.stones[point] = colour, 1
    board.chain[point] = board.next[point] = point
    board.liberties[point] = board.liberty_sum[point] = board.liberty_squares[point] = 0
    for beside in neighbours(board, point):
        _count_liberty(board, point, beside, board.colour[beside] == EMPTY)
        if board.chain[beside]:
            _count_liberty(board, board.chain[beside], point, -1)
    for beside in neighbours(board, point):
        if board.colour[beside] == colour and board.chain[beside] != board.chain[point]:
            _join(board, board.chain[beside], board.chain[point])


@kernel
def _join(board: Board, kept: int, joined: int) -> None:
    if board.stones[kept] < board.stones[joined]:
        kept, joined = joined, kept
    stone = joined
    for _ in range(board.stones[joined]):
        board.chain[stone], stone = kept, board.next[stone]
    board.next[kept], board.next[joined] = board.next[joined], board.next[kept]
    board.stones[kept] += board.stones[joined]
    board.liberties[kept] += board.liberties[joined]
    board.liberty_sum[kept] += board.liberty_sum[joined]
    board.liberty_squares[kept] += board.liberty_squares[joined]


@kernel
def _remove(board: Board, chain: int) -> None:
    stone, colour = chain, board.colour[chain]
    for _ in range(board.stones[chain]):
        board.key ^= _KEYS[colour, stone]
        board.vacated[stone] = True
        _make_empty(board, stone)
        for beside in neighbours(board, stone):
            if board.chain[beside]:
                _count_liberty(board, board.chain[beside], stone, 1)
        stone = board.next[stone]
