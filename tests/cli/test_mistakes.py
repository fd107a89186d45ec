"""A mistake gets one message with its cause, and a fault in training stops the run."""

import re
from pathlib import Path

import pytest
from stopping import assert_same_run, newest_state, result
from support import small
from troubled_envs import Failing, named

import drlcli
from drlcli.cli.main import main

MISTAKES = {
    "algo=pop": "Unknown algorithm 'pop'. Did you mean ppo?",
    "algo.name=dqn": "To train dqn, write algo=dqn.",
    "algo=mine.py:Mine": "algo._target_=mine.py:Mine",
    "env=CartPol": "Unknown environment 'CartPol'. Did you mean CartPole",
    "env=nowhere.py:Env": "There is no file",
    "net=wied": "Did you mean wide?",
    "preset=fast": "Unknown preset 'fast'",
    "algo.gama=0.9": "Unknown setting 'algo.gama'. Did you mean algo.gamma",
    "+algo.lrr=1": "Did you mean algo.lr",
    "++total_step=5": "Did you mean total_steps",
    "gamma=0.9": "Did you mean algo.gamma?",
    "evl.episodes=3": "Did you mean eval.episodes",
    "algo=dqn algo.clip_eps=0.1": "Unknown setting 'algo.clip_eps'",
    "algo.gamma=1.5": "algo.gamma=1.5: should be less than or equal to 1",
    "algo.gamma=nan": "algo.gamma=nan: should be",
    "algo.gamma=true": "should be a number",
    "algo.gamma=": "algo.gamma=: should be a valid number",
    "algo.lr=nan": "algo.lr=nan: should be finite",
    "algo.lr=-1": "at least 0",
    "algo.lr=[1,2,3,4]": "or a schedule",
    "algo.optimizer=adamw": "'adam', 'muon', 'rmsprop' or 'sgd'",
    "stop.at_return=nan": "finite",
    "total_steps=0": "greater than or equal to 1",
    "total_steps=inf": "finite",
    "total_steps=1.5": "integer",
    "seed=-1": "greater than or equal to 0",
    "checkpoint.keep=1": "greater than or equal to 2",
    "eval=3": "eval is a group of settings",
    "seed.x=1": "seed is one setting",
    "seed=0,1": "drl train -m",
    "net.hidden=[64": "Check its brackets",
    "seed": "key=value",
    "--seed 1": "key=value",
    "seed=${nothing}": "nothing",
    "device=cuda:99": "no such GPU",
    "init=nowhere": "There is no policy at",
    "hydra.job.env_set.NAME=x": "Set the variable in your shell",
    "hydra.job.chdir=true": "does not apply hydra.job.chdir",
    "hydra.sweeper.params.seed=1": "Sweep with -m",
    "-m hydra.sweep.subdir=x": "named by the values that vary",
    "hydra.searchpath=[file://more]": "--config-dir",
    "hydra/job_logging=default": "Set up logging",
    "hydra.help.app_name=x": "Of Hydra's keys it takes",
    "missing.yaml": "Cannot read missing.yaml",
    "--config-dir nowhere": "is not a folder",
    "--config-name nothing": "nothing",
    "hydra.run.dir=/dev/null/run": "Cannot make the folder",
    "algo=sac": "needs Box actions",
    "algo=dqn algo.buffer_size=1e15": "Lower algo.buffer_size",
    "net.hidden=[1e7,1e7]": "Lower net.hidden",
    "algo.rollout_steps=1e14": "Lower algo.rollout_steps",
}


@pytest.fixture(autouse=True)
def with_kernels_announced(monkeypatch):
    """A cold cache adds a line to what is said."""
    monkeypatch.setattr("drlcli.base.kernels._Announcer.said", True)


def refusal(capsys, *arguments):
    before = set(Path().rglob("*"))
    status = main(["train", *arguments])
    printed, said = capsys.readouterr()
    assert (status, printed, set(Path().rglob("*"))) == (2, "", before)
    assert said.startswith("drl: ")
    assert said.count("\n") == 1
    return said


@pytest.mark.parametrize("typed", MISTAKES)
def test_a_mistake_gets_one_line_and_makes_no_folder(typed, capsys):
    assert MISTAKES[typed] in refusal(capsys, *typed.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nalgo:\n\tgamma: 0.9\n", "bad.yaml, line 3: this is not valid YAML"),
        (b"seed: 1\nseed: 2\n", "bad.yaml, line 2"),
        (b"# caf\xe9\nseed: 1\n", "bad.yaml is not UTF-8"),
        (b"- seed\n", "bad.yaml holds a list"),
        (b"algo: {gama: 0.9}\n", "gama"),
        (b"algo: {name: dqm}\n", "Did you mean dqn?"),
        (b"", "holds no settings"),
        (b"seed: .nan\n", "seed"),
    ],
)
def test_broken_yaml_is_located(content, message, capsys):
    Path("conf/trial").mkdir(parents=True)
    Path("conf/trial/bad.yaml").write_bytes(b"\xef\xbb\xbf" + content)
    assert message in refusal(capsys, "conf/trial/bad.yaml")
    if "bad.yaml" in message:
        assert message in refusal(capsys, "--config-dir", "conf", "trial=bad")


def doubling(entry):
    lines = (f"k{n + 1}: &k{n + 1} {entry.replace('*', f'*k{n}')}" for n in range(14))
    return "\n".join(["k0: &k0 {a: 1}", *lines])


TOO_MUCH = {
    "lists": ("a: " + "[" * 400 + "]" * 400, "more than 32 deep"),
    "mappings": ("".join(f"{' ' * n}a:\n" for n in range(400)), "more than 32 deep"),
    "itself": ("a: &a [*a]", "more than 32 deep"),
    "aliases": (doubling("[*, *, *, *]"), "more than 10,000 values"),
    "merges": (doubling("{<<: [*, *, *, *]}"), "more than 10,000 values"),
    "bytes": ("a: " + "x" * 2**20, "over 1 MiB"),
    "a tag": ("seed: !!int x", "not valid YAML"),
    "an object": ("seed: !!python/name:os.getpid", "not valid YAML"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_yaml_past_a_limit_is_refused(kind, capsys):
    text, message = TOO_MUCH[kind]
    Path("conf/trial").mkdir(parents=True)
    Path("conf/trial/big.yaml").write_text(text)
    assert message in refusal(capsys, "conf/trial/big.yaml")
    assert message in refusal(capsys, "--config-dir", "conf", "trial=big")


def test_typed_values_have_the_same_limit(capsys):
    assert "32 deep" in refusal(capsys, "env.kwargs.x=" + "[" * 400 + "]" * 400)
    assert "32 deep" in refusal(capsys, "env.kwargs" + ".x" * 400 + "=1")


def test_a_file_that_hydra_would_ignore_is_refused(capsys):
    Path("conf/algo").mkdir(parents=True)
    Path("conf/algo/ppo.yaml").touch()
    assert "has the name of a built-in file" in refusal(capsys, "--config-dir", "conf")


def failing(algo):
    env = f"env={named(Failing)}", "env.kwargs.at=100"
    return small(algo, *env, "algo.rewards=raw", "checkpoint.every_steps=64")


@pytest.mark.parametrize(
    ("algo", "trouble", "message"),
    [
        ("ppo", "observation", "An observation is NaN or infinite at step 200"),
        ("dqn", "reward", "A reward is NaN or infinite at step 200"),
        ("ppo", "loss", r"loss is NaN or infinite at step 2[0-5]\d"),
        ("dqn", "loss", r"loss is NaN or infinite at step 2[0-5]\d"),
    ],
)
def test_a_nan_stops_the_run_and_the_last_good_checkpoint_stays(algo, trouble, message, capsys):
    squared_and_often = ["algo.huber=false", "algo.train_every=2", "algo.n_step=3"]
    arguments = [*failing(algo), *(squared_and_often if algo == "dqn" else [])]
    Path("trouble").write_text(trouble)
    assert main(["train", *arguments, "hydra.run.dir=run"]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert (result("run")["status"], newest_state("run")["steps"]) == ("failed", 192)
    Path("trouble").unlink()
    assert_same_run(drlcli.resume("run"), drlcli.train(*arguments))


def test_an_exception_in_the_environment_keeps_its_traceback():
    Path("trouble").write_text("exception")
    with pytest.raises(ZeroDivisionError) as caught:
        main(["train", *failing("ppo"), "env.workers=0", "hydra.run.dir=run"])
    assert caught.traceback[-1].path.name == "troubled_envs.py"
    assert result("run")["error"] == "ZeroDivisionError: the motor stalled"
