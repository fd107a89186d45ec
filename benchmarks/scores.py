"""The score table: each preset's final greedy policy, on Gymnasium's own environment.

    python benchmarks/scores.py [ppo dqn:Acrobot ...] [--dir outputs/scores] [--no-sb3]

Finished runs in --dir are kept, so it can be stopped and started again. Presets were tuned on seeds
from 100 up; these are seeds from 0.
"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import (
    cached,
    last_json,
    output_of,
    peer_command,
    print_header,
    print_row,
    result_of,
    sweep,
)

from drlcli import evaluate
from drlcli.base.processes import usable_cores
from drlcli.config.catalogue import summary
from drlcli.sweeps.statistics import interquartile_mean

OTHERS = ("reinforce", "actor_critic", "a3c", "ppo_kl")
# For each algorithm: the target, and RL Zoo's published score.
TABLE = {
    "CartPole": {"ppo": (500, 500), "dqn": (500, 500), "a2c": (500, 500)}
    | dict.fromkeys(OTHERS, (490, None)),
    "Acrobot": {"ppo": (-74, -74), "dqn": (-77, -77), "a2c": (-83, -83)}
    | dict.fromkeys(OTHERS, (-95, None)),
    "MountainCar": {"ppo": (-105, -110), "dqn": (-103, -101), "a2c": (-111, -111)},
    "MountainCarContinuous": {"ppo": (92, 88), "a2c": (91, 91), "sac": (94, 95), "td3": (93, 93)},
    "Pendulum": {
        "ppo": (-160, -172),
        "a2c": (-165, -163),
        "sac": (-155, -157),
        "td3": (-155, -152),
    },
    "LunarLander": {"ppo": (270, 242), "dqn": (240, 154), "a2c": (200, 156)},
    "HalfCheetah": {"ppo": (5800, 5819), "sac": (10_000, 9535), "td3": (9600, 9656)},
    "Hopper": {"ppo": (2700, 2410)},
    "Walker2d": {"ppo": (3600, 3479)},
}
MUJOCO = ("HalfCheetah", "Hopper", "Walker2d")


def score(run, episodes):
    return cached(run / "score.json", lambda: evaluate(run, episodes=episodes).mean)


def print_cell(algo, env, options, pool):
    target, zoo = TABLE[env][algo]
    seeds = 10 if env not in MUJOCO else 3 if algo == "ppo" else 1
    folder = options.dir / f"{algo}_{env}"
    quick = "eval.episodes=0", "eval.final_episodes=0"  # they are scored below
    runs = sweep(folder, f"algo={algo}", f"env={env}", f"seed=range({seeds})", *quick)
    scores = np.array(list(pool.map(score, runs, [300 if env == "Pendulum" else 100] * seeds)))
    middle, near = interquartile_mean(scores), (scores >= target - abs(target) / 10).sum()
    sb3 = ""
    if zoo is not None and options.sb3:
        cell = f"{algo}:{summary('env', env)}"
        timing = peer_command("zoo_time.py", cell)
        sb3 = f"{cached(folder / 'sb3.json', lambda: last_json(output_of(timing))[cell]):,.0f}"
    print_row(
        env,
        algo,
        f"{middle:,.1f}",
        f"{target:,}",
        "" if zoo is None else f"{zoo:,}",
        f"{near} of {seeds}",
        "yes" if middle >= target and near >= 0.9 * seeds else "**no**",
        f"{result_of(runs[0])['steps']:,}",
        f"{statistics.median(result_of(run)['wall_seconds'] for run in runs):,.1f}",
        sb3,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("only", nargs="*", help="algorithms, environments, or algo:env")
    parser.add_argument("--dir", type=Path, default=Path("outputs/scores"))
    parser.add_argument("--no-sb3", dest="sb3", action="store_false", help="do not time SB3")
    options = parser.parse_args()
    names = "environment", "algo", "score", "target", "RL Zoo", "within 10%", "met", "steps"
    print_header(*names, "seconds", "SB3 seconds")
    with ProcessPoolExecutor(usable_cores()) as pool:
        for env, cells in TABLE.items():
            for algo in cells:
                if not options.only or {algo, env, f"{algo}:{env}"} & set(options.only):
                    print_cell(algo, env, options, pool)


if __name__ == "__main__":
    main()
