"""Finished games, at two bytes a move. A position is played up to again when it is needed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from drlcli.base.kernels import kernel
from drlcli.go.board import BLACK, Board, clear, give_turn, is_legal, new_boards, play, set_up
from drlcli.go.features import Views, look, new_views, symmetries
from drlcli.go.playouts import count_area, play_out

_MOVES, _SETUP = 1024, 4096


def event(colour: int, move: Any, setup: bool = False) -> Any:
    """A move, or with `setup` a stone that is placed or removed, as one number."""
    return move + _MOVES * colour + _SETUP * setup


class Game(NamedTuple):
    events: np.ndarray
    outcome: float
    """1 if Black won, −1 if White did, 0 for a draw, and NaN if it is not known."""


class Examples[Array](NamedTuple):
    """Positions to learn from. All is from the side of the player to move."""

    planes: Array
    sensible: Array
    target: Array
    """[position, move]: 1 for the move that was played, or a search's probabilities."""
    outcome: Array
    """NaN where it is not known."""
    owner: Array
    """[position, point]: whose each point was in the end."""


class Games:
    def __init__(self, size: int, games: Sequence[Game]) -> None:
        self.size = size
        self.events = np.concatenate([np.zeros(0, np.int16), *(game.events for game in games)])
        self.starts = np.cumsum([0, *(len(game.events) for game in games)])
        self.outcomes = np.array([game.outcome for game in games], np.float32)

    def __len__(self) -> int:
        return len(self.outcomes)

    def __iter__(self) -> Iterator[Game]:
        return map(Game, np.split(self.events, self.starts[1:]), self.outcomes, strict=False)

    def positions(self) -> np.ndarray:
        """The indices of the events that are moves."""
        return np.flatnonzero(self.events < _SETUP)

    def examples(
        self,
        positions: np.ndarray,
        rng: np.random.Generator,
        targets: np.ndarray | None = None,
        symmetry: np.ndarray | None = None,
    ) -> Examples[np.ndarray]:
        """By default each is in a random symmetry, and its target is the move that was played."""
        count, games = len(positions), np.searchsorted(self.starts, positions, "right") - 1
        turned = symmetries(self.size)[
            rng.integers(8, size=count) if symmetry is None else symmetry
        ]
        views, owner = new_views(count, self.size), np.zeros((count, self.size**2), np.float32)
        spans = np.column_stack([self.starts[games], positions, self.starts[games + 1]])
        stream = rng.integers(2**63, size=1, dtype=np.uint64)
        _revisit(new_boards(1, self.size)[0], self.events, spans, turned, stream, views, owner)

        colour, move = np.divmod(self.events[positions], _MOVES)
        played, side = turned == move[:, None], np.where(colour == BLACK, 1, -1).astype(np.float32)
        target = played if targets is None else np.take_along_axis(targets, turned, 1)
        return Examples(
            views.planes,
            views.sensible | played,  # a record may have other rules, or fill an eye
            target.astype(np.float32),
            side * self.outcomes[games],
            side[:, None] * np.take_along_axis(owner, turned[:, :-1], 1),
        )


@kernel
def replay(board: Board, events: np.ndarray) -> int:
    """Returns how many events came before the first illegal one. Repetition is allowed."""
    for index in range(len(events)):
        colour, move = events[index] % _SETUP // _MOVES, events[index] % _MOVES
        if events[index] >= _SETUP:
            set_up(board, move, colour)
            continue
        give_turn(board, colour)
        if not is_legal(board, move, False):
            return index
        play(board, move)
    return len(events)


@kernel
def _revisit(
    board: Board,
    events: np.ndarray,
    spans: np.ndarray,
    turned: np.ndarray,
    stream: np.ndarray,
    views: Views,
    owner: np.ndarray,
) -> None:
    for index in range(len(spans)):
        start, at, end = spans[index, 0], spans[index, 1], spans[index, 2]
        clear(board, board.size)
        replay(board, events[start:at])
        give_turn(board, events[at] // _MOVES)
        look(board, turned[index], views, index)
        replay(board, events[at:end])
        play_out(board, stream, True)  # most games end with dead stones on the board
        count_area(board, owner[index])
