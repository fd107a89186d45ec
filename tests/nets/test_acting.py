"""The kernels that act, against the torch modules that learn."""

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from learners import learner_for, next_batch, scramble
from scipy import stats

from drlcli.envs.batch import Spaces
from drlcli.nets.actor import Actor
from drlcli.nets.choosing import AT_RANDOM
from drlcli.nets.compiling import Runtime
from drlcli.nets.model import Design, Model
from drlcli.nets.settings import NetSettings

BOX, CHOICE = gymnasium.spaces.Box(-1, 1, (2,)), gymnasium.spaces.Discrete(3)
DESIGNS = {
    "stochastic": (Design("stochastic", "state"), gymnasium.spaces.Tuple([CHOICE, BOX])),
    "squashed": (Design("squashed", "action", critics=2), BOX),
    "deterministic": (Design("deterministic", "action", critics=2), BOX),
    "greedy": (Design("greedy", "each_action", dueling=True), CHOICE),
}


def model_for(kind, features=3, frames=1, hidden=(5,), activation="tanh", normalize=False, seed=0):
    design, actions = DESIGNS[kind]
    spaces = Spaces.of(gymnasium.spaces.Box(-9, 9, (features,)), actions, (), frames, masked=False)
    net = NetSettings.model_construct(
        hidden=hidden, activation=activation, normalize_obs=normalize, initial_std=1.0
    )
    model = Model(spaces, net, design).ready_to_train("cpu", "fp32")
    scramble(model.w if kind == "greedy" else model.theta, seed, size=0.3)
    return model


def act(model, obs, explore, hold=1.0, steps=1):
    actor = Actor(model, len(obs), seed=0, hold=hold, runtime=Runtime())
    assert actor.inference.perceptron is not None
    outputs = np.zeros((len(obs), actor.output_width), np.float32)
    actions = np.zeros((steps, len(obs), model.spaces.actions.width), np.float32)
    assert all(actor.act(obs, explore, outputs, each) for each in actions)
    return outputs, actions.squeeze(0) if steps == 1 else actions


@given(
    kind=st.sampled_from(list(DESIGNS)),
    features=st.integers(1, 11),
    frames=st.integers(1, 3),
    hidden=st.lists(st.integers(1, 40), max_size=3),
    activation=st.sampled_from(["tanh", "relu"]),
    normalize=st.booleans(),
    seed=st.integers(0, 999),
)
def test_the_kernel_computes_what_the_module_does(kind, seed, **shape):
    model, rng = model_for(kind, seed=seed, **shape), np.random.default_rng(seed)
    if shape["normalize"]:
        model.reader.shift += 0.5
        model.reader.scale *= 3
    obs = rng.normal(0, 4, (6, model.spaces.observations.width)).astype(np.float32)
    outputs, actions = act(model, obs, explore=0.0)
    with torch.no_grad():
        seen = model.see(torch.from_numpy(obs))
        expected = model.acting(seen).numpy()
        np.testing.assert_allclose(outputs[:, : expected.shape[1]], expected, rtol=1e-4, atol=3e-5)
        np.testing.assert_allclose(actions, model.greedy(seen), rtol=1e-4, atol=3e-5)


ONE_STATE = np.ones((20_000, 3), np.float32)


def seen_once(model):
    return model.see(torch.from_numpy(ONE_STATE[:1]))


def is_standard_normal(values):
    return all(stats.kstest(column, "norm").pvalue > 1e-3 for column in values.T)


@torch.no_grad()
@pytest.mark.parametrize("hold", [1.0, 5.0])
def test_a_stochastic_policy_acts_by_its_distribution(hold):
    model = model_for("stochastic")
    actions = act(model, ONE_STATE, 1.0, hold)[1]
    choice, gaussian = model.policy(seen_once(model)).factors
    shares = np.bincount(actions[:, 0].astype(int)) / len(actions)
    assert shares == pytest.approx(choice.log_probs.exp()[0].numpy(), abs=0.012)
    assert is_standard_normal(
        (actions[:, 1:] - gaussian.mean.numpy()) / gaussian.log_std.exp().numpy()
    )


@torch.no_grad()
def test_a_squashed_policy_acts_by_its_distribution():
    model = model_for("squashed")
    gaussian, before = model.gaussian(seen_once(model)), np.arctanh(act(model, ONE_STATE, 1.0)[1])
    assert is_standard_normal((before - gaussian.mean.numpy()) / gaussian.log_std.exp().numpy())


def test_a_deterministic_policy_adds_noise_of_the_given_size():
    model = model_for("deterministic")
    assert is_standard_normal(
        (act(model, ONE_STATE, 0.02)[1] - act(model, ONE_STATE, 0.0)[1]) / 0.02
    )


def test_a_greedy_policy_acts_at_random_with_chance_epsilon():
    shares = np.bincount(act(model_for("greedy"), ONE_STATE, 0.3)[1][:, 0].astype(int)) / 20_000
    assert sorted(shares) == pytest.approx([0.1, 0.1, 0.8], abs=0.012)


def test_a_warm_up_covers_the_whole_range_evenly():
    actions = act(model_for("squashed"), ONE_STATE, AT_RANDOM)[1]
    assert stats.kstest(actions.ravel(), "uniform", (-1, 2)).pvalue > 1e-3


def test_held_noise_lasts_as_long_as_asked():
    actions = act(model_for("squashed"), ONE_STATE[:50], 1.0, hold=8.0, steps=400)[1]
    assert (actions[1:] != actions[:-1]).mean() == pytest.approx(1 / 8, rel=0.06)


@pytest.mark.parametrize("env", ["CartPole", "Pendulum"])
def test_the_one_kernel_rollout_is_the_step_by_step_one(env):
    fused, stepwise = (learner_for("ppo", f"env={env}", "algo.rollout_steps=300") for _ in "ab")
    expected = stepwise.collector.allocate(300)
    expected.obs[0] = stepwise.collector.envs.obs
    stepwise.collector._roll_out(expected, 1.0)
    expected = expected._replace(reward=None)  # `collect` goes on to scale them
    found = next_batch(fused)._replace(reward=None)
    assert (found.terminated | found.truncated).any()
    np.testing.assert_equal(tuple(found), tuple(expected))
    np.testing.assert_equal(fused.collector.totals, stepwise.collector.totals)
