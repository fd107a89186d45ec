"""What the tests of Go share."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import drlcli
from drlcli.go import board as rules
from drlcli.go.board import BLACK, WHITE
from drlcli.go.position import Position, result_of

GNUGO = shutil.which("gnugo", path=os.environ["PATH"] + os.pathsep + "/usr/games")
GNUGO_RULES = "--mode", "gtp", "--chinese-rules", "--positional-superko"
needs_gnugo = pytest.mark.skipif(not GNUGO, reason="GNU Go is not installed")


def drawn(picture, komi=0.5):
    """A position from rows of X, O and dots, with Black to move."""
    rows = picture.split()
    position = Position(len(rows), komi)
    for move, mark in enumerate("".join(rows)):
        if mark != ".":
            position.play(BLACK if mark == "X" else WHITE, move)
    rules.give_turn(position.board, BLACK)
    return position


def played(size, names, komi=0.5):
    position = Position(size, komi)
    for name in names.split():
        position.play(position.turn, position.move_named(name))
    return position


def write_records(folder, games=40, size=5):
    """Games that follow a rule which holds in every symmetry: after a random stone, play its
    image through the centre. Black is said to win if the first stone is on the edge."""
    Path(folder).mkdir(exist_ok=True)
    rng, last = np.random.default_rng(0), size * size - 1
    for number in range(games):
        position = Position(size, 7.5)
        for move in rng.choice(last // 2, 3, replace=False):
            move = move if rng.random() < 0.5 else last - move
            position.play(BLACK, int(move))
            position.play(WHITE, last - int(move))
        on_edge = {0, size - 1} & set(divmod(position.history[0][1], size))
        result = result_of(1 if on_edge else -1)
        Path(folder, f"{number}.sgf").write_bytes(position.as_sgf("b", "w", result))
    return folder


def small_go(algo, *overrides):
    own = ["algo.simulations=4"] if algo == "alphazero" else [f"records={write_records('games')}"]
    return [
        f"algo={algo}",
        "env=Go5",
        "total_steps=1200",
        "env.num_envs=4",
        "net.hidden=[16]",
        "algo.batch_size=32",
        "algo.opponent_simulations=8",
        "compile=false",
        "precision=fp32",
        "threads=1",
        "eval.episodes=0",
        "eval.final_episodes=2",
        *own,
        *overrides,
    ]


def train_go(algo, *overrides):
    return drlcli.train(*small_go(algo, *overrides))
