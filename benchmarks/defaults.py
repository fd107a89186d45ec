"""drl's general defaults against SB3's, for the same steps, on environments with no preset.

    python benchmarks/defaults.py [ppo dqn ...] [--seeds 3] [--dir outputs/defaults]

Taxi gives an action mask, which drl honours and SB3 does not.
"""

import argparse
import statistics
from pathlib import Path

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

TASKS = {
    "FrozenLake-v1": {"ppo": 40_000, "a2c": 40_000, "dqn": 40_000},
    "Taxi-v4": {"ppo": 40_000, "a2c": 40_000, "dqn": 40_000},
    "InvertedPendulum-v5": {"ppo": 20_000, "a2c": 20_000, "sac": 4_000, "td3": 4_000},
}


def described(scores):
    return f"{statistics.mean(scores):,.4g} ({min(scores):,.4g} to {max(scores):,.4g})"


def print_case(algo, env, steps, options):
    folder, seeds = options.dir / f"{algo}_{env}", range(options.seeds)
    settings = f"algo={algo}", f"env={env}", f"total_steps={steps}", f"seed=range({len(seeds)})"
    runs = sweep(
        folder, *settings, "eval.episodes=0", "eval.final_episodes=50", "eval.actions=greedy"
    )
    command = peer_command("sb3_defaults.py", algo, env, steps, *seeds)
    theirs = cached(options.dir / f"sb3_{folder.name}.json", lambda: last_json(output_of(command)))
    ours = [result_of(run)["eval_return"] for run in runs]
    print_row(env, algo, f"{steps:,}", described(ours), described(theirs))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("only", nargs="*", help="algorithms or environments")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--dir", type=Path, default=Path("outputs/defaults"))
    options = parser.parse_args()
    print_header("environment", "algo", "steps", "drl", "SB3")
    for env, cases in TASKS.items():
        for algo, steps in cases.items():
            if not options.only or {algo, env} & set(options.only):
                print_case(algo, env, steps, options)


if __name__ == "__main__":
    main()
