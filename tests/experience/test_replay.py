import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from learners import learner_for, numbers, w_of
from replay_support import GAMMA, empty_buffer, play

from drlcli.experience.samplers import NStep, Prioritized, Uniform
from drlcli.maths.schedules import Linear


def sample(buffer, sampler, rows, n_step=1):
    reader, at = NStep(buffer, rows, n_step, GAMMA, keeps_between=True), np.zeros(rows, np.int64)
    sampler.draw(at, reader.batch.weight, 0.0)
    return reader.read(at), at


def by_priority(buffer, errors=None):
    return Prioritized(buffer, 7, 1.0, Linear(0.5, 0.5), lambda: errors)


@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_what_is_drawn_is_what_happened(seed, envs, frames, n_step, prioritized):
    """Across episode ends, waits, parallel environments, frame stacks and wrapping round."""
    rng, buffer = np.random.default_rng(seed), empty_buffer(envs, 12, frames)
    sampler = by_priority(buffer) if prioritized else Uniform(buffer, 7)
    log = play(buffer, sampler, rng, envs, frames, rng.integers(1, 60), waiting=0.2)
    batch = sample(buffer, sampler, 800, n_step)[0]
    between = batch.between_obs.reshape(n_step - 1, 800, frames).swapaxes(0, 1)
    rows = zip(
        *batch._replace(between_obs=between, between_discount=batch.between_discount.T), strict=True
    )
    for obs, action, reward, discount, next_obs, _, passed, factors, extras in rows:
        chain = [log[int(action[0])]]
        while len(chain) < n_step and "then" in chain[-1]:
            chain.append(chain[-1]["then"])
        assert (obs.tolist(), next_obs.tolist()) == (chain[0]["obs"], chain[-1]["next_obs"])
        assert reward == sum(GAMMA**k * step["reward"] for k, step in enumerate(chain))
        assert discount == (0 if chain[-1]["terminated"] else GAMMA ** len(chain))
        assert passed[: len(chain) - 1].tolist() == [step["obs"] for step in chain[1:]]
        assert factors.tolist() == [GAMMA**k * (k < len(chain)) for k in range(1, n_step)]
        assert extras["twice"] == 2 * action[0]
    assert set(range(len(log))[-6:]) <= set(batch.action[:, 0].astype(int))


def test_uniform_replay_is_uniform():
    buffer = empty_buffer(2, 40)
    sampler = Uniform(buffer, 7)
    log = play(buffer, sampler, np.random.default_rng(0), 2, 1, rounds=10)
    counts = np.bincount(sample(buffer, sampler, 40_000)[0].action[:, 0].astype(int))
    assert counts == pytest.approx([40_000 / len(log)] * len(log), rel=0.1)


def test_prioritised_replay_draws_in_proportion_and_weighs_inversely():
    buffer, priorities = empty_buffer(1, 20), np.array([1.0, 2, 3, 4])
    sampler = by_priority(buffer, priorities)
    play(buffer, sampler, np.random.default_rng(0), 1, 1, rounds=4)
    held = np.flatnonzero(buffer.slots.kind)
    sampler.on_learned(held)
    batch, at = sample(buffer, sampler, 40_000)
    assert np.bincount(at)[held] / 40_000 == pytest.approx(priorities / 10, rel=0.05)
    assert batch.weight == pytest.approx(priorities[np.searchsorted(held, at)] ** -0.5)


def test_priorities_follow_the_td_errors():
    learner = learner_for("dqn", "algo.prioritized=true", "algo.priority_exponent=0.5")
    while learner.steps < 100:
        learner.advance(0.0)
    tree, errors = learner.source.sampler.tree, learner.agent.algorithm.errors.numpy()
    assert tree[len(tree) // 2 + learner.source.drawn] == pytest.approx(errors**0.5, abs=2e-3)


def test_each_interval_keeps_its_own_count_of_steps():
    intervals = "algo.train_every=10", "algo.target_every=501", "algo.learning_starts=0"
    learner = learner_for("dqn", "env.num_envs=4", "algo.target_network=hard", *intervals)
    target, synced = w_of(learner.agent.algorithm.target), []
    while learner.steps < 2048:
        before = numbers(target)
        learner.advance(0.0)
        synced += [learner.steps] * (not np.array_equal(before, numbers(target)))
    assert learner.agent.algorithm.update.calls == 204
    # A copy is made before the first update that follows each multiple of 501.
    assert [steps // 501 for steps in synced] == [1, 2, 3, 4]
    assert all(steps % 501 < 20 for steps in synced)
