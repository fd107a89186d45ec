import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import drl

from drlcli.cli.main import main
from drlcli.runs.events import EventWriter, last_step, read_curves
from drlcli.runs.folder import write_config, write_result
from drlcli.sweeps import statistics
from drlcli.sweeps.comparing import compare
from drlcli.sweeps.plots import on_common_steps
from drlcli.sweeps.results import find_runs, read_runs


def fake_run(name, score, seed=0, status="finished", curve=(), env="Toy", algo=None, **result):
    folder = Path("runs", name, str(seed))
    folder.mkdir(parents=True)
    written = {
        "algo": {"name": "ppo", "lr": 0.1, "alpha": 0.1} | (algo or {}),
        "env": {"id": env},
        "eval": {"episodes": 10},
        "seed": seed,
    }
    write_config(folder, written)
    write_result(folder, {"status": status, "eval_return": score, "wall_seconds": 1.0, **result})
    events = EventWriter(folder, written, None)
    for step, value in curve:
        events.scalars(step, {"eval/return": value, "train/return": value - 1})
    events.close()
    return folder


def fake_group(lr, scores):
    for seed, score in enumerate(scores):
        fake_run(str(lr), score, seed, algo={"lr": lr, "alpha": lr}, curve=[(1, 0), (9, score)])


def groups(threshold=None):
    return compare(read_runs(find_runs([Path("runs")])), threshold).tables[0].groups


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 10, 33])
def test_the_interquartile_mean_is_scipys_trimmed_mean(count):
    scores = np.random.default_rng(count).exponential(size=count)
    assert statistics.interquartile_mean(scores) == pytest.approx(stats.trim_mean(scores, 0.25))


def test_the_interval_is_scipys_percentile_bootstrap():
    scores = np.random.default_rng(1).exponential(size=20)
    low, high = stats.bootstrap(
        (scores,), lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=5
    ).confidence_interval
    assert statistics.bootstrap_interval(scores) == pytest.approx(
        (low, high), abs=0.04 * (high - low)
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_probability_and_the_test_are_mann_and_whitneys(seed):
    rng = np.random.default_rng(seed)
    ours, theirs = rng.integers(1, 7, 8), rng.integers(0, 5, 6)  # with ties
    expected = stats.mannwhitneyu(ours, theirs, method="asymptotic")
    assert statistics.probability_of_beating(ours, theirs) == pytest.approx(expected.statistic / 48)
    assert statistics.rank_test(ours, theirs) == pytest.approx(expected.pvalue)


def test_equal_scores_tell_nothing():
    assert statistics.rank_test(np.full(9, 500.0), np.full(9, 500.0)) == 1


def test_groups_are_ranked_and_a_verdict_needs_evidence():
    fake_group(0.1, [10, 11, 12, 13, 14, 15, 16, 1000])
    fake_group(0.2, [9, 10, 11, 12, 13, 14, 15, 16])
    fake_group(0.3, [1, 2, 3, 4, 5, 6, 7, 8])
    fake_group(0.4, [-5, -6])
    assert [(each.label, each.score, each.beaten, each.verdict) for each in groups()] == [
        ("algo.lr=0.1", 13.5, None, "best"),
        ("algo.lr=0.2", 12.5, 39.5 / 64, "cannot tell"),
        ("algo.lr=0.3", 4.5, 1, "worse"),
        ("algo.lr=0.4", -5.5, 1, "too few seeds"),
    ]


def test_runs_without_a_score_are_listed_apart_and_never_counted(capsys):
    fake_run("good", 7)
    fake_run("later copy", 7)
    fake_run("a", None, 1, "failed", error="it broke")
    fake_run("b", None, 2, "running")
    fake_run("c", None, 3)
    fake_run("d", 0, 4, ended_by="pruning")
    (fake_run("e", 0, 5) / "config.yaml").write_text("[")
    assert [(len(each.runs), each.score) for each in groups()] == [(1, 7)]
    assert main(["compare", "runs", "runs/good"]) == 0
    shown = capsys.readouterr().out
    for state in ("repeated", "failed", "unfinished", "unscored", "pruned", "unreadable"):
        assert f"1 {state} run" in shown
    assert "it broke" in shown and "Too few seeds" in shown


def test_a_seed_that_never_reaches_the_threshold_counts_as_late():
    fake_run("a", 9, 0, curve=[(10, 1), (20, 5), (30, 9)])
    fake_run("a", 9, 1, curve=[(10, 1), (20, 2), (40, 7)])
    fake_run("a", 1, 2, curve=[(10, 1)])
    assert groups(5)[0].reaching[:2] == (2, 40)
    assert groups(8)[0].reaching[:2] == (1, np.inf)


def test_environments_have_their_own_tables_and_algorithms_short_labels():
    fake_run("a", 1, env="CartPole-v1")
    fake_run("b", 2, env="CartPole-v1", algo={"name": "dqn", "lr": 5, "tau": 1})
    fake_run("c", 3, env="Acrobot-v1")
    tables = compare(read_runs(find_runs([Path("runs")]))).tables
    assert [(each.threshold, [group.label for group in each.groups]) for each in tables] == [
        (475, ["dqn", "ppo"]),
        (-100, ["ppo"]),
    ]


def test_curves_are_laid_on_the_steps_that_all_seeds_span():
    fake_run("a", 1, 0, curve=[(0, 0), (100, 100)])
    fake_run("a", 1, 1, curve=[(10, 20), (50, 100)])
    steps, values = on_common_steps(groups()[0], "eval/return")
    assert (steps[0], steps[-1]) == (10, 50)
    assert values == pytest.approx(np.outer(steps, [1, 2]))


def test_a_torn_event_file_gives_what_is_whole():
    folder = fake_run("a", 1, curve=[(10, 1), (20, 2)])
    (file,) = folder.glob("events*")
    file.write_bytes(file.read_bytes()[:-9])
    assert [point.step for point in read_curves(folder)["eval/return"]] == [10]
    assert last_step(folder) == 10


def test_the_files_hold_the_table_and_keep_text_as_text():
    fake_group(0.1, [1, 2, 6])
    fake_run("odd", 0, algo={"name": "=1+$\\x$"}, curve=[(1, 1)])
    assert main(["compare", "runs", "csv=table.csv", "plot=curves.svg"]) == 0
    best, odd = csv.DictReader(Path("table.csv").read_text().splitlines())
    assert (best["seeds"], best["iqm"], odd["settings"]) == ("3", "3.0", "'=1+$\\x$")
    assert "ppo (n=3)" in Path("curves.svg").read_text()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("nowhere", "no folder"),
        ("plot=a.txt", ".png or .svg"),
        ("csv=no/a.csv", "no folder"),
        ("curve=train/retrun", "Did you mean train/return"),
    ],
)
def test_bad_input_is_explained(word, message, capsys):
    fake_group(0.1, [1])
    assert main(["compare", "runs", "plot=a.png", word]) == 2
    assert message in capsys.readouterr().err
    assert not Path("a.png").exists()


def shown(capsys, *words):
    assert main(["compare", "runs", *words]) == 0
    return capsys.readouterr().out


def test_other_code_is_neither_another_seed_nor_a_repeat():
    for seed in (0, 1):
        fake_run("before", 1, seed, code="a" * 64)
    fake_run("after", 9, 0, code="b" * 64)
    assert [(each.label, len(each.runs)) for each in groups()] == [
        ("ppo code=bbbbbbbb", 1),
        ("ppo code=aaaaaaaa", 2),
    ]


def test_runs_changed_on_the_way_are_apart_from_unbroken_ones():
    def changed(score, seed, step, key, was, now):
        fake_run("a", score, seed, changes=[{"step": step, "key": key, "was": was, "now": now}])

    fake_run("a", 9, 0)
    changed(9, 1, 50, "log.every_steps", 1, 2)
    changed(9, 2, 50, "eval.final_episodes", 2, 20)
    changed(9, 3, 50, "stop.after_seconds", 60, None)
    changed(9, 4, 0, "algo.lr", 0.5, 0.1)
    changed(8, 8, 50, "algo.lr", 0.5, 0.1)
    changed(7, 9, 70, "algo.lr", 0.5, 0.1)
    changed(6, 10, 1003, "total_steps", 1000, 2000)
    changed(6, 11, 1040, "total_steps", 1000, 2000)
    changed(5, 12, 50, "code", "a" * 64, "b" * 64)
    assert [(each.label, len(each.runs)) for each in groups()] == [
        ("ppo", 5),
        ("ppo (algo.lr=0.5 until 50)", 1),
        ("ppo (algo.lr=0.5 until 70)", 1),
        ("ppo (total_steps=1000 until 1,000)", 2),
        ("ppo (code=aaaaaaaa until 50)", 1),
    ]


def test_cut_episodes_and_sampled_actions_show_wherever_the_score_does(capsys):
    fake_group(0.2, [3])
    assert not {"3*", "actions"} & set(shown(capsys).split())
    fake_run("a", 7, 0, curve=[(1, 7)], eval_episodes_cut=2, eval_actions="sampled")
    fake_run("a", 7, 1, curve=[(1, 7)], eval_episodes_cut=0, eval_actions="greedy")
    lines = shown(capsys, "csv=a.csv", "plot=a.svg", "curve=eval/return").splitlines()
    assert "7*" in lines[2] and "1/2 sampled" in lines[2]
    assert "*" not in lines[3] and "greedy" in lines[3]
    assert lines[4].startswith("* Episodes were cut")
    rows = csv.DictReader(Path("a.csv").read_text().splitlines())
    assert [(row["episodes_cut"], row["seeds_sampled"]) for row in rows] == [("2", "1"), ("0", "0")]
    assert "(n=2, 1 sampled, episodes cut)" in Path("a.svg").read_text()


def test_a_lost_curve_is_named_and_not_taken_for_a_failure_to_learn(capsys):
    fake_run("a", 9, 0, curve=[(10, 1), (20, 9)], steps=20)
    fake_run("a", 9, 1, curve=[(10, 1)], steps=20)
    next(fake_run("a", 9, 2, curve=[(20, 9)], steps=20).glob("events*")).unlink()
    (group,) = groups(5)
    assert (len(group.runs), group.reaching.steps, group.reaching.of) == (3, 20, 1)
    text = shown(capsys, "threshold=5")
    assert " 1/1 " in text and "no whole curve\n  runs/a/1\n  runs/a/2" in text
    assert on_common_steps(group, "eval/return")[1].shape[1] == 1
    assert "runs/a/2 is left out of the plot" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["{}", "[]", "null", '{"status": "finished", "eval_return": "x"}'])
def test_a_damaged_result_costs_only_its_run(text, capsys):
    fake_run("a", 7)
    (fake_run("a", 1, 1) / "result.json").write_text(text)
    assert "runs/a/1: " in shown(capsys)
    assert [each.score for each in groups()] == [7]


def test_links_are_followed_once_and_a_runs_copy_of_its_code_is_no_run():
    code = fake_run("a", 1) / "code"
    code.mkdir()
    (code / "config.yaml").write_text("speed: 3")
    fake_run("b", 3, 1).parent.rename("elsewhere")
    for name, target in {"b": "../elsewhere", "c": "../elsewhere", "up": "."}.items():
        Path("runs", name).symlink_to(target)
    assert find_runs([Path("runs")]) == [Path("runs/a/0"), Path("runs/b/1")]


@pytest.mark.parametrize(("count", "needed"), [(2, 5), (4, 6), (12, 9)])
def test_the_advised_number_of_seeds_is_the_fewest_that_can_give_a_verdict(count, needed, capsys):
    def add(seed):
        for group in range(count):
            fake_run(str(group), 100 * group + seed, seed, algo={"lr": group})

    for seed in range(needed - 1):
        add(seed)
    assert f"it takes {needed} or more" in shown(capsys)
    assert {each.verdict for each in groups()[1:]} == {"too few seeds"}
    add(needed)
    assert "Too few" not in shown(capsys)
    assert {each.verdict for each in groups()[1:]} == {"worse"}


def test_comparing_imports_nothing_slow(monkeypatch):
    fake_group(0.1, [1, 2, 3])
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = {line.split()[-1] for line in drl("compare", "runs").stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "scipy", "matplotlib", "numba"}
