import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from learners import learner_for, numbers

from drlcli.experience import ring
from drlcli.experience.collector import Steps

GAMMA = 0.5


def empty_ring(envs, length, prioritized=False):
    slots = envs * length
    tree = np.zeros(2 << (slots - 1).bit_length() if prioritized else 0)
    tree[:1] = 1
    floats = (np.zeros(shape, np.float32) for shape in ((slots, 1), (slots, 1), slots))
    counts = np.zeros(slots, np.uint8), np.zeros(slots, np.int16), np.zeros(envs, np.int64)
    return ring.Ring(*floats, *counts, tree)


def play(stored, rng, envs, frames, rounds):
    """Feeds random episodes in. Each step's action is its index in the list that is returned."""
    fresh = iter(range(1, 10**6))
    stacks, ages = [[next(fresh)] * frames for _ in range(envs)], [0] * envs
    log, previous = [], [None] * envs
    for _ in range(rounds):
        for env in range(envs):
            ending, following = rng.choice(3, p=[0.7, 0.15, 0.15]), [*stacks[env][1:], next(fresh)]
            step = {"obs": stacks[env], "action": [len(log)], "reward": float(rng.integers(9))}
            step |= {"next_obs": following, "terminated": ending == 1, "age": ages[env]}
            if ages[env]:
                previous[env]["then"] = step
            log.append(step)
            previous[env] = step
            stacks[env] = [next(fresh)] * frames if ending else following
            ages[env] = 0 if ending else ages[env] + 1
        kinds = [np.float32] * 3 + [float, np.float32, bool, bool, np.int64]
        columns = (
            np.array(
                [[step.get(name, [0] * (name == "outputs") or 0) for step in log[-envs:]]], kind
            )
            for name, kind in zip(Steps._fields, kinds, strict=True)
        )
        ring.add(stored, Steps(*columns), np.zeros(envs, np.int64))
    return log


def sample(stored, rows, frames, n_step=1, exponent=0.0):
    shapes = [(rows, frames), (rows, 1), rows, rows, (rows, frames), rows]
    batch = ring.Transitions(*(np.ones(shape, np.float32) for shape in shapes))
    slots = np.zeros(rows, np.int64)
    ring.draw(stored, np.array([7], np.uint64), slots, exponent, batch.weight)
    ring.read(stored, slots, n_step, GAMMA, batch)
    return batch, slots


@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_what_is_drawn_is_what_happened(seed, envs, frames, n_step, prioritized):
    """Across episode ends, parallel environments, frame stacks and the ring's wrapping round."""
    rng, stored = np.random.default_rng(seed), empty_ring(envs, 16, prioritized)
    log = play(stored, rng, envs, frames, rounds=rng.integers(1, 50))
    batch, slots = sample(stored, 600, frames, n_step)
    between = np.ones((600, n_step - 1, frames), np.float32), np.ones((600, n_step - 1), np.float32)
    ring.read_between(stored, slots, GAMMA, *between)
    rows = zip(*batch, *between, strict=True)
    for obs, action, reward, discount, next_obs, _, passed, factors in rows:
        chain = [log[int(action[0])]]
        while len(chain) < n_step and "then" in chain[-1]:
            chain.append(chain[-1]["then"])
        assert (obs.tolist(), next_obs.tolist()) == (chain[0]["obs"], chain[-1]["next_obs"])
        assert reward == sum(GAMMA**k * step["reward"] for k, step in enumerate(chain))
        assert discount == (0 if chain[-1]["terminated"] else GAMMA ** len(chain))
        assert passed[: len(chain) - 1].tolist() == [step["obs"] for step in chain[1:]]
        assert factors.tolist() == [GAMMA**k * (k < len(chain)) for k in range(1, n_step)]
    newest = range(max(len(log) - 5 * envs, 0), len(log))
    assert set(newest) <= set(batch.action[:, 0].astype(int))


def test_uniform_replay_is_uniform():
    stored = empty_ring(2, 40)
    log = play(stored, np.random.default_rng(0), 2, 1, rounds=10)
    counts = np.bincount(sample(stored, 40_000, 1)[0].action[:, 0].astype(int))
    assert counts == pytest.approx([40_000 / len(log)] * len(log), rel=0.1)


def test_prioritised_replay_draws_in_proportion_and_weighs_inversely():
    stored = empty_ring(1, 20, prioritized=True)
    play(stored, np.random.default_rng(0), 1, 1, rounds=4)
    held, priorities = np.flatnonzero(stored.kind), np.array([1.0, 2, 3, 4])
    ring.reprioritize(stored.tree, held, priorities)
    batch, slots = sample(stored, 40_000, 1, exponent=0.5)
    assert np.bincount(slots)[held] / 40_000 == pytest.approx(priorities / 10, rel=0.05)
    assert batch.weight == pytest.approx(priorities[np.searchsorted(held, slots)] ** -0.5)


def test_priorities_follow_the_td_errors():
    learner = learner_for("dqn", "algo.prioritized=true", "algo.priority_exponent=0.5")
    while learner.steps < 100:
        learner.advance(0.0)
    tree, errors = learner.source._ring.tree, learner.agent.algorithm.errors.numpy()
    assert tree[len(tree) // 2 + learner.source._drawn] == pytest.approx(errors**0.5, abs=2e-3)


def test_each_interval_keeps_its_own_count_of_steps():
    intervals = "algo.train_every=10", "algo.target_every=501", "algo.learning_starts=0"
    learner = learner_for("dqn", "env.num_envs=4", "algo.target_network=hard", *intervals)
    target, synced = learner.agent.algorithm.target.w, []
    while learner.steps < 2048:
        before = numbers(target)
        learner.advance(0.0)
        synced += [learner.steps] * (not np.array_equal(before, numbers(target)))
    assert learner.agent.algorithm.update.calls == 204
    # A copy is made before the first update that follows each multiple of 501.
    assert [steps // 501 for steps in synced] == [1, 2, 3, 4]
    assert all(steps % 501 < 20 for steps in synced)
