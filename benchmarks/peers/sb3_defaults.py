"""SB3's greedy return with its default settings, for each seed, as JSON.

python sb3_defaults.py ALGO ENV_ID STEPS SEED...
"""

import json
import sys

import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


def score(algo, env_id, steps, seed):
    model = getattr(stable_baselines3, algo.upper())("MlpPolicy", env_id, seed=seed).learn(steps)
    return float(evaluate_policy(model, make_vec_env(env_id, 25, seed=1000), 50)[0])


if __name__ == "__main__":
    torch.set_num_threads(1)
    algo, env_id, steps, *seeds = sys.argv[1:]
    print(json.dumps([score(algo, env_id, int(steps), int(seed)) for seed in seeds]))
