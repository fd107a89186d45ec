"""The work of a drl run, done by SB3: the same environment, networks, batches and updates.

python sb3_alike.py RUN/config.yaml

SB3 has no prioritised replay, so there it does less.
"""

import json
import runpy
import sys
import time
from pathlib import Path

import stable_baselines3 as sb3
import torch
import yaml
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize


def named(code):
    """A class for path/to/file.py:Class, and any other name as it is."""
    path, _, name = code.rpartition(":")
    return runpy.run_path(path)[name] if path else code


class OwnFeatures(BaseFeaturesExtractor):
    def __init__(self, space, build):
        module = build(space.shape)
        super().__init__(space, module(torch.zeros(1, *space.shape)).shape[1])
        self.module = module

    def forward(self, observations):
        return self.module(observations)


def sizes(algo, envs):
    if algo["name"] == "a2c":
        return {"n_steps": algo["rollout_steps"]}
    if algo["name"] == "ppo":
        size = algo["rollout_steps"] * envs // algo["minibatches"]
        return {"n_steps": algo["rollout_steps"], "n_epochs": algo["epochs"], "batch_size": size}
    same = {name: algo[name] for name in ("buffer_size", "batch_size", "learning_starts")}
    return same | {"train_freq": algo["train_every"] // envs, "n_steps": algo["n_step"]}


def model_for(settings):
    algo, env, net = settings["algo"], settings["env"], settings["net"]
    envs = make_vec_env(named(env["id"]), env["num_envs"], seed=0)
    space = envs.observation_space
    policy = (
        "MultiInput" if isinstance(space, spaces.Dict) else ["Mlp", "Cnn"][len(space.shape) > 2]
    )
    observations, rewards = net["normalize_obs"] and policy != "Cnn", algo["rewards"] == "scaled"
    if observations or rewards:
        envs = VecNormalize(envs, norm_obs=observations, norm_reward=rewards)
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[net["activation"]]
    shape = {"net_arch": net["hidden"], "activation_fn": activation}
    if net["module"]:
        shape["features_extractor_class"] = OwnFeatures
        shape["features_extractor_kwargs"] = {"build": named(net["module"])}
    kind = getattr(sb3, algo["name"].upper())
    return kind(f"{policy}Policy", envs, policy_kwargs=shape, seed=0, **sizes(algo, envs.num_envs))


if __name__ == "__main__":
    settings = yaml.safe_load(Path(sys.argv[1]).read_text())
    model, began = model_for(settings), time.perf_counter()
    model.learn(settings["total_steps"])
    print(json.dumps({"steps_per_second": model.num_timesteps / (time.perf_counter() - began)}))
