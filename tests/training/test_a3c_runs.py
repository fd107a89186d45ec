"""A3C's own driver: what it resumes, and how it ends when a worker does."""

from pathlib import Path

import numpy as np
import pytest
from stopping import is_running, newest_state, result
from support import curves, small, train
from troubled_envs import Dropping, Failing, Walk, named

import drlcli
from drlcli.base.errors import NotFinite
from drlcli.base.processes import Worker, WorkerDied, WorkerError
from drlcli.runs.folder import flattened

ADAM = ["algo.optimizer=adam", "algo.rollout_steps=4", "net.normalize_obs=true"]


@pytest.fixture
def pids(monkeypatch):
    """Of each worker that has been started."""
    started = []

    class Noted(Worker):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            started.append(self.pid)

    monkeypatch.setattr("drlcli.training.asynchronous.Worker", Noted)
    return started


def test_it_resumes_its_weights_optimiser_and_counters(pids):
    own = f"env={named(Walk)}", f"net.module={named(Dropping)}"
    run = train("a3c", *ADAM, *own, "algo.workers=1", "total_steps=800")
    before = newest_state(run)
    steps = before["steps"]
    # With a step size of 0, the weights show what the workers started from.
    after = newest_state(drlcli.resume(run, f"total_steps={steps + 80}", "algo.lr=0"))
    old, new = (flattened(each["driver"]["agent"]) for each in (before, after))
    weights = [key for key in old if key.startswith("model.") and key.endswith(("weight", "bias"))]
    assert weights
    assert all(np.array_equal(old[key], new[key]) for key in weights)

    assert after["steps"] >= steps + 80
    assert new["normalizer.count"] >= after["steps"]
    bias = new["attributes.actor_optimizer.bias"][1]  # Adam's 1 − 0.999ᵗ
    updates = np.log1p(-bias) / np.log(0.999)
    assert updates == pytest.approx(after["steps"] / 8, abs=1.5)
    logged = [step for step, _ in curves(run.dir)["train/value_loss"]]
    assert logged == sorted(set(logged))
    assert len(pids) == 2
    assert not any(map(is_running, pids))


@pytest.mark.parametrize(
    ("trouble", "workers", "error", "message"),
    [
        ("crash", 1, WorkerDied, r"a3c's worker \d \(process \d+\) was killed by SIGKILL"),
        ("exception", 2, WorkerError, r"(?s)troubled_envs.py.*the motor stalled"),
        ("reward", 1, NotFinite, r"A reward is NaN or infinite at step \d+"),
    ],
)
def test_a_worker_in_trouble_ends_the_run_with_no_orphans(pids, trouble, workers, error, message):
    Path("trouble").write_text(trouble)
    env = f"env={named(Failing)}", "env.kwargs.at=100", "total_steps=2000"
    with pytest.raises(error, match=message):
        drlcli.train(*small("a3c", *env, f"algo.workers={workers}", "hydra.run.dir=run"))
    assert len(pids) == workers
    assert not any(map(is_running, pids))
    assert result("run")["status"] == "failed"
    assert error.__name__ in result("run")["error"]
