"""The five classic-control tasks as kernels: the same dynamics as Gymnasium's, step for step.

A state is four float64 numbers. A continuous action arrives in [−1, 1] units, unclipped.
"""

from contextlib import AbstractContextManager, nullcontext
from math import cos, pi, sin
from typing import NamedTuple

import numpy as np

from drlcli.base.errors import UserError
from drlcli.base.kernels import kernel
from drlcli.base.seeds import streams, uniform
from drlcli.envs.batch import Spaces, Step

CART_POLE, ACROBOT, MOUNTAIN_CAR, MOUNTAIN_CAR_CONTINUOUS, PENDULUM = range(5)


class Task(NamedTuple):
    number: int
    start_low: tuple[float, ...]
    start_high: tuple[float, ...]


TASKS = {
    "CartPole-v1": Task(CART_POLE, (-0.05,) * 4, (0.05,) * 4),
    "Acrobot-v1": Task(ACROBOT, (-0.1,) * 4, (0.1,) * 4),
    "MountainCar-v0": Task(MOUNTAIN_CAR, (-0.6, 0, 0, 0), (-0.4, 0, 0, 0)),
    "MountainCarContinuous-v0": Task(MOUNTAIN_CAR_CONTINUOUS, (-0.6, 0, 0, 0), (-0.4, 0, 0, 0)),
    "Pendulum-v1": Task(PENDULUM, (-pi, -1, 0, 0), (pi, 1, 0, 0)),
}


@kernel
def _clip(value: float, limit: float) -> float:
    return -limit if value < -limit else limit if value > limit else value


@kernel
def _wrapped(angle: float) -> float:
    return (angle + pi) % (2 * pi) - pi


@kernel
def _cart_pole(s: np.ndarray, action: float) -> tuple[float, bool]:
    """Barto, Sutton and Anderson's cart, by Euler's method. s: x, x′, θ, θ′."""
    gravity, pole_mass, mass, half_length, dt = 9.8, 0.1, 1.1, 0.5, 0.02
    sine, cosine = sin(s[2]), cos(s[2])
    push = ((10.0 if action == 1 else -10.0) + pole_mass * half_length * s[3] ** 2 * sine) / mass
    spin = (gravity * sine - cosine * push) / (half_length * (4 / 3 - pole_mass * cosine**2 / mass))
    s[0] += dt * s[1]
    s[1] += dt * (push - pole_mass * half_length * spin * cosine / mass)
    s[2] += dt * s[3]
    s[3] += dt * spin
    return 1.0, abs(s[0]) > 2.4 or abs(s[2]) > pi / 15


@kernel
def _acrobot_accelerations(
    upper: float, joint: float, upper_speed: float, joint_speed: float, torque: float
) -> tuple[float, float]:
    """Sutton and Barto's equations, with unit links, masses and inertias put in."""
    inertia, coupling, bend = 3.5 + cos(joint), 1.25 + 0.5 * cos(joint), 0.5 * sin(joint)
    lower_pull = 4.9 * sin(upper + joint)
    pull = 14.7 * sin(upper) + lower_pull - bend * joint_speed * (joint_speed + 2 * upper_speed)
    drive = torque + coupling / inertia * pull - bend * upper_speed**2 - lower_pull
    at_joint = drive / (1.25 - coupling**2 / inertia)
    return -(coupling * at_joint + pull) / inertia, at_joint


@kernel
def _acrobot(s: np.ndarray, action: float) -> tuple[float, bool]:
    """One fourth-order Runge-Kutta step of 0.2 s. s: θ₁, θ₂, θ₁′, θ₂′."""
    slope = total = (0.0, 0.0, 0.0, 0.0)
    for ahead, weight in ((0.0, 1.0), (0.1, 2.0), (0.1, 2.0), (0.2, 1.0)):
        speeds = s[2] + ahead * slope[2], s[3] + ahead * slope[3]
        slope = speeds + _acrobot_accelerations(
            s[0] + ahead * slope[0], s[1] + ahead * slope[1], speeds[0], speeds[1], action - 1.0
        )
        total = (
            total[0] + weight * slope[0],
            total[1] + weight * slope[1],
            total[2] + weight * slope[2],
            total[3] + weight * slope[3],
        )
    for i in range(4):
        s[i] += 0.2 / 6 * total[i]
    s[0], s[1] = _wrapped(s[0]), _wrapped(s[1])
    s[2], s[3] = _clip(s[2], 4 * pi), _clip(s[3], 9 * pi)
    raised = -cos(s[0]) - cos(s[0] + s[1]) > 1
    return (0.0 if raised else -1.0), raised


@kernel
def _drive_car(s: np.ndarray, thrust: float, goal: float) -> bool:
    """s: position, speed. Returns whether the car is at the goal."""
    s[1] = _clip(s[1] + thrust - 0.0025 * cos(3 * s[0]), 0.07)
    s[0] += s[1]
    if s[0] > 0.6:
        s[0] = 0.6
    if s[0] <= -1.2:
        s[0], s[1] = -1.2, (0.0 if s[1] < 0 else s[1])
    return s[0] >= goal and s[1] >= 0


@kernel
def _pendulum(s: np.ndarray, torque: float) -> tuple[float, bool]:
    """s: θ, θ′."""
    cost = _wrapped(s[0]) ** 2 + 0.1 * s[1] ** 2 + 0.001 * torque**2
    s[1] = _clip(s[1] + 0.05 * (15 * sin(s[0]) + 3 * torque), 8.0)
    s[0] += 0.05 * s[1]
    return -cost, False


@kernel
def _advance(task: int, s: np.ndarray, action: float) -> tuple[float, bool]:
    if task == CART_POLE:
        return _cart_pole(s, action)
    if task == ACROBOT:
        return _acrobot(s, action)
    if task == MOUNTAIN_CAR:
        return -1.0, _drive_car(s, 0.001 * (action - 1), 0.5)
    force = _clip(action, 1.0)
    if task == PENDULUM:
        return _pendulum(s, 2 * force)
    arrived = _drive_car(s, 0.0015 * force, 0.45)
    return 100.0 * arrived - 0.1 * force**2, arrived


@kernel
def _observe(task: int, s: np.ndarray, obs: np.ndarray) -> None:
    """Angles are seen as their cosine and sine, the rest as it is."""
    angles = 2 if task == ACROBOT else 1 if task == PENDULUM else 0
    for i in range(len(obs) - angles):
        if i < angles:
            obs[2 * i], obs[2 * i + 1] = cos(s[i]), sin(s[i])
        else:
            obs[angles + i] = s[i]


class World(NamedTuple):
    """Everything that `step_all` reads and changes."""

    task: int
    time_limit: int
    start_range: np.ndarray
    streams: np.ndarray
    states: np.ndarray
    ages: np.ndarray
    obs: np.ndarray


@kernel
def _begin_episode(world: World, env: int) -> None:
    for i in range(4):
        low, high = world.start_range[0, i], world.start_range[1, i]
        world.states[env, i] = low + (high - low) * uniform(world.streams, env)
    world.ages[env] = 0
    _observe(world.task, world.states[env], world.obs[env])


@kernel
def step_all(world: World, actions: np.ndarray, active: np.ndarray, step: Step) -> None:
    for env in range(len(actions)):
        step.moved[env] = active[env] > 0
        if not active[env]:
            continue
        reward, terminated = _advance(world.task, world.states[env], np.float64(actions[env, 0]))
        world.ages[env] += 1
        truncated = world.ages[env] >= world.time_limit
        step.reward[env], step.terminated[env], step.truncated[env] = reward, terminated, truncated
        _observe(world.task, world.states[env], step.next_obs[env])
        if terminated or truncated:
            _begin_episode(world, env)
        else:
            for i in range(world.obs.shape[1]):
                world.obs[env, i] = step.next_obs[env, i]


class ClassicEnvs:
    saved = ("streams", "states", "ages", "obs")
    interrupted, calls_users_code = "", False

    def __init__(
        self, task: Task, time_limit: int, spaces: Spaces, count: int, seed: int, first: int
    ) -> None:
        self.spaces, self.info = spaces, np.zeros((count, 0))
        self.streams = streams(seed, first + count)[first:]
        self.states, self.ages = np.zeros((count, 4)), np.zeros(count, np.int64)
        self.obs = np.zeros((count, spaces.observations.width), np.float32)
        start_range = np.array([task.start_low, task.start_high], np.float64)
        self.world = World(
            task.number, time_limit, start_range, self.streams, self.states, self.ages, self.obs
        )
        flags = np.zeros((3, count), bool)
        self.outcome = Step(np.zeros_like(self.obs), np.zeros(count), *flags)
        self.restart()

    def start(self) -> None:
        pass

    def restart(self) -> None:
        for env in range(len(self.obs)):
            _begin_episode(self.world, env)

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        step_all(self.world, actions, active, self.outcome)
        return self.outcome

    def drain_info(self) -> dict[str, float]:
        return {}

    def lent(self) -> AbstractContextManager[None]:
        return nullcontext()

    def call(self, call: str) -> list[str]:
        raise UserError(
            "run.call_envs needs Gymnasium's own environment, and this run has the compiled "
            "version. Start it with env.backend=gymnasium."
        )

    def close(self) -> None:
        pass
