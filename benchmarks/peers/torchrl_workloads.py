"""W1, W3 and W4 of `speed.py` in TorchRL, from its stock collector, losses and replay buffer."""

import time

import gymnasium
import torch
from tensordict.nn import (
    AddStateIndependentNormalScale,
    NormalParamExtractor,
    TensorDictModule,
)
from torch import nn
from torchrl import envs, modules, objectives
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, TensorDictReplayBuffer


def environment(name, copies, *transforms):
    same_step = {"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP}
    made = (
        gymnasium.make_vec(name, copies, "sync", same_step) if copies > 1 else gymnasium.make(name)
    )
    base = envs.GymWrapper(made, categorical_action_encoding=True)
    env = envs.TransformedEnv(
        base, envs.Compose(*transforms, envs.DoubleToFloat(), envs.RewardSum())
    )
    env.set_seed(0)
    return env


def actor(network, keys, distribution, **options):
    module = TensorDictModule(network, ["observation"], keys)
    return modules.ProbabilisticActor(
        module, keys, distribution_class=distribution, return_log_prob=True, **options
    )


def ppo(workload):
    """Returns the collector, and a function that learns from one of its batches."""
    if workload == "W1":
        env, steps, rollout, epochs, size = environment("CartPole-v1", 4), 499_712, 512, 4, 128
        network, step_size, entropy = modules.MLP(4, 2, num_cells=[64, 64]), 2.5e-4, 0.01
        policy = actor(network, ["logits"], torch.distributions.Categorical)
    else:
        env = environment("HalfCheetah-v5", 1, envs.VecNormV2(["observation"], decay=1.0))
        steps, rollout, epochs, size, step_size, entropy = 102_400, 2048, 10, 64, 3e-4, 0.0
        mean = modules.MLP(17, 6, num_cells=[64, 64])
        network = nn.Sequential(mean, AddStateIndependentNormalScale(6))
        policy = actor(network, ["loc", "scale"], modules.IndependentNormal)
    inputs = env.observation_spec["observation"].shape[-1]
    critic = modules.ValueOperator(modules.MLP(inputs, 1, num_cells=[64, 64]), ["observation"])
    advantage = objectives.value.GAE(gamma=0.99, lmbda=0.95, value_network=critic)
    losses = objectives.ClipPPOLoss(
        policy, critic, entropy_coeff=entropy, normalize_advantage=True, loss_critic_type="l2"
    )
    optimizer = torch.optim.Adam(losses.parameters(), step_size, eps=1e-5, fused=True)

    def learn(batch):
        with torch.no_grad():
            rows = advantage(batch).reshape(-1)
        for _ in range(epochs):
            for minibatch in rows[torch.randperm(rollout)].split(size):
                optimizer.zero_grad()
                total(losses(minibatch)).backward()
                nn.utils.clip_grad_norm_(losses.parameters(), 0.5)
                optimizer.step()

    return Collector(env, policy, frames_per_batch=rollout, total_frames=steps), learn


def sac():
    env, wide = environment("Pendulum-v1", 1), {"num_cells": [256, 256]}
    network = modules.MLP(3, 2, activation_class=nn.ReLU, **wide)
    policy = actor(
        nn.Sequential(network, NormalParamExtractor()),
        ["loc", "scale"],
        modules.TanhNormal,
        distribution_kwargs={"low": -2.0, "high": 2.0},
        spec=env.action_spec,
    )
    q = modules.MLP(4, 1, activation_class=nn.ReLU, **wide)
    losses = objectives.SACLoss(
        policy, modules.ValueOperator(q, ["observation", "action"]), loss_function="l2"
    )
    losses.make_value_estimator(gamma=0.99)
    target = objectives.SoftUpdate(losses, tau=0.005)
    optimizer = torch.optim.Adam(losses.parameters(), 1e-3, fused=True)
    replay = TensorDictReplayBuffer(storage=LazyTensorStorage(10_000), batch_size=256)

    def learn(batch):
        replay.extend(batch)
        if len(replay) > 100:
            optimizer.zero_grad()
            total(losses(replay.sample())).backward()
            optimizer.step()
            target.step()

    pace = {"frames_per_batch": 1, "total_frames": 10_000, "init_random_frames": 100}
    return Collector(env, policy, **pace), learn


def total(losses):
    return sum(value for key, value in losses.items() if key.startswith("loss_"))


def run(workload):
    torch.manual_seed(0)
    collector, learn = sac() if workload == "W3" else ppo(workload)
    began, returns = time.perf_counter(), []
    for batch in collector:
        returns += batch["next", "episode_reward"][batch["next", "done"]].tolist()
        learn(batch)
    latest = returns[-100:]
    return collector.total_frames, time.perf_counter() - began, sum(latest) / len(latest)
