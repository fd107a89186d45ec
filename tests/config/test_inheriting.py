"""With init=, what shapes the network need not be typed again."""

from pathlib import Path

import pytest
from projects import write
from support import train

import drlcli
from drlcli import UserError
from drlcli.config import command_line, overrides
from drlcli.config.composing import Composer
from drlcli.runs import archive
from drlcli.runs.folder import read_config

NET = """
import torch
class Net(torch.nn.Linear):
    def __init__(self, shape, width=4, bias=True):
        super().__init__(shape[0], width, bias)
"""


def settings(*words):
    command = command_line.parse(words)
    return Composer(command).job(overrides.single(command.words)).settings


def test_a_network_is_inherited_and_what_is_given_wins():
    shape = "net.hidden=[8,8]", "net.activation=relu", "env.frame_stack=2", "algo.dueling=true"
    first = read_config(train("dqn", *shape, "total_steps=32", "hydra.run.dir=first").dir)
    second = drlcli.train("algo=dqn", "init=first", "total_steps=32", "compile=false")
    now = read_config(second.dir)
    assert now["net"] == first["net"] and now["env"]["frame_stack"] == 2 and now["algo"]["dueling"]

    Path("mine.yaml").write_text("env: {frame_stack: 3}")
    given = settings("mine.yaml", "algo=ppo", "init=first", "net.hidden=[5]")
    assert (given.env.frame_stack, given.net.hidden, given.net.activation) == (3, (5,), "relu")


def test_a_module_is_inherited_if_it_is_trusted(tmp_path, monkeypatch):
    write({"net.py": NET})
    own = "net.module=net.py:Net", "net.kwargs.width=3", "net.kwargs.bias=false"
    train("ppo", *own, "total_steps=32", "hydra.run.dir=first")
    net = settings("init=first", "net.kwargs.bias=true").net
    assert (net.module, net.kwargs) == (f"{tmp_path}/net.py:Net", {"width": 3, "bias": True})

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another home"))
    with pytest.raises(UserError, match=r"(?s)net\.py:Net.*trust=true"):
        settings("init=first")
    assert settings("init=first", "net.module=null").net.kwargs == {}
    assert settings("init=first", "trust=true").net.module == net.module


def test_a_go_player_brings_its_shape_and_on_its_own_board_its_komi():
    archive.save(Path("player"), {"go": {"size": 7, "komi": 9.5}, "shape": [3, 8, False]})
    same, other = (settings("algo=alphazero", f"env=Go{n}", "init=player") for n in (7, 9))
    assert (same.net.hidden, same.algo.liberty_planes) == ((8, 8, 8), False)
    assert (same.env.kwargs["komi"], other.env.kwargs["komi"]) == (9.5, 7.5)
    assert other.net.hidden == (8, 8, 8)
