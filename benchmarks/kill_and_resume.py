"""Kill runs with SIGKILL at random moments, resume them, and compare each with an unbroken run.

    python benchmarks/kill_and_resume.py [--kills 100] [--seed 0] [--only Pong ...]

Needs the box2d, mujoco and atari extras. Exits with 1 if anything was lost or differs.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from common import DRL

from drlcli.runs import archive
from drlcli.runs.events import read_curves
from drlcli.runs.folder import BEST_POLICY, CONFIG, POLICY, RESULT, flattened, read_result

COMMON = "preset=none compile=false device=cpu threads=1 env.workers=0 net.hidden=[32]"
COMMON += " eval.episodes=1 eval.final_episodes=2"
OFF_POLICY = "algo.learning_starts=200 algo.batch_size=16 algo.buffer_size=500"
WORKLOADS = {  # the settings, the steps of a run, and the steps between its checkpoints
    "CartPole": ("algo=ppo_kl env=CartPole algo.rollout_steps=32 algo.epochs=2", 40_960, 512),
    "CartPole, LSTM": (
        "algo=ppo env=CartPole net.memory=lstm net.memory_size=16 compile=true",
        81_920,
        1024,
    ),
    "LunarLander": (
        f"algo=dqn env=LunarLander algo.prioritized=true algo.train_every=4 {OFF_POLICY}",
        8_000,
        100,
    ),
    "HalfCheetah": (
        f"algo=sac env=HalfCheetah env.max_episode_steps=300 algo.train_every=8 {OFF_POLICY}",
        5_000,
        64,
    ),
    "Pong": (
        f"algo=dqn env=Pong env.max_episode_steps=100 algo.train_every=32 {OFF_POLICY}"
        " eval.every_steps=400",
        800,
        32,
    ),
    "a user's own": ("algo=a2c algo.rollout_steps=16 env.num_envs=2", 20_000, 256),
}
LONGEST_LIFE = 0.3
"""Seconds of training before a kill."""


class Drifting(gymnasium.Env):
    """Its goal moves on from episode to episode, and its noise is from the global generators."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(2)
    episodes = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.episodes += 1
        self.state = np.float32([self.np_random.normal(), np.sin(self.episodes / 10)])
        return self.state, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.state[0] += 0.2 * action - 0.1 + np.random.normal(0, 0.05)
        return self.state, -abs(self.state[0] - self.state[1]), random.random() < 0.05, False, {}


def drl(*arguments: object) -> subprocess.Popen[str]:
    command = [*DRL, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def saving(run: Path) -> set[tuple[Path, int]]:
    """The saves that are under way or were cut short, each with when it was last written to."""
    try:
        return {(path, path.stat().st_mtime_ns) for path in run.rglob("*.partial")}
    except FileNotFoundError:
        return set()


def saved_steps(run: Path) -> int:
    """Raises if the newest checkpoint is damaged."""
    paths = sorted(run.glob("checkpoints/*.safetensors"))
    return archive.load(paths[-1])["steps"] if paths else 0


def attempt(run: Path, arguments: list[str], rng: random.Random | None, tally: Counter) -> None:
    """Start or resume `run`, and kill it if there is an `rng` to choose the moment."""
    begun, steps, leftovers = (run / CONFIG).exists(), saved_steps(run), saving(run)
    process = drl("resume", run) if begun else drl("train", *arguments, f"hydra.run.dir={run}")
    assert process.stderr
    said = ""
    if rng:
        # Most of a short life is imports, in which nothing is written.
        last_words = "Resuming" if steps and rng.random() < 0.2 else " -> "
        while last_words not in said and (line := process.stderr.readline()):
            said += line
        time.sleep(rng.uniform(0, LONGEST_LIFE if last_words == " -> " else 0.01))
        if last_words == " -> " and rng.random() < 0.4:
            while not saving(run) - leftovers and process.poll() is None:
                time.sleep(0.0005)
        process.kill()
    said += process.communicate()[1]
    if process.returncode > 0:
        sys.exit(said)
    if process.returncode:
        tally["kills"] += 1
        tally["during a save"] += bool(saving(run) - leftovers)
    tally["lost"] += saved_steps(run) < steps or "cannot be restored" in said or "damaged" in said


def outcome(run: Path) -> dict[str, Any]:
    """All that a run leaves, but for what depends on the clock."""
    files = {"policy": run / POLICY, "best": run / BEST_POLICY}
    saved = {name: archive.load(path) for name, path in files.items()}
    saved["state"] = archive.load(max(run.glob("checkpoints/*.safetensors")))["driver"]
    found = {
        key: value.tobytes() if isinstance(value, np.ndarray) else value
        for key, value in flattened(saved).items()
    }
    found |= {tag: [point[:2] for point in curve] for tag, curve in read_curves(run).items()}
    found |= json.loads((run / RESULT).read_text())
    # A resume moves the environments' anchors, which changes no result.
    return {k: v for k, v in found.items() if "second" not in k and ".envs.copies." not in k}


def measure(name: str, kills: int, rng: random.Random, root: Path) -> Counter:
    words, total, every = WORKLOADS[name]
    arguments = f"{COMMON} {words} total_steps={total}".split()
    arguments += [] if "env=" in words else [f"env={__file__}:Drifting"]
    tally: Counter = Counter()
    attempt(root / "unbroken", arguments, None, tally)
    expected = outcome(root / "unbroken")
    while tally["kills"] < kills:
        run = root / str(tally["runs"])
        while read_result(run)["status"] != "finished":
            killer = rng if tally["kills"] < kills else None
            attempt(run, [*arguments, f"checkpoint.every_steps={every}"], killer, tally)
        tally["runs"] += 1
        tally["identical"] += outcome(run) == expected
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    given = parser.parse_args()
    rng, faults = random.Random(given.seed), 0
    columns = ("kills", "during a save", "lost", "runs", "identical")
    print("| environment |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for name in given.only:
        with tempfile.TemporaryDirectory() as root:
            tally = measure(name, -(-given.kills // len(WORKLOADS)), rng, Path(root))
        print(f"| {name} |", " | ".join(str(tally[each]) for each in columns), "|", flush=True)
        faults += tally["lost"] + tally["runs"] - tally["identical"]
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
