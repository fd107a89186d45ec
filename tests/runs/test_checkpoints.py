"""Checkpoints are bounded and atomic, survive damage and a full disk, and hold no code."""

import json
import os
import pickle
import resource
import stat
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from stopping import assert_same_run, checkpoints, newest_state, result, stopped
from support import small, train

import drlcli
from drlcli import UserError
from drlcli.runs import archive, folder
from drlcli.runs.checkpoints import Checkpoints
from drlcli.training import loop
from drlcli.training.learner import Learner

PPO = small("ppo", "eval.episodes=1", "eval.every_steps=64", "checkpoint.every_steps=64")


def steps_saved(run):
    return [int(path.stem.removeprefix("step_")) for path in checkpoints(run)]


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-40] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "a flipped bit": flip_a_bit,
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: path.write_bytes(b""),
}


@contextmanager
def room_for(size):
    """Writing past `size` fails as it does on a full disk, for root too."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_an_archive_gives_back_what_it_was_given():
    arrays = {"strided": np.arange(6.0)[::2], "none": np.zeros((0, 2)), "flag": np.array(True)}
    plain = {"big": 2**127 + 1, "third": 1 / 3, "name": "γ", "nothing": None}
    archive.save(Path("tree"), {"arrays": arrays, "plain": plain})
    loaded = archive.load(Path("tree"))
    assert loaded["plain"] == plain
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded["arrays"][name], array, strict=True)


def test_only_the_newest_are_kept():
    assert steps_saved(drlcli.train(*PPO)) == [192, 256]
    assert steps_saved(drlcli.train(*PPO, "checkpoint.keep=3")) == [128, 192, 256]


@pytest.mark.parametrize(("saving_takes", "saved_at"), [(0.1, [64, 128, 192]), (1.5, [64, 224])])
def test_they_come_each_minute_but_take_at_most_a_hundredth(monkeypatch, saving_takes, saved_at):
    class Clock:
        now = 0.0

        def monotonic(self):
            self.now += 1e-6
            return self.now

    def lasting(seconds, method):
        def slow(*arguments):
            clock.now += seconds
            return method(*arguments)

        return slow

    monkeypatch.setattr(loop, "time", clock := Clock())
    monkeypatch.setattr(Checkpoints, "save", lasting(saving_takes, Checkpoints.save))
    monkeypatch.setattr(Learner, "advance", lasting(31, Learner.advance))  # 32 steps
    assert steps_saved(train("ppo", "checkpoint.keep=9")) == [*saved_at, 256]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, capsys):
    run = stopped("run", PPO, at=128)
    DAMAGE[damage](checkpoints(run)[-1])
    drlcli.resume(run)
    assert "Falling back to step_000000000064" in capsys.readouterr().err
    assert_same_run(run, drlcli.train(*PPO))


def test_with_every_checkpoint_damaged_nothing_is_overwritten():
    run = stopped("run", PPO, at=128)
    for path in checkpoints(run):
        flip_a_bit(path)
    with pytest.raises(UserError, match="No checkpoint is intact"):
        drlcli.resume(run)
    assert steps_saved(run) == [64, 128]


def test_a_newer_format_is_refused_and_not_taken_for_damage(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", archive.FORMAT + 1)
        run = stopped("run", PPO, at=128)
    for reader in (drlcli.resume, drlcli.load):
        with pytest.raises(UserError, match="Upgrade drl"):
            reader(run)


def test_a_full_disk_leaves_the_last_good_checkpoint(capsys):
    run = stopped("run", PPO, at=128)
    before = {path: path.read_bytes() for path in checkpoints(run)}
    size = checkpoints(run)[-1].stat().st_size
    with pytest.raises(UserError, match=r"Cannot write .*step_.*intact"), room_for(size - 500):
        drlcli.resume(run)
    assert {path: path.read_bytes() for path in (run / "checkpoints").iterdir()} == before
    assert result(run)["status"] == "failed"
    assert_same_run(drlcli.resume(run), drlcli.train(*PPO))


def test_what_a_kill_left_half_written_is_cleared_away():
    run = stopped("run", PPO, at=128)
    for name in ("checkpoints/step_000000000170.safetensors", "policy.safetensors"):
        (run / f"{name}.partial").mkdir()
        (run / f"{name}.partial" / ".tmpAbCdEf").write_bytes(b"half")
    drlcli.resume(run)
    assert not list(run.rglob("*.partial"))


def test_a_file_is_on_the_disk_before_it_takes_its_name(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), Path("a").exists())))
    archive.save(Path("a"), {})
    expected = [(Path("a").stat().st_ino, False), (Path().stat().st_ino, True)]
    assert [(status.st_ino, named) for status, named in synced] == expected


def test_saved_files_are_as_readable_as_any_other():
    Path("plain").touch()
    files = [path for path in train("ppo").dir.rglob("*") if path.is_file()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {
        stat.S_IMODE(Path("plain").stat().st_mode)
    }


def test_a_run_has_one_writer():
    run = stopped("run", PPO, at=128)
    with folder.locked(run), pytest.raises(UserError, match="Another process is writing"):
        drlcli.resume(run)
    assert newest_state(run)["steps"] == 128


@pytest.mark.parametrize("lost", [None, "config.yaml"])
def test_a_run_is_not_started_in_anothers_folder(lost):
    run = train("ppo", "hydra.run.dir=run")
    if lost:
        (run.dir / lost).unlink()
    with pytest.raises(UserError, match=r"already holds a run.*drl resume run"):
        train("ppo", "hydra.run.dir=run", "seed=1")
    assert json.loads((run.dir / "result.json").read_text()) == run.result


def test_a_pickle_in_the_place_of_a_saved_file_is_never_run():
    class Planted:
        def __reduce__(self):
            return Path.touch, (Path("ran").absolute(),)

    run = stopped("run", PPO, at=128)
    for path in (*checkpoints(run), run / "policy.safetensors"):
        path.write_bytes(pickle.dumps(Planted()))
    for reader in (drlcli.resume, drlcli.load):
        with pytest.raises(UserError, match=r"damaged|intact"):
            reader(run)
    assert not Path("ran").exists()


def test_a_tree_too_long_for_the_metadata_is_kept():
    tree = {"history": "x" * 101_000_000, "weights": np.arange(3)}
    archive.save(Path("long"), tree)
    loaded = archive.load(Path("long"))
    assert loaded.keys() == tree.keys() and len(loaded["history"]) == 101_000_000
