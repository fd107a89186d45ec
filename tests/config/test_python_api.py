"""Settings as keywords, dicts and words, what a run gives back, and the caller's process."""

import gc
import logging
import os
import random
import signal
import sys
import threading
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import support
import torch
from curricula import Harder, Levels, named
from hydra import version
from omegaconf import OmegaConf
from support import curves

import drlcli
from drlcli import UserError

SMALL = support.small("ppo")


def test_keywords_dicts_and_words_say_the_same():
    words = ["env=Acrobot", "algo.lr=0.01", "net.hidden=[8,8]", "seed=3", "total_steps=64"]
    shared = [word for word in SMALL if word != "algo=ppo"]
    by_words = drlcli.train(*shared, "algo=ppo", *words)
    nested = {"algo": {"name": "ppo", "lr": 0.01}, "net": {"hidden": (8, 8)}, "total_steps": 64.0}
    dotted = {"algo.lr": np.float64(0.01), "net.hidden": np.array([8, 8]), "total_steps": "64"}
    for run in (
        drlcli.train(*shared, **nested, env="Acrobot", seed=np.int64(3)),
        drlcli.train(*shared, nested, {"env": {"id": "acrobot"}, "seed": 3}),
        drlcli.train(*shared, dotted, algo="ppo", env="Acrobot", seed=3),
    ):
        assert run.settings == by_words.settings


def test_the_last_wins_and_text_stays_text():
    arguments = {"seed": 1, "total_steps": 64}, "seed=2", {"total_steps": 32}
    kwargs = {"env.kwargs": {"split": "1,2"}}
    run = drlcli.train(*SMALL, *arguments, kwargs, env=Levels, hydra={"run": {"dir": Path("here")}})
    assert (run.settings["seed"], run.settings["total_steps"], run.dir.name) == (2, 32, "here")
    assert run.settings["env"]["kwargs"] == {"split": "1,2"}


def test_a_name_in_a_dict_chooses_the_algorithm():
    shared = "total_steps=32", "compile=false", "eval.episodes=0", "eval.final_episodes=0"
    assert "explore_end" in drlcli.train(*shared, algo={"name": "dqn"}).settings["algo"]


def test_a_run_remembers_its_objects():
    run = drlcli.train(*SMALL, env=Levels, callbacks=[Harder()])
    assert drlcli.resume(run, total_steps=320, algo={"lr": 1e-5}).result["steps"] == 320
    assert len(drlcli.evaluate(run, episodes=3)) == 3
    with pytest.raises(UserError, match="Pass it again as env="):
        drlcli.evaluate(run.dir)
    assert len(drlcli.evaluate(run.dir / "best.safetensors", {"episodes": 2}, env=Levels)) == 2


def test_curves_are_those_of_the_event_files_also_for_a_folder():
    run = drlcli.train(*SMALL)
    for each in (run, drlcli.open_run(run.dir)):
        steps, values = each.curves["train/return"]
        assert list(zip(steps, values, strict=True)) == curves(run.dir)["train/return"]
        assert isinstance(each, drlcli.Run) and each.eval_score == run.eval_return


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([], {"total_step": 5}, "Did you mean total_steps"),
        ([], {"gamma": 0.9}, "Did you mean algo.gamma"),
        ([["seed=1"]], {}, "is no setting"),
        ([], {"env": Levels()}, "env= takes a name, a class, or a function"),
        ([], {"net": torch.nn.Linear(1, 1)}, "net= takes a name, a class, or a function"),
        ([], {"env": {"kwargs": {"data": object()}}}, "env.kwargs.data=.* cannot be written"),
    ],
)
def test_a_mistake_is_named(arguments, keywords, message):
    with pytest.raises(UserError, match=message):
        drlcli.train(*SMALL, *arguments, **keywords)


def the_process():
    return {
        "generators": (random.getstate(), np.random.get_state()[1].tolist()),
        "torch": (torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()),
        "numpy": np.geterr(),
        "imports": (list(sys.path), list(sys.meta_path), list(sys.argv)),
        "streams": (sys.stdout, sys.stderr, sys.excepthook),
        "system": (dict(os.environ), Path.cwd(), len(list(Path("/dev/fd").iterdir()))),
        "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "threads": threading.enumerate(),
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "collector": (gc.isenabled(), gc.get_freeze_count()),
        "gymnasium": list(gymnasium.registry),
        "hydra": (version.getbase(), OmegaConf.create({"ours": "${cwd:}"}).ours),
    }


def test_the_callers_process_is_left_as_it_was(monkeypatch):
    def experiment():
        run = drlcli.train(*SMALL, env=named("Levels"), threads=2, callbacks=[named("Harder")])
        drlcli.evaluate(drlcli.resume(run, total_steps=320), episodes=1)
        drlcli.evaluate(drlcli.train(*SMALL), episodes=1, video="film.gif")

    experiment()  # libraries set themselves up as they are imported
    monkeypatch.setattr(version.VersionBase.instance(), "version_base", version.Version("1.2"))
    OmegaConf.register_new_resolver("cwd", lambda: "the caller's", replace=True)
    for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    before = the_process()
    experiment()
    assert the_process() == before
