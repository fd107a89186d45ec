"""Prints the seconds that SB3 takes for 1,000 greedy actions in CartPole."""

import timeit

from stable_baselines3 import PPO

model = PPO("MlpPolicy", "CartPole-v1")
obs = model.observation_space.sample().clip(-1, 1)
print(min(timeit.repeat(lambda: model.predict(obs, deterministic=True), number=1000, repeat=5)))
