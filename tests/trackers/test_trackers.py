"""Trackers, on local files only. Each start of a client costs seconds, so runs are shared."""

import csv
import json
import shutil
import sqlite3
import struct
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from stopping import Crash, crash, result, stopped, wait_for
from support import small, train

import drlcli
from drlcli.base.errors import UserError
from drlcli.cli.main import main
from drlcli.config.runs import resume_run
from drlcli.runs.events import EventWriter, read_curves
from drlcli.runs.folder import read_config, write_config, write_result
from drlcli.trackers import tracking
from drlcli.trackers.follower import Follower
from drlcli.trackers.tracker import Link
from drlcli.training.building import Extras

EVALUATED = ["eval.episodes=1", "eval.every_steps=64"]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    variables = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
    }
    folders = ("WANDB_DIR", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR")
    for name, value in (variables | dict.fromkeys(folders, str(tmp_path))).items():
        monkeypatch.setenv(name, value)


def in_tensorboard(folder):
    return {tag: [each[:2] for each in points] for tag, points in read_curves(Path(folder)).items()}


def in_csv(folder):
    found = defaultdict(list)
    for row in csv.DictReader(Path(folder, "curves.csv").read_text().splitlines()):
        step = int(row.pop("step"))
        for tag in filter(row.get, row):
            found[tag].append((step, float(row[tag])))
    return found


def in_mlflow():
    """Each tracked run, with its curves."""
    from mlflow import MlflowClient

    client = MlflowClient()
    for run in client.search_runs([client.get_experiment_by_name("drl").experiment_id]):
        curves = {key: client.get_metric_history(run.info.run_id, key) for key in run.data.metrics}
        yield run, {key: sorted((m.step, m.value) for m in curves[key]) for key in curves}


def wandb_records():
    """The client has no reader in Python. Its files are LevelDB logs: blocks of record chunks."""
    from wandb.proto.wandb_internal_pb2 import Record

    for path in sorted(Path().glob("wandb/offline-run-*/*.wandb"), key=lambda p: p.stat().st_mtime):
        data, at, record = path.read_bytes(), 7, b""
        while at + 7 <= len(data):
            _, size, kind = struct.unpack_from("<IHB", data, at)
            record, at = record + data[at + 7 : at + 7 + size], at + 7 + size
            if kind in (1, 4):  # whole, or the last chunk
                yield Record.FromString(record)
                record = b""
            at += left if (left := -at % 32768) < 7 else 0


def as_dict(items):
    return {each.key or ".".join(each.nested_key): json.loads(each.value_json) for each in items}


def in_wandb():
    found = defaultdict(list)
    for row in (as_dict(record.history.item) for record in wandb_records()):
        for tag in filter(lambda tag: "/" in tag, row):
            found[tag].append((row["global_step"], row[tag]))
    return found


def timeless(curves):
    return {tag: points for tag, points in curves.items() if not tag.startswith("time/")}


def test_trackers_have_tensorboards_points_across_a_stop_and_a_crash():
    arguments = small("ppo", "total_steps=512", "log.to=[mlflow,wandb,csv]", *EVALUATED)
    folder = stopped("run", arguments, at=128)
    [(tracked, curves)] = in_mlflow()
    assert tracked.info.status == "KILLED"
    assert curves == in_wandb() == in_csv(folder) == in_tensorboard(folder)

    # It logs to step 320 and is resumed from 128.
    with pytest.raises(Crash):
        resume_run(folder, [], Extras(prune=lambda steps, _: steps >= 320 and crash()))
    run = drlcli.resume(folder, "eval.final_episodes=3")

    [(tracked, curves)] = in_mlflow()
    assert in_csv(folder) == in_tensorboard(folder)
    assert timeless(curves) == timeless(in_wandb()) == timeless(in_tensorboard(folder))
    assert [step for step, _ in curves["time/steps_per_second"]] == [*range(64, 513, 64)]
    assert (tracked.info.status, tracked.info.run_name) == ("FINISHED", "run")
    assert tracked.data.params["algo.gamma"] == "0.99"
    assert tracked.data.params["eval.final_episodes"] == "2"
    assert tracked.data.tags["changed.eval.final_episodes"] == "3"
    assert float(tracked.data.tags["result.eval_return"]) == run.eval_return
    assert "result.error" not in tracked.data.tags

    records = list(wandb_records())
    starts = [record.run for record in records if record.HasField("run")]
    assert len({start.run_id for start in starts}) == 1
    assert {(start.project, start.display_name) for start in starts} == {("drl", "run")}
    settings = as_dict(item for record in records for item in record.config.update)
    summary = as_dict(item for record in records for item in record.summary.update)
    assert settings["eval"]["final_episodes"] == 3
    assert (summary["result.eval_return"], summary["result.error"]) == (run.eval_return, None)


def test_a_sweeps_members_are_tracked_apart():
    words = small("ppo", "seed=1,2", "log.to=[mlflow]", "hydra.sweep.dir=sweep")
    assert main(["train", "-m", *words]) == 0
    tracked = {run.info.run_name: (run.data.tags["sweep"], curves) for run, curves in in_mlflow()}
    names = ("seed=1", "seed=2")
    assert tracked == {name: ("sweep", in_tensorboard(f"sweep/{name}")) for name in names}


def test_a_tracker_that_fails_costs_nothing_and_catches_up_later(capsys):
    Path("run/curves.csv").mkdir(parents=True)
    run = train("ppo", "log.to=[csv]", "hydra.run.dir=run")
    assert "csv may lack some of this run" in capsys.readouterr().err
    assert result(run) == result(train("ppo"))

    Path("run/curves.csv").rmdir()
    drlcli.resume(run)
    assert in_csv(run) == in_tensorboard(run)


def test_a_tracker_that_hangs_is_given_up(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///locked.db?timeout=3600")
    monkeypatch.setattr(tracking, "SECONDS_TO_END", 1)
    with closing(sqlite3.connect("locked.db")) as database:
        database.execute("begin exclusive")
        run = train("ppo", "log.to=[mlflow]")
    assert run.result["status"] == "finished"
    assert "mlflow may lack some of this run (no answer in 1 s)" in capsys.readouterr().err


def test_points_are_passed_on_while_the_run_goes_on_and_names_stay_text(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    folder = Path.cwd()
    write_config(folder, {"seed": 0})
    write_result(folder, {"status": "running"})
    with closing(EventWriter(folder, {}, None)) as events:
        events.scalars(5, {"=1+1": 2.0})
        follower = Follower("csv", folder, "", ".")
        follower.start()
        wait_for((folder / "curves.csv").exists)
        events.scalars(5, {"b": -1.0})
        events.scalars(9, {"b": float("inf")})
    assert follower.end(folder) is None
    assert (folder / "curves.csv").read_text() == "step,'=1+1,b\n5,2.0,-1.0\n9,,inf\n"


@pytest.mark.parametrize("tag", ["info/reward (m²)", "a//b", "/a/", "../a", "a/./b", "x/" * 200])
def test_mlflow_takes_any_name(tag):
    from mlflow.utils.validation import _validate_metric_name

    from drlcli.trackers.mlflow import _key

    _validate_metric_name(_key(tag))
    assert _key("train/return") == "train/return"


def test_a_copy_is_tracked_apart_and_a_moved_run_is_not():
    Path("run").mkdir()
    Link(id="abc").write(Path("run"), "wandb")
    shutil.copytree("run", "copy")
    assert (Link.read(Path("run"), "wandb").id, Link.read(Path("copy"), "wandb").id) == ("abc", "")
    assert Link.read(Path("run").rename("moved"), "wandb").id == "abc"


def test_a_missing_client_is_named_before_anything_is_made(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(UserError, match=r"drlcli\[wandb\]"):
        train("ppo", "log.to=wandb")
    with pytest.raises(UserError, match="'mlflow', 'wandb' or 'csv'"):
        train("ppo", "log.to=[neptune]")
    assert not Path("outputs").exists()


@pytest.fixture
def started(monkeypatch):
    """The trackers that runs in this process would start."""
    names = []

    def refuse(name, _):
        names.append(name)
        raise UserError("not started")

    monkeypatch.setattr(tracking, "Worker", refuse)
    return names


def test_a_strangers_settings_send_nothing(started, monkeypatch, tmp_path, capsys):
    with monkeypatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path / "stranger"))
        train("ppo", "log.to=[wandb,csv,mlflow]", "hydra.run.dir=theirs")
    shutil.copytree("theirs", "again")
    started.clear()
    capsys.readouterr()

    assert main(["eval", "theirs", "episodes=1"]) == 0
    assert "log.to" not in capsys.readouterr().err
    drlcli.train("theirs/config.yaml")
    drlcli.resume("theirs", "total_steps=320", "trust=true")
    drlcli.resume("theirs", "total_steps=384")  # it is the user's own by now
    assert set(started) == {"csv"}
    assert "To use one, add log.to=" in capsys.readouterr().err

    drlcli.resume("again", "total_steps=320", "log.to=[wandb]")
    drlcli.resume("again", "total_steps=384")
    assert started[-2:] == ["wandb", "wandb"]


def test_a_strangers_sweep_sends_nothing(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path / "stranger"))
        assert main(["train", "-m", *small("ppo", "hydra.sweep.dir=sweep")]) == 0
    member = Path("sweep/run")
    settings = read_config(member)
    shutil.rmtree(member)
    member.mkdir()
    write_config(member, settings | {"log": settings["log"] | {"to": ["wandb"]}})
    assert main(["resume", "sweep"]) == 0
    assert result(member)["status"] == "finished"
    assert not Path("wandb").exists()
