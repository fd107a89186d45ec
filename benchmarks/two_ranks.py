"""PPO's steps/s on HalfCheetah: one process on one thread, and two ranks on loopback.

python benchmarks/two_ranks.py
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from common import DRL, output_of, print_header, print_row, result_of

SETTINGS = """train algo=ppo env=HalfCheetah preset=none total_steps=245760 env.num_envs=16
    algo.rollout_steps=256 algo.epochs=4 algo.minibatches=4 env.workers=0 threads=1 compile=true
    eval.episodes=0 eval.final_episodes=0"""
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
COMMANDS = {"one process": DRL, "two ranks": [*TORCHRUN, "--nproc-per-node", "2", "-m", "drlcli"]}


def steps_per_second(command):
    with tempfile.TemporaryDirectory() as folder:
        output_of([*command, *SETTINGS.split(), f"hydra.run.dir={folder}"])
        return result_of(Path(folder))["steps_per_second"]


def main():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    _, *turns = ([steps_per_second(each) for each in COMMANDS.values()] for _ in range(4))
    medians = [statistics.median(column) for column in zip(*turns, strict=True)]
    print_header("", "steps/s", "ratio")
    for name, median in zip(COMMANDS, medians, strict=True):
        print_row(name, f"{median:,.0f}", f"{median / medians[0]:.2f}")


if __name__ == "__main__":
    main()
