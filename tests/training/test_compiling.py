"""Whole runs, compiled, against the same runs in eager torch. `jit/` tests the compiler itself."""

import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from go_support import train_go
from learners import learner_for, numbers, recipe_of, theta_of
from support import CONTINUOUS, DISCRETE, same_weights, train, weights
from toy_envs import named

import drlcli
from drlcli.jit import native
from drlcli.runs.go_players import read_go_player


def assert_agree(eager, compiled, tolerance=2e-5):
    eager, compiled = weights(eager), weights(compiled)
    for name in eager:
        np.testing.assert_allclose(compiled[name], eager[name], atol=tolerance, rtol=1e-4)


def both(algo, *words):
    return [train(algo, *words, f"compile={on}").dir for on in (False, True)]


@pytest.mark.parametrize(
    ("algo", "words"),
    [
        *((algo, ["env=CartPole"]) for algo in DISCRETE),
        *((algo, ["env=Pendulum"]) for algo in CONTINUOUS),
        ("dqn", ["algo.prioritized=true", "algo.huber=true", "algo.optimizer=rmsprop"]),
        ("ppo", ["algo.optimizer=muon", "net.hidden=[16,16]"]),
        # The policy's loss reads the critics as they are after their step, in the same call.
        ("sac", ["env=Pendulum", "total_steps=64", "algo.optimizer=sgd", "algo.lr=0.05"]),
        ("a2c", [f"net.module={named('Net')}", "algo.lr=0.01"]),
    ],
)
def test_a_compiled_run_learns_what_an_eager_one_does(algo, words, capsys):
    assert_agree(*both(algo, *words))
    assert "eagerly" not in capsys.readouterr().err


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
def test_a_built_in_update_stays_compiled_and_needs_no_torch(algo):
    learner = learner_for(algo, "compile=true", *["env=Pendulum"] * (algo == "sac"))
    for turn in range(40):
        learner.advance(turn / 40)
    (plan,) = learner.agent.algorithm.update._plans.values()
    assert plan.run.recordings <= 2  # the first call may fill in a cached property
    assert plan.run.program.tape


@pytest.mark.parametrize("algo", ["alphago", "alphazero"])
def test_gos_compiled_updates_learn_what_eager_ones_do(algo, capsys):
    words = "total_steps=320", "algo.optimizer=sgd", "net.hidden=[8]"
    eager, compiled = (train_go(algo, *words, f"compile={on}").dir for on in (False, True))
    eager, compiled = (read_go_player(run)["networks"] for run in (eager, compiled))
    torch.testing.assert_close(compiled, eager)
    assert "eagerly" not in capsys.readouterr().err


def test_a_compiled_run_goes_on_bit_for_bit():
    words = "env=Pendulum", "compile=true", "algo.lr=1e-3"
    half = train("sac", *words, "total_steps=128").dir
    drlcli.resume(half, "total_steps=256")
    assert same_weights(half, train("sac", *words).dir)


def test_other_hyperparameters_and_seeds_build_nothing(monkeypatch):
    learner_for("ppo", "compile=true").advance(0.0)
    monkeypatch.setattr(native.Processor, "load", lambda *_: pytest.fail("it built anew"))
    dials = "algo.gamma=0.5", "algo.alpha=0.1", "algo.beta=[0.2,0]", "algo.clip_eps=0.7", "seed=5"
    learner = learner_for("ppo", "compile=true", "algo.max_grad_norm=3", *dials)
    before = numbers(theta_of(learner.agent.model))
    learner.advance(0.0)
    assert not np.array_equal(numbers(theta_of(learner.agent.model)), before)


def own(source):
    head = "from drlcli.algos.ppo import PPO\n\n"
    Path("mine.py").write_text(head + textwrap.dedent(source))
    return "algo._target_=mine.py:Mine"


SCALED = """
    class Mine(PPO):
        def policy_loss(self, *arguments):
            return {} * super().policy_loss(*arguments)
"""


def test_an_edited_loss_takes_effect():
    words = "env=Pendulum", "algo.entropy_coef=0", "compile=true"
    still = weights(train("ppo", *words, "algo.beta=0").dir)
    for factor in (1, 0):
        learned = weights(train("ppo", *words, own(SCALED.format(factor))).dir)
        assert np.array_equal(learned["log_std"], still["log_std"]) == (factor == 0)


COUNTS_IN_STEP = """
    class Mine(PPO):
        count = 0

        def policy_loss(self, *arguments):
            self.count += 1
            return (self.count % 20 == 0) * super().policy_loss(*arguments)
"""
DECAYS_IN_LEARN = """
    class Mine(PPO):
        weight = 1.0

        def policy_loss(self, *arguments):
            return self.weight * super().policy_loss(*arguments)

        def learn(self, *arguments):
            self.weight *= -0.9
            super().learn(*arguments)
"""


@pytest.mark.parametrize(
    ("source", "name"), [(COUNTS_IN_STEP, "count"), (DECAYS_IN_LEARN, "weight")]
)
def test_a_step_that_depends_on_python_gives_the_eager_result(source, name, capsys):
    assert_agree(*both("ppo", own(source), "algo.lr=0.01"))
    said = capsys.readouterr().err
    assert said.count("runs eagerly") == 1
    assert f"Mine.{name}" in said


def test_a_run_that_fell_back_to_eager_goes_on_bit_for_bit():
    words = own(DECAYS_IN_LEARN), "compile=true", "algo.lr=0.01", "algo.clip_eps=0.2"
    half = train("ppo", *words).dir
    drlcli.resume(half, "total_steps=384")
    assert same_weights(half, train("ppo", *words, "total_steps=384").dir)


def test_eager_updates_of_many_sizes_keep_only_the_last_batch():
    learner = learner_for("reinforce")
    for _ in range(5):
        learner.advance(0.0)
    assert len(learner.agent.algorithm.update._plans) == 1


def test_auto_compiles_however_short_the_run_and_with_no_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert recipe_of("ppo", "compile=auto").settings.compile is True
    assert train("ppo", "compile=auto", "net.hidden=[13]").result["status"] == "finished"


@pytest.mark.parametrize(("envs", "threads"), [(2, 1), (1024, 4)])
def test_large_updates_get_threads(envs, threads, monkeypatch):
    monkeypatch.setattr("drlcli.training.runtime._threads_to_be_had", lambda: 4)
    assert (
        recipe_of("ppo", "net.hidden=[64,64]", f"env.num_envs={envs}").settings.threads == threads
    )


def test_the_example_loss_runs_compiled_from_its_own_yaml(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(Path(__file__).parents[2])
    words = "--config-dir", "examples", "compile=true", "algo.rollout_steps=16"
    near, far = (
        train("smooth_ppo", *words, f"algo.reach={reach}", f"hydra.run.dir={tmp_path / str(reach)}")
        for reach in (0.01, 0.5)
    )
    assert not same_weights(near.dir, far.dir)
    assert "eagerly" not in capsys.readouterr().err
