"""Evaluation on other ground: eval.env.*, eval.metric and eval.mode, wherever a score is used."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import support
from curricula import Levels, named
from gymnasium.wrappers import TimeLimit
from stopping import assert_same_run, stopped
from support import curves, same_weights
from toy_runs import command, learn

import drlcli
from drlcli import UserError
from drlcli.runs import archive
from drlcli.runs.criterion import Criterion
from drlcli.runs.folder import read_result
from drlcli.training.scores import Score

LEVELS = f"env={named('Levels')}"
WATCHED = ["eval.episodes=4", "eval.every_steps=64", "eval.final_episodes=4"]
TEST = ["eval.env.kwargs.split=test", "log.info=[tested]"]


def values(run, tag):
    return [value for _, value in curves(Path(run))[tag]]


@pytest.mark.parametrize("env", ["Levels", "SplitInTheClass"])
def test_only_evaluation_sees_the_other_ground(env):
    run = support.train("ppo", f"env={named(env)}", *WATCHED, *TEST)
    assert set(values(run, "eval/tested")) == {1} and set(values(run, "info/tested")) == {0}
    assert same_weights(run.dir, support.train("ppo", LEVELS).dir)


def test_arguments_are_merged_and_drl_eval_starts_from_the_runs_ground():
    run = support.train("ppo", "env.kwargs.bonus=100", *TEST, env=Levels)
    assert run.eval_return >= 500
    assert {row["tested"] for row in drlcli.evaluate(run, episodes=2)} == {1}
    rows = drlcli.evaluate(run, "env.kwargs.split=train", episodes=2)
    assert {row["tested"] for row in rows} == {0} and rows.mean >= 500


class Sparse(Levels):
    """Only every other episode says how it went."""

    ended = 0

    def step(self, action):
        *outcome, terminated, truncated, _ = super().step(action)
        self.ended += terminated or truncated
        said = {"won": True, "time": 4} if self.ended % 2 else {}
        return *outcome, terminated, truncated, said


def test_a_flag_that_is_given_only_when_true_is_otherwise_false():
    words = "log.info=[won,time]", "log.every_steps=256", "env.workers=0", "eval.final_episodes=20"
    run = support.train("ppo", *words, env=Sparse)
    for tags in ("info/", "eval/final_"):
        assert values(run, f"{tags}won") == [pytest.approx(0.5, abs=0.05)]
        assert values(run, f"{tags}time") == [4]


def test_a_new_metric_does_not_keep_the_old_ones_mode():
    run = support.train("ppo", LEVELS, "eval.metric=ones", "eval.mode=min")
    assert drlcli.resume(run, "total_steps=288").result["eval_mode"] == "min"
    assert (
        drlcli.resume(run, "eval.metric=is_success", "total_steps=320").result["eval_mode"] == "max"
    )


def test_another_environment_is_named_as_training_s_is():
    run = support.train("ppo", "env=CartPole", "eval.env=cartpole", "eval.env.max_episode_steps=3")
    assert run.settings["eval"]["env"]["id"] == "CartPole-v1" and run.eval_return == 3
    assert max(values(run, "train/episode_length")) > 3


def test_a_resume_on_other_ground_is_exact():
    words = support.small("ppo", LEVELS, *WATCHED, *TEST, "eval.metric=is_success")
    assert_same_run(drlcli.train(*words), drlcli.resume(stopped("run", words, at=128)))


def test_the_best_policy_and_the_stop_go_by_the_metric_and_its_mode():
    """The return is the number of ones, so training makes this score worse."""
    fewest = LEVELS, *WATCHED, "eval.metric=ones", "eval.mode=min", "eval.actions=sampled"
    run = learn("ppo", 1024, *fewest, "eval.episodes=16", "eval.final_episodes=16")
    scores, best = values(run, "eval/ones"), archive.load(run.dir / "best.safetensors")
    assert best["chosen_by"] == min(scores) < 4 < run.eval_score == scores[-1]
    assert run.result["best_eval_score"] < run.eval_score
    assert (run.result["eval_metric"], run.result["eval_mode"]) == ("ones", "min")
    assert support.train("ppo", *fewest, "stop.at_score=5").result["steps"] == 64
    assert support.train("ppo", *fewest, "stop.at_return=-1").result["steps"] == 256


def test_a_resume_with_another_metric_measures_the_best_policy_again():
    words = support.small("ppo", LEVELS, *WATCHED, "env.kwargs.bonus=100")
    folder = stopped("run", words, at=128)
    run = drlcli.resume(folder, "eval.metric=is_success", "stop.at_score=2")
    assert run.result["ended_by"] == "total_steps"
    assert 0 <= archive.load(folder / "best.safetensors")["chosen_by"] <= 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([LEVELS, "eval.metric=success"], "without a number for it in info. Did you mean is_succ"),
        (["eval.metric=is_success"], "without a number for it"),
        ([LEVELS, "eval.env=CartPole"], "does not have the spaces"),
        ([LEVELS, "eval.env.kwarg.split=test"], "Did you mean eval.env.kwargs"),
        ([LEVELS, "eval.env.frame_stack=2"], "Unknown setting 'eval.env.frame_stack'"),
        ([LEVELS, "eval.env.kwargs.splt=test"], "cannot be called"),
        ([LEVELS, "env.copies=one", "env.num_envs=1", *TEST], "Leave out eval.env"),
        (["eval.mode=least"], "'max' or 'min'"),
    ],
)
def test_a_mistake_is_refused_before_a_folder_is_made(words, message):
    with pytest.raises(UserError, match=message):
        support.train("ppo", *words)
    assert not Path("outputs").exists()


def test_an_episode_that_lacks_the_metric_is_not_left_out_of_the_score():
    class Silent(Levels):
        episodes = 0

        def step(self, action):
            *rest, info = super().step(action)
            self.episodes += rest[2]
            return *rest, info if self.episodes < 10 else {}

    words = "eval.metric=is_success", "eval.every_steps=64", "eval.episodes=12", "hydra.run.dir=run"
    with pytest.raises(UserError, match="an episode ended without"):
        support.train("ppo", *words, env=Silent)
    assert Path("run/checkpoints/step_000000000064.safetensors").exists()


def test_each_row_has_the_figures_of_its_own_episode():
    words = "eval.metric=is_success", "log.info=[ones]", "env.num_envs=4"
    run = support.train("ppo", *words, env=lambda: TimeLimit(Levels(), 9))
    rows = drlcli.evaluate(run, episodes=50, actions="sampled")
    assert [row["episode"] for row in rows] == list(range(50))
    assert all(row["return"] == row["ones"] and row["length"] == 5 for row in rows)
    assert 0 < rows.mean == np.mean([row["return"] >= 3 for row in rows]) < 1
    cut = drlcli.evaluate(run, "eval.max_episode_steps=2", episodes=3, env=Levels)
    assert [(row["length"], row["cut"], row["terminated"]) for row in cut] == [(2, True, False)] * 3


def test_the_commands_name_the_metric_and_write_the_episodes(capsys):
    words = support.small("ppo", LEVELS, "eval.metric=is_success", "hydra.run.dir=run")
    out = command(capsys, "train", *words)[1]
    assert re.search(r"Score: .* in is_success over 2 \w+ episodes.\nReturn: ", out)
    words = "episodes=30", "actions=sampled", "csv=a,b.csv", "log.info=['=1+1',absent]"
    out = command(capsys, "eval", "run", *words)[1]
    with Path("a,b.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 30 and (rows[0]["'=1+1"], rows[0]["absent"]) == ("2.0", "")
    successes = round(sum(float(row["is_success"]) for row in rows))
    low, high = scipy.stats.binomtest(successes, 30).proportion_ci(method="wilson")
    assert f"95% interval of the mean: {low:.5g} to {high:.5g}." in out
    assert "no folder" in command(capsys, "eval", "run", "csv=nowhere/a.csv")[2]


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 20, 1000])
def test_the_interval_is_students(count):
    returns = np.random.default_rng(count).normal(size=count)
    expected = scipy.stats.ttest_1samp(returns, 0).confidence_interval()
    low, high = Score(returns, 0).interval()
    assert high - low == pytest.approx(expected.high - expected.low, rel=1e-3)
    assert (low + high) / 2 == pytest.approx(returns.mean())


def test_no_failure_in_twenty_episodes_is_no_certainty():
    score = Score(np.zeros(20), 0, info={"won": np.ones(20)}).by(Criterion("won"))
    assert score.interval() == pytest.approx((0.8389, 1), abs=1e-4)


def test_compare_ranks_by_the_metric_and_keeps_unlike_scores_apart(capsys):
    """With `bonus`, the return is known to within 5."""
    for bonus in (100, 200):
        for more in (["eval.mode=min"], ["eval.metric=tested"], ["eval.metric=tested", *TEST]):
            support.train("ppo", LEVELS, f"env.kwargs.bonus={bonus}", "total_steps=32", *more)
    out = command(capsys, "compare", "csv=table.csv")[1]
    assert "final return (less is better)," in out and "split=test: final tested," in out
    with Path("table.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 6 and [row["verdict"] for row in rows].count("best") == 3
    (lowest,) = (row for row in rows if (row["mode"], row["verdict"]) == ("min", "best"))
    assert lowest["settings"] == "env.kwargs.bonus=100"
    tested = {"split=test" in row["env"]: row["iqm"] for row in rows if row["metric"] == "tested"}
    assert tested == {True: "1.0", False: "0.0"}


def test_a_search_looks_for_the_lowest_score_if_less_is_better(capsys):
    words = support.small("ppo", LEVELS, "total_steps=32", "env.kwargs.bonus=100,200,300")
    search = "trials=4", "seeds=1", "fresh_seeds=1", "hydra.launcher.workers=1"
    status, out, _ = command(capsys, "tune", *words, *search, "eval.mode=min", "hydra.sweep.dir=s")
    scores = [read_result(run)["eval_score"] for run in Path("s/trials").glob("*/seed=*")]
    assert status == 0 and max(scores) > min(scores) + 100
    assert f"scored {min(scores):,.5g} in return (less is better)" in out


@pytest.mark.parametrize(
    "entry", ["env: {id: NAME}", "env: {wrappers: [NAME]}", "env: NAME", "env.id: NAME"]
)
def test_a_strangers_evaluation_environment_needs_trust(entry, capsys):
    run = support.train("ppo", "total_steps=32")
    Path("theirs.py").write_text("open('ran', 'w').close()")
    config, entry = run.dir / "config.yaml", entry.replace("NAME", f"'{Path.cwd()}/theirs.py:Env'")
    text, count = re.subn(r"  env:\n(    .*\n)+", f"  {entry}\n", config.read_text())
    config.write_text(text)
    for arguments in (["eval", run.dir], ["resume", run.dir, "total_steps=64"], ["train", config]):
        assert count == 1 and command(capsys, *arguments)[0] == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_policy_that_has_left_its_folder_is_played_where_it_is_told(algo):
    run = support.train(algo, LEVELS, "env.frame_stack=2")
    lone = shutil.copy(run.dir / "policy.safetensors", "lone.safetensors")
    with pytest.raises(UserError, match="say where to play it"):
        drlcli.evaluate(lone)
    assert drlcli.evaluate(lone, env=Levels, episodes=5) == drlcli.evaluate(run, episodes=5)
