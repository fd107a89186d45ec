"""Reward 1 for ever at γ = 0.9 is worth 10, though every episode is cut at its fifth step."""

import functools

import gymnasium
import numpy as np
import pytest
from support import train


class ForEver(gymnasium.Env):
    """Its first state is a poor one, so bootstrapping from the next episode's start would show."""

    observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self, continuous, terminates):
        box = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
        self.action_space = box if continuous else gymnasium.spaces.Discrete(2)
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        reward, last = 1.0 if self.steps > 1 else -9.0, self.steps == 5
        return 1, reward, last and self.terminates, last and not self.terminates, {}


ON_POLICY = ["env.num_envs=2", "total_steps=3000", "algo.alpha=[0.1,0]", "algo.beta=1e-4"]
OFF_POLICY = ["env.num_envs=1", "total_steps=500", "algo.alpha=[0.2,0]", "algo.train_every=1"]
OFF_POLICY += ["algo.tau=1", "algo.max_grad_norm=null"]
CASES = {
    "ppo": [*ON_POLICY, "algo.rollout_steps=8", "algo.minibatches=1"],
    "a2c": [*ON_POLICY, "algo.rollout_steps=7"],
    "a2c algo.rewards=raw": [*ON_POLICY, "algo.rollout_steps=7", "algo.alpha=[0.3,0]"],
    "a3c": [*ON_POLICY, "algo.rollout_steps=7", "total_steps=5000"],
    "reinforce algo.baseline=value": [*ON_POLICY, "algo.episodes=2"],
    "actor_critic algo.weight=td_error": [*ON_POLICY, "env.num_envs=5"],
    "actor_critic algo.weight=q": [*ON_POLICY, "env.num_envs=5"],
    "dqn algo.n_step=1": [*OFF_POLICY, "algo.target_network=averaged"],
    "dqn algo.n_step=3": [*OFF_POLICY, "algo.target_every=2", "algo.prioritized=true"],
    "dqn algo.replay=false algo.train_every=3 total_steps=1800": [
        *OFF_POLICY,
        "algo.target_network=none",
    ],
    "sac": [*OFF_POLICY, "algo.temperature=0", "algo.tune_temperature=false"],
    "td3": [*OFF_POLICY, "algo.policy_delay=1", "algo.explore_noise=1"],
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("terminates", [False, True], ids=["time limit", "control: termination"])
def test_the_critic_learns_the_known_value(case, terminates):
    algo, *form = case.split()
    env = functools.partial(ForEver, algo in ("sac", "td3"), terminates)
    run = train(algo, "net.hidden=[]", "algo.gamma=0.9", *CASES[case], *form, env=env)
    value = run.policy.value(1)
    assert 1.5 < value < 4 if terminates else value == pytest.approx(10, abs=0.5)
