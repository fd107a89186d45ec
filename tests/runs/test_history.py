"""A run knows its code and its settings' history, and follows its project."""

import shutil
from pathlib import Path

import pytest
from projects import game, without_workers, write
from stopping import Crash, crash, stopped
from support import same_weights, small, train
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import drlcli
from drlcli import UserError
from drlcli.cli.main import main
from drlcli.config import moving
from drlcli.config.runs import resume_run
from drlcli.runs.events import has_gap
from drlcli.runs.folder import event_files, read_config, read_result
from drlcli.sweeps.launching import Launch
from drlcli.training.building import Extras

MINE = small("ppo", "env=env.py:Game", "total_steps=64", "eval.episodes=1", "eval.every_steps=32")
BONUS = """
import gymnasium
class Bonus(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + {}
"""


def copies(run):
    folder = run.dir / "code" / run.result["code"]
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.py")}


def scored(capsys, *arguments):
    assert main(["eval", *map(str, arguments), "episodes=1"]) == 0
    out, err = capsys.readouterr()
    return float(out.partition("Score: ")[2].split()[0]), err


def test_a_run_keeps_the_files_that_it_can_reach():
    text = game("config.PAY", "import lib.early", "from lib import config")
    text += "\nif __name__ == '__main__':\n    import plot"
    files = {"env.py": text, "lib/early.py": "", "lib/config.py": "from .late import PAY"}
    write(files | {"lib/late.py": "PAY = 1", "plot.py": "", "unused.py": ""})
    assert copies(drlcli.train(*MINE)) == files | {"lib/late.py": "PAY = 1"}
    assert train("ppo").result["code"] is None


def test_the_hash_is_of_the_code_and_not_of_its_place():
    for name, pay in {"a": 1, "b": 1, "c": 2}.items():
        write({f"{name}/env.py": game(), f"{name}/config.py": f"PAY = {pay}"})
    a, b, c = (drlcli.train(*MINE, f"env={name}/env.py:Game").result["code"] for name in "abc")
    assert a == b != c


def test_a_class_from_python_has_its_code_too():
    from troubled_envs import Walk

    assert "troubled_envs.py" in copies(train("ppo", env=Walk))


def test_resume_and_eval_run_todays_files_and_say_so(capsys):
    write({"env.py": game(), "config.py": "PAY = 1"})
    first = drlcli.train(*MINE)
    assert "Changed" not in scored(capsys, first.dir)[1]
    write({"config.py": "PAY = 2"})
    score, said = scored(capsys, first.dir)
    assert score == 2 and "Changed since it last ran: config.py." in said

    second = drlcli.resume(first, "total_steps=96")
    assert second.eval_return == 2 and "ran: config.py." in capsys.readouterr().err
    edit = {"step": 64, "key": "code", "was": first.result["code"], "now": second.result["code"]}
    assert edit in second.result["changes"]
    assert [copies(run)["config.py"] for run in (first, second)] == ["PAY = 1", "PAY = 2"]


def test_changes_are_recorded_once_and_only_if_they_were_trained_with():
    arguments = small("ppo", "eval.episodes=1", "eval.every_steps=64", "algo.gamma=0.9")
    run = stopped("run", arguments, at=128)
    with pytest.raises(Crash):
        resume_run(run, ["algo.gamma=0.5"], Extras(prune=crash))
    first = {"step": 128, "key": "algo.gamma", "was": 0.9, "now": 0.8}
    assert drlcli.resume(run, "algo.gamma=0.8").result["changes"] == [first]
    (run / "history.json").unlink()
    second = {"step": 256, "key": "total_steps", "was": 256, "now": 288}
    assert drlcli.resume(run, "total_steps=288").result["changes"] == [first, second]


@pytest.fixture
def project(monkeypatch):
    write({"a/env.py": game(), "a/config.py": "PAY = 1", "a/wrap.py": BONUS.format(10)})
    with monkeypatch.context() as patch:
        patch.chdir("a")
        for folder in ("outputs/run", "../apart"):
            drlcli.train(*MINE, "env.wrappers=[wrap.py:Bonus]", f"hydra.run.dir={folder}")


@pytest.mark.parametrize("how", [shutil.copytree, shutil.move])
def test_a_run_follows_its_project(project, how, capsys):
    how("a", "b")
    assert drlcli.resume("b/outputs/run", "total_steps=96").result["changes"] == [
        {"step": 64, "key": "total_steps", "was": 64, "now": 96}
    ]
    how("b", "c")
    write({"c/config.py": "PAY = 2", "c/wrap.py": BONUS.format(20)})
    assert scored(capsys, "c/outputs/run")[0] == 22
    assert drlcli.train("c/outputs/run/config.yaml").eval_return == 22
    assert drlcli.resume("c/outputs/run", "total_steps=128").eval_return == 22
    assert read_config(Path("c/outputs/run"))["env"]["import_path"] == str(Path("c").absolute())


def test_a_run_that_moves_alone_keeps_to_its_project(project, capsys):
    write({"other/env.py": game("99", ""), "other/wrap.py": BONUS.format(0)})
    shutil.move("a/outputs/run", "other/kept/run")
    assert scored(capsys, "other/kept/run")[0] == 11


def test_a_project_that_moves_alone_is_pointed_to(project):
    shutil.copytree("apart", "again")
    shutil.move("a", "b")
    with pytest.raises(UserError, match=r"no file .*env\.import_path="):
        drlcli.resume("apart", "total_steps=96")
    whole = drlcli.resume("apart", "total_steps=96", "env.import_path=b")
    each = "env=b/env.py:Game", "env.wrappers=[b/wrap.py:Bonus]"
    assert same_weights(whole.dir, drlcli.resume("again", "total_steps=96", *each).dir)
    with pytest.raises(UserError, match=r"env\.wrappers cannot change"):
        drlcli.resume("again", "env.wrappers=[]")


def test_records_move_with_the_project():
    tree = {"algo": {"records": ["/a/games", "/data/games"]}, "init": "go9"}
    now = moving.moved(tree, moving.into(Path("/a"), Path("/b")))
    assert now == {"algo": {"records": ["/b/games", "/data/games"]}, "init": "go9"}
    assert moving.is_same_elsewhere("algo.records", ["/a/games"], ["/b/games"])
    assert not moving.is_same_elsewhere("algo.records", ["/a/games"], ["/a/other"])


ONE_AT_A_TIME = *MINE, "hydra.launcher.workers=1", "hydra.sweep.dir=outputs/many"


def scores(folder):
    return [read_result(each.parent)["eval_return"] for each in Path(folder).rglob("config.yaml")]


def test_a_sweep_runs_the_code_that_it_began_with(capfd, monkeypatch):
    write({"a/env.py": game(in_step="import config", top=""), "a/config.py": "PAY = 1"})
    with monkeypatch.context() as patch:
        patch.chdir("a")
        real = Launch.run
        patch.setattr(Launch, "run", lambda *a: (write({"config.py": "PAY = 2"}), real(*a)))
        assert main(["train", "-m", *ONE_AT_A_TIME, "seed=0,1"]) == 0
    assert scores("a") == [1, 1]

    without_workers(monkeypatch)
    shutil.move("a", "b")
    assert main(["resume", "b/outputs/many", "total_steps=96"]) == 0
    assert scores("b") == [1, 1]
    assert "ran: b/config.py. It goes on with the code that it began with" in capfd.readouterr().err
    assert main(["resume", "b/outputs/many", "total_steps=128", "code=today"]) == 0
    assert scores("b") == [2, 2]


def test_a_search_keeps_its_code_and_follows_its_project(monkeypatch):
    pytest.importorskip("optuna")
    without_workers(monkeypatch)
    write({"a/env.py": game(), "a/config.py": "PAY = 1", "a/wrap.py": BONUS.format(0)})
    small_search = "trials=1", "seeds=1", "fresh_seeds=1", "env.wrappers=[],[wrap.py:Bonus]"
    with monkeypatch.context() as patch:
        patch.chdir("a")
        assert main(["tune", *ONE_AT_A_TIME, *small_search]) == 0
    shutil.move("a", "b")
    write({"b/config.py": "PAY = 2", "b/wrap.py": BONUS.format(10)})
    assert main(["resume", "b/outputs/many", "trials=3"]) == 0
    shutil.move("b/outputs/many", "apart")
    shutil.move("b", "c")
    assert main(["resume", "apart", "trials=4", "env.import_path=c"]) == 0
    assert len(scores("apart/trials")) == 4 and set(scores("apart")) == {1}
    assert drlcli.train("apart/best.yaml").eval_return in (2, 12)


def test_step_sizes_are_numbers_in_tensorboard():
    run = train("ppo", "algo.lr=[1e-3,0]", "algo.stop_kl=null")
    [events] = event_files(run.dir)
    _, _, third, *_ = LegacyEventFileLoader(str(events)).Load()
    plugin_data = third.summary.value[0].metadata.plugin_data.content
    hparams = parse_session_start_info_plugin_data(plugin_data).hparams
    assert hparams["algo.lr"].number_value == 1e-3
    assert hparams["algo.lr_end"].HasField("number_value") and "algo.stop_kl" not in hparams


def test_a_lost_event_file_is_noticed_though_it_is_not_the_last():
    run = train("ppo", "total_steps=64")
    for steps in (128, 192):
        drlcli.resume(run, f"total_steps={steps}")
    assert not has_gap(run.dir)
    event_files(run.dir)[1].unlink()
    assert has_gap(run.dir)
