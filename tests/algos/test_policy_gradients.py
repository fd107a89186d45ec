"""Each estimator's mean against the exact gradient of a small MDP, at γ = 1."""

import copy

import gymnasium
import numpy as np
import pytest
from learners import PLAIN, assign, gradient, learner_for, next_batch, numbers, theta_of, w_of

REWARD = np.array([[1.0, -1.0], [-0.5, 2.0]])
NEXT = np.array([[[0.3, 0.1], [0.0, 0.7]], [[0.4, 0.0], [0.1, 0.2]]])  # the rest is the end
THETA = np.array([0.3, -0.2, -0.1, 0.4, 0.0, 0.0])  # a table of logits, then the biases


class TwoStates(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        reward, draw = REWARD[self.state, action], self.np_random.random()
        following = int((draw > NEXT[self.state, action].cumsum()).sum())
        self.state = following % 2
        return self.state, reward, following == 2, False, {}


def solve(theta):
    """V, q, and the expected number of steps in an episode."""
    odds = np.exp(theta[:4].reshape(2, 2) + theta[4:])
    pi = odds / odds.sum(1, keepdims=True)
    visits = np.linalg.inv(np.eye(2) - np.einsum("sa,sat->st", pi, NEXT))
    value = visits @ (pi * REWARD).sum(1)
    return value, REWARD + NEXT @ value, visits[0].sum()


V, Q, LENGTH = solve(THETA)
EXACT = gradient(lambda theta: solve(theta)[0][0], THETA)
SETTINGS = [*PLAIN, "net.hidden=[]", "algo.gamma=1", "algo.beta=1", "algo.entropy_coef=0"]
STEPS = 16_000


def at_theta(algo, *words, critic=None):
    learner = learner_for(algo, *SETTINGS, "env.num_envs=1", *words, env=TwoStates)
    assign(theta_of(learner.agent.model), THETA)
    if critic is not None:
        table = np.concatenate([critic.ravel(), np.zeros(critic.size // 2)])
        assign(w_of(learner.agent.model), table)
    return learner


def estimate(learner, batch):
    learner.agent.algorithm.learn(batch, 0)
    return numbers(theta_of(learner.agent.model)) - THETA


def assert_exact(found):
    assert np.linalg.norm(found - EXACT) < 0.12 * np.linalg.norm(EXACT), (found, EXACT)


@pytest.fixture(scope="module")
def episodes():
    return next_batch(at_theta("reinforce", f"algo.episodes={STEPS // 2}", "compile=true"))


@pytest.fixture(scope="module")
def transitions():
    return next_batch(at_theta("actor_critic", f"algo.rollout_steps={STEPS}", "compile=true"))


@pytest.mark.parametrize("credit", ["trajectory", "to_go"])
@pytest.mark.parametrize("baseline", ["none", "mean", "value"])
def test_reinforce(episodes, credit, baseline):
    form = f"algo.credit={credit}", f"algo.baseline={baseline}", f"algo.episodes={STEPS // 2}"
    assert_exact(estimate(at_theta("reinforce", *form), episodes))


@pytest.mark.parametrize("algo", ["a2c", "ppo", "ppo_kl"])
@pytest.mark.parametrize(("lam", "critic"), [(1, None), (0, V)], ids=["any V", "one step, true V"])
def test_advantage_methods(episodes, algo, lam, critic):
    once = ["algo.epochs=1", "algo.minibatches=1"] * (algo != "a2c")
    form = f"algo.gae_lambda={lam}", "algo.normalize_advantages=false"
    episodes = copy.deepcopy(episodes)
    if critic is not None:
        episodes.extras["value"] = critic[episodes.obs.argmax(2)]
    assert_exact(LENGTH * estimate(at_theta(algo, *form, *once, critic=critic), episodes))


@pytest.mark.parametrize(
    ("form", "weight", "critic"),
    [
        ("sampled", "q", Q),
        ("sampled", "advantage", Q),
        ("expected", "q", Q),
        ("sampled", "td_error", V),
    ],
)
def test_actor_critic(transitions, form, weight, critic):
    learner = at_theta("actor_critic", f"algo.form={form}", f"algo.weight={weight}", critic=critic)
    assert_exact(LENGTH * estimate(learner, transitions))


def test_the_td_error_of_an_action_value_critic_carries_no_signal(transitions):
    """Why `weight=td_error` uses V: once q is right, δ averages 0 for every action."""
    s, following = transitions.obs.argmax(1), transitions.next_obs.argmax(1)
    a = transitions.action[:, 0].astype(int)
    delta = Q[s, a] - (transitions.reward + transitions.discount * V[following])
    for state, action in np.ndindex(2, 2):
        assert abs(delta[(s == state) & (a == action)].mean()) < 0.05
    assert np.abs(Q - V[:, None]).min() > 0.15
