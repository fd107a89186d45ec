"""What drl adds to each step of a trivial Python environment.

    python benchmarks/step_cost.py

The time of a whole PPO rollout, acting included, beside a plain loop over the same environment.
"""

import random
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from common import print_header, print_row

import drlcli

STEPS = 100_000


class Trivial(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(4, np.float32), {}

    def step(self, action):
        self.age += 1
        return np.zeros(4, np.float32), 1.0, self.age == 100, False, {}


class Drawing(Trivial):
    """It draws from the global generators, whose states then have to be read."""

    def step(self, action):
        self.noise = np.random.randn() + random.random()
        return super().step(action)


def plain(kind):
    env, began = kind(), time.perf_counter()
    env.reset(seed=0)
    for _ in range(STEPS):
        if env.step(0)[2]:
            env.reset()
    return (time.perf_counter() - began) / STEPS


def in_drl(kind, copies):
    words = f"""algo=ppo preset=none total_steps={STEPS} env.num_envs={copies} env.workers=0
        algo.rollout_steps={10_000 // copies} algo.epochs=1 algo.minibatches=1 net.hidden=[8]
        compile=false eval.episodes=0 eval.final_episodes=0"""
    with tempfile.TemporaryDirectory() as folder:
        run = drlcli.train(*words.split(), f"hydra.run.dir={Path(folder, 'run')}", env=kind)
        return 1 / run.result["steps_per_second"]


if __name__ == "__main__":
    print_header("environment", "plain loop, µs", "drl, 1 copy", "drl, 8 copies")
    for kind in (Trivial, Drawing):
        seconds = [plain(kind), *(min(in_drl(kind, n) for _ in range(3)) for n in (1, 8))]
        print_row(kind.__name__, *(f"{1e6 * each:.1f}" for each in seconds))
