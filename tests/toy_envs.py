"""Environments whose right answers are known, and networks as a user would write them."""

import os
import random
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

UNIT = spaces.Box(-1, 1, (1,))


def named(name):
    """The reference by which a user would name something in this file."""
    return f"{Path(__file__)}:{name}"


def actions_for(algo):
    return UNIT if algo in ("sac", "td3") else spaces.Discrete(2)


class Toy(gymnasium.Env):
    """Episodes of `length` steps of reward 1, in any spaces. It observes its own age if it can.

    It refuses an action outside its space, and a step after its episode has ended.
    """

    def __init__(self, observed=None, acted=None, length=3, continuous=False):
        self.counts = observed is None
        self.observation_space = spaces.Box(0, 100, (1,)) if self.counts else observed
        self.action_space = (
            acted if acted is not None else UNIT if continuous else spaces.Discrete(2)
        )
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.age = 0
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        assert self.age != self.length, "stepped after the end"
        reward = self.reward(action)
        self.age += 1
        return self.observe(), reward, self.age == self.length, False, self.info()

    def observe(self):
        return np.float32([self.age]) if self.counts else self.observation_space.sample()

    def reward(self, action):
        return 1.0

    def info(self):
        return {}


class Cued(Toy):
    """One step: a coin is tossed and shown by `show(coin)`, and `score(coin, action)` is paid."""

    def __init__(self, observed, acted, show, score):
        super().__init__(observed, acted, length=1)
        self.show, self.score = show, score

    def observe(self):
        self.coin = int(self.np_random.integers(2))
        return self.show(self.coin)

    def reward(self, action):
        return float(self.score(self.coin, action))


class Remember(Toy):
    """Only the first observation shows a coin, and the second action is to name it."""

    def __init__(self):
        super().__init__(UNIT, length=2)

    def observe(self):
        if self.age == 0:
            self.coin = int(self.np_random.integers(2))
        return np.float32([0 if self.age else 2 * self.coin - 1])

    def reward(self, action):
        return float(self.age == 1 and action == self.coin)


class Masked(Toy):
    """Action a pays a. A random one of the four is forbidden, and taking it is an error."""

    def __init__(self):
        super().__init__(acted=spaces.Discrete(4))

    def info(self):
        self.forbidden = int(self.np_random.integers(4))
        return {"action_mask": np.arange(4) != self.forbidden}

    def reward(self, action):
        assert action != self.forbidden, "took a forbidden action"
        return float(action)


class Fidget(Toy):
    """It shows nothing, and pays for each change of action. So a greedy policy earns 0."""

    def __init__(self):
        super().__init__(length=20)

    def observe(self):
        return np.float32([0])

    def reward(self, action):
        changed, self.last = self.age > 0 and action != self.last, action
        return float(changed)


class Noisy(Toy):
    """Draws from every generator that users draw from. Episodes differ in length."""

    def __init__(self, continuous=False):
        super().__init__(spaces.Box(0, 1, (3,), np.float64), continuous=continuous)

    def observe(self):
        if self.age == 0:
            self.length = int(self.np_random.integers(2, 9))
        return np.array([self.np_random.random(), np.random.rand(), random.random()])

    def reward(self, action):
        return float(np.sum(action)) + random.random()

    def info(self):
        return {"age": self.age, "pid": os.getpid()}


class Fragile(Toy):
    """Fails in any process but `home`."""

    def __init__(self, home, how):
        super().__init__()
        self.home, self.how = home, how

    def reward(self, action):
        if os.getpid() == self.home:
            return 1.0
        if self.how == "exit":
            os._exit(7)
        raise ZeroDivisionError("the gearbox jammed")


class Drawn(Toy):
    """Its picture brightens with its age, and has sides of odd length."""

    def __init__(self, length=3, render_mode=None):
        super().__init__(length=length)
        self.render_mode = render_mode

    def render(self):
        if self.render_mode == "rgb_array":
            return np.full((333, 401, 3), 20 + 40 * self.age, np.uint8)
        return None


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, amount=1.0):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class Net(nn.Module):
    """Has the kinds of layer that trip trainers up: frozen, unused, random, and with buffers."""

    def __init__(self, shape, width=8):
        super().__init__()
        inputs = int(np.prod(shape))
        self.frozen = nn.Linear(inputs, inputs).requires_grad_(False)
        self.unused = nn.Linear(2, 2)
        self.layers = nn.Sequential(
            nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.Dropout(0.5), nn.Tanh()
        )

    def forward(self, obs):
        return self.layers(obs.flatten(1) + self.frozen(obs.flatten(1)))


class Flatten(nn.Module):
    """For nested observations. It has no weights."""

    def __init__(self, shapes):
        super().__init__()
        self.shapes = shapes

    def forward(self, obs):
        assert {name: part.shape[1:] for name, part in obs.items()} == self.shapes
        return torch.cat([part.flatten(1) for part in obs.values()], 1)
