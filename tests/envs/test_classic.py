"""The compiled classic-control tasks against Gymnasium's."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from toy_runs import opened, task_of

from drlcli.envs.classic import TASKS

# Each reaches a little past where the task ends, or clips its state.
STATE_RANGES = {
    "CartPole-v1": [(-2.5, 2.5), (-3, 3), (-0.22, 0.22), (-3, 3)],
    "Acrobot-v1": [(-np.pi, np.pi), (-np.pi, np.pi), (-12.5, 12.5), (-28, 28)],
    "MountainCar-v0": [(-1.2, 0.6), (-0.07, 0.07)],
    "MountainCarContinuous-v0": [(-1.2, 0.6), (-0.07, 0.07)],
    "Pendulum-v1": [(-10, 10), (-8, 8)],
}
ACTIVE = np.ones(1, np.int64)
each_task = pytest.mark.parametrize("env_id", TASKS)


def pair(env_id, seed):
    task = task_of(env_id)
    assert task.compiled
    theirs = gymnasium.make(env_id)
    theirs.reset(seed=0)
    return task.open(1, seed), theirs


def step_both(ours, theirs, rng):
    """One random action from the same state. Returns whether it terminated, and truncated."""
    actions = ours.spaces.actions
    drawn = rng.integers(actions.logits) if actions.logits else rng.uniform(-1.5, 1.5)
    row = np.float32([[drawn]])
    theirs.unwrapped.state = ours.states[0, : len(theirs.unwrapped.state)].copy()
    obs, reward, *ending, _ = theirs.step(actions.decode(row)[0])
    step = ours.step(row, ACTIVE)
    np.testing.assert_allclose(step.next_obs[0], obs, rtol=1e-5, atol=1e-6)
    assert step.reward[0] == pytest.approx(reward, abs=1e-6)
    assert [step.terminated[0], step.truncated[0]] == ending
    return ending


@each_task
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_steps_from_any_state_are_gymnasiums(env_id, data, seed):
    (ours, theirs), rng = pair(env_id, seed), np.random.default_rng(seed)
    state = [data.draw(st.floats(low, high)) for low, high in STATE_RANGES[env_id]]
    ours.states[0, : len(state)] = state
    for _ in range(10):
        if any(step_both(ours, theirs, rng)):
            break


@each_task
def test_endings_all_over_the_state_space_are_gymnasiums(env_id):
    (ours, theirs), rng = pair(env_id, 0), np.random.default_rng(0)
    low, high = np.transpose(STATE_RANGES[env_id])
    terminations = 0
    for _ in range(400):
        theirs.reset()
        ours.states[0, : len(low)], ours.ages[0] = rng.uniform(low, high), 0
        terminations += step_both(ours, theirs, rng)[0]
    assert terminations == 0 if env_id == "Pendulum-v1" else 5 < terminations < 395


@each_task
def test_the_time_limit_is_gymnasiums(env_id):
    (ours, theirs), rng = pair(env_id, 0), np.random.default_rng(0)
    start, endings = ours.states.copy(), []
    for _ in range(theirs.spec.max_episode_steps):
        ours.states[:] = start  # so that it never terminates
        endings.append(step_both(ours, theirs, rng))
    assert endings[-1] == [False, True] and not np.any(endings[:-1])
    assert ours.ages[0] == 0


@each_task
def test_episodes_start_as_gymnasiums_do(env_id):
    theirs = gymnasium.make(env_id)
    expected = np.array([theirs.reset(seed=seed)[0] for seed in range(1000)])
    ours = task_of(env_id, max_episode_steps=1).open(1000, seed=0)
    first = ours.obs.copy()
    ours.step(np.zeros((1000, 1), np.float32), np.ones(1000, np.int64))
    assert not np.array_equal(first, ours.obs)
    for starts in (first, ours.obs):
        assert ks_2samp(starts, expected, method="asymp").pvalue.min() > 1e-3
        np.testing.assert_allclose(np.ptp(starts, axis=0), np.ptp(expected, axis=0), rtol=0.02)


@pytest.mark.parametrize(
    ("settings", "reward"),
    [
        ({}, 1),
        ({"backend": "gymnasium"}, 1),
        ({"kwargs": {"sutton_barto_reward": True}}, 0),
        ({"wrappers": [{"_target_": "ClipReward", "max_reward": 0.25}]}, 0.25),
    ],
)
def test_any_change_gives_gymnasiums_own_environment(settings, reward):
    assert task_of("CartPole-v1", **settings).compiled == (not settings)
    with opened("CartPole-v1", **settings) as envs:
        assert envs.step(np.zeros((1, 1), np.float32), ACTIVE).reward[0] == reward
