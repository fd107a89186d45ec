"""Playing many games side by side, so that a network sees them in batches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drlcli.base.kernels import kernel
from drlcli.base.memory import require_memory
from drlcli.go.board import BLACK, BOARD, longest_game, new_boards, opponent, play
from drlcli.go.features import Views, look, new_views, symmetries
from drlcli.go.games import Game, Games, event
from drlcli.go.leaves import Evaluator
from drlcli.go.playouts import dead_stones, final_area

_PLAYOUTS = 24
type Chooser = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
"""From the boards, the indices of those in play, and the move's number, to their moves."""


class GameTerms(NamedTuple):
    size: int
    komi: float
    games: int
    """How many are played at once."""


def play_games(
    terms: GameTerms, choose: Chooser, rng: np.random.Generator, remove_dead: bool = True
) -> Games:
    """A bare policy passes as people do, and its dead stones have to be taken off for it."""
    require_memory(4 * terms.games * BOARD.itemsize, "Playing these games", "env.num_envs")
    boards, going, colour = new_boards(terms.games, terms.size), np.arange(terms.games), BLACK
    events = np.zeros((terms.games, longest_game(terms.size)), np.int16)
    for turn in range(events.shape[1]):
        moves = choose(boards, going, turn)
        _play_each(boards, going, moves)
        events[going, turn], colour = event(colour, moves), opponent(colour)
        going = going[boards["passes"][going] < 2]
        if not len(going):
            break
    stream, games = rng.integers(2**63, size=1, dtype=np.uint64), []
    for board, played in zip(boards, events, strict=True):
        area = final_area(board, dead_stones(board, stream, _PLAYOUTS) if remove_dead else ())
        games.append(Game(played[: board["moves"]], np.sign(area - terms.komi)))
    return Games(terms.size, games)


class Choices(NamedTuple):
    move: np.ndarray
    symmetry: np.ndarray
    """The one in which the network saw the position."""
    log_prob: np.ndarray
    value: np.ndarray


def policy_moves(
    evaluator: Evaluator,
    boards: np.ndarray,
    which: np.ndarray,
    rng: np.random.Generator,
    greedy: bool = False,
) -> Choices:
    if not len(which):
        return Choices(which, which, np.zeros(0), np.zeros(0))
    size, rows, symmetry = (
        int(boards[0]["size"]),
        np.arange(len(which)),
        rng.integers(8, size=len(which)),
    )
    views, turned = new_views(len(which), size), symmetries(size)[symmetry]
    _look_at_each(boards, which, turned, views)
    logits, values = evaluator(views.planes)
    logits = np.where(views.sensible, logits, -np.inf)
    seen = (logits if greedy else logits + rng.gumbel(size=logits.shape)).argmax(1)
    log_prob = -np.log(np.exp(logits - logits[rows, seen, None]).sum(1))
    return Choices(turned[rows, seen], symmetry, log_prob, values)


def to_move(games: np.ndarray, turn: int) -> np.ndarray:
    """Whether it is the first player's turn in each game. It has Black in the even ones."""
    return np.asarray(games % 2 == turn % 2)


def first_players_results(games: Games) -> np.ndarray:
    return np.where(to_move(np.arange(len(games)), 0), games.outcomes, -games.outcomes)


@kernel
def _play_each(boards: np.ndarray, which: np.ndarray, moves: np.ndarray) -> None:
    for index in range(len(which)):
        play(boards[which[index]], moves[index])


@kernel
def _look_at_each(boards: np.ndarray, which: np.ndarray, turned: np.ndarray, views: Views) -> None:
    for index in range(len(which)):
        look(boards[which[index]], turned[index], views, index)
