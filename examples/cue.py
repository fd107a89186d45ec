"""A task that needs memory: a cue is shown once, and asked for up to `delay` steps later.

drl train env=examples/cue.py:Cue net.memory=gru
"""

import gymnasium as gym
import numpy as np


class Cue(gym.Env):
    """An observation is the cue, one-hot, and then whether it is being asked for."""

    def __init__(self, cues: int = 2, delay: int = 30) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (cues + 1,))
        self.action_space = gym.spaces.Discrete(cues)
        self.cues, self.delay = cues, delay

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(self.cues))
        self.wait = int(self.np_random.integers(1, self.delay + 1))
        return self.showing(self.cue), {}

    def step(self, action: int) -> tuple:
        if self.wait == 0:
            return self.showing(None), float(action == self.cue), True, False, {}
        self.wait -= 1
        return self.showing(self.cues if self.wait == 0 else None), 0.0, False, False, {}

    def showing(self, index: int | None) -> np.ndarray:
        obs = np.zeros(self.cues + 1, np.float32)
        if index is not None:
            obs[index] = 1
        return obs
