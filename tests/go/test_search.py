"""The search, on games that are solved."""

import functools

import numpy as np
import pytest

from drlcli.go.gumbel import gumbel_search, halving_schedule
from drlcli.go.search import BatchedMCTS

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def lost(moves):
    return any(set(line) <= set(moves[-1::-2]) for line in LINES)


@functools.cache
def solved(moves):
    """Noughts and crosses, for the player to move."""
    if lost(moves) or len(moves) == 9:
        return -lost(moves)
    return max(-solved((*moves, move)) for move in range(9) if move not in moves)


class Noughts:
    """It knows nothing but the rules: even priors, and a value of 0 until the end."""

    def __init__(self, *roots):
        self.roots, self.batches = roots, []

    def evaluate(self, leaves):
        self.batches.append(len(leaves.tree))
        logits, values = np.zeros((len(leaves.tree), 9), np.float32), np.zeros(len(leaves.tree))
        for index, (tree, _, depth, path) in enumerate(zip(*leaves, strict=True)):
            moves = (*self.roots[tree], *path[:depth].tolist())
            assert len(set(moves)) == len(moves)
            logits[index, list(range(9) if lost(moves) else moves)] = -np.inf
            values[index] = -lost(moves)
        return logits, values


def search(mcts, game, steps):
    for _ in range(steps):
        mcts.simulate(game, np.full(len(game.roots), mcts.batch))
    return mcts.statistics()


def winnable(count):
    """Positions with a forced win that is not one move away, and a way to miss it."""
    rng, found = np.random.default_rng(0), []
    while len(found) < count:
        moves = tuple(rng.permutation(9)[: rng.integers(2, 5)].tolist())
        after = [(*moves, move) for move in range(9) if move not in moves]
        if {-1} < set(map(solved, after)) and not any(map(lost, after)):
            found.append(moves)
    return found


@pytest.mark.parametrize("batch", [1, 8])
def test_it_finds_forced_wins(batch):
    roots = winnable(20)
    mcts = BatchedMCTS(len(roots), 4000, 9, batch, exploration=3.0)
    visits, values = search(mcts, Noughts(*roots), 3000 // batch)
    for root, move, value in zip(roots, visits.argmax(1), values, strict=True):
        assert solved((*root, move)) == -1
        assert value[move] > 0.5


def test_virtual_losses_fill_a_batch_and_leave_nothing_behind():
    mcts, game = BatchedMCTS(1, 100, 9, 8, exploration=1.0), Noughts(())
    visits, values = search(mcts, game, 4)
    assert game.batches == [1, 8, 8, 8]
    assert visits.sum() == 24
    assert not values.any()


def test_a_prior_with_no_mass_on_legal_moves():
    class Wrong(Noughts):
        def evaluate(self, leaves):
            logits, values = super().evaluate(leaves)
            return logits - 1e4 * (np.arange(9) != 0).astype(np.float32), values

    mcts = BatchedMCTS(1, 50, 9, 1, exploration=1.0)
    search(mcts, Wrong((0,)), 20)
    assert mcts.priors[0] == pytest.approx([0, *[1 / 8] * 8])


def test_the_subtree_is_kept_and_a_full_tree_stops():
    mcts = BatchedMCTS(1, 300, 9, 4, exploration=2.0)
    visits, values = search(mcts, Noughts((0, 1)), 2000)
    assert mcts.trees.used[0] == 300
    move = int(visits.argmax())
    mcts.move_root(0, move)
    assert mcts.statistics()[0].sum() == visits[0, move] - 1
    assert mcts.values[0] == pytest.approx(-values[0, move])
    used = mcts.trees.used[0]
    search(mcts, Noughts((0, 1, move)), 10)  # which checks that every path is legal
    assert used < mcts.trees.used[0] < 300


def test_sampled_replies_follow_the_prior_where_searched_ones_find_the_refutation():
    def value_of_not_blocking(sampled):
        mcts, game = BatchedMCTS(1, 3000, 9, 1, 2.0, sampled_replies=sampled), Noughts((0, 4, 1))
        search(mcts, game, 1)
        for _ in range(1500):
            mcts.simulate(game, np.ones(1, np.int64), first=np.array([3]))
        return mcts.statistics()[1][0, 3]

    # Of the five replies one wins at once, one blocks, and three lose.
    assert value_of_not_blocking(sampled=False) < -0.9
    assert value_of_not_blocking(sampled=True) > 0.2


def test_sequential_halving_spends_its_budget_on_ever_fewer_moves():
    assert halving_schedule(4, 16) == [0] * 4 + [1] * 4 + [2, 2, 3, 3, 4, 4, 5, 5]
    assert halving_schedule(1, 3) == [0, 1, 2]
    assert halving_schedule(8, 4) == [0] * 4


def test_gumbel_search_improves_on_its_prior():
    roots, rng = [(0, 3, 1, 4)] * 50, np.random.default_rng(0)
    mcts = BatchedMCTS(50, 17, 9, 1, exploration=1.5)
    decision = gumbel_search(mcts, Noughts(*roots), np.ones(50, bool), 16, 8, 0.5, rng)
    assert (decision.action == 2).all()
    assert (decision.improved[:, 2] > 0.99).all()
    assert not decision.improved[:, [0, 1, 3, 4]].any()


def test_with_equal_values_gumbel_search_samples_its_prior():
    class Leaning(Noughts):
        def evaluate(self, leaves):
            logits, values = super().evaluate(leaves)
            return logits + np.log(np.arange(1, 10, dtype=np.float32)), values

    mcts, rng = BatchedMCTS(3000, 3, 9, 1, exploration=1.5), np.random.default_rng(0)
    decision = gumbel_search(mcts, Leaning(*[()] * 3000), np.ones(3000, bool), 2, 2, 1.0, rng)
    assert np.bincount(decision.action) / 3000 == pytest.approx(np.arange(1, 10) / 45, abs=0.025)
    assert decision.improved[0] == pytest.approx(np.arange(1, 10) / 45)
