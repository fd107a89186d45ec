"""Whatever happens to a run or its folder, what has been finished stays."""

import errno
import fcntl
import itertools
import os
import random
import shutil
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from projects import contents, game, write
from stopping import Crash, assert_same_run, crash, newest_state, stopped
from support import curves, same_weights, small, train

import drlcli
from drlcli import UserError
from drlcli.base import on_disk
from drlcli.config.runs import resume_run, start_run
from drlcli.runs import folder
from drlcli.training.building import Extras

PPO = small("ppo", "eval.episodes=1", "eval.every_steps=64")


def test_a_run_whose_checkpoints_are_gone_does_not_start_over():
    run = stopped("run", PPO, at=128)
    shutil.rmtree(run / "checkpoints")
    before = contents(run)
    with pytest.raises(UserError, match=r"checkpoints are gone.*init=run"):
        drlcli.resume(run)
    assert contents(run) == before


def test_a_run_that_was_killed_in_its_first_save_starts_over():
    run = stopped("run", PPO, at=64, how=crash)
    (run / "checkpoints/step_000000000064.safetensors.partial").mkdir(parents=True)
    assert same_weights(drlcli.resume(run).dir, drlcli.train(*PPO).dir)


def test_an_extension_that_fails_keeps_what_was_finished():
    run = drlcli.train(*PPO)
    shutil.copytree(run, "before")
    with pytest.raises(Crash):
        longer = ["total_steps=512", "checkpoint.every_steps=32"]
        resume_run(run.dir, longer, Extras(prune=lambda steps, _: steps > 300 and crash()))
    [finish] = folder.read_result(run.dir)["finished_before"]
    assert (finish["steps"], finish["eval_return"]) == (256, run.eval_return)
    kept = run.dir / finish["folder"]
    assert folder.read_result(kept) == run.result
    assert same_weights(kept, Path("before")) and not same_weights(kept, run.dir)
    assert folder.run_of(kept / "best.safetensors") == run.dir
    assert drlcli.resume(run).result["finished_before"] == [finish]


def test_a_run_whose_folder_is_reused_leaves_the_new_run_alone():
    def reuse(steps, _):
        if steps == 128:
            shutil.rmtree("run")
            train("ppo", "seed=1", "hydra.run.dir=run")
            before.update(contents("run"))

    before = {}
    old = start_run([*PPO, "hydra.run.dir=run"], Extras(prune=reuse))
    assert contents("run") == before
    assert old.dir.name == "run-rescued"
    unbroken = drlcli.train(*PPO)
    assert same_weights(old.dir, unbroken.dir) and curves(old.dir) == curves(unbroken.dir)
    assert drlcli.resume(old, "total_steps=288").result["steps"] == 288


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="only Linux says where it went")
def test_a_run_follows_its_folder_when_that_is_renamed():
    def rename(steps, _):
        if steps == 128:
            shutil.move("run", "better")

    run = start_run([*PPO, "hydra.run.dir=run"], Extras(prune=rename))
    assert run.dir.name == "better" and not Path("run").exists()
    assert_same_run(run, drlcli.train(*PPO))


def test_a_run_that_failed_with_nothing_to_save_gives_way(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr("drlcli.training.loop.Loop.run", crash)
        drlcli.train(*PPO, "seed=1", "hydra.run.dir=run")
    assert_same_run(drlcli.train(*PPO, "hydra.run.dir=run"), drlcli.train(*PPO))
    failed_later = stopped("later", [*PPO, "checkpoint.every_steps=64"], at=128, how=crash)
    with pytest.raises(UserError, match="already holds a run"):
        drlcli.train(*PPO, f"hydra.run.dir={failed_later}")


def test_without_flock_a_run_trains_and_still_has_one_writer(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    run = stopped("run", PPO, at=128)
    with folder.locked(run):
        with pytest.raises(UserError, match="Another process is writing"):
            drlcli.resume(run)
        shutil.copytree(run, "copy")
        assert drlcli.resume("copy").result["status"] == "finished"
        holder = (run / ".lock").read_text()
    # As a kill leaves it, with the number of a process that is gone.
    (run / ".lock").write_text(holder.replace(f" {os.getpid()}", f" {2**22 + 1}"))
    assert drlcli.resume(run).result["status"] == "finished"


def test_a_replay_buffer_is_not_in_memory_twice(monkeypatch):
    monkeypatch.setattr(on_disk, "_PIECE_BYTES", 2**16)
    wide = "observation_space = gymnasium.spaces.Box(-1, 1, (4096,))"
    text = game("1", "import numpy as np").replace("return 0,", "return self.see(),")
    write(
        {"env.py": f"{text}\n    {wide}\n    def see(self): return self.observation_space.sample()"}
    )
    buffer = "algo.buffer_size=2048", "algo.learning_starts=4096", "total_steps=1024"
    run = train("dqn", "env=env.py:Game", *buffer)
    before = newest_state(run)["driver"]["source"]["buffer"]["frame"]
    assert before.nbytes > 2**25

    def measure(*_):
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return real(*_)

    peaks, real = [], drlcli.training.lifecycle._train
    monkeypatch.setattr(drlcli.training.lifecycle, "_train", measure)
    tracemalloc.start()
    drlcli.resume(run, "eval.final_episodes=1")
    assert peaks[0] < 1.5 * before.nbytes
    after = newest_state(run)["driver"]["source"]["buffer"]["frame"]
    np.testing.assert_array_equal(after, before)


class Killed(BaseException):
    pass


class Mishaps:
    """Does things to a project at random, and remembers all that its runs have finished."""

    def __init__(self, seed, monkeypatch):
        self.random, self.monkeypatch = random.Random(seed), monkeypatch
        self.numbers = itertools.count(1)
        self.finished = {}
        """For each run: the bytes of each finished result, policy and file of curves."""
        self.project = Path("project0").absolute()
        write({self.project / "env.py": game(), self.project / "config.py": "PAY = 0"})

    def train(self):
        run = self.project / "outputs" / str(self.random.randrange(3))
        settings = "env=env.py:Game", "total_steps=96", "checkpoint.every_steps=32"
        seed = f"seed={next(self.numbers)}"
        self._attempt(run, lambda: drlcli.train(*PPO, *settings, seed, f"hydra.run.dir={run}"))

    def resume(self, *words):
        if run := self._a_run():
            self._attempt(run, lambda: drlcli.resume(run, *words))

    def extend(self):
        self.resume(f"total_steps={96 + 32 * next(self.numbers) // 2}")

    def kill(self):
        """At one of the next few moments when a file takes its name. No more do after that."""
        left = self.random.randrange(12)

        def replace(source, target):
            nonlocal left
            if (left := left - 1) < 0:
                raise Killed
            return real(source, target)

        real = Path.replace
        with self.monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            self.random.choice([self.train, self.extend, self.resume])()

    def copy(self):
        self._transfer(shutil.copytree)

    def move(self):
        old = self._transfer(shutil.move)
        self.finished = {run: kept for run, kept in self.finished.items() if old not in run.parents}

    def edit(self):
        write({self.project / "config.py": f"PAY = {next(self.numbers)}"})

    def delete(self):
        if (run := self._a_run()) and (files := contents(run)):
            file = self.random.choice(sorted(files))
            file.unlink()
            self.finished.get(run, set()).discard(files[file])

    def check(self):
        for run, kept in self.finished.items():
            assert kept <= set(contents(run).values())

    def _a_run(self):
        runs = sorted(self.project.glob("outputs/*"))
        return runs and self.random.choice(runs)

    def _attempt(self, run, action):
        self.monkeypatch.chdir(self.project)
        before = folder.read_result(run)
        with suppress(UserError, Killed):
            result = action().result
            if result != before:  # it has trained, with the code that lies in this project today
                assert f"PAY = {result['eval_return']:.0f}" == Path("config.py").read_text()
                files = [run / folder.RESULT, *run.glob("*.safetensors"), *folder.event_files(run)]
                self.finished.setdefault(run, set()).update(map(Path.read_bytes, files))

    def _transfer(self, how):
        old, self.project = self.project, self.project.with_name(f"project{next(self.numbers)}")
        how(old, self.project)
        for run in [run for run in self.finished if old in run.parents]:
            self.finished[self.project / run.relative_to(old)] = set(self.finished[run])
        return old


@pytest.mark.parametrize("seed", range(int(os.environ.get("DRL_MISHAPS", "2"))))
def test_no_sequence_of_mishaps_loses_what_was_finished(seed, monkeypatch):
    mishaps = Mishaps(seed, monkeypatch)
    names = ["train", "kill", "resume", "extend", "copy", "move", "edit", "delete"]
    for name in ["train", *mishaps.random.choices(names, [1, 3, 2, 2, 1, 1, 1, 3], k=24)]:
        getattr(mishaps, name)()
        mishaps.check()
    assert mishaps.finished
