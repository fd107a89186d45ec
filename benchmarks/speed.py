"""Whole-process wall time of drl and its peers, taking turns on the same cores.

    python benchmarks/speed.py [W0 W1 ...] [--repeats 3] [--peers sb3 rejax]

drl logs, evaluates and saves as by default. Tools that compile run once more, first, with an empty
cache: that is the cold time. Run it on a quiet machine.
"""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path

import numpy as np
from common import DRL, last_json, peer_command, print_header, print_row, result_of, timed

from drlcli.runs.events import read_curves

_W1 = """algo=ppo env=CartPole preset=none env.num_envs=4 algo.rollout_steps=128 algo.epochs=4
    algo.minibatches=4 algo.lr=2.5e-4 algo.entropy_coef=0.01 algo.gae_lambda=0.95
    net.hidden=[64,64]"""
_W3 = """algo=sac env=Pendulum preset=none total_steps=10000 algo.learning_starts=100 algo.lr=1e-3
    algo.batch_size=256 algo.train_every=1 net.hidden=[256,256]"""
WORKLOADS = {
    "W0": ("algo=ppo env=CartPole", ["sb3", "rejax"]),
    "W1": (f"{_W1} total_steps=499712", ["sb3", "rejax", "torchrl"]),
    "W2": (
        """algo=dqn env=CartPole preset=none total_steps=500000 env.num_envs=10 algo.train_every=10
        algo.batch_size=128 algo.buffer_size=10000 algo.learning_starts=10000 algo.lr=2.5e-4
        algo.target_every=500 algo.explore_fraction=0.5 algo.double=false algo.dueling=false
        algo.n_step=1 net.hidden=[64,64] net.normalize_obs=false""",
        ["sb3", "rejax"],
    ),
    "W3": (_W3, ["sb3", "sbx", "rejax", "torchrl"]),
    "W3-fp32": (f"{_W3} precision=fp32", []),
    "W4": (
        """algo=ppo env=HalfCheetah preset=none total_steps=102400 env.num_envs=1 algo.lr=3e-4
        algo.rollout_steps=2048 algo.epochs=10 algo.minibatches=32 algo.gae_lambda=0.95
        net.hidden=[64,64]""",
        ["sb3", "torchrl"],
    ),
    "W5": (f"{_W1} total_steps=102400 -m seed=range(32)", ["rejax"]),
    "Pong": (
        """algo=ppo env=ALE/Pong-v5 total_steps=20480 env.num_envs=8 algo.rollout_steps=128
        algo.epochs=4 algo.minibatches=4 algo.lr=2.5e-4 eval.episodes=0
        eval.final_episodes=0""",
        ["sb3"],
    ),
}


def training_return(run):
    """Over the last 100 episodes, as nearly as the curves tell. The peers report the same."""
    curves = read_curves(run)
    steps, returns = np.array([(point.step, point.value) for point in curves["train/return"]]).T
    lengths = [point.value for point in curves["train/episode_length"]]
    episodes = np.diff(steps, prepend=0) / lengths
    later = episodes.sum() - episodes.cumsum()
    return np.average(returns, weights=np.clip(100 - later, 0, episodes))


def measure(tool, workload, cache):
    if tool != "drl":
        figures, output = timed(peer_command("workloads.py", tool, workload), cache)
        return figures | last_json(output)
    with tempfile.TemporaryDirectory() as folder:
        where = f"hydra.run.dir={folder}/run", f"hydra.sweep.dir={folder}/sweep", "device=cpu"
        figures, _ = timed([*DRL, "train", *WORKLOADS[workload][0].split(), *where], cache)
        runs = [path.parent for path in Path(folder).rglob("result.json")]
        results = [result_of(run) for run in runs]
        figures["training"] = statistics.mean(map(training_return, runs))
    figures["steps_per_second"] = statistics.median(each["steps_per_second"] for each in results)
    if results[0]["eval_return"] is not None:
        figures["final"] = statistics.mean(each["eval_return"] for each in results)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", nargs="*", default=["sb3", "sbx", "rejax", "torchrl"])
    options = parser.parse_args()
    times, returns = ("warm s", "range", "cold s", "× drl"), ("training", "final")
    print_header("work", "tool", *times, "steps/s", "MB", *returns)
    for workload in options.workloads:
        tools = ["drl", *(peer for peer in WORKLOADS[workload][1] if peer in options.peers)]
        with tempfile.TemporaryDirectory() as folder:
            cache = Path(folder)
            cold = {
                tool: measure(tool, workload, cache) for tool in tools if tool in ("drl", "rejax")
            }
            warm = {tool: [] for tool in tools}
            for turn, tool in itertools.product(range(options.repeats), tools):
                if not (turn and tool == "torchrl"):  # far behind, and minutes a run
                    warm[tool].append(measure(tool, workload, cache))
        ours = statistics.median(run["seconds"] for run in warm["drl"])
        for tool, runs in warm.items():
            median = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            seconds = sorted(run["seconds"] for run in runs)
            print_row(
                workload,
                tool,
                f"{median['seconds']:.1f}",
                f"{seconds[0]:.1f}–{seconds[-1]:.1f}" if len(runs) > 1 else "one run",
                f"{cold[tool]['seconds']:.1f}" if tool in cold else "",
                f"{median['seconds'] / ours:.2f}",
                f"{median['steps_per_second']:,.0f}",
                f"{median['memory']:.0f}",
                *(f"{median[kind]:.0f}" if kind in median else "" for kind in returns),
            )


if __name__ == "__main__":
    main()
