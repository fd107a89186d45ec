"""Whole-process wall time of drl and its peers, taking turns on the same cores.

    python benchmarks/speed.py [W0 W1 ...] [--repeats 3] [--peers sb3 rejax] [--against PATH]

drl logs, evaluates and saves as by default. Run it on a quiet machine. Tools that compile are timed
in three states:

    warm       the same command has run before
    first      a shape never run before: all is compiled anew but drl's numba kernels
    installed  every cache is empty, as after installing. This is one run

This checkout runs with no C or C++ compiler on PATH. `--against` adds a drl that may use one.
On W7, "sb3" is sb3-contrib.
"""

import argparse
import os
import re
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import DRL, HERE, last_json, peer_command, print_header, print_row, result_of, timed

from drlcli.runs.events import read_curves

PEERS = "sb3", "sbx", "rejax", "torchrl"
_COMPILER = re.compile(r"(.*-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|icpx)(-[\d.]+)?")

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
    "W7": (
        f"""algo=ppo env={HERE}/partial_envs.py:cartpole preset=none total_steps=50000
        net.memory=lstm net.memory_size=64 net.memory_steps=32 net.share_encoder=false
        net.hidden=[64] net.activation=relu algo.rollout_steps=32 algo.epochs=20 algo.minibatches=1
        algo.gamma=0.98 algo.gae_lambda=0.8 algo.lr=[1e-3,0] algo.clip_eps=[0.2,0]""",
        ["sb3"],
    ),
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


class Peer:
    def __init__(self, name):
        self.name, self.compiles = name, name == "rejax"

    def measure(self, workload, cache):
        figures, output = timed(peer_command("workloads.py", self.name, workload), cache)
        return figures | last_json(output)


class Drl:
    def __init__(self, name, command, variables):
        self.name, self.command, self.variables = name, command, variables
        self.compiles = name == "drl"  # another release may take a minute, and is timed warm

    @classmethod
    def at(cls, path):
        """`path` is a checkout, to run on this Python, or the Python of an installed release."""
        if (path / "src" / "drlcli").is_dir():
            return cls(f"drl in {path.name}", DRL, {"PYTHONPATH": str(path / "src")})
        return cls(f"drl in {path.parents[1].name}", [path, *DRL[1:]], {"PYTHONPATH": ""})

    def measure(self, workload, cache):
        with tempfile.TemporaryDirectory() as folder:
            where = f"hydra.run.dir={folder}/run", f"hydra.sweep.dir={folder}/sweep", "device=cpu"
            command = [*self.command, "train", *WORKLOADS[workload][0].split(), *where]
            figures, _ = timed(command, cache, variables=self.variables)
            runs = [path.parent for path in Path(folder).rglob("result.json")]
            results = [result_of(run) for run in runs]
            figures["training"] = statistics.mean(map(training_return, runs))
        figures["steps_per_second"] = statistics.median(run["steps_per_second"] for run in results)
        if results[0]["eval_return"] is not None:
            figures["final"] = statistics.mean(run["eval_return"] for run in results)
        return figures


def link_all_but_compilers(folder):
    """Makes `folder` a PATH that has every other program."""
    for place in map(Path, os.get_exec_path()):
        for program in place.iterdir() if place.is_dir() else []:
            link = folder / program.name
            if not _COMPILER.fullmatch(program.name) and not link.is_symlink():
                link.symlink_to(program.absolute())


def forget_shapes(cache):
    for path in cache.iterdir():
        if path.name != "kernels":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def take_turns(tools, workload, repeats):
    """For each tool, its runs in each state."""
    runs = {tool: defaultdict(list) for tool in tools}
    with tempfile.TemporaryDirectory() as folder:
        caches = {tool: Path(tempfile.mkdtemp(dir=folder)) for tool in tools}
        for tool in tools:
            if isinstance(tool, Drl):
                runs[tool]["installed"].append(tool.measure(workload, caches[tool]))
        for turn in range(repeats):
            for tool in tools:
                if tool.compiles:
                    forget_shapes(caches[tool])
                    runs[tool]["first"].append(tool.measure(workload, caches[tool]))
            for tool in tools:
                if not (turn and tool.name == "torchrl"):  # far behind, and minutes a run
                    runs[tool]["warm"].append(tool.measure(workload, caches[tool]))
    return runs


def medians(runs):
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def time_cells(runs, ours):
    if not runs:
        return "", ""
    median, seconds = medians(runs)["seconds"], sorted(run["seconds"] for run in runs)
    spread = f"{seconds[0]:.1f}–{seconds[-1]:.1f}" if len(runs) > 1 else "one run"
    return f"{median:.1f} ({spread})", f"{median / medians(ours)['seconds']:.2f}"


def print_runs(workload, tool, runs, ours):
    warm = medians(runs["warm"])
    print_row(
        workload,
        tool.name,
        *time_cells(runs["warm"], ours["warm"]),
        *time_cells(runs["first"], ours["first"]),
        f"{medians(runs['installed'])['seconds']:.1f}" if runs["installed"] else "",
        f"{warm['steps_per_second']:,.0f}",
        f"{warm['memory']:.0f}",
        *(f"{warm[kind]:.0f}" if kind in warm else "" for kind in ("training", "final")),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--against",
        type=Path,
        action="append",
        default=[],
        help="another checkout of drl, or the Python of an environment that has a release of it",
    )
    options = parser.parse_args()
    times = "warm s", "× drl", "first s", "× drl", "installed s"
    print_header("work", "tool", *times, "steps/s", "MB", "training", "final")
    with tempfile.TemporaryDirectory() as programs:
        link_all_but_compilers(Path(programs))
        ours = Drl("drl", DRL, {"PATH": programs, "CC": "", "CXX": ""})
        others = [Drl.at(path.absolute()) for path in options.against]
        for workload in options.workloads or WORKLOADS:
            peers = [Peer(name) for name in WORKLOADS[workload][1] if name in options.peers]
            runs = take_turns([ours, *others, *peers], workload, options.repeats)
            for tool in runs:
                print_runs(workload, tool, runs[tool], runs[ours])


if __name__ == "__main__":
    main()
