import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import drl

from drlcli.cli.main import main
from drlcli.sweeps import statistics
from drlcli.sweeps.comparing import compare
from drlcli.sweeps.plots import on_common_steps
from drlcli.sweeps.results import find_runs, read_runs
from drlcli.training.events import EventWriter, last_step, read_curves
from drlcli.training.folder import write_config, write_result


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


def test_comparing_imports_nothing_slow(monkeypatch):
    fake_group(0.1, [1, 2, 3])
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = {line.split()[-1] for line in drl("compare", "runs").stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "scipy", "matplotlib", "numba"}
