"""Ctrl-C, SIGTERM and kill -9, sent to the real command."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import warm
from stopping import announced, checkpoints, is_running, newest_state, result, stopped, wait_for
from support import small
from troubled_envs import Announcing, named

import drlcli
from drlcli import UserError
from drlcli.base import signals
from drlcli.training.interrupts import Interrupted

ENDLESS = [f"env={named(Announcing)}", "total_steps=1e9", "hydra.run.dir=my run"]
WATCHED = small("ppo", "eval.episodes=1", "eval.every_steps=64")


@contextmanager
def training(arguments, processes):
    """The command, in a process group of its own, once that many processes are stepping."""
    with warm.started("train", *arguments) as process:
        wait_for(lambda: len(announced()) >= processes or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        yield process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_says_how_to_go_on_and_leaves_no_process(number):
    with training(small("ppo", *ENDLESS, "env.workers=1"), processes=2) as process:
        with pytest.raises(UserError, match="Another process is writing"):
            drlcli.resume("my run")
        os.killpg(process.pid, number)  # as a terminal or a scheduler does
        said = process.stderr.read()
        process.wait()
        assert not any(map(is_running, announced()))
    assert process.returncode == 128 + number
    assert said.endswith("Stopped and saved. Go on with:\n  drl resume 'my run'\n")
    assert result("my run")["status"] == "interrupted"
    assert newest_state("my run")["steps"] == result("my run")["steps"] > 0


def test_after_kill_9_no_worker_is_left_and_the_run_goes_on():
    arguments = small("a3c", *ENDLESS, "algo.workers=2", "checkpoint.every_steps=1")
    with training(arguments, processes=2) as process:
        wait_for(lambda: checkpoints("my run"))
        process.kill()
        wait_for(lambda: not any(map(is_running, [process.pid, *announced()])))
    saved = newest_state("my run")["steps"]
    assert drlcli.resume("my run", f"total_steps={saved}").result["steps"] == saved > 0


def twice():
    signal.raise_signal(signal.SIGINT)
    signal.raise_signal(signal.SIGINT)


def test_a_signal_that_a_launcher_passes_on_counts_once(monkeypatch):
    monkeypatch.setattr(signals, "ECHO_SECONDS", 1e9)
    assert checkpoints(stopped("run", WATCHED, at=64, how=twice))


@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGTERM])
def test_a_second_signal_stops_at_once_and_shows_where(monkeypatch, capfd, second):
    def stuck():
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(second)

    monkeypatch.setattr(signals, "hurried", False)
    monkeypatch.setattr(signals, "ECHO_SECONDS", -1)
    assert not checkpoints(stopped("run", WATCHED, at=64, how=stuck))
    assert result("run")["status"] == "interrupted"
    assert "in stuck" in capfd.readouterr().err


def test_a_child_that_ctrl_c_also_ended_is_not_reported_as_a_failure(monkeypatch):
    def advance(*_):
        signal.raise_signal(signal.SIGINT)
        raise subprocess.CalledProcessError(-signal.SIGINT, "simulator")

    monkeypatch.setattr("drlcli.training.learner.Learner.advance", advance)
    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(Interrupted, match="drl resume run"):
        drlcli.train(*WATCHED, "hydra.run.dir=run")
    assert result(Path("run"))["status"] == "interrupted"
    assert signal.getsignal(signal.SIGINT) is before
