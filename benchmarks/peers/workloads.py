"""One of `speed.py`'s workloads in a peer library. Prints the loop's seconds and a return as JSON.

python workloads.py {sb3,sbx,rejax,torchrl} W1
"""

import importlib
import json
import runpy
import sys
import time
from pathlib import Path

SMALL = {"net_arch": [64, 64]}


def falling(start):
    return lambda remaining: start * remaining


def without_velocities():
    return runpy.run_path(Path(__file__).parents[1] / "partial_envs.py")["cartpole"]()


def recurrent_ppo(envs):
    from sb3_contrib import RecurrentPPO
    from torch.nn import ReLU

    network = {"lstm_hidden_size": 64, "net_arch": [64], "activation_fn": ReLU, "ortho_init": False}
    tuned = {"gamma": 0.98, "gae_lambda": 0.8, "clip_range": falling(0.2), "policy_kwargs": network}
    sizes = {"n_steps": 32, "batch_size": 256, "n_epochs": 20}
    return RecurrentPPO("MlpLstmPolicy", envs, falling(1e-3), seed=0, **sizes, **tuned)


def baselines_model(library, workload):
    """SBX has SB3's interface. Returns the model and its steps."""
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    if workload == "W0":  # RL Zoo's CartPole settings
        tuned = {"gamma": 0.98, "gae_lambda": 0.8, "clip_range": falling(0.2)}
        sizes = {"n_steps": 32, "batch_size": 256, "n_epochs": 20}
        envs = make_vec_env("CartPole-v1", 8, seed=0)
        return library.PPO("MlpPolicy", envs, falling(1e-3), seed=0, **sizes, **tuned), 100_000
    if workload == "W1":
        sizes = {"n_steps": 128, "batch_size": 128, "n_epochs": 4, "policy_kwargs": SMALL}
        envs = make_vec_env("CartPole-v1", 4, seed=0)
        return library.PPO("MlpPolicy", envs, 2.5e-4, ent_coef=0.01, seed=0, **sizes), 499_712
    if workload == "W2":
        sizes = {"buffer_size": 10_000, "learning_starts": 10_000, "batch_size": 128}
        pace = {"train_freq": 10, "target_update_interval": 500, "exploration_fraction": 0.5}
        rest = {"policy_kwargs": SMALL, "seed": 0, **sizes, **pace}
        return library.DQN("MlpPolicy", "CartPole-v1", 2.5e-4, **rest), 500_000
    if workload == "W3":
        return library.SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=0), 10_000
    if workload == "W4":
        envs = VecNormalize(make_vec_env("HalfCheetah-v5", 1, seed=0))
        return library.PPO("MlpPolicy", envs, policy_kwargs=SMALL, seed=0), 102_400
    if workload == "W7":  # RL Zoo's settings for CartPole without velocities
        return recurrent_ppo(VecNormalize(make_vec_env(without_velocities, 8, seed=0))), 50_000
    importlib.import_module("ale_py")
    game = make_atari_env("ALE/Pong-v5", 8, seed=0, env_kwargs={"frameskip": 1})
    sizes = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "clip_range": 0.1, "ent_coef": 0.01}
    return library.PPO("CnnPolicy", VecFrameStack(game, 4), 2.5e-4, seed=0, **sizes), 20_480


def run_baselines(module, workload):
    model, steps = baselines_model(importlib.import_module(module), workload)
    began = time.perf_counter()
    model.learn(steps)
    returns = [episode["r"] for episode in model.ep_info_buffer]
    return steps, time.perf_counter() - began, sum(returns) / len(returns)


def rejax_algorithm(workload):
    import rejax

    if workload == "W2":
        kind, steps = rejax.DQN, 500_000
        own = {"num_envs": 10, "buffer_size": 10_000, "fill_buffer": 10_000, "batch_size": 128}
        own |= {"learning_rate": 2.5e-4, "target_update_freq": 500, "polyak": 0.0, "ddqn": False}
    elif workload == "W3":
        kind, steps = rejax.SAC, 10_000
        own = {"num_envs": 1, "buffer_size": 20_000, "fill_buffer": 100, "batch_size": 256}
        own |= {"learning_rate": 1e-3, "hidden_layer_sizes": (256, 256)}
    else:
        kind, steps = rejax.PPO, {"W0": 100_000, "W1": 499_712, "W5": 102_400}[workload]
        # W0 has rejax's own CartPole settings.
        values = (5, 100, 5, 5, 7.5e-4) if workload == "W0" else (4, 128, 4, 4, 2.5e-4)
        names = ("num_envs", "num_steps", "num_epochs", "num_minibatches", "learning_rate")
        own = {"max_grad_norm": 0.5, **dict(zip(names, values, strict=True))}
    env = "Pendulum-v1" if kind is rejax.SAC else "CartPole-v1"
    network = {"activation": "tanh" if kind is rejax.PPO else "relu"}
    once = {"total_timesteps": steps, "eval_freq": steps, "skip_initial_evaluation": True}
    return kind.create(env=env, agent_kwargs=network, **once, **own), steps


def run_rejax(workload):
    import jax

    algorithm, steps = rejax_algorithm(workload)
    train, key = algorithm.train, jax.random.PRNGKey(0)
    if workload == "W5":
        train, key, steps = jax.vmap(train), jax.random.split(key, 32), 32 * steps
    compiled = jax.jit(train).lower(key).compile()
    began = time.perf_counter()
    returns = jax.block_until_ready(compiled(key))[1][1]
    return steps, time.perf_counter() - began, float(returns.mean())


if __name__ == "__main__":
    peer, name = sys.argv[1:]
    if peer == "rejax":
        steps, seconds, score = run_rejax(name)
    elif peer == "torchrl":
        steps, seconds, score = importlib.import_module("torchrl_workloads").run(name)
    else:
        steps, seconds, score = run_baselines({"sb3": "stable_baselines3"}.get(peer, peer), name)
    kind = "final" if peer == "rejax" else "training"
    print(json.dumps({"steps_per_second": steps / seconds, kind: float(score)}))
