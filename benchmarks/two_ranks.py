"""PPO's steps/s on HalfCheetah: one process on one thread, and two ranks on loopback.

python benchmarks/two_ranks.py

Two runs that share nothing, each with half of the work, show the most that the machine allows.
"""

import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import DRL, output_of, print_header, print_row, result_of

from drlcli.base.ranks import ON_ONE_MACHINE

SETTINGS = """train algo=ppo env=HalfCheetah preset=none total_steps=245760 env.num_envs=16
    algo.rollout_steps=256 algo.epochs=4 algo.minibatches=4 env.workers=0 threads=1 compile=true
    eval.episodes=0 eval.final_episodes=0"""
HALF = "env.num_envs=8", "total_steps=122880"
VARIABLE, _, *OPTIONS = ON_ONE_MACHINE.split()
TORCHRUN = ["env", VARIABLE, sys.executable, "-m", "torch.distributed.run", *OPTIONS]
TURNS = 9


def steps_per_second(command, *more):
    with tempfile.TemporaryDirectory() as folder:
        output_of([*command, *SETTINGS.split(), *more, f"hydra.run.dir={folder}"])
        return result_of(Path(folder))["steps_per_second"]


def turn():
    rates = {
        "one process": steps_per_second(DRL),
        "two ranks": steps_per_second([*TORCHRUN, "--nproc-per-node", "2", "-m", "drlcli"]),
    }
    with ThreadPoolExecutor(2) as pool:
        halves = pool.map(lambda _: steps_per_second(DRL, *HALF), range(2))
    return rates | {"two runs apart": 2 * min(halves)}


def main():
    _, *turns = (turn() for _ in range(1 + TURNS))  # the first may compile
    print_header("", "steps/s", "ratio", "range")
    alone = [rates["one process"] for rates in turns]
    for name in turns[0]:
        own = [rates[name] for rates in turns]
        ratios = sorted(a / b for a, b in zip(own, alone, strict=True))
        usual = f"{statistics.median(own):,.0f}", f"{statistics.median(ratios):.2f}"
        print_row(name, *usual, f"{ratios[0]:.2f}–{ratios[-1]:.2f}")


if __name__ == "__main__":
    main()
