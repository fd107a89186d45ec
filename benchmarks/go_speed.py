"""Go on one core: playouts and rollout-only search beside OpenSpiel, and search with a network.

python benchmarks/go_speed.py
"""

import os
import statistics
import time
from pathlib import Path

import numba
import numpy as np
from common import last_json, output_of, peer_command, print_header, print_row

from drlcli.go.board import BLACK, new_boards
from drlcli.go.features import new_views
from drlcli.go.leaves import GoLeaves
from drlcli.go.player import BATCH, Player
from drlcli.go.playouts import count_area, play_out
from drlcli.go.position import Position
from drlcli.go.search import BatchedMCTS
from drlcli.go.settings import Style
from drlcli.runs.go_players import read_go_player

SIMULATIONS = 10_000


@numba.njit
def play_outs(boards, stream, owner, count):
    for _ in range(count):
        boards[1] = boards[0]
        play_out(boards[1], stream, False)
        count_area(boards[1], owner)
    return count


def playouts():
    return play_outs(new_boards(2, 9), np.zeros(1, np.uint64), np.zeros(81), 50_000)


def simulations():
    mcts, counts = BatchedMCTS(1, SIMULATIONS + BATCH, 82, BATCH, 1.5), np.array([BATCH])
    leaves = GoLeaves(new_boards(1, 9), 7.5, BATCH, None, 1.0, 0)
    while mcts.trees.nodes[0, 0]["visits"] < SIMULATIONS:
        mcts.simulate(leaves, counts)
    return mcts.trees.nodes[0, 0]["visits"]


def with_networks(mixing):
    """Positions that go9's networks evaluate in a second: early in a game, and alone."""
    player, sizes = Player(read_go_player(Path("go9")), Style(simulations=400, mixing=mixing)), []
    evaluator, planes = player.evaluator, new_views(BATCH, 9).planes
    player.evaluator = lambda batch: sizes.append(len(batch)) or evaluator(batch)

    def search():
        position = Position(9, 7.5)
        sizes.clear()
        for turn in range(20):
            position.play(BLACK + turn % 2, player.choose(position, BLACK + turn % 2))
        return sum(sizes)

    return rate(search), rate(lambda: sum(len(evaluator(planes)[1]) for _ in range(300)))


def rate(work):
    began = time.perf_counter()
    return work() / (time.perf_counter() - began)


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    playouts(), simulations()
    turns = []
    for _ in range(3):
        peer = last_json(output_of(peer_command("open_spiel_go.py", SIMULATIONS)))
        turns.append(
            {
                "Random playouts, beside OpenSpiel": (rate(playouts), peer["playouts"]),
                "Rollout-only simulations, beside OpenSpiel": (rate(simulations), peer["search"]),
                "go9's search at λ = 0, beside its networks alone": with_networks(0),
                "The same at λ = ½": with_networks(0.5),
            }
        )
    print_header("a second", "drl", "beside", "ratio")
    for name in turns[0]:
        ours, theirs = (statistics.median(turn[name][side] for turn in turns) for side in (0, 1))
        print_row(name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
