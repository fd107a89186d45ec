"""Environments with levels and splits, and callbacks that drive them."""

import random
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


def named(name):
    return f"{__file__}:{name}"


class Levels(gymnasium.Env):
    """Five steps that pay the level, plus the action. Only the actions decide on success."""

    def __init__(self, split="train", bonus=0.0):
        self.observation_space = spaces.Box(-100, 100, (3,))
        self.action_space = spaces.Discrete(2)
        self.level, self.split, self.bonus = 0, split, bonus

    def harder(self, by=1):
        self.level += by
        return self.level

    def fail(self):
        raise ValueError("no such level")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = self.ones = 0
        return self._observe(), {}

    def step(self, action):
        self.age, self.ones = self.age + 1, self.ones + int(action)
        info = {"is_success": self.ones >= 3, "ones": self.ones, "level": self.level}
        info |= {"tested": self.split == "test", "=1+1": 2}
        reward = float(self.level + action + self.bonus)
        return self._observe(), reward, self.age == 5, False, info

    def _observe(self):
        return np.array([self.level, self.age, self.np_random.random()], np.float32)


class Unsaveable(Levels):
    def __init__(self):
        super().__init__()
        self.stream = (each for each in range(3))


class Unrepeatable(Levels):
    """Its snapshot goes in, but the replay then observes other numbers."""

    def step(self, action):
        obs, *rest = super().step(action)
        obs[2] += Path("drift").exists()
        return obs, *rest


class SplitInTheClass(Levels):
    loaded: ClassVar = [None]

    def __init__(self, split="train"):
        super().__init__()
        self.loaded[0] = split

    def step(self, action):
        self.split = self.loaded[0]
        return super().step(action)


class Harder:
    """It raises the level by steps that do not commute with a restart, and draws numbers."""

    def __init__(self, by=1):
        self.by, self.seen = by, []

    def on_start(self, run):
        self.raised = 0
        self.first_levels = run.call_envs("harder", 2)

    def on_log(self, run, metrics):
        run.log(draw=random.random() + np.random.random(), first=sum(self.first_levels))

    def on_eval(self, run, metrics):
        self.seen.append(metrics["eval/return"])
        self.raised += 1
        run.log("level", run.call_envs("harder", by=self.by)[-1])
        if Path("broken").exists() and self.raised == 2:
            raise ValueError("a fault in the callback")
        run.log({"raised": self.raised, "seen": len(self.seen)})


class StopAt:
    def __init__(self, step):
        self.step = step

    def on_log(self, run):
        if run.step >= self.step:
            run.stop()

    def on_end(self, run, metrics):
        if Path("broken").exists():
            raise ValueError("a fault at the end")
