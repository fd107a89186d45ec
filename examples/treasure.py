"""A task with a sparse reward and a test split, and a curriculum for it. See docs/recipes.md."""

import gymnasium
import numpy as np
from gymnasium import spaces

FARTHEST = 12
MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


class Treasure(gymnasium.Env):
    """Walk to a treasure that is `level` steps away, with four steps to spare. Only finding it
    pays. A third of the farthest places are kept for the test split."""

    def __init__(self, split="train"):
        self.observation_space = spaces.Box(-2 * FARTHEST - 4, 2 * FARTHEST + 4, (2,))
        self.action_space = spaces.Discrete(len(MOVES))
        self.split, self.level = split, FARTHEST

    def set_level(self, level):
        self.level = level

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        sides = range(-self.level, self.level + 1)
        ring = [(x, y) for x in sides for y in sides if abs(x) + abs(y) == self.level]
        held_out = ring[::3] if self.level == FARTHEST else []
        places = held_out if self.split == "test" else [p for p in ring if p not in held_out]
        self.way, self.steps_left = self.np_random.choice(places), self.level + 4
        return self.way.astype(np.float32), {}

    def step(self, action):
        self.way, self.steps_left = self.way - MOVES[action], self.steps_left - 1
        found = not self.way.any()
        info = {"is_success": found}
        return self.way.astype(np.float32), float(found), found, not self.steps_left, info


class Harder:
    def __init__(self, success=0.7):
        self.success, self.level = success, 1

    def on_start(self, run):
        run.call_envs("set_level", self.level)

    def on_log(self, run, metrics):
        if metrics.get("info/is_success", 0) > self.success and self.level < FARTHEST:
            self.level += 1
            run.call_envs("set_level", self.level)
        run.log(level=self.level)
