"""OpenSpiel's random 9x9 playouts and MCTS simulations in a second, both in C++, as JSON.

python open_spiel_go.py SIMULATIONS
"""

import json
import sys
import time

import pyspiel


def rate(simulations, rollouts):
    game = pyspiel.load_game("go", {"board_size": 9, "komi": 7.5})
    evaluator = pyspiel.RandomRolloutEvaluator(rollouts, 0)
    bot = pyspiel.MCTSBot(game, evaluator, 1.5, simulations, 1000, False, 0, False)
    began = time.perf_counter()
    bot.step(game.new_initial_state())
    return simulations * rollouts / (time.perf_counter() - began)


if __name__ == "__main__":
    count = int(sys.argv[1])  # the evaluator can only be called through a search
    print(json.dumps({"playouts": rate(2, count // 2), "search": rate(count, 1)}))
