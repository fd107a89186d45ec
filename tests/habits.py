"""An environment with any mixture of the habits that people's environments have."""

import random

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

HABITS = ["random", "numpy", "normal", "own", "spaces", "reseeds", "rewinds", "world", "seed_42"]


class Room:
    """Made anew for each episode, with a cycle, and a view of an array that lasts."""

    def __init__(self, heat, before):
        self.corner, self.visitor = heat[:1], Visitor(self)
        self.number = before.number + 1 if before else 0


class Visitor:
    def __init__(self, room):
        self.room = room


class Mixed(gymnasium.Env):
    """It shows its seed, so that a script can be given the same one."""

    observation_space, action_space = Box(-np.inf, np.inf, (5,)), Discrete(3)

    def __init__(self, config):
        self.habits, self.length = config.pop("habits"), config.pop("length")
        self.trail = config["trail"]
        if "seed_42" in self.habits:
            np.random.seed(42)
        self.bias = random.random() + np.random.rand()
        self.own = np.random.default_rng(3), random.Random(4), np.random.RandomState(5)
        self.episodes, self.heat, self.room = 0, np.zeros(2), None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.first_seed = seed
        self.episodes = 0 if seed is not None and "rewinds" in self.habits else self.episodes + 1
        if "reseeds" in self.habits:
            random.seed(self.episodes % 3)
        if "world" in self.habits:
            self.room = Room(self.heat, self.room)
        self.age = 0
        return self.observe(), {}

    def step(self, action):
        self.age += 1
        self.trail[0] += int(action)
        self.heat += 1
        reward = self.noise() + (self.room.visitor.room.corner[0] if self.room else 0)
        ended = self.age >= self.length + action
        return self.observe(), reward, ended and action == 0, ended and action > 0, {}

    def observe(self):
        carried = self.episodes + self.bias + (self.room.number if self.room else 0)
        return np.float32([*divmod(self.first_seed, 2**16), carried, self.trail[0], self.noise()])

    def noise(self):
        habits, total = self.habits, self.np_random.random()
        total += random.gauss() if {"random", "reseeds"} & set(habits) else 0
        total += np.random.rand() if "numpy" in habits else 0
        total += np.random.randn() if "normal" in habits else 0
        total += sum(each.random() for each in self.own) if "own" in habits else 0
        total += self.action_space.sample() if "spaces" in habits else 0
        if "torch" in habits:
            import torch

            total += torch.rand(()).item()
        return float(total)
