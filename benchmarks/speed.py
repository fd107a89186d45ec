"""Whole-process wall time of drl and its peers, taking turns on the same cores.

    python benchmarks/speed.py [W0 W1 ...] [--repeats 3] [--peers sb3 rejax]

drl logs, evaluates and saves as by default. Tools that compile run once more, first, with an empty
cache: that is the cold time. Run it on a quiet machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DRL, last_json, peer_command, print_header, print_row, result_of

_W1 = """algo=ppo env=CartPole preset=none env.num_envs=4 algo.rollout_steps=128 algo.epochs=4
    algo.minibatches=4 algo.lr=2.5e-4 algo.entropy_coef=0.01 algo.gae_lambda=0.95
    net.hidden=[64,64]"""
_W3 = """algo=sac env=Pendulum preset=none total_steps=10000 algo.learning_starts=100 algo.lr=1e-3
    algo.batch_size=256 algo.train_every=1 net.hidden=[256,256]"""
WORKLOADS = {
    "W0": ("algo=ppo env=CartPole", ["sb3", "rejax"]),
    "W1": (f"{_W1} total_steps=499712", ["sb3", "rejax"]),
    "W2": (
        """algo=dqn env=CartPole preset=none total_steps=500000 env.num_envs=10 algo.train_every=10
        algo.batch_size=128 algo.buffer_size=10000 algo.learning_starts=10000 algo.lr=2.5e-4
        algo.target_every=500 algo.explore_fraction=0.5 algo.double=false algo.dueling=false
        algo.n_step=1 net.hidden=[64,64] net.normalize_obs=false""",
        ["sb3", "rejax"],
    ),
    "W3": (_W3, ["sb3", "sbx", "rejax"]),
    "W3-fp32": (f"{_W3} precision=fp32", []),
    "W4": (
        """algo=ppo env=HalfCheetah preset=none total_steps=102400 env.num_envs=1 algo.lr=3e-4
        algo.rollout_steps=2048 algo.epochs=10 algo.minibatches=32 algo.gae_lambda=0.95
        net.hidden=[64,64]""",
        ["sb3"],
    ),
    "W5": (f"{_W1} total_steps=102400 -m seed=range(32)", ["rejax"]),
    "Pong": (
        """algo=ppo env=ALE/Pong-v5 total_steps=12288 env.num_envs=8 algo.rollout_steps=128
        algo.epochs=4 algo.minibatches=4 algo.lr=2.5e-4 compile=true eval.episodes=0
        eval.final_episodes=0""",
        ["sb3"],
    ),
}


def timed(command, cache):
    """Seconds, the peak memory of the largest process in MB, and the output."""
    caches = ("DRL_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
    env = os.environ | {name: str(cache / name) for name in caches}
    env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    # Some machines hold OpenBLAS to an old kernel, which would slow the peers.
    env = {name: value for name, value in env.items() if not name.startswith("OPENBLAS_")}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, env=env, cwd=cache)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        out.seek(0), errors.seek(0)
        if status:
            sys.exit(errors.read())
        return {"seconds": seconds, "memory": usage.ru_maxrss / 1024}, out.read()


def measure(tool, workload, cache):
    if tool != "drl":
        figures, output = timed(peer_command("workloads.py", tool, workload), cache)
        return figures | last_json(output)
    with tempfile.TemporaryDirectory() as folder:
        where = f"hydra.run.dir={folder}/run", f"hydra.sweep.dir={folder}/sweep", "device=cpu"
        figures, _ = timed([*DRL, "train", *WORKLOADS[workload][0].split(), *where], cache)
        results = [result_of(path.parent) for path in Path(folder).rglob("result.json")]
    scores = [result["eval_return"] for result in results if result["eval_return"] is not None]
    return figures | {
        "steps_per_second": statistics.median(result["steps_per_second"] for result in results),
        "return": statistics.mean(scores) if scores else float("nan"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", nargs="*", default=["sb3", "sbx", "rejax"])
    options = parser.parse_args()
    print_header("work", "tool", "warm s", "range", "cold s", "× drl", "steps/s", "MB", "return")
    for workload in options.workloads:
        tools = ["drl", *(peer for peer in WORKLOADS[workload][1] if peer in options.peers)]
        with tempfile.TemporaryDirectory() as folder:
            cache = Path(folder)
            cold = {
                tool: measure(tool, workload, cache) for tool in tools if tool in ("drl", "rejax")
            }
            turns = [
                [measure(tool, workload, cache) for tool in tools] for _ in range(options.repeats)
            ]
        ours = statistics.median(turn[0]["seconds"] for turn in turns)
        for tool, runs in zip(tools, zip(*turns, strict=True), strict=True):
            median = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            seconds = sorted(run["seconds"] for run in runs)
            print_row(
                workload,
                tool,
                f"{median['seconds']:.1f}",
                f"{seconds[0]:.1f}–{seconds[-1]:.1f}",
                f"{cold[tool]['seconds']:.1f}" if tool in cold else "",
                f"{median['seconds'] / ours:.2f}",
                f"{median['steps_per_second']:,.0f}",
                f"{median['memory']:.0f}",
                f"{median['return']:.0f}",
            )


if __name__ == "__main__":
    main()
