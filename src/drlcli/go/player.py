"""Choosing moves in one game: a search within limits, and knowing when to pass."""

import math
import time
from typing import Any

import numpy as np
import torch

from drlcli.base.seeds import derive, generator
from drlcli.go.board import BLACK, give_turn, longest_game, opponent
from drlcli.go.leaves import GoLeaves
from drlcli.go.network import NetEvaluator, Networks
from drlcli.go.position import Position
from drlcli.go.search import BatchedMCTS
from drlcli.go.settings import Style
from drlcli.nets.compiling import Runtime, has_native_bf16

BATCH = 16
_TREE_BYTES = 2**29
_HOPELESS = -0.8


class Player:
    def __init__(self, saved: dict[str, Any], style: Style) -> None:
        self.style, self.size, self.komi = style, saved["go"]["size"], saved["go"]["komi"]
        self.seconds = style.seconds or (1.0 if style.simulations is None else math.inf)
        self._most = math.inf if style.simulations is None else style.simulations
        mixing = saved["go"]["mixing"] if style.mixing is None else style.mixing
        self._mixing = mixing if self._most else 0.0
        networks = Networks.from_saved(saved)
        runtime = Runtime(precision="bf16" if has_native_bf16() else "fp32")
        torch.set_num_threads(style.threads)
        value = networks["value"] if self._mixing < 1 else None
        self.evaluator = NetEvaluator(networks[style.policy], value, runtime)
        self._history: list[tuple[int, int]] = []
        self._turn = BLACK
        """The moves that lead to the tree's root, and who is to move there."""
        self.reseed(style.seed)
        trial = Position(self.size, self.komi)  # any compiling is done now, and not on the clock
        trial.play(BLACK, trial.passing)
        for colour in (opponent(BLACK), BLACK):
            trial.play(colour, self.choose(trial, colour, 0))
        self.reseed(style.seed)

    def reseed(self, seed: int) -> None:
        self._seed, self._rng = seed, generator(seed, "player")
        self._setting: object = None

    def choose(self, position: Position, colour: int, seconds: float = math.inf) -> int:
        deadline = time.monotonic() + min(seconds, self.seconds)
        passing, side = position.passing, 1 if colour == BLACK else -1
        if len(position.history) >= longest_game(position.size):
            return passing
        self._follow(position, colour)
        move = passing
        if not position.board["passes"]:
            move = self._search(position, deadline)
            if move != passing:
                return move

        dead = position.dead()
        must_capture = any(position.colours()[stone] != colour for stone in dead)
        ahead = side * position.margin(dead) > 0
        if ahead and not must_capture:
            return passing
        # Either there are stones to capture, or a pass loses. See what playing on is worth.
        prior = self._mcts.priors[0]
        prior[passing] = 0
        if not prior.any():
            return passing
        prior /= prior.sum()
        move = self._search(position, deadline)
        visits, value = (each[0, move] for each in self._mcts.statistics())
        hopeless = (value if visits else self._mcts.values[0]) < _HOPELESS
        # Stones in a seki can look dead. Playing on then loses a game that the count wins.
        return passing if hopeless and (not must_capture or side * position.margin() > 0) else move

    def _follow(self, position: Position, colour: int) -> None:
        """Puts the tree's root at this position, and keeps what is known of it."""
        setting = position.size, position.komi, list(position.handicap)
        if setting != self._setting:
            self._plant(position)
            self._setting = setting
        known, turn = len(self._history), self._turn
        continues = position.history[:known] == self._history
        for mover, move in position.history[known:] if continues else ():
            self._mcts.move_root(0, move)
            continues, turn = continues and mover == turn, opponent(mover)
        if not continues or turn != colour or known == len(position.history):
            self._mcts.clear()
        self._history, self._turn = list(position.history), colour
        self._leaves.roots[0] = position.board
        give_turn(self._leaves.roots[0], colour)
        if not self._mcts.trees.used[0]:
            self._mcts.simulate(self._leaves, np.ones(1, np.int64))

    def _plant(self, position: Position) -> None:
        actions, style, seed = position.passing + 1, self.style, derive(self._seed, "search")
        capacity = int(min(_TREE_BYTES // (8 * actions), 64 * self._most + 1))
        sampled = style.replies == "sampled"
        self._mcts = BatchedMCTS(1, capacity, actions, BATCH, style.exploration, seed, sampled)
        roots = np.array([position.board])
        self._leaves = GoLeaves(roots, position.komi, BATCH, self.evaluator, self._mixing, seed + 1)

    def _search(self, position: Position, deadline: float) -> int:
        """The most visited move. It stops early once no other could catch up."""
        mcts, done, began = self._mcts, 0, time.monotonic()
        drawn = len(position.history) < self.style.opening
        left, visits = self._most, mcts.statistics()[0][0]
        while left > 0 and mcts.trees.used[0] < mcts.capacity:
            count = int(min(left, BATCH))
            mcts.simulate(self._leaves, np.array([count]))
            done, now, visits = done + count, time.monotonic(), mcts.statistics()[0][0]
            in_time = done * (deadline - now) / (now - began) - 2 * BATCH
            left = min(self._most - done, in_time)
            second, first = np.partition(visits, -2)[-2:]
            if first - second > left:
                break
        weights = visits + mcts.priors[0].astype(float)  # the prior breaks ties, or stands alone
        return int(
            self._rng.choice(len(weights), p=weights / weights.sum()) if drawn else weights.argmax()
        )
