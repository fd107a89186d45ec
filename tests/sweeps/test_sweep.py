import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from stopping import wait_for
from support import curves, same_weights, small, train
from warm import drl, started

from drlcli.cli.main import main
from drlcli.runs.code import Code
from drlcli.runs.folder import locked, read_config, read_result
from drlcli.sweeps import members as sweep_members
from drlcli.sweeps.members import name_for

FATED = """
import os, pathlib, signal, time
import gymnasium as gym, numpy as np

class Fated(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, fate="live"):
        self.fate, self.steps = fate, 0
        if fate == "unborn":
            raise ValueError("no such world")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.np_random.uniform(-1, 1, 2).astype("f"), {}

    def step(self, action):
        self.t, self.steps = self.t + 1, self.steps + 1
        if self.steps > 70 and not pathlib.Path("mended").exists():
            print("my fate is to", self.fate)
            if self.fate == "raise":
                raise RuntimeError("the simulator broke")
            if self.fate == "exit":
                raise SystemExit(3)
            if self.fate == "die" or pathlib.Path(f"{self.fate} dies").exists():
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fate == "dawdle":
                pathlib.Path("dawdling").write_text(str(os.getpid()))
                time.sleep(0.1)
        return self.np_random.uniform(-1, 1, 2).astype("f"), float(action), self.t == 5, False, {}
"""
ON_FATED = "env=fated.py:Fated", "env.workers=0", "checkpoint.every_steps=64"
ONE_WORKER = "hydra.launcher.workers=1"


@pytest.fixture(autouse=True)
def fated(in_an_empty_folder):
    Path("fated.py").write_text(FATED)


def arguments(*overrides):
    return ["train", "-m", *small("ppo", "hydra.sweep.dir=sweep", *overrides)]


def statuses():
    runs = (path.parent for path in Path("sweep").glob("*/config.yaml"))
    return {run.name.rpartition("=")[2]: read_result(run)["status"] for run in runs}


@contextmanager
def dawdling(command):
    """The command, in a process group of its own, once a run of it is in mid-course."""
    with started(*command) as process:
        wait_for(lambda: Path("dawdling").exists() or process.poll() is not None)
        yield process


def test_each_member_equals_a_solo_run_whatever_its_worker_ran_before():
    done = drl(*arguments("algo.clip_eps=0.01,0.2", "seed=0,1", "algo.lr=0.01", ONE_WORKER))
    assert done.returncode == 0, done.stderr
    for clip_eps in (0.01, 0.2):
        assert f"algo.clip_eps={clip_eps} " in done.stdout
        for seed in (0, 1):
            member = Path(f"sweep/algo.clip_eps={clip_eps},seed={seed}")
            words = f"algo.clip_eps={clip_eps}", f"seed={seed}", "algo.lr=0.01"
            solo = train("ppo", *words, "env.workers=0")
            assert same_weights(member, solo.dir)
            assert curves(member) == curves(solo.dir)
            assert read_config(member) == read_config(solo.dir)
    assert not same_weights(member, Path("sweep/algo.clip_eps=0.01,seed=1"))


@pytest.mark.parametrize("fork", [True, False])
def test_failures_stop_no_other_job_and_a_resume_tries_them_again(fork, capfd, monkeypatch):
    command = arguments(*ON_FATED, "env.kwargs.fate=raise,die,exit,live", ONE_WORKER)
    monkeypatch.setattr("drlcli.sweeps.pool.can_fork", lambda: False)
    if fork:  # a fresh process has one thread
        done = drl(*command)
        status, summary = done.returncode, done.stdout
    else:
        status, summary = main(command), capfd.readouterr().out
    assert status == 1
    assert statuses() == {"raise": "failed", "die": "failed", "exit": "failed", "live": "finished"}
    assert "3 failed runs" in summary and "my fate" not in summary
    for fate, cause in {
        "raise": "simulator broke",
        "die": "SIGKILL",
        "exit": "sys.exit(3)",
    }.items():
        member = Path(f"sweep/env.kwargs.fate={fate}")
        assert cause in summary
        assert cause in read_result(member)["error"]
        assert cause in (member / "log.txt").read_text()
    assert "my fate is to live" in Path("sweep/env.kwargs.fate=live/log.txt").read_text()

    Path("mended").touch()
    assert drl("resume", "sweep").returncode == 0
    assert same_weights(Path("sweep/env.kwargs.fate=die"), Path("sweep/env.kwargs.fate=live"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_sweep_resumes_to_the_same_weights(number):
    command = arguments(*ON_FATED, "env.kwargs.fate=live,dawdle,wait", ONE_WORKER)
    with dawdling(command) as process:
        # Ctrl-C reaches the whole group; `kill` reaches the parent alone.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        said = process.stderr.read()  # which ends only once the worker has gone too
        process.wait()
    assert statuses() == {"live": "finished", "dawdle": "interrupted", "wait": "pending"}
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert "drl resume sweep" in said

    Path("mended").touch()
    unbroken = Path("sweep/env.kwargs.fate=live")
    before = read_result(unbroken)
    assert drl("resume", "sweep").returncode == 0
    assert read_result(unbroken) == before
    for fate in ("dawdle", "wait"):
        assert same_weights(Path(f"sweep/env.kwargs.fate={fate}"), unbroken)
        assert curves(Path(f"sweep/env.kwargs.fate={fate}")) == curves(unbroken)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["algo.gamma=0.9,1.5"], "algo.gamma=1.5"),
        (["seed=0,1", "hydra.launcher.workers=0"], "from 1 to 256"),
        (["hydra.launcher.workers=1,2"], "one value"),
        (["hydra/launcher=nowhere"], "nowhere"),
        ([*ON_FATED, "env.kwargs.fate=live,unborn", ONE_WORKER], "no such world"),
    ],
)
def test_a_fault_in_any_job_starts_none(words, message, capfd):
    assert main(arguments(*words)) == 2
    assert message in capfd.readouterr().err
    assert not Path("sweep").exists()


def test_a_pairing_that_cannot_work_starts_nothing(capfd):
    words = "algo=ppo,sac", "env=CartPole", "hydra.sweep.dir=sweep", "compile=false", ONE_WORKER
    assert main(["train", "-m", *words]) == 2
    assert "The fault is in algo=sac" in capfd.readouterr().err
    assert not Path("sweep").exists()


def test_resuming_applies_a_change_to_every_member_or_to_none(capfd):
    assert main(arguments("seed=0,1", "hydra/launcher=basic")) == 0
    members = [Path("sweep/seed=0"), Path("sweep/seed=1")]
    before = [(read_config(each), read_result(each)) for each in members]
    for change, message in [("net.hidden=[4]", "cannot change"), ("total_steps=8", "already")]:
        assert main(["resume", "sweep", change]) == 2
        assert message in capfd.readouterr().err
    with locked(members[1]):
        assert main(["resume", "sweep", "total_steps=512"]) == 2
    assert main(arguments("seed=0,1")) == 2
    assert "already holds a sweep" in capfd.readouterr().err
    assert [(read_config(each), read_result(each)) for each in members] == before

    assert main(["resume", "sweep", "total_steps=512"]) == 0
    assert [read_result(each)["steps"] for each in members] == [512, 512]
    said = capfd.readouterr().err
    assert "through basic" in said
    assert "total_steps: 256 -> 512" in said


@pytest.mark.parametrize(
    "launcher",
    [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]],
)
def test_hydras_other_launchers_give_the_same_runs(launcher):
    done = drl(*arguments(*ON_FATED, "env.kwargs.fate=raise,live", *launcher))
    assert done.returncode == 1, done.stderr
    assert statuses() == {"raise": "failed", "live": "finished"}
    assert same_weights(Path("sweep/env.kwargs.fate=live"), train("ppo", *ON_FATED).dir)
    assert json.loads(Path("sweep/sweep.json").read_text())["launcher"]


@pytest.mark.parametrize("words", [["how.yaml"], ["--config-dir", "conf", "-cn", "mine"]])
def test_a_sweep_stopped_while_it_is_laid_out_resumes_with_its_launcher(words, monkeypatch, capfd):
    launcher = "hydra: {launcher: {n_jobs: 1}}"
    Path("how.yaml").write_text(f"hydra/launcher: joblib\n{launcher}")
    Path("conf").mkdir()
    Path("conf/mine.yaml").write_text(
        f"defaults: [train, override hydra/launcher: joblib, _self_]\n{launcher}"
    )
    write_member = sweep_members.write_member

    def until_the_second(folder, written):
        if written["seed"] == 1:
            raise KeyboardInterrupt
        write_member(folder, written)

    with monkeypatch.context() as patch:
        patch.setattr(sweep_members, "write_member", until_the_second)
        patch.setattr("drlcli.sweeps.planning.try_out", lambda *_: Code({}))
        assert main(arguments("seed=0,1,2", *words)) == 130
    assert "drl resume sweep" in capfd.readouterr().err
    assert statuses() == {"0": "pending"}

    Path("how.yaml").unlink()
    assert main(["resume", "sweep"]) == 0
    assert statuses() == dict.fromkeys("012", "finished")
    assert "through joblib" in capfd.readouterr().err
    record = sweep_members.read_record(Path("sweep"))
    assert record["launcher"] == {"hydra/launcher": "joblib", "hydra.launcher.n_jobs": 1}
    assert "planned" not in record


def test_any_values_give_short_distinct_names_inside_the_sweep():
    values = ["../up", "a/b", "a b", "A_B", "${x}", "'", "", "", "語" * 300, "x" * 300]
    taken = set()
    names = [name_for([("env.kwargs.k", value)] * 6, taken) for value in values]
    assert len({name.lower() for name in names}) == len(values)
    for name in names:
        assert not set(name) & set("/ $'")
        Path(name).mkdir()
