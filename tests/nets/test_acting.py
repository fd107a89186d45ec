"""Acting, compiled, against the modules as they learn."""

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from learners import learner_for, next_batch, scramble
from scipy import stats

from drlcli.algos.catalogue import built_in_model
from drlcli.envs.batch import Spaces
from drlcli.nets.actor import AT_RANDOM, Actor, prepare
from drlcli.nets.compiling import Runtime
from drlcli.nets.networks import NetSpec
from drlcli.nets.settings import NetSettings

BOX, CHOICE = gymnasium.spaces.Box(-1, 1, (2,)), gymnasium.spaces.Discrete(3)
KINDS = {
    "stochastic": ("StochasticModel", gymnasium.spaces.Tuple([CHOICE, BOX])),
    "squashed": ("SquashedModel", BOX),
    "deterministic": ("DeterministicModel", BOX),
    "greedy": ("QModel", CHOICE),
}


def model_for(kind, features=3, frames=1, hidden=(5,), activation="tanh", normalize=False, seed=0):
    name, actions = KINDS[kind]
    spaces = Spaces.of(gymnasium.spaces.Box(-9, 9, (features,)), actions, (), frames, masked=False)
    net = NetSettings.model_construct(
        hidden=hidden, activation=activation, normalize_obs=normalize, initial_std=1.0
    )
    model = built_in_model(name)(NetSpec(spaces, net))
    scramble(list(model.parameters()), seed, size=0.3)
    return model


def act(model, obs, explore, hold=1.0, steps=1, compiled=False):
    actor, actions = Actor(model, Runtime(compile=compiled), len(obs), hold=hold), []
    actor.arrays.explore[0] = explore
    for _ in range(steps):
        prepare(actor.arrays, obs)
        actor()
        actions.append(actor.arrays.outputs[:, : model.spaces.actions.width].copy())
    assert bool(actor.compiled.tape()) == compiled
    return actor.arrays.outputs, actions[0] if steps == 1 else np.array(actions)


@settings(max_examples=12)
@given(
    kind=st.sampled_from(list(KINDS)),
    explore=st.sampled_from([0.0, 0.5, AT_RANDOM]),
    features=st.integers(1, 11),
    frames=st.integers(1, 3),
    hidden=st.lists(st.integers(1, 40), max_size=3),
    activation=st.sampled_from(["tanh", "relu"]),
    normalize=st.booleans(),
    seed=st.integers(0, 999),
)
def test_native_code_acts_as_the_module_does(kind, explore, seed, **shape):
    model, rng = model_for(kind, seed=seed, **shape), np.random.default_rng(seed)
    if shape["normalize"]:
        model.preprocessor.shift += 0.5
        model.preprocessor.scale *= 3
    obs = rng.normal(0, 4, (6, model.spaces.observations.width)).astype(np.float32)
    native, eager = (act(model, obs, explore, compiled=on)[0] for on in (True, False))
    np.testing.assert_allclose(native, eager, rtol=1e-4, atol=3e-5)


ONE_STATE = np.ones((20_000, 3), np.float32)


def one_state(model):
    return model.preprocess(torch.from_numpy(ONE_STATE[:1]))


def is_standard_normal(values):
    return all(stats.kstest(column, "norm").pvalue > 1e-3 for column in values.T)


@torch.no_grad()
@pytest.mark.parametrize("hold", [1.0, 5.0])
def test_a_stochastic_policy_acts_by_its_distribution(hold):
    model = model_for("stochastic")
    actions = act(model, ONE_STATE, 1.0, hold)[1]
    choice, gaussian = model.policy(one_state(model)).factors
    shares = np.bincount(actions[:, 0].astype(int)) / len(actions)
    assert shares == pytest.approx(choice.log_probs.exp()[0].numpy(), abs=0.012)
    assert is_standard_normal(
        (actions[:, 1:] - gaussian.mean.numpy()) / gaussian.log_std.exp().numpy()
    )


@torch.no_grad()
def test_a_squashed_policy_acts_by_its_distribution():
    model = model_for("squashed")
    gaussian, before = model.gaussian(one_state(model)), np.arctanh(act(model, ONE_STATE, 1.0)[1])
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
    words = f"env={env}", "algo.rollout_steps=300", "compile=true"
    fused, stepwise = (learner_for("ppo", *words) for _ in "ab")
    next_batch(fused), next_batch(stepwise)  # the first records the policy
    stepwise.collector.actor.compiled.tape = lambda: None
    fused.collector._roll_out = lambda steps: pytest.fail("it returned to Python")
    found, expected = next_batch(fused), next_batch(stepwise)
    assert found.ended.any()
    np.testing.assert_equal(tuple(found), tuple(expected))
    np.testing.assert_equal(fused.collector.totals, stepwise.collector.totals)
