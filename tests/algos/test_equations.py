"""One SGD step of each algorithm against its equation, written again in numpy."""

import copy

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from learners import (
    PLAIN,
    gradient,
    learner_for,
    next_batch,
    numbers,
    scramble,
    theta_of,
    w_of,
)
from toy_envs import Toy

ALPHA, BETA, GAMMA, HIDDEN = 0.03, 0.02, 0.9, 3


def network(flat, x, outputs):
    """One tanh layer, from the front of `flat`."""
    sizes = np.cumsum([x.shape[1] * HIDDEN, HIDDEN, HIDDEN * outputs, outputs])
    w0, b0, w1, b1, _ = np.split(flat, sizes)
    return np.tanh(x @ w0.reshape(-1, HIDDEN) + b0) @ w1.reshape(HIDDEN, -1) + b1


def pi(theta, s):
    odds = np.exp(network(theta, s, 2))
    return odds / odds.sum(1, keepdims=True)


def at(table, action):
    return table[np.arange(len(table)), action.ravel().astype(int)]


def log_pi(theta, s, a):
    if s.shape[1] == 4:  # CartPole
        return np.log(at(pi(theta, s), a))
    z = (a - network(theta, s, 1)) / np.exp(theta[-1])
    return (-0.5 * z**2 - theta[-1] - 0.5 * np.log(2 * np.pi)).ravel()


def v(w, s):
    return network(w, s, 1).ravel()


def q(w, s, a):
    return v(w, np.hstack([s, a]))


class Case:
    """A learner with scrambled weights, and the batch that it is about to learn from."""

    def __init__(self, algo, *words):
        sizes = [f"algo.alpha={ALPHA}", *([f"algo.beta={BETA}"] * (algo != "dqn"))]
        shape = [f"net.hidden=[{HIDDEN}]", "net.activation=tanh", "env.max_episode_steps=12"]
        bonus = ["algo.entropy_coef=0"] * (algo not in ("dqn", "sac", "td3"))
        learner = learner_for(algo, *PLAIN, *sizes, *shape, *bonus, f"algo.gamma={GAMMA}", *words)
        self.algorithm, self.model = learner.agent.algorithm, learner.agent.model
        self.target = getattr(self.algorithm, "target", self.model)
        self.parts = {"theta": theta_of} if algo != "dqn" else {}
        self.parts |= {"w": w_of} if self.model.critics else {}
        for seed, model in enumerate({self.model: 0, self.target: 0}):
            for name, part in self.parts.items():
                scramble(part(model), 2 * seed + (name == "w"))
        for name, part in self.parts.items():
            setattr(self, name, numbers(part(self.model)))
        self.batch = next_batch(learner)
        self.rng = copy.deepcopy(learner.agent.rng)

    def check(self, theta=None, w=None):
        self.algorithm.learn(self.batch, 0)
        for name, expected in (("theta", theta), ("w", w)):
            if expected is not None:
                before = getattr(self, name)
                assert np.abs(expected - before).max() > 1e-4, "the step should be visible"
                change = numbers(self.parts[name](self.model)) - before
                np.testing.assert_allclose(change, expected - before, rtol=2e-3, atol=2e-6)


def rows(steps):
    columns = (steps.obs, steps.action, steps.next_obs)
    s, a, following = (each[:, 0].astype(float) for each in columns)
    return s, a, steps.reward[:, 0], following, steps.terminated[:, 0], steps.truncated[:, 0]


def n_step_returns(w, steps):
    """To the end of the episode or of the rollout, then bootstrapped unless terminated."""
    _, _, r, following, terminated, truncated = rows(steps)
    u = np.zeros(len(r))
    for t in reversed(range(len(r))):
        cut = truncated[t] or t == len(r) - 1
        u[t] = r[t] + GAMMA * (0 if terminated[t] else v(w, following)[t] if cut else u[t + 1])
    return u


def test_plain_dqn():
    case = Case("dqn", "preset=plain", "env.num_envs=1")
    s, a, r, _, following, *_ = case.batch
    assert len(s) == 1
    y = r + GAMMA * network(case.w, following, 2).max(1)
    slope = gradient(lambda w: 0.5 * (at(network(w, s, 2), a) - y).item() ** 2, case.w)
    case.check(w=case.w - ALPHA * slope)


@pytest.mark.parametrize("layers", [0, 1])
def test_double_dueling_dqn_with_huber_loss_and_an_averaged_target(layers):
    switches = ["algo.double=true", "algo.dueling=true", "algo.huber=true", "algo.tau=0.25"]
    case = Case("dqn", *switches, "algo.target_network=averaged", f"algo.stream_layers={layers}")
    s, a, r, discount, following, *_ = case.batch

    def values(w, s):
        if layers:  # A's network, and then V's
            advantages, value = network(w, s, 2).T, v(w[5 * HIDDEN + 2 * (HIDDEN + 1) :], s)
        else:
            *advantages, value = network(w, s, 3).T
        return (value + advantages - np.mean(advantages, 0)).T

    old_target = numbers(w_of(case.target))
    y = r + discount * at(values(old_target, following), values(case.w, following).argmax(1))

    def loss(w):
        size = np.abs(at(values(w, s), a) - y)
        return np.where(size < 1, size**2 / 2, size - 0.5).mean()

    w = case.w - ALPHA * gradient(loss, case.w)
    case.check(w=w)
    np.testing.assert_allclose(numbers(w_of(case.target)), 0.75 * old_target + 0.25 * w, atol=1e-6)


def test_dueling_streams_share_the_layers_before_their_own():
    model = learner_for("dqn", "net.hidden=[5,6,7]", "net.activation=tanh").agent.model
    sizes = [(4, 5), (5, 6), (6, 7), (7, 2), (6, 7), (7, 1)]  # the trunk, A's stream, V's stream
    *pieces, rest = np.split(numbers(w_of(model)), np.cumsum([(m + 1) * n for m, n in sizes]))
    layers = [piece.reshape(-1, n) for piece, (_, n) in zip(pieces, sizes, strict=True)]

    def dense(index, x):
        return x @ layers[index][:-1] + layers[index][-1]

    s = np.random.default_rng(0).normal(size=(3, 4))
    trunk = np.tanh(dense(1, np.tanh(dense(0, s))))
    advantage, value = dense(3, np.tanh(dense(2, trunk))), dense(5, np.tanh(dense(4, trunk)))
    found = model.q_values(model.preprocess(torch.tensor(s).float())).detach()
    assert not len(rest)
    np.testing.assert_allclose(found, value + advantage - advantage.mean(1)[:, None], atol=1e-6)


@pytest.mark.parametrize("env", ["CartPole", "Pendulum"])
@pytest.mark.parametrize("credit", ["trajectory", "to_go"])
@pytest.mark.parametrize("baseline", ["none", "mean", "value"])
def test_reinforce(env, credit, baseline):
    form = f"algo.credit={credit}", f"algo.baseline={baseline}"
    case = Case("reinforce", f"env={env}", "algo.episodes=3", *form)
    s, a, r, _, terminated, truncated = rows(case.batch)
    episodes = np.split(np.arange(len(r)), np.flatnonzero(terminated | truncated)[:-1] + 1)
    assert len(episodes) == 3
    u = np.array(
        [r[e[t:]] @ GAMMA ** np.arange(len(e) - t) for e in episodes for t in range(len(e))]
    )
    if baseline == "value":
        u = n_step_returns(case.w, case.batch)
    weight = u if credit == "to_go" else np.array([r[e].sum() for e in episodes for _ in e])
    b = v(case.w, s) if baseline == "value" else np.zeros(len(r))
    for episode in episodes if baseline == "mean" else ():
        b[episode] = np.mean([weight[other].mean() for other in episodes if other is not episode])

    slope = gradient(lambda theta: (weight - b) @ log_pi(theta, s, a) / 3, case.theta)
    w = None
    if baseline == "value":
        w = case.w - ALPHA * gradient(lambda w: np.mean((v(w, s) - u) ** 2) / 2, case.w)
    case.check(case.theta + BETA * slope, w)


@pytest.mark.parametrize(
    ("form", "weight"),
    [("sampled", "q"), ("sampled", "advantage"), ("expected", "q"), ("expected", "advantage")],
)
def test_actor_critic_with_an_action_value_critic(form, weight):
    case = Case("actor_critic", "env.num_envs=4", f"algo.form={form}", f"algo.weight={weight}")
    s, a, r, _, following, *_ = case.batch
    table = network(case.w, s, 2)
    imagined = (np.log(pi(case.theta, following)) + case.rng.gumbel(size=(4, 2))).argmax(1)
    delta = at(table, a) - (r + GAMMA * at(network(case.w, following, 2), imagined))
    w = case.w - ALPHA * gradient(lambda w: np.mean(delta * at(network(w, s, 2), a)), case.w)

    if weight == "advantage":
        table = table - (pi(case.theta, s) * table).sum(1, keepdims=True)
    if form == "sampled":
        slope = gradient(lambda theta: np.mean(at(table, a) * log_pi(theta, s, a)), case.theta)
    else:
        slope = gradient(lambda theta: (pi(theta, s) * table).sum(1).mean(), case.theta)
    case.check(case.theta + BETA * slope, w)


def test_actor_critic_with_continuous_actions():
    case = Case("actor_critic", "preset=plain", "env=Pendulum", "env.num_envs=1")
    s, a, r, _, following, *_ = case.batch
    noise = case.rng.standard_normal()
    imagined = network(case.theta, following, 1) + np.exp(case.theta[-1]) * noise
    delta = q(case.w, s, a) - (r + GAMMA * q(case.w, following, imagined))
    case.check(
        case.theta + BETA * q(case.w, s, a) * gradient(lambda t: log_pi(t, s, a)[0], case.theta),
        case.w - ALPHA * delta * gradient(lambda w: q(w, s, a)[0], case.w),
    )


@pytest.mark.parametrize("env", ["CartPole", "Pendulum"])
def test_actor_critic_weighted_by_the_td_error(env):
    case = Case("actor_critic", f"env={env}", "env.num_envs=1", "algo.weight=td_error")
    s, a, r, _, following, *_ = case.batch
    surprise = r + GAMMA * v(case.w, following) - v(case.w, s)
    case.check(
        case.theta + BETA * surprise * gradient(lambda t: log_pi(t, s, a)[0], case.theta),
        case.w + ALPHA * surprise * gradient(lambda w: v(w, s)[0], case.w),
    )


_ROLLOUT = ["env.num_envs=1", "algo.rollout_steps=30", "algo.gae_lambda=1", "algo.value_coef=1"]
_ROLLOUT += ["algo.normalize_advantages=false"]


@pytest.mark.parametrize("algo", ["a2c", "a3c"])
def test_advantage_actor_critic_with_an_entropy_bonus(algo):
    case = Case(algo, *_ROLLOUT, "algo.entropy_coef=0.3")
    (s, a, *_), u = rows(case.batch), n_step_returns(case.w, case.batch)

    def objective(theta):
        entropy = -(pi(theta, s) * np.log(pi(theta, s))).sum(1)
        return np.mean((u - v(case.w, s)) * log_pi(theta, s, a) + 0.3 * entropy)

    w = case.w - ALPHA * gradient(lambda w: np.mean((v(w, s) - u) ** 2) / 2, case.w)
    case.check(case.theta + BETA * gradient(objective, case.theta), w)


@pytest.mark.parametrize("objective", ["importance", "clip", "kl"])
def test_ppo_away_from_the_policy_that_acted(objective):
    once = "algo.epochs=1", "algo.minibatches=1", "algo.clip_eps=0.1", "algo.kl_coef=2"
    case = Case("ppo", *_ROLLOUT, *once, f"algo.objective={objective}")
    (s, a, *_), u = rows(case.batch), n_step_returns(case.w, case.batch)
    old, advantage = pi(case.theta, s), u - v(case.w, s)
    scramble(theta_of(case.model), seed=9)
    case.theta = numbers(theta_of(case.model))
    assert np.abs(at(pi(case.theta, s) / old, a) - 1).max() > 0.1

    def value(theta):
        ratio = at(pi(theta, s) / old, a)
        if objective == "clip":
            return np.minimum(ratio * advantage, ratio.clip(0.9, 1.1) * advantage).mean()
        kl = (old * np.log(old / pi(theta, s))).sum(1)
        return np.mean(ratio * advantage - 2 * kl * (objective == "kl"))

    w = case.w - ALPHA * gradient(lambda w: np.mean((v(w, s) - u) ** 2) / 2, case.w)
    case.check(case.theta + BETA * gradient(value, case.theta), w)


def twins(w, s, a):
    return np.stack([q(half, s, a) for half in np.split(w, 2)])


def twin_step(case, y):
    s, a, *_ = case.batch
    slope = gradient(lambda w: ((twins(w, s, a) - y) ** 2 / 2).mean(1).sum(), case.w)
    return case.w - ALPHA * slope


@pytest.mark.parametrize("n", [1, 3])
def test_sac(n):
    case = Case("sac", "env=Pendulum", "algo.temperature=0.3", f"algo.n_step={n}")
    s, _, r, discount, following, *_ = case.batch
    noise = case.rng.standard_normal((n + 1, len(s), 1), np.float32)

    def soft_value(theta, w, s, normal):
        mean, log_std = np.hsplit(network(theta, s, 2), 2)
        action = np.tanh(mean + np.exp(log_std) * normal)
        log_prob = -0.5 * normal**2 - log_std - 0.5 * np.log(2 * np.pi) - np.log(1 - action**2)
        return twins(w, s, action).min(0) - 0.3 * log_prob.ravel(), -log_prob.ravel()

    for k in range(n - 1):
        entropy = soft_value(
            case.theta, case.w, np.split(case.batch.between_obs, n - 1)[k], noise[2 + k]
        )[1]
        r = r + case.batch.between_discount[k] * 0.3 * entropy
    target = numbers(w_of(case.target))
    w = twin_step(case, r + discount * soft_value(case.theta, target, following, noise[1])[0])
    slope = gradient(lambda theta: soft_value(theta, w, s, noise[0])[0].mean(), case.theta)
    case.check(case.theta + BETA * slope, w)
    entropy = soft_value(case.theta, w, s, noise[0])[1].mean()
    assert case.algorithm.log_factor.item() == pytest.approx(-BETA * (entropy + 1), rel=1e-3)


@pytest.mark.parametrize(
    ("words", "target"),
    [
        ([], -3),
        (["algo.target_entropy=-2"], -2),
        (["algo.target_entropy=-2", "algo.target_entropy_per_dimension=true"], -6),
    ],
)
def test_sacs_target_entropy_is_that_of_the_whole_action(words, target):
    def three_joints():
        return Toy(acted=Box(-1, 1, (3,)))

    learner = learner_for("sac", *PLAIN, f"algo.beta={BETA}", *words, env=three_joints)
    learner.agent.algorithm.learn(next_batch(learner), 0)
    surplus = learner.drain()["train/entropy"] - target
    assert learner.agent.algorithm.log_factor.item() == pytest.approx(-BETA * surplus, rel=1e-5)


def test_td3_smooths_each_row_with_noise_of_its_own():
    smoothing = "algo.target_noise=0.4", "algo.target_noise_clip=0.5"
    case = Case("td3", "env=Pendulum", "algo.policy_delay=1", *smoothing)
    s, _, r, discount, following, *_ = case.batch
    noise = (0.4 * case.rng.standard_normal((len(s), 1), np.float32)).clip(-0.5, 0.5)
    smoothed = (np.tanh(network(numbers(theta_of(case.target)), following, 1)) + noise).clip(-1, 1)
    w = twin_step(
        case, r + discount * twins(numbers(w_of(case.target)), following, smoothed).min(0)
    )
    slope = gradient(lambda t: twins(w, s, np.tanh(network(t, s, 1)))[0].mean(), case.theta)
    case.check(case.theta + BETA * slope, w)
