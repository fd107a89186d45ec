"""Go as the search's game: from paths of moves to priors and values."""

import math
from collections.abc import Callable

import numpy as np

from drlcli.base.kernels import kernel
from drlcli.base.seeds import streams, uniform
from drlcli.go.board import BLACK, Board, new_boards, play
from drlcli.go.features import Views, look, mark_sensible, new_views, symmetries
from drlcli.go.playouts import count_area, play_out
from drlcli.go.search import Leaves

type Evaluator = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From planes to move logits and values."""


class GoLeaves:
    """A leaf is worth (1 − λ)v + λr. With no `evaluator`, priors are even and λ is 1."""

    def __init__(
        self,
        roots: np.ndarray,
        komi: float,
        most: int,
        evaluator: Evaluator | None,
        mixing: float,
        seed: int,
    ) -> None:
        size = int(roots[0]["size"])
        self.roots, self._komi, self._evaluator = roots, komi, evaluator
        self._mixing = mixing if evaluator else 1.0
        self._views, self._scratch = new_views(most, size), new_boards(1, size)
        self._symmetries, self._stream = symmetries(size), streams(seed, 1)
        self._turned = np.zeros(most, np.int64)
        self._result, self._share = np.zeros((2, most))
        self._owner = np.zeros(size * size)
        self._even = np.zeros((most, size * size + 1), np.float32), np.zeros(most, np.float32)

    def evaluate(self, leaves: Leaves) -> tuple[np.ndarray, np.ndarray]:
        count, views, turned = len(leaves.tree), self._views, self._turned
        turned[:count] = -1 if self._evaluator is None else 0
        rules = self._komi, self._mixing, self._symmetries, self._stream
        found = views, turned, self._result, self._share
        _visit(self.roots, leaves, *rules, self._scratch, self._owner, *found)
        seen_logits, value = (
            self._evaluator(views.planes[:count]) if self._evaluator else self._even
        )
        logits = np.empty((count, seen_logits.shape[1]), np.float32)
        _turn_back(seen_logits, views.sensible, self._symmetries, turned, logits)
        share = self._share[:count]
        return logits, (1 - share) * value[:count] + share * self._result[:count]


@kernel
def _result(board: Board, komi: float, owner: np.ndarray) -> float:
    """For Black."""
    return float(np.sign(count_area(board, owner) - komi))


@kernel
def _visit(
    roots: np.ndarray,
    leaves: Leaves,
    komi: float,
    mixing: float,
    symmetries: np.ndarray,
    stream: np.ndarray,
    scratch: np.ndarray,
    owner: np.ndarray,
    views: Views,
    turned: np.ndarray,
    result: np.ndarray,
    share: np.ndarray,
) -> None:
    """Fills the last four. A `turned` of −1 says that no network will look."""
    for leaf in range(len(leaves.tree)):
        scratch[0] = roots[leaves.tree[leaf]]
        board = scratch[0]
        for move in leaves.path[leaf, : leaves.depth[leaf]]:
            play(board, move)
        side = 1 if board.turn == BLACK else -1
        if turned[leaf] < 0:
            turned[leaf] = 0
            mark_sensible(board, symmetries[0], views.sensible[leaf])
        else:
            turned[leaf] = int(8 * uniform(stream, 0))
            look(board, symmetries[turned[leaf]], views, leaf)
        share[leaf] = mixing
        if board.passes >= 2 and leaves.depth[leaf]:  # at the root, play has been taken up again
            share[leaf] = 1.0
            for move in range(views.sensible.shape[1]):
                views.sensible[leaf, move] = False
        elif mixing:
            play_out(board, stream, False)
        result[leaf] = side * _result(board, komi, owner) if share[leaf] else 0.0


@kernel
def _turn_back(
    seen: np.ndarray,
    sensible: np.ndarray,
    symmetries: np.ndarray,
    turned: np.ndarray,
    logits: np.ndarray,
) -> None:
    for leaf in range(len(logits)):
        for move in range(logits.shape[1]):
            logit = seen[leaf, move] if sensible[leaf, move] else -math.inf
            logits[leaf, symmetries[turned[leaf], move]] = logit
