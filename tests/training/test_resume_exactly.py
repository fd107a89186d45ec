"""A run that is stopped, and resumed in a fresh process, is the unbroken run bit for bit."""

from pathlib import Path

import pytest
import warm
from stopping import assert_same_run, checkpoints, crash, newest_state, stopped, terminate
from support import ONE_PROCESS, curves, needs, small
from troubled_envs import Curriculum, Dropping, Hoarding, Outside, named

import drlcli
from drlcli.runs import archive

SCHEDULE = ["eval.episodes=1", "eval.final_episodes=1", "algo.lr=[3e-3,1e-4]"]
WRAPPING = ["algo.buffer_size=100"]
ONE_OF_EACH_SOURCE = ["ppo", "reinforce", "actor_critic", "sac"]
MEMORY = ["net.memory_size=8", "net.memory_steps=6", "net.burn_in=2"]
BIT_FLIP = f"{Path(__file__).parents[2] / 'examples' / 'bit_flip.py'}:BitFlip"
GYMNASIUM = ["env.backend=gymnasium"]


def case(algo, env, *more, steps=320):
    """Stopped after three fifths, well after a checkpoint and between the points of its curves."""
    times = {"eval.every_steps": 0.3, "checkpoint.every_steps": 0.45, "log.every_steps": 0.125}
    every = [f"{key}={round(share * steps)}" for key, share in times.items()]
    limit = [] if "MinAtar" in env else ["env.max_episode_steps=21"]
    arguments = small(algo, f"env={env}", f"total_steps={steps}", *SCHEDULE, *every, *limit, *more)
    return {"arguments": arguments, "at": 0.6 * steps}


def classic(algo, *more):
    few = ["algo.episodes=2"] if algo == "reinforce" else []
    return case(algo, "Pendulum" if algo in ("sac", "td3") else "CartPole", *few, *more)


STICKY = "env.wrappers=[{_target_:StickyAction,repeat_action_probability:0.3}]"
OWN = ["algo.rollout_steps=64"]
CASES = {
    **{f"{algo}-compiled-env": classic(algo) for algo in ONE_PROCESS},
    **{f"{algo}-gymnasium": classic(algo, *GYMNASIUM) for algo in ONE_OF_EACH_SOURCE},
    "prioritised": classic("dqn", "algo.prioritized=true", "algo.target_every=51", *WRAPPING),
    "no-replay": classic("dqn", "algo.replay=false", "algo.prioritized=false"),
    "stacked-replay": classic("dqn", "env.frame_stack=3", *WRAPPING),
    "stacked-rollouts": classic("ppo", "env.frame_stack=3"),
    "held-noise": classic("td3", "algo.noise_hold=8", "algo.policy_delay=3"),
    "td7": case("td7", "Pendulum", "compile=true"),
    "quantiles": classic("dqn", "algo.quantiles=5", "algo.prioritized=true", "compile=true"),
    "hindsight": case("dqn", BIT_FLIP, "env.kwargs.bits=4", "algo.her=true", *WRAPPING),
    "baseline": classic("reinforce", "algo.baseline=value"),
    "memory-rollouts": classic("ppo", "net.memory=lstm", *MEMORY),
    "memory-replay": classic("dqn", "net.memory=gru", "compile=true", *MEMORY, *WRAPPING),
    "dropout": classic("ppo", f"net.module={named(Dropping)}"),
    "masks": case("ppo", "Taxi", "log.info=[prob]"),
    "curriculum": case("ppo", named(Curriculum), *OWN, steps=2560),
    "growing-state": case("ppo", named(Hoarding), *OWN, steps=2560),
    "stateful-wrapper": case("ppo", "CartPole", STICKY, *OWN, steps=2560),
    "box2d": case("ppo", "LunarLander", *OWN, steps=2560),
    "mujoco": case("ppo", "Hopper", *OWN, steps=2560),
    "minatar": case("ppo", "MinAtar/Breakout", *OWN, steps=2560),
    "atari": case(
        "dqn",
        "Pong",
        "env.num_envs=1",
        "algo.train_every=16",
        "threads=1",
        steps=160,
    ),
}
STOPS = [(name, "crash") for name in CASES] + [
    (name, "signal") for name in ("ppo_kl-compiled-env", "sac-gymnasium", "curriculum")
]


@pytest.mark.parametrize(("name", "how"), STOPS)
def test_a_resumed_run_is_the_unbroken_run(name, how):
    needs(*CASES[name]["arguments"])
    folder = stopped("run", **CASES[name], how={"crash": crash, "signal": terminate}[how])
    resumed = warm.drl("resume", folder)
    said = resumed.stderr
    assert resumed.returncode == 0, said
    assert "Resuming at step" in said
    assert "Traceback" not in said
    assert "cannot be restored" not in said
    assert_same_run(folder, drlcli.train(*CASES[name]["arguments"]))


def test_the_comparison_notices_state_that_was_not_saved():
    chosen = CASES["ppo_kl-compiled-env"]
    state = newest_state(stopped("run", **chosen))
    del state["driver"]["agent"]["attributes"]["kl_factor"]
    archive.save(checkpoints("run")[-1], state)
    run = drlcli.resume("run")
    with pytest.raises(AssertionError):
        assert_same_run(run, drlcli.train(*chosen["arguments"]))


def test_carried_attributes_are_restored_without_replaying_the_whole_run():
    chosen = CASES["curriculum"]
    state = newest_state(stopped("run", chosen["arguments"], chosen["at"]))
    for instance in state["driver"]["collector"]["envs"]["copies"].values():
        assert len(instance["actions"]) <= state["steps"] / 2 - 7


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_an_environment_that_cannot_be_restored_goes_on_from_fresh_episodes(algo, capsys):
    chosen = case(algo, named(Outside))
    run = drlcli.resume(stopped("run", chosen["arguments"], chosen["at"]))
    assert "cannot be restored exactly" in capsys.readouterr().err
    assert run.result["steps"] == 320 and run.result["fresh_episodes_at"] == [192]
    # Seven steps of reward 1: no part of an abandoned episode is counted into a fresh one.
    assert {value for _, value in curves(run.dir)["train/return"]} == {7}
