"""Callbacks: what they are told, what they can do, and that a resume repeats all of it."""

import json
import os
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import support
import torch
from curricula import Harder, Levels, StopAt, named
from go_support import train_go
from hypothesis import given
from hypothesis import strategies as st
from stopping import assert_same_run, crash, result, stopped
from support import curves, same_weights
from toy_runs import command

import drlcli
from drlcli import UserError
from drlcli.base.ranks import ON_ONE_MACHINE
from drlcli.envs import calls, resumable
from drlcli.runs.folder import read_result

WATCHED = ["eval.episodes=2", "eval.every_steps=64", "eval.actions=greedy", "log.info=[level]"]
HARDER = f"callbacks=[{named('Harder')}]"


def words(*more, env="Levels", algo="ppo"):
    return support.small(algo, f"env={named(env)}", *WATCHED, *more)


def values(run, tag):
    return [value for _, value in curves(Path(run))[tag]]


class OnLog:
    def __init__(self, act):
        self.act = act

    def on_log(self, run):
        self.act(run)


def test_hooks_hear_the_points_of_the_curves_in_order():
    heard = []

    class Listener:
        def on_start(self, run):
            heard.append(("start", run.step, run.total_steps))

        def on_log(self, run, metrics):
            heard.append(("log", run.step, metrics["train/return"]))

        def on_eval(self, run, metrics):
            heard.append(("eval", run.step, metrics["eval/return"]))

        def on_end(self, run, metrics):
            heard.append(("end", run.step, metrics["eval/final_return"]))

    run = drlcli.train(*words(), callbacks=[Listener()])
    assert [each[0] for each in heard] == ["start", *["log", "eval"] * 4, "end"]
    assert (heard[0], heard[-1]) == (("start", 0, 256), ("end", 256, run.eval_return))
    for hook, tag in (("log", "train/return"), ("eval", "eval/return")):
        told = [each[1:] for each in heard if each[0] == hook]
        np.testing.assert_allclose(told, curves(run.dir)[tag], rtol=1e-6)


def test_calls_reach_every_training_copy_and_no_other():
    run = drlcli.train(*words(HARDER, "env.num_envs=3"))
    assert values(run, "first") == [6] * 4
    assert values(run, "info/level") == [2, 3, 4, 5]
    assert set(values(run, "eval/level")) == {0}


def test_a_callback_that_only_watches_changes_nothing_and_keeps_its_draws_to_itself():
    def watch(run):
        run.log(drawn=random.random() + torch.rand(1), levels=sum(run.call_envs("level")))
        assert run.policy.act(np.zeros(3)) in (0, 1)
        run.save_policy(f"at_{run.step}.safetensors")

    before = random.getstate()
    run, plain = drlcli.train(*words(), callbacks=[OnLog(watch)]), drlcli.train(*words())
    assert random.getstate() == before
    assert same_weights(run.dir, plain.dir)
    assert same_weights(run.dir / "at_256.safetensors", plain.dir)
    assert not same_weights(run.dir / "at_64.safetensors", plain.dir)


@pytest.mark.parametrize("between_anchors", [1, 40, 2000])
def test_a_resume_repeats_the_calls_on_either_side_of_an_anchor(between_anchors, monkeypatch):
    monkeypatch.setattr(resumable, "_STEPS_BETWEEN_ANCHORS", between_anchors)
    unbroken = drlcli.train(*words(HARDER))
    resumed = drlcli.resume(stopped("run", words(HARDER), at=128))
    assert resumed.result["fresh_episodes_at"] == []
    assert_same_run(unbroken, resumed)


def test_workers_take_the_calls_and_outlast_a_failed_one():
    unbroken = drlcli.train(*words(), callbacks=[Harder()])
    once = iter([lambda run: None, lambda run: run.call_envs("fail")])
    flaky = OnLog(lambda run: next(once, lambda run: None)(run))
    with pytest.raises(ValueError, match="no such level"):
        drlcli.train(*words("env.workers=1", "hydra.run.dir=run"), callbacks=[Harder(), flaky])
    resumed = drlcli.resume("run", "env.workers=0", callbacks=[Harder(), flaky])
    assert same_weights(unbroken.dir, resumed.dir) and curves(unbroken.dir) == curves(resumed.dir)


@pytest.mark.parametrize("env", ["Unsaveable", "Unrepeatable"])
def test_a_curriculum_goes_on_in_an_environment_that_cannot_be_restored(env):
    folder = stopped("run", words(HARDER, env=env), at=128)
    Path("drift").touch()
    run = drlcli.resume(folder)
    assert run.result["fresh_episodes_at"] == [128]
    assert values(run, "level") == [3, 4, 5, 6]


def test_a_callback_that_raises_leaves_a_checkpoint_from_which_its_hook_is_tried_again(capsys):
    unbroken = drlcli.train(*words(HARDER))
    Path("broken").touch()
    with pytest.raises(ValueError, match="a fault in the callback"):
        drlcli.train(*words(HARDER, "hydra.run.dir=run"))
    assert "drl resume run" in capsys.readouterr().err
    assert (result("run")["status"], result("run")["steps"]) == ("failed", 128)
    with pytest.raises(ValueError, match="a fault in the callback"):
        drlcli.resume("run")
    Path("broken").unlink()
    assert_same_run(unbroken, drlcli.resume("run"))


@pytest.mark.parametrize("again", [True, False], ids=["same object", "new object"])
def test_an_object_is_put_back_to_the_checkpoint_when_it_is_passed_again(again):
    saving = words("checkpoint.every_steps=128")
    unbroken, callback = drlcli.train(*saving, callbacks=[Harder()]), Harder()
    marked = [*saving, "callbacks=['passed from Python:Harder']"]
    folder = stopped("run", marked, at=192, how=crash, callbacks=(callback,))
    with pytest.raises(UserError, match=r"Harder was passed from Python\. Pass it again"):
        drlcli.resume(folder)
    assert_same_run(unbroken, drlcli.resume(folder, callbacks=[callback if again else Harder()]))


def test_a_resume_may_change_a_callbacks_arguments_or_drop_it():
    folder = stopped("run", words(HARDER), at=128)
    shutil.copytree(folder, "other")
    run = drlcli.resume(folder, callbacks=[{"_target_": named("Harder"), "by": 10}])
    assert values(run, "level") == [3, 4, 14, 24]
    assert [change["key"] for change in run.result["changes"]] == ["callbacks"]
    assert values(drlcli.resume("other", "callbacks=[]"), "level") == [3, 4]


def test_what_a_checkpoint_cannot_hold_is_left_to_on_start(capsys):
    class Writer:
        def on_start(self, run):
            self.lock, self.run, self.lines = threading.Lock(), run, 0
            self.counter, self.late = SimpleNamespace(lines=0), None

        def on_log(self, run):
            with self.lock:
                self.lines += 1
            self.counter.lines, self.late = self.counter.lines + 1, SimpleNamespace(step=run.step)
            self.run.log(lines=self.lines, counted=self.counter.lines)

    first = drlcli.train(*words(), callbacks=[Writer])
    assert capsys.readouterr().err.count("Writer.lock is of type lock") == 1
    run = drlcli.resume(first.dir, total_steps=384, callbacks=[Writer])
    assert values(run, "lines") == values(run, "counted") == [1, 2, 3, 4, 5, 6]
    assert capsys.readouterr().err.count("Writer.late held objects") == 1


def test_a_callback_may_train_a_network_of_its_own():
    class Probe:
        def __init__(self):
            self.net = torch.nn.utils.skip_init(torch.nn.Linear, 1, 1)
            self.optimizer = torch.optim.Adam(self.net.parameters(), 0.1)

        def on_start(self, run):
            self.net.reset_parameters()

        def on_log(self, run):
            self.optimizer.zero_grad()
            (loss := self.net(torch.rand(4, 1)).square().mean()).backward()
            self.optimizer.step()
            run.log(probe=loss.item())

    unbroken = drlcli.train(*words(), callbacks=[Probe])
    marked = words("callbacks=['passed from Python:Probe']")
    folder = stopped("run", marked, at=128, callbacks=(Probe(),))
    assert_same_run(unbroken, drlcli.resume(folder, callbacks=[Probe]))


def test_a_stop_is_scored_outlasts_a_failure_and_gives_way_to_more_steps(capsys):
    Path("broken").touch()
    with pytest.raises(ValueError, match="a fault at the end"):
        drlcli.train(*words("hydra.run.dir=run"), callbacks=[StopAt(100)])
    Path("broken").unlink()
    run = drlcli.resume("run", callbacks=[StopAt(100)])
    assert (run.result["steps"], run.result["ended_by"]) == (128, "callback")
    assert run.eval_return is not None and run.extension == "total_steps=512"
    assert drlcli.resume(run, run.extension, callbacks=[StopAt(300)]).result["steps"] == 320


class Misspelt:
    def on_step(self, run):
        pass


class Demanding:
    def on_log(self, run, metrics, more):
        pass


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (Misspelt(), "Misspelt.on_step would never be called"),
        (Demanding(), r"must take \(self, run\) or"),
        (print, "is no callback"),
        ("missing.py:Harder", "There is no file"),
        ({"_target_": named("Harder"), "step": 1}, "cannot be called.*Check callbacks"),
    ],
)
def test_a_faulty_callback_is_refused_before_a_folder_is_made(callback, message):
    with pytest.raises(UserError, match=message):
        drlcli.train(*words(), callbacks=[callback])
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda run: run.call_envs("hardr"), "has no 'hardr'. Did you mean harder"),
        (lambda run: run.call_envs("level", 2), "set_wrapper_attr"),
        (lambda run: run.call_envs("reset"), "would break the episodes"),
        (lambda run: run.call_envs("harder", Levels()), "has to go in the checkpoint"),
        (lambda run: run.log("level", "high"), "takes a name and one number"),
        (lambda run: run.log("train/return", 1), "writes the curve 'train/return' itself"),
        (lambda run: run.save_policy("best.safetensors"), "give a new name"),
        (lambda run: sys.exit(), "use run.stop"),
    ],
)
def test_a_misuse_is_named_and_the_run_is_saved(act, message):
    with pytest.raises((UserError, RuntimeError), match=message):
        drlcli.train(*words("hydra.run.dir=run"), callbacks=[OnLog(act)])
    assert Path("run/checkpoints/step_000000000064.safetensors").exists()


def test_a_compiled_environment_says_how_to_get_one_that_can_be_called():
    longer = OnLog(lambda run: run.call_envs("set_wrapper_attr", "length", 5.0))
    with pytest.raises(UserError, match="backend=gymnasium"):
        support.train("ppo", callbacks=[longer])
    changed, plain = (
        support.train("ppo", "env.backend=gymnasium", callbacks=each) for each in ([longer], [])
    )
    assert not same_weights(changed.dir, plain.dir)


def test_go_takes_callbacks_but_has_no_environment_to_call():
    stop = f"callbacks=[{{_target_:{named('StopAt')},step:1}}]"
    assert train_go("alphazero", stop, "log.every_steps=1").result["ended_by"] == "callback"
    with pytest.raises(UserError, match="does not apply to Go"):
        train_go("alphazero", HARDER)


def test_a3cs_workers_take_the_calls_and_get_them_again_on_a_resume():
    run = drlcli.train(*words(HARDER, "algo.workers=2", "env.num_envs=1", algo="a3c"))
    level = values(run, "level")[-2]  # the final evaluation came after the checkpoint
    levels = values(drlcli.resume(run, "total_steps=512"), "level")
    assert values(run, "first")[0] == 4 and levels[-1] > level
    assert levels == list(range(3, 3 + len(levels)))


def test_under_torchrun_rank_0_calls_the_environments_of_all():
    variable, _, *options = ON_ONE_MACHINE.split()

    def torchrun(*arguments):
        launch = [sys.executable, "-m", "torch.distributed.run", *options, "--nproc-per-node=2"]
        environ = os.environ | dict([variable.split("=")])
        whole = [*launch, "-m", "drlcli", *arguments]
        return subprocess.run(whole, capture_output=True, text=True, timeout=300, env=environ)

    Path("broken").touch()
    failed = torchrun("train", *words(HARDER, "hydra.run.dir=run"))
    assert failed.returncode and "a fault in the callback" in failed.stderr
    Path("broken").unlink()
    resumed = torchrun("resume", "run")
    assert resumed.returncode == 0, resumed.stderr
    assert values("run", "first") == [4] * 4 and values("run", "level") == [3, 4, 5, 6]
    assert values("run", "info/level") == [2, 3, 4, 5] and not result("run")["fresh_episodes_at"]


def test_a_sweep_varies_callbacks_and_each_member_is_an_ordinary_run(capsys):
    swept = f"callbacks=[],[{named('Harder')}]", "hydra.sweep.dir=sweep"
    status, out, _ = command(capsys, "train", "-m", *words(*swept), "hydra.launcher.workers=1")
    assert status == 0 and "callbacks=[]" in out
    (member,) = Path("sweep").glob("*Harder*")
    assert same_weights(member, drlcli.train(*words(HARDER)).dir)


def test_a_callbacks_file_is_part_of_the_code_needs_trust_and_moves_with_the_project(capsys):
    Path("project").mkdir()
    os.chdir("project")
    Path("note.py").write_text("class Note:\n    def on_log(self, run):\n        run.log(n=1)\n")
    run = support.train("ppo", "callbacks=[note.py:Note]", "hydra.run.dir=run")
    assert (run.dir / "code" / run.result["code"] / "note.py").exists()
    os.chdir("..")
    Path("project").rename("moved")
    assert values(drlcli.resume("moved/run", total_steps=320), "n") == [1] * 5

    shutil.copy("moved/note.py", "moved/other.py")
    config = Path("moved/run/config.yaml")
    config.write_text(config.read_text().replace("note.py", "other.py"))
    for arguments in (["resume", "moved/run", "total_steps=384"], ["train", config]):
        status, _, errors = command(capsys, *arguments)
        assert status == 2 and "callbacks=" in errors and "trust=true" in errors
    assert command(capsys, "eval", "moved/run", "episodes=1")[0] == 0  # which runs no callback
    assert read_result(Path("moved/run"))["steps"] == 320


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers(), inner),
    max_leaves=8,
)


@given(PLAIN)
def test_arguments_arrive_as_they_were_sent(value):
    text = json.loads(json.dumps(calls.encode((value, np.arange(3, dtype=np.int8)))))
    arrived, array = calls.decode(text)
    assert repr(arrived) == repr(value)
    assert array.dtype == np.int8 and array.tolist() == [0, 1, 2]


def test_a_log_of_calls_that_grows_too_large_keeps_the_last_of_each(monkeypatch):
    monkeypatch.setattr(calls, "_MOST_LOGGED", 2000)
    log = calls.CallLog()
    log.add(calls.Call("once", (), {}).written())
    for number in range(100):
        log.add(calls.Call("often", (number,), {}).written())
    kept = [calls.Call.read(each) for each in log]
    assert len(kept) < 20 and kept[0].name == "once" and kept[-1].args == (99,)
