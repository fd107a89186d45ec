"""Whole runs with `net.memory`."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from learners import scramble
from support import same_weights, train, weights
from toy_envs import Flatten, Masked, Noisy, Toy, named

import drlcli
from drlcli.base.errors import UserError

CUE = f"env={Path(__file__).parents[2] / 'examples' / 'cue.py'}:Cue"
SMALL = ["net.memory_size=8", "net.memory_steps=6", "net.burn_in=2"]
NESTED = Dict(camera=Box(0, 255, (6, 6, 3), np.uint8), gear=Discrete(3))


@pytest.mark.parametrize(
    ("algo", "words"),
    [
        ("ppo", ["net.memory=gru", "algo.rollout_steps=64", "algo.epochs=4"]),
        ("reinforce", ["net.memory=lstm", "algo.episodes=16"]),
        ("dqn", ["net.memory=lstm", "algo.batch_size=64", "algo.train_every=16"]),
    ],
)
def test_a_cue_is_remembered(algo, words):
    task = CUE, "env.kwargs.delay=4", "eval.final_episodes=100", "env.workers=0"
    pace = "total_steps=6000", "algo.lr=[1e-2,0]", "compile=true", "net.memory_steps=8"
    run = train(algo, *task, *pace, "net.memory_size=16", *words)
    assert run.result["eval_return"] == 1


@pytest.mark.parametrize(
    ("algo", "words"),
    [
        ("ppo_kl", ["net.memory=lstm", "net.share_encoder=false"]),
        ("a2c", ["net.memory=gru", "algo.rollout_steps=1"]),
        ("sac", ["net.memory=gru", "algo.n_step=3"]),
        ("td3", ["net.memory=lstm"]),
    ],
)
def test_compiled_and_eager_runs_agree(algo, words, capsys):
    words = [*SMALL, *words, "env=Pendulum", "env.max_episode_steps=9", "total_steps=64"]
    words += ["algo.optimizer=sgd", "algo.lr=0.01"]
    eager, compiled, untrained = (
        weights(train(algo, *words, more).dir)
        for more in ("compile=false", "compile=true", "algo.lr=0")
    )
    assert "eagerly" not in capsys.readouterr().err
    for name in eager:
        np.testing.assert_allclose(compiled[name], eager[name], atol=1e-5, err_msg=name)
        if name.endswith("hidden.weight") and algo != "a2c":
            assert not np.array_equal(eager[name], untrained[name]), name


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_it_composes_with_masks_pictures_and_a_network_of_ones_own(algo):
    words = *SMALL, "net.memory=gru", "total_steps=96"
    assert (
        train(algo, *words, env=Masked).result["eval_return"] >= 0
    )  # it refuses a forbidden action
    for net, features in ((None, 128 + 3), (Flatten, 108 + 3)):
        saved = weights(train(algo, *words, env=lambda: Toy(NESTED), net=net).dir)
        assert saved["critics.0.encoder.input.weight"].shape == (features + 2, 24)


def test_workers_change_nothing():
    words = *SMALL, "net.memory=lstm", f"env={named('Noisy')}"
    assert same_weights(*(train("ppo", *words, f"env.workers={count}").dir for count in (0, 2)))


def test_a3c_learns_its_memory():
    words = *SMALL, "net.memory=gru", "algo.workers=2"
    before, after = (weights(train("a3c", *words, f"algo.lr={lr}").dir) for lr in (0, 0.01))
    assert (
        np.abs(after["actor.encoder.hidden.weight"] - before["actor.encoder.hidden.weight"]).max()
        > 1e-3
    )


def test_init_brings_the_memory():
    first = train("ppo", *SMALL, "net.memory=lstm")
    second = train("a2c", f"init={first.dir}", "algo.lr=0")
    name = "actor.encoder.hidden.weight"
    np.testing.assert_array_equal(weights(second.dir)[name], weights(first.dir)[name])
    with pytest.raises(UserError, match=r"trained with net\.memory=lstm"):
        train("ppo", f"init={first.dir}", "net.memory=none")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["algo=actor_critic"], "actor_critic learns from single steps"),
        (["algo=alphazero", "env=Go5"], "alphazero has no memory"),
        (["algo=dqn", "algo.replay=false"], "algo.replay=true"),
        (["algo=dqn", "algo.prioritized=true"], "algo.prioritized=false"),
    ],
)
def test_an_algorithm_without_memory_refuses_by_name(words, message):
    with pytest.raises(UserError, match=message):
        drlcli.train(*words, "net.memory=gru")


@pytest.mark.parametrize(("algo", "kind"), [("ppo", "lstm"), ("dqn", "gru"), ("sac", "gru")])
def test_act_step_and_onnx_play_the_same_episodes(algo, kind):
    words = *SMALL, f"net.memory={kind}", "total_steps=32", "eval.actions=greedy"
    policy = train(algo, *words, env=lambda: Noisy(algo == "sac")).policy
    scramble([each for name, each in policy.model.named_parameters() if "weight" in name], 0)
    policy.export("policy.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession("policy.onnx")
    rng = np.random.default_rng(0)
    obs, first = rng.random((30, 5, 3)), rng.random((30, 5)) < 0.15
    alone = np.zeros((30, 5))
    for row, t in np.ndindex(5, 30):
        if t == 0 or first[t, row]:
            policy.reset()
        alone[t, row] = np.squeeze(policy.act(obs[t, row]))
    assert not np.allclose(alone, [policy.step(each)[0].ravel() for each in obs], atol=0.01)

    policy.reset()
    carry, onnx_carry = None, np.zeros((5, policy.model.carry_size), np.float32)
    for t in range(30):
        policy.reset(first[t])
        stepped, carry = policy.step(obs[t], carry, first[t])
        exported, onnx_carry = session.run(
            None, {"obs": obs[t], "carry": onnx_carry * ~first[t, :, None]}
        )
        for actions in (policy.act(obs[t]), stepped, exported):
            np.testing.assert_allclose(actions.ravel(), alone[t], atol=1e-4)
    with pytest.raises(UserError, match=r"carry= needs the shape \[2, "):
        policy.step(obs[0, :2], carry)


@pytest.mark.parametrize("frames", [1, 2])
def test_a_question_is_about_its_own_step_though_observations_repeat(frames):
    policy = train("ppo", *SMALL, "net.memory=gru", f"env.frame_stack={frames}", env=Toy).policy
    seen, carry, expected = np.float32([[3], [3], [1], [1], [1], [1]]), None, []
    for before, obs in zip([seen[0], *seen[:-1]], seen, strict=True):
        stack = obs if frames == 1 else [before, obs]
        carry = np.zeros(policy.model.carry_size) if carry is None else carry
        expected.append(
            (policy.probabilities(stack, carry=carry)[0], policy.value(stack, carry=carry))
        )
        carry = policy.step(stack, carry, deterministic=True)[1]
    assert len(set(expected)) == 6
    for obs, wanted in zip(seen, expected, strict=True):
        chance = policy.probabilities(obs)[0]
        policy.act(obs, deterministic=True)
        assert (chance, policy.value(obs)) == pytest.approx(wanted, abs=1e-6)


def test_indices_do_not_pass_for_flags():
    policy = train("ppo", *SMALL, "net.memory=gru").policy
    policy.act(np.zeros((3, 4)))
    for indices in ([1], [0], [0, 1, 2]):
        with pytest.raises(UserError, match="True or False for each of 3 rows"):
            policy.reset(indices)
