"""A task that needs hindsight: flip bits, one a step, until they match a goal.

drl train algo=dqn algo.her=true env=examples/bit_flip.py:BitFlip env.kwargs.bits=12
"""

import gymnasium as gym
import numpy as np


class BitFlip(gym.Env):
    def __init__(self, bits: int = 20) -> None:
        names = "observation", "achieved_goal", "desired_goal"
        self.observation_space = gym.spaces.Dict(
            {name: gym.spaces.MultiBinary(bits) for name in names}
        )
        self.action_space, self.bits = gym.spaces.Discrete(bits), bits

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
        self.steps = 0
        return self.observe(), {}

    def step(self, action: int) -> tuple:
        self.state[action] ^= 1
        self.steps += 1
        reward = float(self.compute_reward(self.state, self.goal, {}))
        done = bool(self.compute_terminated(self.state, self.goal, {}))
        return self.observe(), reward, done, self.steps == self.bits, {"is_success": done}

    def compute_terminated(
        self, achieved: np.ndarray, desired: np.ndarray, info: object
    ) -> np.ndarray:
        return (achieved == desired).all(-1)

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: object) -> np.ndarray:
        return self.compute_terminated(achieved, desired, info) - 1.0

    def observe(self) -> dict[str, np.ndarray]:
        state = self.state.copy()
        return {"observation": state, "achieved_goal": state, "desired_goal": self.goal.copy()}
