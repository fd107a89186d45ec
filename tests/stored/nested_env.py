"""The environment of the stored runs that have nested spaces. They need it to stay as it is."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Nested(gymnasium.Env):
    """It shows noise for five steps, and pays for the gear."""

    def __init__(self, picture=False):
        parts = {
            "place": spaces.Box(-3, 5, (2,)),
            "hand": spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)]),
        }
        if picture:
            parts["view"] = spaces.Box(0, 255, (5, 5, 1), np.uint8)
        self.observation_space = spaces.Dict(parts)
        self.action_space = spaces.Dict(gear=spaces.Discrete(3), push=spaces.Box(-1, 2, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.age = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.age += 1
        return self.observation_space.sample(), float(action["gear"]), self.age == 5, False, {}
