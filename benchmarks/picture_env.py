"""An environment with colour pictures, for `survey.py`: walk a square to its goal."""

import gymnasium
import numpy as np
from gymnasium import spaces

MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


class Walk(gymnasium.Env):
    observation_space = spaces.Box(0, 255, (64, 64, 3), np.uint8)
    action_space = spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.walker, self.goal = self.np_random.integers(8, size=(2, 2))
        self.age = 0
        return self.picture(), {}

    def step(self, action):
        self.walker = (self.walker + MOVES[action]).clip(0, 7)
        self.age += 1
        arrived = bool((self.walker == self.goal).all())
        return self.picture(), float(arrived), arrived, self.age >= 50, {}

    def picture(self):
        pixels = np.zeros(self.observation_space.shape, np.uint8)
        for colour, (row, column) in enumerate((8 * self.walker, 8 * self.goal)):
            pixels[row : row + 8, column : column + 8, colour] = 255
        return pixels
