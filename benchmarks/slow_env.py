"""Steps a second on one core and on two, in an environment that burns 1 ms a step.

    python benchmarks/slow_env.py [--steps 40000] [--repeats 3]

Each run is `drl train` with PPO's defaults and env.workers=auto, held to its cores by taskset.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import DRL, result_of
from gymnasium.envs.classic_control import CartPoleEnv

BURN_SECONDS = 1e-3


class SlowCartPole(CartPoleEnv):
    def step(self, action: Any) -> Any:
        # Processor time, so that two copies on one core cannot burn the same millisecond.
        until = time.thread_time() + BURN_SECONDS
        while time.thread_time() < until:
            pass
        return super().step(action)


def train(cores: list[int], steps: int) -> tuple[float, float]:
    """The run's own steps a second, and the same over the whole command, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["taskset", "-c", ",".join(map(str, cores)), *DRL]
        command += ["train", "algo=ppo", f"env={__file__}:SlowCartPole", f"total_steps={steps}"]
        command += ["eval.episodes=0", "eval.final_episodes=0", f"hydra.run.dir={folder}"]
        began = time.perf_counter()
        ran = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if ran.returncode:
            sys.exit(ran.stderr)
        result = result_of(Path(folder))
    return result["steps_per_second"], result["steps"] / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("This benchmark needs two cores.")
    train(cores[:1], 1)  # compiles the kernels, if they are not in the cache

    rates: dict[int, list[tuple[float, float]]] = {1: [], 2: []}
    for _ in range(options.repeats):
        for count, found in rates.items():
            found.append(train(cores[:count], options.steps))
    print(f"Steps a second, median of {options.repeats} runs of {options.steps:,} steps")
    for column, name in enumerate(("training", "whole command")):
        one, two = (statistics.median(run[column] for run in rates[count]) for count in rates)
        print(f"{name:14} one core {one:6,.0f}   two cores {two:6,.0f}   {two / one:.2f} times")


if __name__ == "__main__":
    main()
