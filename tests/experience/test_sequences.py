from collections import Counter
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from replay_support import GAMMA, empty_buffer, play

from drlcli.experience.batches import sequence_rows
from drlcli.experience.buffer import NO_STEP
from drlcli.experience.samplers import Uniform
from drlcli.experience.sequences import SequenceReader


@given(st.integers(1, 200), st.integers(1, 4), st.integers(1, 70))
def test_sequences_cover_a_rollout_with_consecutive_steps_of_one_environment(steps, envs, longest):
    rows = sequence_rows(steps, envs, longest)
    assert set(rows.flat) == set(range(steps * envs))
    assert (np.diff(rows) == envs).all() and rows.shape[1] <= longest
    assert rows.size - steps * envs < len(rows)


def read(buffer, sampler, sequences, length, burn_in, n_step):
    model = SimpleNamespace(net=SimpleNamespace(memory_steps=length, burn_in=burn_in), carry_size=1)
    reader = SequenceReader(buffer, model, sequences * length, n_step, GAMMA, between=False)
    drawn = np.zeros(sequences, np.int64)
    sampler.draw(drawn, reader.batch.weight, 0.0)
    return reader.read(drawn)


@given(*(st.integers(*span) for span in [(0, 999), (1, 3), (1, 3), (1, 3), (1, 20), (0, 20)]))
def test_steps_are_joined_only_if_one_led_to_the_other(seed, envs, frames, n_step, length, burn_in):
    """Across episode ends, waits, frame stacks, and a ring that is shorter than a sequence."""
    rng, buffer = np.random.default_rng(seed), empty_buffer(envs, 12, frames)
    sampler = Uniform(buffer, 7)
    log = play(buffer, sampler, rng, envs, frames, rng.integers(1, 60), waiting=0.2)
    batch = read(buffer, sampler, 20, length, burn_in, n_step)
    obs, action = batch.step_obs.reshape(-1, frames), batch.step_action.ravel().astype(int)
    for at in np.flatnonzero(~batch.first[1:]):
        assert log[action[at]]["next_obs"] == obs[at + 20].tolist()
    cut = {action[at] for at in batch.at[0] if batch.first.flat[at] and log[action[at]]["age"]}
    assert len(cut) <= envs  # the oldest that are left
    for places, taken, reward in zip(batch.at.T, batch.action, batch.reward, strict=True):
        chain = [log[int(taken[0])]]
        while len(chain) < n_step and "then" in chain[-1]:
            chain.append(chain[-1]["then"])
        reached = [chain[min(k, len(chain) - 1)]["next_obs"] for k in range(n_step)]
        assert obs[places].tolist() == [chain[0]["obs"], *reached]
        assert reward == sum(GAMMA**k * step["reward"] for k, step in enumerate(chain))


def test_each_step_is_learned_from_as_often_as_any_other():
    buffer = empty_buffer(2, 30)
    sampler = Uniform(buffer, 7)
    play(buffer, sampler, np.random.default_rng(0), 2, 1, 70)
    counts = Counter(read(buffer, sampler, 40_000, 7, 2, 1).action.ravel())
    assert len(counts) == (buffer.slots.kind != NO_STEP).sum()
    np.testing.assert_allclose([*counts.values()], 280_000 / len(counts), rtol=0.15)
