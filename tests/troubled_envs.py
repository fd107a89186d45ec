"""Environments that are hard to resume, and environments that go wrong."""

import enum
import os
import random
import signal
from collections import defaultdict, deque
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from torch import nn


def named(thing):
    """As it is typed after env= or net.module=."""
    return f"{__file__}:{thing.__name__}"


class Walk(gymnasium.Env):
    """Episodes of seven steps along a line."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = self.np_random.normal(), 0
        return self.observe(), {}

    def step(self, action):
        self.place += action - 0.5 + self.drift()
        self.age += 1
        return self.observe(), self.reward(), False, self.age == 7, {}

    def drift(self):
        return 0.0

    def observe(self):
        return np.float32([self.place, self.age])

    def reward(self):
        return -abs(self.place)


class Wind(enum.Enum):
    EAST, WEST = 0.1, -0.1


class Level:
    def __init__(self, slope):
        self.slope, self.plays = slope, 0


class Hoarding(Walk):
    """Its reward depends on a table that grows large."""

    def __init__(self):
        self.seen = {}

    def reward(self):
        self.seen |= dict.fromkeys(range(len(self.seen), len(self.seen) + 30))
        return len(self.seen) % 11


class Curriculum(Walk):
    """Carries state of every usual kind across episodes, and draws from the global generators."""

    def __init__(self):
        self.level, self.levels = None, [Level(slope) for slope in (0.0, 0.1, 0.2)]
        self.episodes, self.wind = 0, Wind.EAST
        self.visits, self.recent = defaultdict(int), deque(maxlen=3)
        self.totals = np.zeros(2)
        self.same_totals = self.totals
        self.own = random.Random(1), np.random.RandomState(2), np.random.default_rng(3)

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        self.level = self.levels[self.episodes % 3]
        self.level.plays += 1
        self.wind = Wind.WEST if self.wind is Wind.EAST else Wind.EAST
        return super().reset(seed=seed)

    def drift(self):
        self.visits[round(self.place), self.age] += 1
        self.recent.append(self.place)
        self.totals += 1e-4
        draws = [each.random() for each in (random, np.random, *self.own)]
        return self.level.slope + self.wind.value + 0.1 * (sum(draws) + np.random.normal() - 2.5)

    def reward(self):
        carried = len(self.visits) + self.level.plays + sum(self.recent) + self.same_totals[0]
        return super().reward() + 1e-2 * carried


class Outside(Walk):
    """Like a robot or a remote service, it never does the same thing twice."""

    def drift(self):
        return random.SystemRandom().random() - 0.5

    def reward(self):
        return 1.0


class Failing(Walk):
    """Goes wrong at its `at`-th step, for as long as the file `trouble` says how."""

    def __init__(self, at):
        self.at, self.steps, self.trouble = at, 0, Path("trouble")

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        how = self.trouble.read_text() if self.steps == self.at and self.trouble.exists() else ""
        if how == "exception":
            raise ZeroDivisionError("the motor stalled")
        if how == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if how == "observation":
            observation[0] = np.inf
        return observation, {"reward": np.nan, "loss": 1e30}.get(how, reward), *rest


class Announcing(Walk):
    """Leaves a file named after each process that steps it for long."""

    steps = 0

    def drift(self):
        self.steps += 1
        if self.steps == 50:
            Path(f"{os.getpid()}.pid").touch()
        return 0.0


class Dropping(nn.Sequential):
    """A network that draws from torch's global generator."""

    def __init__(self, shape):
        super().__init__(nn.Linear(shape[0], 8))

    def forward(self, obs):
        return nn.functional.dropout(super().forward(obs), 0.2, training=True)
