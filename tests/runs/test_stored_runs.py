"""Runs that earlier releases made still open. docs/runs.md says how to keep it so."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from stopping import newest_state, result
from support import curves, same_weights

import drlcli
from drlcli.cli.main import main
from drlcli.runs.archive import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request):
    return Path(__file__).parents[1] / "stored" / f"format_{request.param}"


def test_its_policy_loads_and_is_scored(stored, capsys):
    assert drlcli.load(stored).act(np.zeros(4)) in (0, 1)
    assert main(["eval", str(stored), "episodes=2"]) == 0
    assert "over 2 greedy episodes of CartPole-v1" in capsys.readouterr().out


def test_its_checkpoint_gives_the_policy_and_the_score_that_it_recorded(stored):
    run = Path(shutil.copytree(stored, "run"))
    for name in ("policy.safetensors", "result.json"):  # as if it was killed just before its end
        (run / name).unlink()
    again = drlcli.resume(run)
    assert same_weights(again.dir, stored)
    if stored.name != "format_1":  # whose evaluation seeded every reset
        assert again.eval_return == result(stored)["eval_return"]


def test_it_is_extended(stored):
    run = drlcli.resume(shutil.copytree(stored, "run"), "total_steps=800")
    assert not same_weights(run.dir, stored)
    assert newest_state(run)["driver"]["agent"]["normalizer"]["count"] == 800
    before, after = (curves(folder)["train/value_loss"] for folder in (stored, run.dir))
    assert after[:-2] == before
