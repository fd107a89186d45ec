"""The records that a run clones, split by game, and how well a network predicts them."""

import functools
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drlcli.base.errors import UserError, say
from drlcli.go.games import Game, Games
from drlcli.go.leaves import Evaluator
from drlcli.go.records import Fault, read_records
from drlcli.go.selfplay import GameTerms

_FAULTS_NAMED = 1000
_NEAR_KOMI = 1.0
"""A result tells of the position only if its komi was within this of the run's."""
_ROWS = 256


class Dataset(NamedTuple):
    training: Games
    held_out: Games

    @property
    def checksum(self) -> int:
        return functools.reduce(lambda crc, each: zlib.crc32(each.events.data, crc), self, 0)


def read_dataset(paths: Sequence[str], terms: GameTerms, held_out: float) -> Dataset:
    """A game's side of the split depends on its moves alone, so its copies all fall on one."""
    sides: tuple[list[Game], list[Game]] = [], []
    skipped = 0
    for found in read_records(map(Path, paths)):
        if not isinstance(found, Fault) and found[1].size != terms.size:
            found = Fault(found[0], f"its board has {found[1].size} lines, not {terms.size}")
        if isinstance(found, Fault):
            skipped += 1
            if skipped <= _FAULTS_NAMED:
                say(f"Skipped {found.name}: {found.reason}.")
            continue
        _, komi, game = found[1]
        game = game if abs(komi - terms.komi) <= _NEAR_KOMI else Game(game.events, np.nan)
        sides[zlib.crc32(game.events.data) < held_out * 2**32].append(game)
    dataset = Dataset(*(Games(terms.size, side) for side in sides))
    if not (moves := len(dataset.training.positions())):
        raise UserError(
            f"{', '.join(paths)} holds no {terms.size}x{terms.size} moves to learn from. "
            "Check records=, env= and algo.held_out."
        )
    say(
        f"Read {len(dataset.training):,} games of {moves:,} moves to learn from, and "
        f"{len(dataset.held_out):,} to hold out. Skipped {skipped:,}."
    )
    return dataset


def measure(evaluator: Evaluator, games: Games, most: int) -> dict[str, float]:
    """How often the policy's first choice is the move that was played, and the value's MSE."""
    rng, right, errors = np.random.default_rng(0), [], []
    positions = rng.permutation(games.positions())[:most]
    for start in range(0, len(positions), _ROWS):
        examples = games.examples(positions[start : start + _ROWS], rng)
        logits, value = evaluator(examples.planes)
        chosen = np.where(examples.sensible, logits, -np.inf).argmax(1)
        right += list(chosen == examples.target.argmax(1))
        errors += list(np.square(value - examples.outcome)[~np.isnan(examples.outcome)])
    figures = {"held_out_accuracy": right, "held_out_value_error": errors}
    return {name: float(np.mean(values)) for name, values in figures.items() if values}
