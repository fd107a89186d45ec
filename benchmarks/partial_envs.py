"""Classic control without the velocities, as RL Zoo's NoVel tasks."""

import gymnasium as gym
from gymnasium.wrappers import TransformObservation


def _showing(name, columns):
    env = gym.make(name)
    space = env.observation_space
    shown = gym.spaces.Box(space.low[columns], space.high[columns])
    return TransformObservation(env, lambda obs: obs[columns], shown)


def cartpole():
    return _showing("CartPole-v1", [0, 2])


def pendulum():
    return _showing("Pendulum-v1", [0, 1])
