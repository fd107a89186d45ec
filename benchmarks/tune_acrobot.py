"""Whether `drl tune` gets PPO from poor settings to a good Acrobot policy, and how soon.

    python benchmarks/tune_acrobot.py [--seconds 200] [--steps 2e6] [--seeds 10]

The settings that it finds are trained on seeds that the search never saw. Each final policy then
plays 100 episodes of Gymnasium's own environment.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import gymnasium
import numpy as np
from common import DRL

import drlcli
from drlcli.sweeps.statistics import interquartile_mean

POOR = """
preset: none
algo: {lr: [1e-6, 0], gamma: 0.8, gae_lambda: 0.5, clip_eps: 0.02, entropy_coef: 0.2, epochs: 4}
env: {num_envs: 16}
"""


def drl(*arguments: str) -> None:
    subprocess.run([*DRL, *arguments], check=True)


def score(run: Path, episodes: int = 100) -> float:
    policy, total = drlcli.load(run), 0.0
    with gymnasium.make("Acrobot-v1") as env:
        for episode in range(episodes):
            observation, _ = env.reset(seed=episode)
            over = False
            while not over:
                observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
                total, over = total + float(reward), terminated or truncated
    return total / episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", default="200", help="no trial starts after this")
    parser.add_argument("--steps", default="2e6", help="of each run")
    parser.add_argument("--seeds", type=int, default=10, help="for the final score")
    parser.add_argument("settings", nargs="*", help="more words for drl tune")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("poor.yaml").write_text(POOR)
        began = time.perf_counter()
        drl(
            *("tune", "poor.yaml", "algo=ppo", "env=Acrobot", f"total_steps={given.steps}"),
            *("eval.final_episodes=200", "trials=1000", f"seconds={given.seconds}"),
            *("hydra.sweep.dir=search", *given.settings),
        )
        seconds = time.perf_counter() - began
        seeds = f"seed=range(1000,{1000 + given.seeds})"
        drl("train", "-m", "search/best.yaml", seeds, "hydra.sweep.dir=check")
        scores = np.sort([score(run.parent) for run in Path("check").glob("*/config.yaml")])
    print(f"\ndrl tune took {seconds:.0f} s. On new seeds: {scores.round(1).tolist()}")
    print(f"Interquartile mean: {interquartile_mean(scores):.1f}")


if __name__ == "__main__":
    main()
