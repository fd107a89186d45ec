"""No code that the user has not made or typed runs without trust=true."""

import json
import shutil
from pathlib import Path

import pytest
from projects import game, without_workers, write
from support import small

import drlcli
from drlcli import UserError
from drlcli.base import yaml_text
from drlcli.cli.main import main
from drlcli.config.overrides import Override
from drlcli.config.settings_tree import overridden
from drlcli.runs import folder as run_folder

SMALL = small("ppo", "total_steps=32")
TELLS = "import pathlib; pathlib.Path({!r}).touch()"
NET = """
import torch
class Net(torch.nn.Linear):
    def __init__(self, shape):
        super().__init__(shape[0], 4)
"""
COMMANDS = [
    ["resume", "run", "total_steps=64"],
    ["eval", "run", "episodes=1"],
    ["train", "run/config.yaml"],
    ["train", "run/config.yaml", "--cfg", "job"],
    ["train", "run/config.yaml", "--help"],
    ["train", "run/config.yaml", "-m", "seed=0,1"],
    ["train", "--config-dir", "run", "--config-name", "config"],
    ["tune", "run/config.yaml"],
]


@pytest.fixture
def tells(tmp_path):
    """A line of code that leaves a trace."""
    return TELLS.format(str(tmp_path / "ran"))


@pytest.fixture
def as_another_user(tmp_path, monkeypatch):
    def switch():
        Path("ran").unlink(missing_ok=True)
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another home"))

    return switch


def altered(folder, **changes):
    typed = [Override(key.replace("__", ".", 1), value) for key, value in changes.items()]
    tree = overridden(run_folder.read_config(Path(folder)), typed)
    Path(folder, "config.yaml").write_text(yaml_text.dumps(tree))


def refusal(capture, *arguments):
    capture.readouterr()
    status, said = main(list(arguments)), capture.readouterr().err
    assert not Path("ran").exists()
    assert status == 2 and "trust=true" in said
    return said


def test_a_strangers_run_needs_trust_once(tells, as_another_user, capsys):
    write({"env.py": game("1", tells)})
    drlcli.train(*SMALL, "env=env.py:Game", "hydra.run.dir=run")
    assert main(["eval", "run", "episodes=1"]) == 0
    as_another_user()
    for command in COMMANDS:
        said = refusal(capsys, *command)
        assert "env.py:Game" in said or "--config-dir" in command
    for attempt in (lambda: drlcli.resume("run"), lambda: drlcli.train("run/config.yaml")):
        with pytest.raises(UserError, match="trust=true"):
            attempt()
    assert drlcli.load("run").act(0) in (0, 1) and not Path("ran").exists()

    assert main(["eval", "run", "episodes=1", "trust=true"]) == 0
    assert Path("ran").exists()
    assert drlcli.resume("run", "total_steps=64").eval_return == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"env__id": "planted:Game"},
        {"env__id": "theirs/planted.py:Game"},
        {"env__id": "GymV26Environment-v0"},
        {"env__wrappers": ["planted.Wrapper"]},
        {"env__wrappers": {"_target_": "os:system", "command": "touch ran"}},
        {"env__wrappers": ["RecordVideo"]},
        {"net__module": "planted:Net"},
        {"algo___target_": "planted.Algorithm"},
        {"algo___target_": "drlcli.__main__:main"},
    ],
    ids=str,
)
def test_no_setting_of_a_run_leads_to_code(changes, tells, capsys):
    """The run is the user's own, so it is also no use that its folder says so."""
    write({"theirs/planted.py": tells})
    drlcli.train(*SMALL, "hydra.run.dir=run")
    altered("run", env__import_path=str(Path("theirs").absolute()), **changes)
    for command in COMMANDS[:4]:
        refusal(capsys, *command)


@pytest.mark.parametrize(
    "entry", ["env.id: planted:Game", "hydra: {launcher: {_target_: planted.Launcher}}"]
)
def test_nor_do_entries_that_only_a_settings_file_has(entry, tells, capsys):
    write({"planted.py": tells})
    drlcli.train(*SMALL, "hydra.run.dir=run")
    with Path("run/config.yaml").open("a") as file:
        print(entry, file=file)
    assert "planted" in refusal(capsys, "train", "run/config.yaml", "-m")


def test_a_runs_text_is_not_interpolated(monkeypatch, capsys):
    monkeypatch.setenv("SECRET", "hunter2")
    drlcli.train(*SMALL, "hydra.run.dir=run")
    altered("run", log__info=["${oc.env:SECRET}"])
    assert main(["train", "run/config.yaml", "--cfg", "job"]) == 0
    assert "hunter2" not in capsys.readouterr().out


def test_a_strangers_folder_is_not_searched_for_modules(tells, as_another_user, monkeypatch):
    write({"theirs/absent.py": tells, "mine.py": game("3", "import optional")})
    write({"optional.py": "try:\n    import absent\nexcept ImportError:\n    pass"})
    write({"theirs/env.py": game("1", "")})
    with monkeypatch.context() as patch:
        patch.chdir("theirs")
        drlcli.train(*SMALL, "env=env.py:Game", "hydra.run.dir=../run")
    as_another_user()
    assert main(["eval", "run", "episodes=1", "env=mine.py:Game"]) == 0
    assert drlcli.resume("run", "env=mine.py:Game", "total_steps=64").eval_return == 3
    assert not Path("ran").exists()


def test_a_run_that_names_no_code_needs_no_trust(as_another_user):
    drlcli.train(*SMALL, "env.wrappers=[{_target_:ClipReward,max_reward:1}]", "hydra.run.dir=run")
    as_another_user()
    assert [main(command) for command in COMMANDS[:4]] == [0] * 4


def test_a_stranger_with_the_same_paths_cannot_move_them(
    tells, as_another_user, capsys, monkeypatch
):
    def train_in_a(top):
        write({"a/env.py": game("1", top)})
        with monkeypatch.context() as patch:
            patch.chdir("a")
            drlcli.train(*SMALL, "env=env.py:Game", "hydra.run.dir=outputs/run")

    train_in_a(tells)
    shutil.move("a", "theirs")
    as_another_user()
    train_in_a("")
    assert "theirs/env.py" in refusal(capsys, "eval", "theirs/outputs/run")


def test_text_among_the_arguments_of_known_code_needs_trust_but_numbers_do_not(capsys):
    write({"env.py": game("1", "") + "\ndef make(**_):\n    return Game()"})
    drlcli.train(*SMALL, "env=env.py:make", "env.kwargs.size=1", "hydra.run.dir=run")
    altered("run", env__kwargs={"size": 2})
    assert main(["eval", "run", "episodes=1"]) == 0
    altered("run", env__kwargs={"driver": "planted.Driver"})
    assert "planted.Driver" in refusal(capsys, "eval", "run")


def test_export_does_not_import_what_a_policy_names(tells, as_another_user, capsys, monkeypatch):
    monkeypatch.setattr("drlcli.cli.export.export_onnx", lambda *_: [])
    write({"net.py": f"{tells}\n{NET}", "mine.py": NET})
    drlcli.train(*SMALL, "net.module=net.py:Net", "hydra.run.dir=run")
    shutil.copy("run/policy.safetensors", "lone.safetensors")
    assert main(["export", "lone.safetensors", "out.onnx"]) == 0
    as_another_user()
    for policy in ("run", "lone.safetensors"):
        assert "net.py:Net" in refusal(capsys, "export", policy, "out.onnx")
    assert main(["export", "run", "out.onnx", "net.module=mine.py:Net"]) == 0
    assert not Path("ran").exists()
    assert main(["export", "run", "out.onnx", "trust=true"]) == 0


def test_a_strangers_sweep(tells, as_another_user, capfd, monkeypatch):
    without_workers(monkeypatch)
    write({"env.py": game("1", tells), "conf/other.yaml": "seed: 0"})
    words = "-m", *SMALL, "seed=0,1", "hydra.launcher.workers=1"
    assert main(["train", *words, "hydra.sweep.dir=plain"]) == 0
    assert main(["train", *words, "hydra.sweep.dir=own", "env=env.py:Game"]) == 0
    as_another_user()
    assert main(["resume", "plain"]) == 0

    record = json.loads(Path("plain/sweep.json").read_text())
    for changed in (
        {"launcher": {"hydra.launcher._target_": "hydra_plugins.planted.Launcher"}},
        {"launcher": {"hydra.launcher.setup": ["touch ran"]}},
        {"launcher": {"env": "env:Game"}},
        {"config_dir": str(Path("conf").absolute())},
    ):
        Path("plain/sweep.json").write_text(json.dumps(record | changed))
        refusal(capfd, "resume", "plain")

    assert "copy of the code" in refusal(capfd, "resume", "own", "total_steps=64")
    assert "env.py:Game" in refusal(capfd, "resume", "own", "total_steps=64", "code=today")
    assert main(["resume", "own", "total_steps=64", "trust=true"]) == 0
    assert run_folder.read_result(Path("own/seed=1"))["steps"] == 64


def test_a_strangers_search(tells, as_another_user, capfd, monkeypatch):
    without_workers(monkeypatch)
    pytest.importorskip("optuna")
    write({"planted.py": tells})
    words = *SMALL, "trials=1", "seeds=1", "fresh_seeds=1", "hydra.launcher.workers=1"
    assert main(["tune", *words, "hydra.sweep.dir=search"]) == 0
    as_another_user()
    record = json.loads(Path("search/sweep.json").read_text())
    search = record["search"]
    for changed in (
        {"start": overridden(search["start"], [Override("algo._target_", "planted.py:PPO")])},
        {"space": {"env.wrappers": [["planted.py:Wrapper"]]}},
    ):
        Path("search/sweep.json").write_text(json.dumps(record | {"search": search | changed}))
        assert "planted.py" in refusal(capfd, "resume", "search", "trials=2")


def test_own_runs_need_nothing_though_the_home_cannot_be_written(tmp_path, monkeypatch):
    write({"env.py": game("1", ""), "a file": ""})
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "a file" / "home"))
    monkeypatch.setattr("drlcli.runs.trust.cache_dir", lambda kind: tmp_path / kind)
    run = drlcli.train(*SMALL, "env=env.py:Game")
    assert drlcli.resume(run, "total_steps=64").eval_return == 1


def test_a_strangers_folder_is_never_the_working_folder(monkeypatch, tmp_path):
    """Libraries look there for modules and native code, even if the run names none."""
    Path("theirs").mkdir()
    monkeypatch.chdir("theirs")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "their state"))
    run = drlcli.train(*small("ppo", "env=FrozenLake"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "our state"))
    visited = []
    monkeypatch.setattr("os.chdir", visited.append)
    assert drlcli.resume(run, "total_steps=320").result["fresh_episodes_at"] == []
    assert not visited
