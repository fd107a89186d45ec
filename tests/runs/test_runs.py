"""A run's folder, when a run ends, and what does and does not change its result."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from stopping import assert_same_run
from support import curves, same_weights, small, train
from troubled_envs import Curriculum, Dropping, named

import drlcli
from drlcli.config.runs import start_run
from drlcli.training.building import Extras

AWKWARD = f"env={named(Curriculum)}", f"net.module={named(Dropping)}"


def test_what_a_folder_holds():
    run = train("ppo", "eval.episodes=1")
    assert run.dir.parent == Path("outputs").absolute()
    assert run.dir.name.endswith("_ppo_CartPole-v1")
    assert {path.name for path in run.dir.glob("[!.]*")} == {
        *("config.yaml", "result.json", "policy.safetensors", "best.safetensors"),
        *("checkpoints", "events.out.tfevents.000000", "history.json"),
    }
    result = json.loads(Path(run, "result.json").read_text())
    assert result == run.result
    assert (result["status"], result["steps"]) == ("finished", 256)
    assert {"eval_return_std", "wall_seconds", "steps_per_second"} < result.keys()
    assert result["versions"]["torch"] == torch.__version__
    scores = [value for _, value in curves(run.dir)["eval/return"]]
    assert run.eval_return == scores[-1] and result["best_eval_return"] > 0
    assert run.policy.act(np.ones(4)) == drlcli.load(run).act(np.ones(4))


def test_two_runs_in_one_second_get_two_folders():
    timed = "hydra.run.dir=outputs/${now:%%}"  # a time that is always the same
    assert [train("ppo", timed).dir.name for _ in range(2)] == ["%", "%-2"]


def test_the_seed_decides_the_result():
    first = train("ppo", *AWKWARD)
    assert_same_run(first, train("ppo", *AWKWARD, "hydra.run.dir=mes essais/実験 1"))
    assert not same_weights(first.dir, train("ppo", *AWKWARD, "seed=1").dir)


@pytest.mark.parametrize("settings", [("dqn", "env.frame_stack=2"), ("ppo", *AWKWARD)])
def test_its_config_repeats_a_run_from_anywhere(settings, monkeypatch):
    run = train(*settings, "algo.lr=[1e-2,1e-5]", "seed=5", "hydra.run.dir=lr=1,seed=5")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert_same_run(run, drlcli.train(str(run.dir / "config.yaml")))


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.parametrize(
    "often", ["eval.every_steps=32", "log.every_steps=1", "checkpoint.every_steps=50"]
)
def test_watching_does_not_touch_the_global_generators_that_training_draws_from(algo, often):
    watched = train(algo, *AWKWARD, often, f"eval.episodes={int(often.startswith('eval'))}")
    assert same_weights(watched.dir, train(algo, *AWKWARD).dir)


def test_an_edit_to_the_environment_reaches_the_next_run_but_not_this_one():
    def paying(reward):
        Path("mine.py").write_text(
            f"from troubled_envs import Walk\nclass Mine(Walk):\n  reward = lambda _: {reward}"
        )

    paying(1)
    arguments = small("ppo", "env=mine.py:Mine", "eval.episodes=1")
    assert start_run(arguments, Extras(prune=lambda *_: paying(2))).eval_return == 7
    assert drlcli.train(*arguments).eval_return == 14


def test_a_run_leaves_the_callers_generators_as_they_were():
    def draws(between):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        between()
        return random.random(), np.random.random(), torch.rand(1).item()

    assert draws(lambda: train("ppo", *AWKWARD)) == draws(lambda: None)


def test_a_run_ends_at_the_first_evaluation_that_reaches_its_goal():
    watched = "env=CartPole", "eval.episodes=2", "eval.every_steps=32", "algo.lr=3e-3"
    scores = curves(train("ppo", *watched).dir)["eval/return"][:-1]
    step, goal = max(scores, key=lambda point: point[1])
    result = train("ppo", *watched, f"stop.at_return={goal}").result
    assert (result["steps"], result["ended_by"]) == (step, "stop.at_return")


def test_a_goal_that_could_never_be_seen_is_refused():
    with pytest.raises(drlcli.UserError, match=r"eval\.episodes"):
        train("ppo", "stop.at_return=100", "eval.episodes=0")


def test_a_run_ends_with_a_policy_when_its_time_is_up():
    run = train("ppo", "total_steps=1e12", "stop.after_seconds=0.05")
    assert (run.result["status"], run.result["ended_by"]) == ("finished", "stop.after_seconds")
    assert run.policy.act(np.zeros(4)) in (0, 1)
