"""For each line `ALGO ENV ROWS GREEDY` that it reads, prints the seconds of one `predict`."""

import functools
import sys
import timeit

import numpy as np
import stable_baselines3
import torch

torch.set_num_threads(1)


@functools.cache
def model_of(algo, env):
    small = {} if algo == "ppo" else {"buffer_size": 1}
    return getattr(stable_baselines3, algo.upper())("MlpPolicy", env, device="cpu", **small)


for line in sys.stdin:
    algo, env, rows, greedy = line.split()
    model = model_of(algo, env)
    obs = np.random.default_rng(0).normal(size=(int(rows), *model.observation_space.shape))
    obs = obs.astype(np.float32)[0 if rows == "1" else ...]
    predict = functools.partial(model.predict, obs, deterministic=greedy == "True")
    print(min(timeit.repeat(predict, number=5, repeat=10)) / 5, flush=True)
