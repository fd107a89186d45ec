"""Scoring a policy, during a run and with `drl eval`, and filming it."""

import itertools
import re

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
import support
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit
from toy_envs import Noisy, Toy, actions_for, named
from toy_runs import command

import drlcli

each_algorithm = pytest.mark.parametrize("algo", support.ONE_PROCESS)


def frames_of(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])


@each_algorithm
def test_evaluating_logging_and_saving_do_not_change_the_weights(algo):
    shared = "total_steps=128", f"env.kwargs.continuous={algo in ('sac', 'td3')}"
    busy = "eval.episodes=3", "eval.every_steps=32", "log.every_steps=8"
    quiet = support.train(algo, *shared, "net.normalize_obs=true", env=Noisy)
    busy = support.train(
        algo, *shared, "net.normalize_obs=true", *busy, "checkpoint.every_steps=48", env=Noisy
    )
    assert len(support.curves(busy.dir)["eval/return"]) > 2
    assert support.same_weights(quiet.dir, busy.dir)


@each_algorithm
def test_a_saved_policy_acts_as_the_trainers_did(algo):
    """Observations lie far from zero and actions far from ±1, so both conversions show."""
    acted, played = actions_for(algo) if algo == "dqn" else Box(10, 11, (2,)), []

    class Watched(Toy):
        def observe(self):
            self.shown = super().observe()
            return self.shown

        def reward(self, action):
            played.append((self.shown, action))
            return float(np.sum(action)) * (self.shown[0] - 500.5)

    arguments = "net.normalize_obs=true", "eval.final_episodes=10", "algo.lr=0.02"
    arguments += ("eval.actions=greedy",)
    run = support.train(algo, *arguments, env=lambda: Watched(Box(500, 501, (2,)), acted))
    policy, (observations, actions) = drlcli.load(run), zip(*played[-30:], strict=True)
    assert len(np.unique(actions)) > 1
    np.testing.assert_allclose([policy.act(obs) for obs in observations], actions, atol=1e-4)


def test_short_episodes_are_not_favoured():
    """Of two copies, one ends each episode at once, and the other at the time limit."""
    limits = itertools.cycle([1, 5])

    def env():
        return gymnasium.make("CartPole-v1", max_episode_steps=next(limits))

    assert (
        support.train("ppo", "total_steps=32", "eval.final_episodes=10", env=env).eval_return == 3
    )


@pytest.mark.parametrize(
    ("env", "score", "capped"),
    [
        (lambda: Toy(length=-1), 40, True),
        (lambda: TimeLimit(Toy(length=-1), 60), 60, False),
        (lambda: gymnasium.wrappers.MaxAndSkipObservation(Toy(length=-1), 2), 80, True),
    ],
)
def test_an_endless_episode_stops_at_a_stated_cap(env, score, capped, capsys):
    run = support.train("ppo", "total_steps=32", "eval.max_episode_steps=40", env=env)
    assert run.eval_return == score
    assert ("episodes were cut at 40 steps" in capsys.readouterr().err) == capped
    assert run.result["eval_episodes_cut"] == 2 * capped


def test_the_command_scores_by_its_seed_and_leaves_the_run_alone(capsys):
    run = support.train("ppo", "total_steps=32", "eval.actions=greedy")
    before = {path: path.read_bytes() for path in run.dir.rglob("*") if path.is_file()}
    outs = [command(capsys, "eval", run.dir, "episodes=9", f"seed={s}")[1] for s in (0, 0, 1)]
    assert "over 9 greedy episodes of CartPole-v1" in outs[0] and outs[0] == outs[1] != outs[2]
    assert before == {path: path.read_bytes() for path in run.dir.rglob("*") if path.is_file()}


def test_the_command_scores_elsewhere_if_the_spaces_fit(capsys):
    run = support.train("ppo", "total_steps=32", env=Toy)
    status, _, err = command(capsys, "eval", run.dir)
    assert status == 2 and "env=path/to/file.py:Name" in err
    best = run.dir / "best.safetensors"
    out = command(capsys, "eval", best, f"env={named('Toy')}", "env.kwargs.length=8")[1]
    assert "Score: 8 ± 0" in out
    status, _, err = command(capsys, "eval", run.dir, "env=Acrobot")
    assert status == 2 and "does not have the spaces" in err


def test_the_command_refuses_to_stretch_actions_over_other_bounds(capsys):
    run = support.train("ppo", "total_steps=32", "env=Pendulum")
    wrappers = "env.wrappers=[{_target_:RescaleAction,min_action:0,max_action:1}]"
    status, _, err = command(capsys, "eval", run.dir, wrappers)
    assert status == 2 and "Box(-2.0, 2.0" in err


@pytest.mark.parametrize("name", ["out.mp4", "out.gif", "out.webm"])
def test_a_video_holds_every_state_of_one_episode(name, capsys):
    run = support.train("ppo", "total_steps=32", f"env={named('Drawn')}")
    assert command(capsys, "eval", run.dir, "episodes=2", f"video={name}")[0] == 0
    brightness = frames_of(name).mean(axis=(1, 2, 3))
    np.testing.assert_allclose(brightness, [20, 60, 100, 140], atol=8)


def test_cartpole_is_filmed_with_no_display(capsys, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    run = support.train("ppo", "total_steps=32")
    out = command(capsys, "eval", run.dir, "episodes=1", "video=out.mp4")[1]
    filmed, scored = (int(re.search(rf"{word} (\d+)", out)[1]) for word in ("return", "Score:"))
    frames = frames_of("out.mp4")
    assert frames.shape == (filmed + 1, 400, 600, 3) and filmed == scored
    assert not np.array_equal(frames[0], frames[-1])


@pytest.mark.parametrize(
    ("env", "video", "message"),
    [
        ("Toy", "out.mp4", "draws no picture"),
        ("Drawn", "out.txt", "one of .mp4"),
        ("Drawn", "absent/out.mp4", "Cannot write absent/out.mp4"),
    ],
)
def test_a_video_that_cannot_be_made_is_explained(env, video, message, capsys, tmp_path):
    run = support.train("ppo", "total_steps=32", f"env={named(env)}")
    status, _, err = command(capsys, "eval", run.dir, f"video={video}")
    assert status == 2 and message in err
    assert not list(tmp_path.glob("out.*"))
