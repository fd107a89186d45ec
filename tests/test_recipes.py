"""The recipe in the manual, as it is written there, and its table of SB3's tools."""

import inspect
import re
import shutil
import types
from pathlib import Path

import numpy as np
import support
import warm
from curricula import Levels
from stopping import assert_same_run, checkpoints, result, wait_for
from test_docs import ROOT, commands_in

import drlcli
from drlcli.base import user_code
from drlcli.cli.main import main

PAGE = ROOT / "docs" / "recipes.md"
CALLBACK, ANALYSIS = re.findall(
    r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL
)


def test_a_curriculum_is_trained_killed_resumed_and_analysed():
    shutil.copytree(ROOT / "examples", "examples")
    with user_code.afresh():
        assert inspect.getsource(user_code.load("examples/treasure.py:Harder")) == CALLBACK
    train, resume, evaluate = commands_in(PAGE)
    assert main([*train, "hydra.run.dir=unbroken"]) == 0

    folder = Path("outputs/treasure")
    with warm.started(*train) as process:
        wait_for(lambda: len(checkpoints(folder)) > 1 or process.poll() is not None)
        process.kill()
    assert result(folder)["status"] == "running"
    assert main(resume) == main(evaluate) == 0
    assert_same_run("unbroken", folder)
    assert len(Path("episodes.csv").read_text().splitlines()) == 101

    exec(ANALYSIS, found := {})
    assert found["levels"][0] == 1 and found["levels"][-1] == 12
    assert found["episodes"].metric == "is_success" and found["episodes"].interval[0] > 0.8
    assert len(found["failures"]) == round(200 * (1 - found["episodes"].mean))
    assert found["action"] == 0


def test_the_tables_line_that_stops_after_so_many_episodes():
    def on_log(run):
        if sum(run.call_envs("episode_count")) >= 20:
            run.stop()

    words = "env.wrappers=[RecordEpisodeStatistics]", "log.every_steps=1"
    run = support.train("ppo", *words, env=Levels, callbacks=[types.SimpleNamespace(on_log=on_log)])
    assert run.result["steps"] == 128  # the first multiple of a rollout's 32 past 20 episodes of 5


def test_the_tables_line_that_stops_when_nothing_improves():
    class Patience:
        def __init__(self):
            self.seen = []

        def on_eval(self, run, metrics):
            self.seen.append(metrics["eval/level"])  # which is always 0
            if len(self.seen) - np.argmax(self.seen) > 2:
                run.stop()

    words = support.small("ppo", "eval.episodes=1", "eval.every_steps=32", "log.info=[level]")
    assert drlcli.train(*words, env=Levels, callbacks=[Patience()]).result["steps"] == 96
