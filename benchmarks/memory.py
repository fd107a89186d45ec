"""The scores of recurrent policies: each final policy over 100 episodes.

    python benchmarks/memory.py [CartPole RepeatFirstEasy ...] [--dir outputs/memory]

It needs `pip install popgym minigrid`. Finished runs in --dir are kept. The recipes were tuned on
seeds from 100 up; these are seeds 0 to 4.
"""

import argparse
import statistics
from pathlib import Path

import numpy as np
from common import HERE, print_header, print_row, result_of, sweep

from drlcli.sweeps.statistics import interquartile_mean

EXAMPLES = HERE.parent / "examples"
POPGYM = """net.memory=gru algo.optimizer=muon algo.lr=[1e-2,0] algo.gamma=0.97
    algo.gae_lambda=0.7 algo.entropy_coef=0.02"""
FORGETFUL = f"algo._target_={HERE}/forgetful.py:Forgetful net.memory_steps=1"
CARTPOLE = f"""env={HERE}/partial_envs.py:cartpole total_steps=1e5 env.num_envs=8 net.memory=gru
    net.memory_size=32 net.memory_steps=16 net.normalize_obs=false algo.epochs=8 algo.minibatches=4
    algo.gae_lambda=0.95 algo.entropy_coef=0.01"""
PENDULUM = f"env={HERE}/partial_envs.py:pendulum net.memory=gru"
MINIGRID = f"""env=minigrid:MiniGrid-MemoryS7-v0 env.drop=[mission] net.memory=gru
    net.module={EXAMPLES}/grid_net.py:GridNet algo.optimizer=muon algo.entropy_coef=0.02"""


def popgym(name, steps):
    return f"env=popgym:popgym-{name}-v0 {POPGYM} total_steps={steps}"


# For each task: its settings, and the target.
TASKS = {
    "CartPole": (CARTPOLE, 500),
    "Pendulum-sac": (f"{PENDULUM} algo=sac total_steps=5e4", -218),
    "RepeatFirstEasy": (popgym("RepeatFirstEasy", 5e5), 0.95),
    "RepeatPreviousEasy": (popgym("RepeatPreviousEasy", 5e5), 0.95),
    "RepeatPreviousEasy-forgetful": (f"{popgym('RepeatPreviousEasy', 5e5)} {FORGETFUL}", None),
    "PositionOnlyCartPoleHard": (popgym("PositionOnlyCartPoleHard", 5e5), 0.95),
    "CountRecallEasy": (popgym("CountRecallEasy", 1.5e6), 0.4),
    "MineSweeperEasy": (popgym("MineSweeperEasy", 6e5), 0.5),
    "MiniGrid": (f"{MINIGRID} total_steps=4e5", 0.85),
    **{
        f"Cue-{algo}-{cell}": (f"algo={algo} env={EXAMPLES}/cue.py:Cue net.memory={cell}", 0.95)
        for algo in ("ppo", "dqn")
        for cell in ("gru", "lstm")
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", choices=TASKS)
    parser.add_argument("--dir", type=Path, default=Path("outputs/memory"))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print_header("task", "steps", "score", "range", "target", "seconds")
    for task in options.tasks or TASKS:
        words, target = TASKS[task]
        scoring = f"seed=range({options.seeds})", "eval.episodes=0", "eval.final_episodes=100"
        results = [*map(result_of, sweep(options.dir / task, *words.split(), *scoring))]
        scores = np.array([result["eval_return"] for result in results])
        print_row(
            task,
            f"{results[0]['steps']:,}",
            f"{interquartile_mean(scores):.3f}",
            f"{scores.min():.3f} to {scores.max():.3f}",
            "" if target is None else target,
            f"{statistics.median(result['wall_seconds'] for result in results):.0f}",
        )


if __name__ == "__main__":
    main()
