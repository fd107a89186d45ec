"""The units of rewards and observations do not decide what the defaults learn."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from learners import learner_for, next_batch
from support import same_weights, train

import drlcli
from drlcli.experience.rewards import Rewards


class Sides(gymnasium.Env):
    """One step: a side is shown, as `offset` ± 1, and pushing that way pays `pay`."""

    def __init__(self, continuous=False, pay=1.0, offset=0.0):
        self.pay, self.offset = pay, offset
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.choice([-1, 1])
        return np.float32([self.offset + self.side]), {}

    def step(self, action):
        push = float(action[0]) if self.action_space.shape else 2 * action - 1
        return np.float32([self.offset]), self.pay * (1 + push * self.side) / 2, True, False, {}


def sides(algo, **kwargs):
    kwargs["continuous"] = algo != "dqn"
    return [f"env.kwargs.{name}={value}" for name, value in kwargs.items()]


QUICK = "algo.lr=0.01", "algo.train_every=2", "total_steps=800", "eval.final_episodes=20"
OFF_POLICY = ["dqn", "sac", "td3"]


@pytest.mark.parametrize("algo", OFF_POLICY)
@pytest.mark.parametrize("pay", [1e-6, 1e6])
def test_tiny_and_huge_rewards_are_learned_and_valued_as_they_are(algo, pay):
    run = train(algo, *QUICK, *sides(algo, pay=pay), env=Sides)
    assert run.eval_return / pay > 0.85
    assert run.policy.value(np.float32([1])) / pay == pytest.approx(0.95, abs=0.15)


def test_sac_learns_from_observations_far_from_zero():
    assert train("sac", *QUICK, *sides("sac", offset=300), env=Sides).eval_return > 0.85


@pytest.mark.parametrize("algo", OFF_POLICY)
@pytest.mark.parametrize("pay", [0.02, 200])
def test_ordinary_rewards_are_left_as_they_are(algo, pay):
    words = "total_steps=96", *sides(algo, pay=pay)
    auto, raw = (train(algo, *words, f"algo.rewards={how}", env=Sides) for how in ("auto", "raw"))
    assert same_weights(auto.dir, raw.dir)


@pytest.mark.parametrize("algo", OFF_POLICY)
def test_figures_are_logged_in_the_environments_rewards(algo):
    """The two runs differ only by a power of two, which the unit takes up exactly."""

    def figures(pay):
        learner = learner_for(algo, *sides(algo, pay=pay), env=Sides)
        while learner.steps < 64:
            learner.advance(0.0)
        return learner.drain()

    small, large = figures(2.0**-20), figures(2.0**20)
    powers = {"td_error": 1, "value_loss": 2, "policy_loss": 1, "temperature": 1, "entropy": 0}
    assert "train/td_error" in small
    for name, power in powers.items():
        if (tag := f"train/{name}") in small:
            assert large[tag] == pytest.approx(small[tag] * 2.0 ** (40 * power))


def test_a_fixed_temperature_is_in_the_environments_rewards():
    fixed = "algo.tune_temperature=false", "algo.temperature=50"
    learner = learner_for("sac", *fixed, *sides("sac", pay=4096), env=Sides)
    next_batch(learner)
    assert learner.agent.algorithm.temperature().item() == 50 / 4096


def test_values_keep_their_meaning_when_a_far_larger_reward_turns_up():
    learner = learner_for("dqn", "net.hidden=[8,8]", *sides("dqn", pay=2.0**-12), env=Sides)
    while learner.steps < 64:
        learner.advance(0.0)
    model, target, rewards = (
        learner.agent.model,
        learner.agent.algorithm.target,
        learner.agent.rewards,
    )

    def values():
        seen = model.preprocess(torch.tensor([[-1.0], [1.0]]))
        return (
            torch.stack([model.q_values(seen), target.q_values(seen)]) * model.value_scale
        ).tolist()

    before, batch = values(), np.float32([3.0])
    assert model.value_scale == 2.0**-12
    rewards.transform(np.array([[3.0]]), np.zeros((1, 1)))
    rewards.transform_batch(batch)
    assert (model.value_scale, batch, values()) == (1, 3, before)


def test_the_unit_survives_a_resume():
    words = (
        "algo.lr=0.01",
        "algo.explore_start=0.1",
        "algo.explore_end=0.1",
        *sides("dqn", pay=1e-5),
    )
    whole = train("dqn", *words, "total_steps=128", env=Sides)
    half = train("dqn", *words, "total_steps=64", env=Sides)
    assert same_weights(drlcli.resume(half.dir, "total_steps=128", env=Sides).dir, whole.dir)


@pytest.mark.parametrize("reward", [1e-4, 1e4])
def test_an_inherited_scale_gives_way_to_the_new_tasks(reward):
    model = learner_for("ppo").agent.model
    model.value_scale.fill_(4)
    rewards, scales = Rewards("scaled", model, gamma=0.0, envs=2), []
    rewards.inherit()
    for _ in range(4):
        scales.append(model.value_scale.item())
        rewards.transform(np.full((128, 2), reward), np.zeros((128, 2)))
    assert scales == pytest.approx([4, (4 * reward) ** 0.5, reward, reward])
