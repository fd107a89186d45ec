"""Steps/s with threads=auto beside threads=1, on a quiet machine and with every core kept busy.

    python benchmarks/busy_machine.py [W3 pictures] [--repeats 3] [--loads busy] [key=value ...]

Run it on a quiet machine: it makes the load itself.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import gymnasium
import numpy as np
from common import DRL, output_of, print_header, print_row, result_of

SPIN = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): pass"
PICTURES = """algo=ppo preset=none total_steps=4096 env.num_envs=8 algo.rollout_steps=128
    algo.epochs=4 algo.minibatches=4 env.workers=0 eval.episodes=0 eval.final_episodes=0"""


class Noise(gymnasium.Env):
    """Pictures that cost next to nothing, so that the time is the network's."""

    observation_space = gymnasium.spaces.Box(0, 255, (84, 84, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.picture = 0, self.np_random.integers(256, size=(84, 84, 3), dtype=np.uint8)
        return self.picture, {}

    def step(self, action):
        self.age += 1
        return self.picture, float(action == 1), False, self.age == 100, {}


@contextmanager
def busy(cores):
    with ExitStack() as stack:
        for _ in range(cores):
            command = [sys.executable, "-c", SPIN, str(os.getpid())]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def measure(settings, threads):
    from drlcli.runs.folder import read_config

    with tempfile.TemporaryDirectory() as folder:
        output_of([*DRL, "train", *settings, f"threads={threads}", f"hydra.run.dir={folder}"])
        return result_of(Path(folder))["steps_per_second"], read_config(Path(folder))["threads"]


def main():
    from speed import WORKLOADS

    workloads = {
        "W3": WORKLOADS["W3"][0].split(),
        "pictures": [*PICTURES.split(), f"env={Path(__file__).absolute()}:Noise"],
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("words", nargs="*", help="workloads, and settings for all of them")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--loads", nargs="*", choices=["quiet", "busy"], default=["quiet", "busy"])
    options = parser.parse_intermixed_args()
    more = [word for word in options.words if "=" in word]
    print_header("work", "machine", "auto chose", "auto, steps/s", "one thread", "ratio")
    for name in [word for word in options.words if word not in more] or workloads:
        settings = [*workloads[name], *more]
        measure([*settings, "total_steps=1024"], 1)  # fills the caches
        for load in options.loads:
            with busy(os.process_cpu_count() if load == "busy" else 0):
                turns = [
                    [measure(settings, n) for n in ("auto", 1)] for _ in range(options.repeats)
                ]
            auto, one = (statistics.median(turn[i][0] for turn in turns) for i in range(2))
            chosen = ", ".join(str(turn[0][1]) for turn in turns)
            print_row(name, load, chosen, f"{auto:,.0f}", f"{one:,.0f}", f"{auto / one:.2f}")


if __name__ == "__main__":
    main()
