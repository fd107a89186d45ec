"""Makes the stored runs of a format, once, with the release that brings it.

    python tests/stored/make.py tests/stored/format_2

Runs record where they were made, so they are made in a copy of the project at /project.
"""

import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import torch
from gymnasium.spaces import flatten

import drlcli
from drlcli.go.features import LIBERTY_PLANES, PLANES
from drlcli.go.network import Networks
from drlcli.runs import archive

ROOT, PROJECT = Path(__file__).resolve().parents[2], Path("/project")
ANSWERS = "answers.json"

SHARED = (
    "preset=none total_steps=96 env.num_envs=2 net.hidden=[4] compile=false precision=fp32 "
    "threads=1 eval.episodes=0 eval.final_episodes=2 log.every_steps=48"
)
PPO = "algo.rollout_steps=8 algo.epochs=2 algo.minibatches=2"
REPLAY = "algo.buffer_size=64 algo.batch_size=8 algo.learning_starts=16"
NESTED = "env=tests/stored/nested_env.py:Nested"
OWN_NET = "net.module=examples/residual_net.py:ResidualNet net.kwargs.width=4 net.kwargs.blocks=1"
GO = "env=Go5 net.hidden=[2] algo.batch_size=8 algo.opponent_simulations=2"
RUNS = {
    "ppo": f"algo=ppo env=Pendulum {PPO} eval.episodes=1 eval.every_steps=48",
    "ppo_kl": f"algo=ppo_kl {NESTED} env.frame_stack=2 {PPO}",
    "smooth_ppo": f"--config-dir examples algo=smooth_ppo env=CartPole {PPO}",
    "a2c": f"algo=a2c {NESTED} env.kwargs.picture=true {OWN_NET}",
    "a3c": "algo=a3c env=CartPole",
    "dqn": f"algo=dqn env=CartPole env.backend=gymnasium env.frame_stack=3 {REPLAY} "
    "algo.dueling=true algo.prioritized=true algo.target_every=32",
    "dqn_no_replay": "algo=dqn env=CartPole algo.replay=false algo.n_step=1 algo.dueling=false "
    "algo.double=false algo.target_network=none",
    "sac": f"algo=sac env=Pendulum {REPLAY}",
    "td3": f"algo=td3 env=Pendulum {REPLAY}",
    "reinforce": "algo=reinforce env=CartPole algo.episodes=2",
    "reinforce_no_critic": "algo=reinforce env=CartPole algo.episodes=2 algo.baseline=none",
    "actor_critic": "algo=actor_critic env=CartPole",
    "actor_critic_q": "algo=actor_critic env=Pendulum algo.weight=q",
    "actor_critic_expected": "algo=actor_critic env=CartPole algo.form=expected algo.weight=q",
    "alphago": f"algo=alphago {GO} records=tests/stored/games.sgf algo.held_out=0 "
    "algo.opponents=1 total_steps=600",
    "alphazero": f"algo=alphazero {GO} algo.simulations=2 algo.buffer_size=100 total_steps=200",
}


def own_objects(run):
    """What `drlcli.load` needs for this run."""
    if "ResidualNet" not in (run / "config.yaml").read_text():
        return {}
    return {"net": runpy.run_path(ROOT / "examples" / "residual_net.py")["ResidualNet"]}


def answers_of_policy(run, observations=None):
    """Its greedy actions and its values along one episode, of these observations or of new ones."""
    policy = drlcli.load(run, **own_objects(run))
    space = policy.observation_space
    if observations is None:
        space.seed(0)
        observations = space.to_jsonable([space.sample() for _ in range(8)])
    actions, values = [], []
    for obs in space.from_jsonable(observations):
        actions.append(flatten(policy.action_space, policy.act(obs)).tolist())
        if "no_critic" not in run.name:
            values.append(policy.value(obs))
    return {"observations": observations, "actions": actions, "values": values}


def answers_of_go_player(run):
    """The logits and the value that each of its networks gives for a fixed pattern of planes."""
    saved = archive.load(run / "policy.safetensors")
    planes = (torch.arange(25 * (PLANES + LIBERTY_PLANES)).view(1, 5, 5, -1) ** 2 % 7 < 2).byte()
    outputs = [Networks.from_saved(saved)[role](planes) for role in sorted(saved["networks"])]
    return {
        "actions": [each.logits[0].tolist() for each in outputs],
        "values": [each.value.item() for each in outputs],
    }


def answers(run, observations=None):
    plays_go = run.name.startswith("alpha")
    return answers_of_go_player(run) if plays_go else answers_of_policy(run, observations)


def make(target):
    target.mkdir()
    PROJECT.mkdir()
    try:
        for folder in ("examples", "tests/stored"):
            shutil.copytree(ROOT / folder, PROJECT / folder)
        os.chdir(PROJECT)
        for name, words in RUNS.items():
            run = drlcli.train(*f"{SHARED} {words} hydra.run.dir=outputs/{name}".split()).dir
            (run / ANSWERS).write_text(json.dumps(answers(run)) + "\n")
            spare = [".*"] if name == "ppo" else [".*", "best.*"]  # one run shows that it opens
            shutil.copytree(run, target / name, ignore=shutil.ignore_patterns(*spare))
    finally:
        shutil.rmtree(PROJECT)


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve())
