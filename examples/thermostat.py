"""An environment of your own: hold a room at a chosen temperature.

drl train env=examples/thermostat.py:Thermostat total_steps=5e4 log.info=[comfortable]
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Observation = dict[str, np.ndarray]


class Thermostat(gymnasium.Env[Observation, np.ndarray]):
    def __init__(self, leak: float = 0.1, minutes: int = 50) -> None:
        degrees = spaces.Box(-20, 60, (1,), np.float64)
        self.observation_space = spaces.Dict(room=degrees, outside=degrees, wanted=degrees)
        self.action_space = spaces.Box(0, 3000, (1,), np.float32)  # the heater's watts
        self.leak, self.minutes = leak, minutes

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.outside, self.room, self.wanted = self.np_random.uniform([0, 12, 17], [10, 24, 23])
        self.minute = 0
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.room += action[0] / 1000 - self.leak * (self.room - self.outside)
        self.minute += 1
        error = abs(self.room - self.wanted)
        # The room does not end when time is up, so that is a truncation, not a termination.
        truncated = self.minute >= self.minutes
        return self.observe(), -error, False, truncated, {"comfortable": error < 0.5}

    def observe(self) -> Observation:
        readings = {"room": self.room, "outside": self.outside, "wanted": self.wanted}
        return {name: np.array([degrees]) for name, degrees in readings.items()}

    def render(self) -> np.ndarray:
        """Only video= needs this: a thermometer, with a mark at the wanted temperature."""
        picture = np.full((120, 40, 3), 255, np.uint8)
        picture[: max(0, round(4 * self.room)), 12:28] = 220, 60, 40
        picture[round(4 * self.wanted)] = 0
        return picture[::-1]
