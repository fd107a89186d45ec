"""`policy.act` beside SB3's `predict`, on networks of SB3's default sizes, with one thread each.

The two take turns, and each figure is the least of many short timings.
"""

import functools
import subprocess
import tempfile
import time
import timeit

import numpy as np
import torch
from common import peer_command, print_header, print_row

import drlcli

CASES = [
    ("ppo", "CartPole-v1", "[64,64]", "tanh", True),
    ("ppo", "CartPole-v1", "[64,64]", "tanh", False),
    ("dqn", "CartPole-v1", "[64,64]", "relu", True),
    ("ppo", "Pendulum-v1", "[64,64]", "tanh", True),
    ("sac", "Pendulum-v1", "[256,256]", "relu", True),
    ("td3", "Pendulum-v1", "[400,300]", "relu", True),
]
ROWS = [1, 8, 65, 256, 4096]
TURNS = 5


def policy_of(algo, env, hidden, activation):
    with tempfile.TemporaryDirectory() as folder:
        words = f"algo={algo} env={env} net.hidden={hidden} net.activation={activation} preset=none"
        words += " algo.dueling=false" * (algo == "dqn")  # SB3's has no second stream
        brief = f"total_steps=1 compile=false eval.final_episodes=0 hydra.run.dir={folder}"
        return drlcli.train(*words.split(), *brief.split()).policy


def main():
    policies = [policy_of(*case[:4]) for case in CASES]
    torch.set_num_threads(1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    print_header("µs, drl / SB3", "first call, ms", *(f"{rows:,} rows" for rows in ROWS))
    with subprocess.Popen(peer_command("sb3_predict.py"), **pipes) as peer:
        for (algo, env, hidden, _, greedy), policy in zip(CASES, policies, strict=True):
            cells = []
            for rows in ROWS:
                obs = np.random.default_rng(0).normal(size=(rows, *policy.observation_space.shape))
                obs = obs.astype(np.float32)[0 if rows == 1 else ...]
                act = functools.partial(policy.act, obs, deterministic=greedy)
                began = time.perf_counter()
                act()
                cells += [f"{1e3 * (time.perf_counter() - began):.0f}"] * (rows == 1)
                ours, theirs = [], []
                for _ in range(TURNS):
                    ours.append(min(timeit.repeat(act, number=5, repeat=10)) / 5)
                    print(algo, env, rows, greedy, file=peer.stdin, flush=True)
                    theirs.append(float(peer.stdout.readline()))
                cells.append(f"{1e6 * min(ours):,.0f} / {1e6 * min(theirs):,.0f}")
            print_row(f"{algo} {hidden}, {env}, {'greedy' if greedy else 'sampled'}", *cells)


if __name__ == "__main__":
    main()
