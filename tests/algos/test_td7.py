"""TD7's step against the paper's equations in numpy, and central differences."""

import copy

import numpy as np
import pytest
from learners import PLAIN, gradient, learner_for, next_batch, numbers, scramble

ALPHA, BETA, WIDTH = 0.03, 0.02, 3


def layers(flat, *shapes):
    """Each layer's weights, with its bias as a last row."""
    *pieces, rest = np.split(flat, np.cumsum([(m + 1) * n for m, n in shapes]))
    assert not len(rest)
    return [piece.reshape(-1, n) for piece, (_, n) in zip(pieces, shapes, strict=True)]


def dense(layer, *inputs):
    return np.hstack(inputs) @ layer[:-1] + layer[-1]


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def unit(x):
    return x / np.abs(x).mean(1, keepdims=True)


def codes(flat, s, a):
    one, two, three, four = layers(
        flat, (3, WIDTH), (WIDTH, WIDTH), (WIDTH + 1, WIDTH), (WIDTH, WIDTH)
    )
    z = unit(dense(two, elu(dense(one, s))))
    return z, dense(four, elu(dense(three, z, a)))


def mu(theta, frozen, s):
    first, hidden, last = layers(theta, (3, WIDTH), (2 * WIDTH, WIDTH), (WIDTH, 1))
    z = codes(frozen, s, s[:, :1])[0]
    return np.tanh(dense(last, np.maximum(dense(hidden, unit(dense(first, s)), z), 0)))


def twins(w, frozen, s, a):
    z, y = codes(frozen, s, a)
    halves = (layers(half, (4, WIDTH), (3 * WIDTH, WIDTH), (WIDTH, 1)) for half in np.split(w, 2))
    return np.stack(
        [dense(c, elu(dense(b, unit(dense(f, s, a)), y, z)))[:, 0] for f, b, c in halves]
    )


def test_a_step_and_the_copies_after_it():
    words = "env=Pendulum", f"net.hidden=[{WIDTH}]", f"algo.alpha={ALPHA}", f"algo.beta={BETA}"
    learner = learner_for("td7", *PLAIN, *words, "algo.policy_delay=1", "algo.copy_every=1")
    td7, batch = learner.agent.algorithm, next_batch(learner)
    model, target = td7.model, td7.target
    parts = [td7.codes, *(each for m in (model, target) for each in (m.codes, m.actor, m.critics))]
    for seed, part in enumerate(parts):
        scramble(list(part.parameters()), seed)
    learning, frozen, theta, w, older, old_theta, old_w = (numbers(p.parameters()) for p in parts)
    s, a, r, discount, following, *_ = batch
    noise = copy.deepcopy(learner.agent.rng).standard_normal(a.shape, np.float32)

    next_a = (mu(old_theta, older, following) + (0.2 * noise).clip(-0.5, 0.5)).clip(-1, 1)
    next_value = twins(old_w, older, following, next_a).min(0)
    limits = np.quantile(next_value, [0.25, 0.75])
    model.value_limits.numpy()[:] = limits
    y = r + discount * next_value.clip(*limits)
    priorities = np.abs(twins(w, frozen, s, a) - y).max(0).clip(min=1)

    def value_loss(w):
        size = np.abs(twins(w, frozen, s, a) - y)
        return np.where(size < 1, size**2 / 2, size - 0.5).mean(1).sum()

    next_z = codes(learning, following, a)[0]
    learning = learning - ALPHA * gradient(
        lambda c: np.mean((codes(c, s, a)[1] - next_z) ** 2), learning
    )
    w = w - ALPHA * gradient(value_loss, w)
    theta = theta + BETA * gradient(lambda t: twins(w, frozen, s, mu(t, frozen, s)).mean(), theta)

    td7.learn(batch, 0)
    for part, wanted in zip(parts, (learning, learning, theta, w, frozen, theta, w), strict=True):
        np.testing.assert_allclose(numbers(part.parameters()), wanted, atol=2e-5)
    np.testing.assert_allclose(td7.errors, priorities, rtol=1e-4)
    assert model.value_limits.tolist() == pytest.approx([y.min(), y.max()], rel=1e-4)


def test_replay_goes_by_priority_with_no_weights_and_the_highest_is_renewed():
    learner = learner_for("td7", "env=Pendulum", "algo.copy_every=5")
    td7, tree = learner.agent.algorithm, learner.source.sampler.tree
    while td7.updates < 3:
        learner.advance(0.0)
    tree[0] = 1e6  # as if its step had since been overwritten
    learner.source.sampler.on_add = lambda added: None
    learner.advance(0.0)
    assert (td7.updates, tree[0]) == (4, 1e6)
    learner.advance(0.0)
    assert tree[0] == tree[len(tree) // 2 :].max() < 10
    assert (next_batch(learner).weight == 1).all()
