"""Gumbel root search with sequential halving (Danihelka et al. 2022). It knows no game."""

import math
from typing import NamedTuple

import numpy as np

from drlcli.go.search import BatchedMCTS, Game

_VISITS_OFFSET = 50


class Decision(NamedTuple):
    action: np.ndarray
    improved: np.ndarray
    """[tree, action]: softmax(logits + σ(Q)), the policy to learn."""


def halving_schedule(candidates: int, simulations: int) -> list[int]:
    """For each simulation, how many visits the action that takes it must have had before."""
    phases, schedule, visits = max(math.ceil(math.log2(candidates)), 1), list[int](), 0
    while len(schedule) < simulations:
        for _ in range(max(simulations // (phases * candidates), 1)):
            schedule += [visits] * candidates
            visits += 1
        candidates = max(candidates // 2, min(candidates, 2))
    return schedule[:simulations]


def gumbel_search(
    mcts: BatchedMCTS,
    game: Game,
    active: np.ndarray,
    simulations: int,
    candidates: int,
    value_scale: float,
    rng: np.random.Generator,
) -> Decision:
    """Searches anew from the root of each `active` tree."""
    counts = active.astype(np.int64)
    mcts.clear()
    mcts.simulate(game, counts)
    legal, root_value = mcts.priors > 0, mcts.values
    logits = np.log(mcts.priors, where=legal, out=np.full(legal.shape, -np.inf))
    noisy = logits + rng.gumbel(size=legal.shape)
    schedules = np.array([halving_schedule(n + 1, simulations) for n in range(candidates)])
    schedule = schedules[legal.sum(1).clip(1, candidates) - 1]

    def best(visits: np.ndarray, bonus: np.ndarray, having: np.ndarray) -> np.ndarray:
        return np.asarray(np.where(visits == having[:, None], noisy + bonus, -np.inf).argmax(1))

    for step in range(simulations):
        mcts.simulate(game, counts, best(*_sigma(mcts, root_value, value_scale), schedule[:, step]))
    visits, bonus = _sigma(mcts, root_value, value_scale)
    scores = np.where(active[:, None], logits + bonus, 0)
    improved = np.exp(scores - scores.max(1, keepdims=True))
    return Decision(best(visits, bonus, visits.max(1)), improved / improved.sum(1, keepdims=True))


def _sigma(
    mcts: BatchedMCTS, root_value: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """The visits, and σ(Q), where untried actions take a mixed value (appendix D)."""
    visits, q = mcts.statistics()
    tried, total = mcts.priors * (visits > 0), visits.sum(1)
    mean = (tried * q).sum(1) / tried.sum(1).clip(1e-30)
    mixed = (root_value + total * mean) / (1 + total)
    completed = np.where(visits > 0, q, mixed[:, None])
    return visits, scale * (_VISITS_OFFSET + visits.max(1, keepdims=True)) * completed
