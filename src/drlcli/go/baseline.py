"""The fixed opponent of evaluation: a search with random playouts, and no network."""

from collections.abc import Callable

import numpy as np

from drlcli.go.games import Games
from drlcli.go.leaves import Evaluator, GoLeaves
from drlcli.go.search import BatchedMCTS
from drlcli.go.selfplay import GameTerms, play_games, policy_moves, to_move

_EXPLORATION, _BATCH = 3.0, 8


def play_baseline(
    evaluator: Evaluator,
    terms: GameTerms,
    simulations: int,
    seed: int,
    on_progress: Callable[[], None],
) -> Games:
    """The greedy policy is the first player."""
    rng = np.random.default_rng(seed)
    mcts = BatchedMCTS(terms.games, simulations + 1, terms.size**2 + 1, _BATCH, _EXPLORATION)

    def choose(boards: np.ndarray, going: np.ndarray, turn: int) -> np.ndarray:
        on_progress()
        moves, mine = np.empty_like(going), to_move(going, turn)
        moves[mine] = policy_moves(evaluator, boards, going[mine], rng, greedy=True).move
        leaves = GoLeaves(
            boards, terms.komi, terms.games * _BATCH, None, 1.0, int(rng.integers(2**62))
        )
        counts = _BATCH * np.isin(np.arange(terms.games), going[~mine])
        mcts.clear()
        for _ in range(1 - (-simulations // _BATCH)):
            mcts.simulate(leaves, counts)
        visits, value = mcts.statistics()
        moves[~mine] = np.where(visits > 0, visits + value / 4, -1).argmax(1)[going[~mine]]
        return moves

    return play_games(terms, choose, rng)
