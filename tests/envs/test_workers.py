"""Environments in worker processes."""

import copy
import os
import threading

import gymnasium
import numpy as np
import pytest
import support
from toy_envs import Fragile, Noisy, Toy, named
from toy_runs import opened, task_of

from drlcli import UserError
from drlcli.base.processes import Worker, WorkerError
from drlcli.envs import task


def pids(envs):
    return {os.getpid(), *(worker.pid for worker in envs._workers)}


@pytest.mark.parametrize("algo", ["ppo", "reinforce", "dqn"])
def test_workers_give_the_same_run(algo):
    shared = f"env={named('Noisy')}", "env.num_envs=3", "env.frame_stack=2", "log.info=[age,pid]"
    here, apart = (support.train(algo, *shared, f"env.workers={n}").dir for n in (0, 1))
    assert support.same_weights(here, apart)
    ours, theirs = support.curves(here), support.curves(apart)
    assert {tag for tag in ours if ours[tag] != theirs[tag]} == {"info/pid", "info/pid_per_step"}


def test_a_long_evaluation_takes_workers_and_scores_the_same(monkeypatch):
    started, start = [], Worker._start
    monkeypatch.setattr(Worker, "_start", lambda *given: started.append(1) or start(*given))
    settings = "env.backend=gymnasium", "env.num_envs=3", "env.workers=1", "eval.episodes=0"
    runs = []
    for long in (1e9, 0):
        monkeypatch.setattr(task, "_LEAST_SECONDS_OF_STEPPING", long)
        runs.append(support.train("ppo", *settings, "eval.final_episodes=5"))
    assert len(started) == 1 + 2
    assert runs[0].result["eval_return"] == runs[1].result["eval_return"] is not None


def test_an_id_that_was_registered_in_this_process_reaches_the_worker(monkeypatch, cold_workers):
    spec = gymnasium.envs.registration.EnvSpec("Here-v0", lambda: Noisy())
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with opened("here", 2) as alone, opened("here", 2, workers=1) as shared:
        assert len(pids(shared)) == 2 and np.array_equal(alone.obs, shared.obs)


def test_a_crash_shows_the_users_own_traceback():
    arguments = "env.workers=1", f"env.kwargs.home={os.getpid()}", "env.kwargs.how=raise"
    with pytest.raises(WorkerError, match=r'(?s)toy_envs.py", line \d+, in reward.*gearbox jammed'):
        support.train("ppo", f"env={named('Fragile')}", *arguments)


def test_a_worker_that_dies_is_reported():
    home = os.getpid()
    with pytest.raises(UserError, match=r"environment worker .* exited \(7\)"):
        support.train("ppo", "env.workers=1", env=lambda: Fragile(home, "exit"))


@pytest.mark.parametrize(
    ("seconds", "cores", "count", "workers"),
    [
        (1e-5, 4, 8, 0),
        (1e-3, 1, 8, 0),
        (1e-3, 4, 1, 0),
        (1e-3, 2, 8, 1),
        (1e-3, 4, 8, 3),
        (1e-5, 64, 64, 4),  # more would spend longer on messages than they save
    ],
)
def test_auto_takes_workers_only_where_they_pay(monkeypatch, seconds, cores, count, workers):
    monkeypatch.setattr(task, "usable_cores", lambda: cores)
    tried = task_of(Toy, workers="auto")
    tried.findings = copy.replace(tried.findings, step_seconds=seconds)
    assert tried._workers(count, steps=1e6) == workers
    assert tried._workers(count, steps=1e3) == 0
    assert tried._workers(count, steps=1e6, threads=2) == (workers if cores > 2 else 0)


def test_a_factory_that_cannot_be_sent_stays_here(monkeypatch):
    lock = threading.Lock()

    def env():
        with lock:
            return Toy()

    monkeypatch.setattr(task, "usable_cores", lambda: 2)
    monkeypatch.setattr(task, "_SECONDS_A_ROUND_TRIP", 1e-12)
    with opened(env, 2, workers="auto") as envs:
        assert pids(envs) == {os.getpid()}
    with pytest.raises(UserError, match=r"env\.workers=0"):
        task_of(env, workers=1).open(2, 0)
