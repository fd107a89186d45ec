import os
import signal
from pathlib import Path

import optuna
import pytest
import yaml
from support import same_weights, small
from test_sweep import FATED, ON_FATED, ONE_WORKER, dawdling
from warm import drl

import drlcli
from drlcli.cli.main import main
from drlcli.config import command_line, overrides
from drlcli.config.catalogue import options
from drlcli.config.composing import Composer
from drlcli.runs.folder import read_config, read_result, write_result
from drlcli.sweeps import tuning
from drlcli.sweeps.planning import swept_keys
from drlcli.sweeps.space import draw, search_space


def arguments(*words):
    return ["tune", *small("ppo", "hydra.sweep.dir=search", "fresh_seeds=1", ONE_WORKER, *words)]


def start(*words):
    typed = overrides.single(["preset=none", *words])
    return Composer(command_line.parse([])).job(typed).settings.as_written()


def drawn(space, settings):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return [dict(draw(study.ask(), space, settings)) for _ in range(40)]


@pytest.mark.parametrize("algo", [name for name in options("algo") if name != "own"])
def test_each_algorithm_has_a_space_of_real_values(algo):
    settings = start(f"algo={algo}")
    for value in drawn(search_space(settings, None, [], settings["algo"]["name"]), settings)[
        0
    ].values():
        assert isinstance(value[0] if isinstance(value, list) else value, float)


def test_a_file_and_then_typed_values_change_the_space():
    Path("space.yaml").write_text(
        "algo:\n  ε: null\n  epochs: {low: 2, high: 4}\n  lr: {low: 1e-3, high: 1e-2, scale: log}\n"
        "algo.gamma: {low: 0.9, high: 0.9999, scale: log_complement}\n"
    )
    settings = start("algo.lr=[0.5,0.25]")
    typed = swept_keys(["algo.gae_lambda=0.5", "net.hidden=[8],[8,8]"])
    trials = drawn(
        search_space(settings, Path("space.yaml"), typed, settings["algo"]["name"]), settings
    )
    assert not trials[0].keys() & {"algo.clip_eps", "algo.gae_lambda"}
    assert {each["algo.epochs"] for each in trials} == {2, 3, 4}
    assert {tuple(each["net.hidden"]) for each in trials} == {(8,), (8, 8)}
    assert sum(each["algo.gamma"] > 0.99 for each in trials) > 20  # a linear scale would give 4
    for first, last in (each["algo.lr"] for each in trials):
        assert 1e-3 <= first <= 1e-2
        assert last == pytest.approx(first / 2, rel=0.01)


@pytest.mark.parametrize(
    ("word", "low", "high", "kind"),
    [
        ("env.kwargs.x=1", 0.5, 2.5, float),
        ("env.kwargs.x=1", 1.0, 3.0, float),
        ("env.kwargs.x=1.5", 1, 3, float),
        ("env.kwargs.x=1", 1, 3, int),
        ("algo.max_grad_norm=null", 1, 3, float),
        ("algo.rollout_steps=8", 1e1, 1e2, int),
        ("net.hidden=[8]", 4, 16, int),
    ],
)
def test_a_range_is_of_whole_numbers_only_if_the_setting_is(word, low, high, kind):
    key = word.partition("=")[0]
    values = [each[key] for each in drawn({key: {"low": low, "high": high}}, start(word))]
    assert {type(value) for value in values} == {kind}
    assert low <= min(values) < max(values) <= high


def test_a_search_that_began_with_integers_goes_on_with_real_values():
    study = optuna.create_study(storage="sqlite:///study.db")
    study.ask().suggest_int("env.kwargs.x", 0, 0)
    space = {"env.kwargs.x": {"low": 0.1, "high": 0.9}}
    assert 0.1 <= draw(study.ask(), space, start("env.kwargs.x=1"))[0].value <= 0.9


@pytest.mark.parametrize(
    ("algo", "word", "searched"),
    [
        ("ppo", "algo.α=0.1", {"algo.beta"}),
        ("dqn", "algo.α=0.1", set()),
        ("actor_critic", "algo.lr=0.1", set()),
    ],
)
def test_a_typed_step_size_is_not_searched_under_another_name(algo, word, searched):
    space = search_space(start(f"algo={algo}", word), None, swept_keys([word]), algo)
    assert space.keys() & {"algo.lr", "algo.alpha", "algo.beta"} == searched


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algo.gama: [0.9]", "Did you mean algo.gamma"),
        ("algo.gamma: {low: 0.5, high: 2}", "algo.gamma=2"),
        ("algo.lr: {low: 0, high: 1, scale: log}", "above 0"),
        ("algo.lr: {low: 2, high: 1}", "below high"),
        ("algo.lr: 0.1", "should be choices"),
        ("seed: [1, 2]", "cannot be searched"),
    ],
)
def test_a_faulty_space_starts_nothing(text, message, capsys):
    Path("space.yaml").write_text(text)
    assert main(arguments("space=space.yaml")) == 2
    assert message in capsys.readouterr().err
    assert not Path("search").exists()


def test_a_search_prunes_scores_afresh_and_writes_what_train_takes():
    Path("fated.py").write_text(FATED)
    # Only the larger step size learns to take the rewarded action.
    words = "env=fated.py:Fated", "algo.lr=0.0,0.05", "eval.episodes=5", "trials=12"
    done = drl(*arguments(*words, "env.workers=0"))
    assert done.returncode == 0, done.stderr
    study = tuning.open_study(Path("search").absolute())
    assert tuning.tally(study)["pruned"] > 0
    for trial in study.trials:
        runs = Path(f"search/trials/{trial.number:04d}").iterdir()
        results = [read_result(run) for run in sorted(runs)]
        if trial.state == optuna.trial.TrialState.PRUNED:
            assert results[-1]["steps"] < 256
        else:
            assert trial.value == (results[0]["eval_return"] + results[1]["eval_return"]) / 2
    assert yaml.safe_load(Path("search/best.yaml").read_text())["algo"]["lr"] == 0.05
    (fresh,) = Path("search/fresh").glob("trial_*/*")
    assert read_config(fresh)["seed"] == 2
    assert same_weights(fresh, drlcli.train("search/best.yaml", "seed=2").dir)


def test_a_killed_search_goes_on_and_outlives_failing_trials(capsys):
    Path("fated.py").write_text(FATED)
    command = arguments(*ON_FATED, "env.kwargs.fate=live,dawdle", "seeds=1", "trials=6")
    with dawdling(command) as process:
        os.kill(process.pid, signal.SIGKILL)
        process.stderr.read()
    study = tuning.open_study(Path("search").absolute())
    before = [trial.params for trial in study.trials]
    assert tuning.tally(study)["running"] == 1
    assert main(["resume", "search", "algo.gamma=0.5"]) == 2
    assert "cannot change" in capsys.readouterr().err

    Path("dawdle dies").touch()
    done = drl("resume", "search", "trials=7")
    assert done.returncode == 1, done.stderr
    after = [trial.params for trial in study.trials]
    assert after[: len(before)] == before
    assert len({trial["algo.clip_eps"] + trial["algo.lr"] for trial in after}) == 7
    doomed = sum(trial["env.kwargs.fate"] == "dawdle" for trial in after)
    assert tuning.tally(study) == {"failed": doomed, "complete": 7 - doomed}
    assert read_result(Path(f"search/trials/{len(before) - 1:04d}/seed=0"))["status"] == "failed"

    Path("mended").touch()
    assert drl("resume", "search").returncode == 0
    assert tuning.tally(study) == {"complete": 7}
    assert [trial.params for trial in study.trials] == after


def test_a_passing_fault_is_tried_again_at_once_and_divergence_never():
    once = "pathlib.Path('mended').touch(); raise OSError('no licence')"
    text = FATED.replace('raise RuntimeError("the simulator broke")', once)
    reward = "np.nan if self.fate == 'spoil' and self.steps > 20 else float(action)"
    Path("fated.py").write_text(text.replace("float(action)", reward))
    done = drl(*arguments(*ON_FATED, "env.kwargs.fate=raise,spoil", "seeds=1", "trials=6"))
    assert done.returncode == 0, done.stderr
    study = tuning.open_study(Path("search").absolute())
    diverged = sum(trial.params["env.kwargs.fate"] == "spoil" for trial in study.trials)
    assert tuning.tally(study) == {"failed": diverged, "complete": 6 - diverged}
    assert (done.stderr.count("no licence"), done.stderr.count("NaN")) == (1, diverged)


def test_trials_of_earlier_code_are_not_ranked_and_the_best_score_is_marked(capfd):
    assert drl(*arguments("seeds=1", "trials=3", "prune=false")).returncode == 0
    study = tuning.open_study(Path("search").absolute())
    kept = min(study.trials[1:], key=lambda trial: trial.value).number
    edit = {"step": 64, "key": "code", "was": "old", "now": "new"}
    marks = {
        0: {"code": "old"},
        3 - kept: {"code": "new", "changes": [edit]},
        kept: {"code": "new", "eval_episodes_cut": 1, "eval_actions": "sampled"},
    }
    for number, more in marks.items():
        run = Path(f"search/trials/{number:04d}/seed=0")
        write_result(run, read_result(run) | more)
    capfd.readouterr()
    assert main(["resume", "search"]) == 0
    shown = capfd.readouterr().out
    assert f"number {kept}, scored {study.trials[kept].value:,.5g}* (sampled actions)" in shown
    assert f"earlier code: trials 0, {3 - kept}" in shown
    assert "fresh_seeds=10" in shown
