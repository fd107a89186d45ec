"""Box2D, MuJoCo, Atari and MinAtar, and what is said when an extra is missing."""

import sys

import gymnasium
import numpy as np
import pytest
import support
from toy_envs import named
from toy_runs import command, opened, task_of

from drlcli import UserError
from drlcli.envs.registry import resolve
from drlcli.runs.checkpoints import Checkpoints


@pytest.mark.parametrize(
    ("algo", "env"),
    [("dqn", "LunarLander"), ("td3", "BipedalWalker-v3"), ("ppo", "MinAtar/Breakout-v1")],
)
def test_it_trains_and_its_policy_acts(algo, env):
    support.needs(env)
    run = support.train(algo, f"env={env}", "total_steps=64", "env.max_episode_steps=20")
    policy = run.policy
    assert np.isfinite(run.eval_return)
    assert policy.action_space.contains(policy.act(policy.observation_space.sample()))


def test_mujoco_leaves_no_log_file_and_no_warnings(tmp_path, capfd):
    support.train("sac", "env=HalfCheetah", "total_steps=64", "env.max_episode_steps=20")
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]
    assert "deprecated" not in "".join(capfd.readouterr())


def test_mujoco_steps_as_gymnasiums_does():
    with opened("Hopper-v5") as envs, gymnasium.make("Hopper-v5") as theirs:
        theirs.reset(seed=envs.local.copies[0].env.unwrapped.np_random_seed)
        for action in np.random.default_rng(0).normal(size=(5, 1, 3)).astype(np.float32):
            step = envs.step(action, np.ones(1, np.int64))
            obs, reward, *_ = theirs.step(action[0].clip(-1, 1))
            assert np.array_equal(step.next_obs[0], np.float32(obs)) and step.reward[0] == reward


def test_a_games_name_means_the_same_each_time():
    support.needs("Pong")
    names = [resolve(name, ".") for name in ("pong", "pong", "PongNoFrameskip-v4", "blackjack")]
    assert names == ["ALE/Pong-v5", "ALE/Pong-v5", "PongNoFrameskip-v4", "Blackjack-v1"]


def test_an_atari_game_in_which_one_cannot_wait():
    support.needs("ALE/")
    assert task_of("ALE/Backgammon-v5").spaces.actions.logits == 3


def test_atari_logs_raw_scores_and_stores_each_frame_once():
    support.needs("ALE/")
    arguments = "env=ALE/SpaceInvaders-v5", "env.num_envs=1", "env.max_episode_steps=200"
    warm_up = "total_steps=200", "algo.learning_starts=196", "algo.batch_size=2"
    run = support.train("dqn", *arguments, *warm_up, "eval.final_episodes=0", "threads=1")
    replay = Checkpoints(run.dir).newest()["driver"]["source"]["buffer"]
    assert replay["frame"].dtype == np.uint8 and replay["frame"].nbytes < 210 * 84 * 84
    ((_, score),) = support.curves(run.dir)["train/return"]
    assert set(replay["reward"]) == {0, 1} and score >= 5 * replay["reward"].sum()
    assert run.policy.model.spaces.observations.width == 4 * 84 * 84


@pytest.mark.parametrize(
    ("env_id", "module", "extra"),
    [
        ("LunarLander-v3", "gymnasium.envs.box2d.lunar_lander", "box2d"),
        ("Hopper-v5", "mujoco", "mujoco"),
        ("ALE/Pong-v5", "ale_py", "atari"),
        ("MinAtar/Breakout-v1", "minatar.gym", "minatar"),
    ],
)
def test_a_missing_suite_gives_the_install_command(env_id, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    if "/" in env_id:  # its package is what registers it
        monkeypatch.delitem(gymnasium.registry, env_id, raising=False)
    with pytest.raises(UserError, match=rf"pip install 'drlcli\[{extra}\]'"):
        task_of(env_id)


@pytest.mark.parametrize(
    ("name", "argument", "module", "extra"),
    [
        ("eval", "video=out.mp4", "imageio_ffmpeg", "video"),
        ("export", "out.onnx", "onnxscript", "export"),
    ],
)
def test_a_missing_tool_gives_the_install_command(
    name, argument, module, extra, monkeypatch, capsys
):
    run = support.train("ppo", "total_steps=32", f"env={named('Drawn')}")
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = command(capsys, name, run.dir, argument)
    assert status == 2 and f"pip install 'drlcli[{extra}]'" in err
