"""Runs that earlier releases made still open. docs/runs.md says how to keep it so."""

import io
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from stopping import checkpoints, newest_state, result
from stored.make import ANSWERS, ROOT, answers
from support import curves

import drlcli
from drlcli.cli.main import main
from drlcli.runs.folder import flattened
from drlcli.runs.migration import FORMAT

LAST_RELEASED_FORMAT = 1
STORED = ROOT / "tests" / "stored"
HERE = f"env.import_path={ROOT}", "trust=true"
"""Their project has moved, and on this machine they are a stranger's."""
AS_BUILT = r"attributes\.(kl_factor|syncs|critic_optimizer$|target\.)"
"""Not saved where it has never changed, is None, or is the model itself."""
EPISODES = r"collector.(envs|score|length)"


@pytest.fixture(
    params=sorted(STORED.glob("format_*/*")), ids=lambda run: f"{run.parent.name}/{run.name}"
)
def stored(request):
    return request.param


def assert_answers_as_before(run, stored):
    then = json.loads((stored / ANSWERS).read_text())
    now = answers(run, then.get("observations"))
    for key in ("actions", "values"):
        np.testing.assert_allclose(now[key], then[key], rtol=1e-4, atol=1e-5)


def lasting(folder, tree):
    """The leaves of a checkpoint's tree, less those that fresh episodes replace."""
    fresh = result(folder)["fresh_episodes_at"]
    return {
        name: leaf
        for name, leaf in flattened(tree).items()
        if name.startswith("driver") and not (fresh and re.search(EPISODES, name))
    }


def test_each_released_format_has_its_runs():
    assert FORMAT - LAST_RELEASED_FORMAT in (0, 1)
    stored = {run.parent.name for run in STORED.glob("format_*/*")}
    assert stored == {f"format_{number}" for number in range(1, LAST_RELEASED_FORMAT + 1)}


def test_its_policy_acts_and_values_as_it_did(stored):
    assert_answers_as_before(stored, stored)


def test_the_command_line_plays_it(stored, capsys, monkeypatch):
    if stored.name.startswith("alpha"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"genmove b\n")))
        assert main(["gtp", str(stored), "simulations=2"]) == 0
        assert re.match(r"= ([A-E][1-5]|pass)\n", capsys.readouterr().out)
    else:
        assert main(["eval", str(stored), "episodes=2", *HERE]) == 0
        assert "over 2 greedy episodes" in capsys.readouterr().out


def test_its_checkpoint_is_restored_whole_and_saved_again(stored):
    run = Path(shutil.copytree(stored, stored.name))
    for name in ("policy.safetensors", "result.json"):  # as if it was killed just before its end
        (run / name).unlink()
    drlcli.resume(run, *HERE)
    assert_answers_as_before(run, stored)

    then, now = (lasting(run, newest_state(folder)) for folder in (stored, run))
    rebuilt = {name for name in then.keys() - now.keys() if re.search(AS_BUILT, name)}
    then = {name: then[name] for name in then.keys() - rebuilt}
    then = {name: leaf for name, leaf in then.items() if name in now or np.any(leaf)}  # as built
    np.testing.assert_equal({name: now[name] for name in then}, then)

    # An upgrade may rename and reshape arrays, so its losses show only in the files' own values.
    then, now = (load_file(checkpoints(folder)[-1]) for folder in (stored, run))
    kept = np.concatenate([array.ravel() for array in now.values()])
    assert not [name for name, old in lasting(run, then).items() if not np.isin(old, kept).all()]


def test_it_is_extended(stored):
    steps = result(stored)["steps"]
    run = drlcli.resume(shutil.copytree(stored, stored.name), f"total_steps={2 * steps}", *HERE)
    assert run.result["steps"] >= 2 * steps
    then, now = (flattened(newest_state(each)["driver"]["agent"]) for each in (stored, run.dir))
    assert any(not np.array_equal(then[name], now[name]) for name in then if "weight" in name)
    before, after = curves(stored), curves(run.dir)
    for tag in filter(lambda tag: tag.startswith("train/"), before):
        assert after[tag][: len(before[tag])] == before[tag]
    assert after["train/grad_norm"][-1][0] > steps


def test_a_best_policy_opens():
    best = drlcli.load(STORED / "format_1" / "ppo" / "best.safetensors")
    assert best.act(np.float32([1, 0, 0])) in best.action_space
