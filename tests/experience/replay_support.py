"""A buffer that is fed random episodes, with a log of what happened."""

import numpy as np
from gymnasium.spaces import Box

from drlcli.envs.batch import Spaces
from drlcli.experience.buffer import ReplayBuffer
from drlcli.experience.steps import WAITED, Steps

GAMMA = 0.5
RECORD = np.dtype([("twice", np.float32)])


def empty_buffer(envs, length, frames=1):
    spaces = Spaces.of(Box(0, 9, (1,)), Box(0, 9, (1,)), (), frames, masked=False)
    return ReplayBuffer(spaces, envs, envs * length, RECORD)


def play(buffer, sampler, rng, envs, frames, rounds, waiting=0.0):
    """Feeds random episodes in. Each step's action is its index in the list that is returned."""
    fresh = iter(range(1, 10**6))
    stacks, ages = [[next(fresh)] * frames for _ in range(envs)], [0] * envs
    log, previous = [], [None] * envs
    for turn in range(rounds):
        row = []
        for env in range(envs):
            ending, following = rng.choice(3, p=[0.7, 0.15, 0.15]), [*stacks[env][1:], next(fresh)]
            step = {"obs": stacks[env], "action": [len(log)], "reward": float(rng.integers(9))}
            step |= {"next_obs": following, "terminated": ending == 1, "truncated": ending == 2}
            step |= {"age": ages[env], "extras": (2 * len(log),)}
            row.append(step)
            if turn and rng.random() < waiting:
                step["age"] = WAITED
                continue
            if ages[env]:
                previous[env]["then"] = step
            log.append(step)
            previous[env] = step
            stacks[env] = [next(fresh)] * frames if ending else following
            ages[env] = 0 if ending else ages[env] + 1
        kinds = np.float32, np.float32, float, np.float32, bool, bool, np.int64, RECORD
        columns = (
            np.array([[step[name] for step in row]], kind)
            for name, kind in zip(Steps._fields, kinds, strict=True)
        )
        sampler.on_add(buffer.add(Steps(*columns)))
    return log
