"""Greedy or sampled actions, the best policy, and long episodes."""

import os

import numpy as np
import pytest
import support
from gymnasium.spaces import Box, Discrete
from stopping import assert_same_run, crash, stopped
from toy_envs import Toy, named
from toy_runs import command, learn

import drlcli
from drlcli import UserError
from drlcli.runs import archive
from drlcli.training import evaluation

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
FIDGET = f"env={named('Fidget')}"
FROZEN = "algo.lr=0", "eval.final_episodes=20"


def test_sampling_is_chosen_where_it_is_clearly_better(capsys):
    run = support.train("ppo", FIDGET, *FROZEN, "eval.episodes=4", "eval.every_steps=128")
    assert run.result["eval_actions"] == "sampled" and run.eval_return > 7
    assert run.result["best_eval_return"] > 7
    assert capsys.readouterr().err.count("the policy now samples") == 1
    for policy in (drlcli.load(run), drlcli.load(run.dir / "best.safetensors")):
        assert {policy.act([0]) for _ in range(50)} == {0, 1}
        assert len({policy.act([0], deterministic=True) for _ in range(50)}) == 1
    assert "sampled episodes" in command(capsys, "eval", run.dir)[1]
    assert "Score: 0 ± 0 over 100 greedy" in command(capsys, "eval", run.dir, "actions=greedy")[1]
    assert support.train("ppo", FIDGET, *FROZEN, "eval.actions=greedy").eval_return == 0


def test_greedy_actions_stay_where_they_are_no_worse():
    assert support.train("ppo", env=Toy).result["eval_actions"] == "greedy"


def test_a_policy_with_no_distribution_refuses_to_sample():
    with pytest.raises(UserError, match="no distribution"):
        support.train("dqn", "eval.actions=sampled")
    with pytest.raises(UserError, match="no distribution"):
        support.train("dqn").policy.act(np.zeros(4), deterministic=False)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_sampled_policy_is_exported_with_its_distribution_and_no_paths(algo, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")

    class Paid(Toy):
        def reward(self, action):
            return float(np.sum(action))

    acted = Discrete(3) if algo == "ppo" else Box(0, 4, (1,))
    policy = learn(algo, 192, "eval.actions=sampled", env=lambda: Paid(acted=acted)).policy
    policy.export(path := tmp_path / "policy.onnx")
    onnxruntime.set_seed(0)
    (theirs,) = onnxruntime.InferenceSession(path).run(None, {"obs": np.zeros((4000, 1), "f")})
    policy.rng = np.random.default_rng(0)
    ours = np.array([policy.act([0]) for _ in range(1000)], float)
    assert ours.std() > 0
    assert theirs.mean() == pytest.approx(ours.mean(), abs=4 * ours.std() / 1000**0.5)
    assert theirs.std() == pytest.approx(ours.std(), rel=0.3)
    assert b".py" not in path.read_bytes()


def test_the_choice_survives_a_resume():
    evaluating = "eval.episodes=4", "eval.every_steps=64", "checkpoint.every_steps=96"
    arguments = support.small("ppo", FIDGET, *evaluating)
    run = drlcli.resume(stopped("run", arguments, at=192, how=crash))
    assert_same_run(run, drlcli.train(*arguments))


class Lottery(Toy):
    def __init__(self):
        super().__init__(length=1)

    def reward(self, action):
        return self.np_random.normal()


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_the_best_policy_is_scored_on_other_episodes_than_those_that_chose_it(algo):
    often = "eval.episodes=1", "eval.every_steps=32", "total_steps=1024", "eval.final_episodes=400"
    run = support.train(algo, *often, env=Lottery)
    assert archive.load(run.dir / "best.safetensors")["chosen_by"] > 1
    assert abs(run.result["best_eval_return"]) < 0.2
    assert not support.same_weights(run.dir, run.dir / "best.safetensors")


class Harvest(Toy):
    """It pays only at its last step."""

    def reward(self, action):
        return 100.0 * (self.age + 1 == self.length)


@pytest.mark.parametrize(
    ("length", "steps", "score", "cut"),
    [(90, 32, 100, 0), (300, 32, 0, 2), (300, 640, 100, 0), (-1, 32, 0, 2)],
)
def test_an_episode_is_cut_only_if_far_longer_than_any_that_ended(
    length, steps, score, cut, monkeypatch
):
    monkeypatch.setattr(evaluation, "_LEAST_CAP", 20)
    run = support.train("ppo", f"total_steps={steps}", env=lambda: Harvest(length=length))
    assert (run.eval_return, run.result["eval_episodes_cut"]) == (score, cut)


def test_the_final_score_is_logged_after_an_early_stop_and_evaluations_are_dated(capsys):
    run = support.train("ppo", "stop.at_return=1", "eval.episodes=1", "eval.every_steps=64")
    ((step, score),) = support.curves(run.dir)["eval/final_return"]
    assert (step, score) == (64, pytest.approx(run.eval_return))
    support.train("ppo", "eval.episodes=1", "eval.every_steps=128", env=Toy)
    assert "192/256 steps  return 3  eval 3 at 128" in capsys.readouterr().err
