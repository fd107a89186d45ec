"""SB3's seconds for RL Zoo's tuned settings, extrapolated from a short stretch of training.

python zoo_time.py ppo:CartPole-v1 sac:Pendulum-v1 ...
"""

import json
import sys
import time
from importlib import metadata

import stable_baselines3
import torch
import yaml
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

LEAST_SECONDS = 2


def zoo_settings(algo, env_id):
    file = metadata.distribution("rl_zoo3").locate_file(f"rl_zoo3/hyperparams/{algo}.yml")
    settings = yaml.safe_load(file.read_text())[env_id.replace("-v5", "-v4")]
    for key, value in settings.items():
        if key == "policy_kwargs":  # the Zoo writes these as Python
            settings[key] = eval(value, {"nn": torch.nn})
        elif str(value).startswith("lin_"):
            settings[key] = float(value.removeprefix("lin_"))
    return {key: value for key, value in settings.items() if not key.startswith("noise_")}


def seconds_for(algo, env_id):
    settings = zoo_settings(algo, env_id)
    total, envs = settings.pop("n_timesteps"), make_vec_env(env_id, settings.pop("n_envs", 1))
    envs = VecNormalize(envs) if settings.pop("normalize", False) else envs
    if algo not in ("ppo", "a2c"):  # the warm-up is counted as free
        total, settings["learning_starts"] = total - settings.get("learning_starts", 0), 0
    model = getattr(stable_baselines3, algo.upper())(env=envs, **settings)
    began = time.perf_counter()
    while time.perf_counter() - began < LEAST_SECONDS:
        model.learn(128, reset_num_timesteps=False)
    return (time.perf_counter() - began) * total / model.num_timesteps


if __name__ == "__main__":
    torch.set_num_threads(1)  # as each of drl's runs in the table has
    print(json.dumps({cell: seconds_for(*cell.split(":")) for cell in sys.argv[1:]}))
