"""What `drl resume` does with overrides, with finished runs and with runs that never saved."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml
from gymnasium.wrappers import TransformReward
from projects import contents
from stopping import Crash, assert_same_run, checkpoints, crash, newest_state, result, stopped
from support import curves, same_weights, small, train
from troubled_envs import Dropping, Walk, named

import drlcli
from drlcli import UserError
from drlcli.base.fields import Count
from drlcli.config import settings_tree
from drlcli.config.runs import resume_run
from drlcli.training.building import Extras
from drlcli.training.settings import RunSettings

WATCHED = ["eval.episodes=1", "eval.every_steps=64", "log.every_steps=32"]
PPO = small("ppo", *WATCHED, "algo.lr=[1e-3,0]")


@pytest.fixture
def halfway():
    return stopped("run", PPO, at=128)


def config(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


def edit(folder, old, new):
    path = Path(folder, "config.yaml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_run_that_never_saved_starts_over(capsys):
    folder = stopped("run", PPO, at=128, how=crash)
    assert not checkpoints(folder)
    assert_same_run(drlcli.resume(folder), drlcli.train(*PPO))
    assert "starting over" in capsys.readouterr().err


def test_a_curve_does_not_double_back():
    folder = stopped("run", [*PPO, "checkpoint.every_steps=128"], at=192, how=crash)
    assert (newest_state(folder)["steps"], curves(folder)["train/kl"][-1][0]) == (128, 192)
    drlcli.resume(folder)
    assert [step for step, _ in curves(folder)["train/kl"]] == list(range(32, 257, 32))


def test_a_run_can_be_stopped_again_and_again_and_moved(halfway):
    shutil.move(halfway, "прогон 2")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):
        patch.setattr("drlcli.training.loop.Loop._finish", crash)
        drlcli.resume("прогон 2", "checkpoint.every_steps=192")
    assert newest_state("прогон 2")["steps"] == 192
    assert_same_run(drlcli.resume("прогон 2"), drlcli.train(*PPO))


def test_a_finished_run_is_left_alone(capsys):
    run = drlcli.train(*PPO)
    before = contents(run)
    assert drlcli.resume(run).result == run.result
    assert contents(run) == before
    assert "To extend it, add total_steps=512" in capsys.readouterr().err


def test_extending_with_constant_settings_gives_the_longer_run():
    run = drlcli.resume(train("ppo", "algo.lr=1e-3"), "total_steps=512")
    assert run.result["steps"] == config(run)["total_steps"] == 512
    assert same_weights(run.dir, train("ppo", "algo.lr=1e-3", "total_steps=512").dir)


def test_schedules_stretch_over_the_new_total(capsys):
    run = drlcli.resume(drlcli.train(*PPO), "total_steps=5.12e2")
    assert "Schedules stretch over the new total" in capsys.readouterr().err
    beta = dict(curves(run.dir)["train/beta"])  # logged after the rollout that used it
    assert beta[160] == pytest.approx(1e-3 * (1 - 128 / 256))
    assert beta[288] == pytest.approx(1e-3 * (1 - 256 / 512))


def test_an_extension_does_not_replace_the_best_policy_with_a_worse_one():
    def paying(reward):
        return lambda: TransformReward(Walk(), lambda _: reward)

    run = train("ppo", env=paying(2))
    shutil.copy(run.dir / "best.safetensors", "best")
    with pytest.raises(Crash):
        resume_run(run.dir, ["total_steps=512", "eval.episodes=1"], Extras(paying(1), prune=crash))
    longer = drlcli.resume(run, "total_steps=512", env=paying(1))
    assert (longer.eval_return, longer.result["best_eval_return"]) == (
        7,
        7,
    )  # both are scored today
    assert same_weights(run.dir / "best.safetensors", Path("best"))


def test_a_finished_run_without_checkpoints_is_not_trained_over():
    run = drlcli.train(*PPO)
    shutil.rmtree(run.dir / "checkpoints")
    before = contents(run)
    with pytest.raises(UserError, match=r"checkpoints are gone.*init="):
        drlcli.resume(run, "total_steps=512")
    assert contents(run) == before


def test_a_run_that_met_its_goal_says_how_to_go_on(capsys):
    run = drlcli.train(*PPO, "stop.at_return=1")
    drlcli.resume(run)
    assert "add stop.at_return=null" in capsys.readouterr().err
    assert same_weights(drlcli.resume(run, "stop.at_return=null").dir, drlcli.train(*PPO).dir)


def test_a_step_size_is_applied_and_recorded(halfway):
    shutil.copy(halfway / "policy.safetensors", "before")
    drlcli.resume(halfway, "algo.lr=0")
    now, before = (drlcli.load(path).model.parameters() for path in (halfway, "before"))
    assert all(map(torch.equal, now, before, strict=True))
    assert config(halfway)["algo"]["beta"] == 0


@pytest.mark.parametrize(
    ("algo", "override"),
    [
        ("ppo", "algo.γ=0.5"),
        ("ppo", "algo.clip_eps=1e-5"),
        ("ppo", "algo.stop_kl=1e-12"),
        ("dqn", "algo.gamma=0.5"),
        ("dqn", "algo.explore_end=1"),
        ("sac", "algo.temperature=5"),
        ("td3", "algo.explore_noise=2"),
    ],
)
def test_an_accepted_override_changes_what_is_learned(algo, override):
    env = "env=Pendulum" if algo in ("sac", "td3") else "env=CartPole"
    folder = stopped("run", small(algo, env, *WATCHED), at=128)
    shutil.copytree(folder, "copy")
    assert not same_weights(drlcli.resume(folder, override).dir, drlcli.resume("copy").dir)


def test_other_overrides_are_refused_and_nothing_is_lost(halfway):
    before = contents(halfway)
    refusals = {
        "seed=1": "seed cannot change",
        "algo=a2c": "algo cannot change",
        "env=Acrobot-v1": "env.id cannot change",
        "env.num_envs=3": "env.num_envs cannot change",
        "+env.kwargs.sutton_barto_reward=true": "cannot change",
        "net.hidden=[8]": "net.hidden cannot change",
        "algo.rollout_steps=8": "algo.rollout_steps cannot change",
        "algo.gama=0.9": "Did you mean algo.gamma",
        "algo.gamma=2": "less than or equal to 1",
        "total_steps=100": "has taken 128 steps",
    }
    for override, message in refusals.items():
        with pytest.raises(UserError, match=message):
            drlcli.resume(halfway, override)
    assert contents(halfway) == before


def test_an_edit_to_the_config_counts_as_an_override():
    run = train("ppo", "algo.lr=0.001")
    edit(run, "total_steps: 256", "total_steps: 3.2e2")
    assert drlcli.resume(run).result["steps"] == 320
    edit(run, " lr: 0.001", " lr: 0.002")
    with pytest.raises(UserError, match=r"algo\.lr would change nothing"):
        drlcli.resume(run)
    edit(run, "seed: 0", "seed: 1")
    with pytest.raises(UserError, match="seed cannot change"):
        drlcli.resume(run)


def test_settings_are_not_derived_a_second_time(monkeypatch, capsys):
    folder = stopped("run", [*PPO, "compile=auto", "threads=auto", "precision=auto"], at=128)
    monkeypatch.setattr("drlcli.config.composing.Composer.__init__", lambda *_: crash())
    drlcli.resume(folder)
    assert [config(folder)[key] for key in ("compile", "threads")] == [True, 1]
    drlcli.resume(folder, "threads=2", "total_steps=288")
    assert "threads: 1 -> 2. The last bits will differ" in capsys.readouterr().err


def test_a_setting_that_a_later_release_adds_takes_its_default(halfway, monkeypatch):
    class Later(RunSettings):
        novelty: Count = 1

    monkeypatch.setattr(settings_tree, "RunSettings", Later)
    with pytest.raises(UserError, match="novelty cannot change"):
        drlcli.resume(halfway, "novelty=2")
    assert drlcli.resume(halfway).result["status"] == "finished"


def test_the_run_that_init_named_may_be_gone():
    first = train("ppo", "hydra.run.dir=first")
    arguments = [*PPO, "init=first"]
    unbroken, folder = drlcli.train(*arguments), stopped("run", arguments, at=128)
    assert not same_weights(unbroken.dir, drlcli.train(*PPO).dir)
    shutil.rmtree(first)
    assert_same_run(drlcli.resume(folder), unbroken)


def test_objects_from_python_are_passed_again_or_named():
    folder = stopped("run", PPO, at=128, env=Walk, net=Dropping)
    shutil.copytree(folder, "copy")
    with pytest.raises(UserError, match="Pass it again as env="):
        drlcli.resume(folder, net=Dropping)
    with pytest.raises(UserError, match="Pass it again as net="):
        drlcli.resume(folder, env=Walk)
    unbroken = drlcli.train(*PPO, env=Walk, net=Dropping)
    assert_same_run(drlcli.resume(folder, env=Walk, net=Dropping), unbroken)
    names = f"env={named(Walk)}", f"net.module={named(Dropping)}"
    assert_same_run(drlcli.resume("copy", *names), unbroken)


def test_an_environment_whose_spaces_have_changed_is_refused():
    class Wider(Walk):
        action_space = type(Walk.action_space)(3)

    folder = stopped("run", PPO, at=128, env=Walk)
    with pytest.raises(UserError, match="Undo what has changed"):
        drlcli.resume(folder, env=Wider)
    assert result(folder)["status"] == "interrupted"


def test_a_folder_without_a_run_is_refused():
    with pytest.raises(UserError, match="holds no run"):
        drlcli.resume("nowhere")
    assert not any(Path().iterdir())
