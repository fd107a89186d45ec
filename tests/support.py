"""What most tests need: a small run, in this process or through the installed command."""

import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import drlcli
from drlcli.runs.events import read_curves
from drlcli.runs.policy import read_policy

ANY_ACTIONS = ["ppo", "ppo_kl", "a2c", "reinforce", "actor_critic"]
DISCRETE = [*ANY_ACTIONS, "dqn"]
CONTINUOUS = [*ANY_ACTIONS, "sac", "td3"]
ONE_PROCESS = [*ANY_ACTIONS, "dqn", "sac", "td3"]

_OFF_POLICY = ["algo.learning_starts=32", "algo.batch_size=16", "algo.buffer_size=1000"]
_SMALL = {
    "ppo": ["algo.rollout_steps=16", "algo.epochs=2", "algo.minibatches=2"],
    "ppo_kl": ["algo.rollout_steps=16", "algo.epochs=2", "algo.minibatches=2"],
    "dqn": _OFF_POLICY,
    "sac": [*_OFF_POLICY, "algo.train_every=4"],
    "td3": [*_OFF_POLICY, "algo.train_every=4"],
    "td7": [*_OFF_POLICY, "algo.train_every=4", "algo.copy_every=7"],
}

_OPTIONAL = {
    "Box2D": (r"LunarLander|BipedalWalker|CarRacing", "it is built with swig and a C++ compiler"),
    "ale_py": (r"(?i)ALE/|\bpong", "it has no build for Python 3.15"),
}


def lacking(*words):
    """Why these settings cannot run here, if they name a suite that `make test` may lack."""
    for module, (names, why) in _OPTIONAL.items():
        if re.search(names, " ".join(words)) and not find_spec(module):
            return f"{module} is not installed: {why}"
    return None


def needs(*words):
    if reason := lacking(*words):
        pytest.skip(reason)


def small(algo, *overrides):
    """The arguments of a run that takes a fraction of a second. Later ones win."""
    return [
        f"algo={algo}",
        "preset=none",
        "total_steps=256",
        "env.num_envs=2",
        "net.hidden=[16]",
        "compile=false",
        "device=cpu",
        "eval.episodes=0",
        "eval.final_episodes=2",
        "log.every_steps=64",
        *_SMALL.get(algo, []),
        *overrides,
    ]


def train(algo, *overrides, **objects):
    return drlcli.train(*small(algo, *overrides), **objects)


def drl(*arguments, **options):
    """Runs the command in a fresh process, which costs about two seconds."""
    command = [sys.executable, "-m", "drlcli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def weights(folder):
    return read_policy(folder)["model"]


def same_weights(one, other):
    one, other = weights(one), weights(other)
    return one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def curves(folder):
    """Each tag's (step, value) points, but for those that depend on the clock."""
    found = read_curves(folder)
    return {
        tag: [point[:2] for point in found[tag]] for tag in found if not tag.startswith("time/")
    }
