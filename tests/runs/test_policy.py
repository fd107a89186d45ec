"""What `drlcli.load` returns: batches, probabilities, values, and copies."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from learners import scramble
from support import ONE_PROCESS, train
from toy_envs import Masked, Toy, actions_for

from drlcli.base.errors import UserError
from drlcli.envs.parts import leaves, pick
from drlcli.runs.policy_inputs import action_rows

BOX = spaces.Box(-1, 1, (3,))
SPACES = {
    "choices": (spaces.Discrete(5, start=-2), spaces.Discrete(3, start=-1)),
    "tuples": (
        spaces.Tuple([spaces.Discrete(3), spaces.Discrete(4), spaces.MultiBinary(2)]),
        spaces.MultiDiscrete([[2], [3]], start=[[1], [0]]),
    ),
    "dicts": (
        spaces.Dict(seen=spaces.Box(0, 9, (2, 2), np.int64), cell=spaces.MultiDiscrete([2, 3])),
        spaces.Dict(gear=spaces.Discrete(2), push=spaces.Box(2, 6, (2,)), on=spaces.MultiBinary(2)),
    ),
    "pictures": (spaces.Dict(eye=spaces.Box(0, 255, (6, 6, 3), np.uint8), speed=BOX), BOX),
}


def policy_for(algo, *words, observed=BOX, acted=None, env=None):
    env = env or partial(Toy, observed, actions_for(algo) if acted is None else acted)
    policy = train(algo, "total_steps=2", "eval.final_episodes=0", *words, env=env).policy
    scramble([*policy.model.parameters()], seed=0)
    return policy


def batch_of(space, count):
    space.seed(0)
    each = [space.sample() for _ in range(count)]
    return each, concatenate(space, each, create_empty_array(space, count))


def flat(space, member):
    return np.concatenate([np.ravel(pick(member, path)) for path, _ in leaves(space)])


@pytest.mark.parametrize("kind", SPACES)
def test_a_batch_gets_what_each_of_its_observations_would(kind):
    observed, acted = SPACES[kind]
    policy = policy_for("ppo", observed=observed, acted=acted)
    each, batch = batch_of(observed, 3)  # as many as the tuple has parts
    for given in (batch, each):
        actions = policy.act(given)
        assert batch_space(acted, 3).contains(actions)
        for obs, action in zip(each, iterate(batch_space(acted, 3), actions), strict=True):
            assert flat(acted, action) == pytest.approx(flat(acted, policy.act(obs)), abs=1e-4)
        assert policy.value(given) == pytest.approx([*map(policy.value, each)], abs=1e-4)
    layout = policy.model.spaces.actions
    again = layout.decode_batch(action_rows(layout, actions, 3))
    assert flat(acted, again) == pytest.approx(flat(acted, actions))


@pytest.mark.parametrize("algo", ONE_PROCESS)
def test_native_actions_are_torchs_for_every_algorithm(algo):
    policy, (_, batch) = policy_for(algo), batch_of(BOX, 260)
    model = policy.model
    with torch.no_grad():
        rows = model.greedy(model.preprocess(torch.from_numpy(batch)), torch.zeros(260, 0))
    expected = rows.numpy().clip(-1, 1).reshape(260, *policy.action_space.shape)
    assert policy.act(batch, deterministic=True) == pytest.approx(expected, abs=1e-5)
    assert len(policy.act(batch[:0])) == 0


def test_probabilities_are_those_of_the_sampled_actions():
    acted = spaces.MultiDiscrete([2, 3])
    policy, obs, mask = policy_for("ppo", acted=acted), [0.5, -0.2, 0.1], [1, 1, 0, 1, 1]
    found = policy.probabilities(obs, mask)
    drawn = policy.act([obs] * 4096, [mask] * 4096, deterministic=False)
    counts = [*np.bincount(drawn[:, 0], minlength=2), *np.bincount(drawn[:, 1], minlength=3)]
    assert found == pytest.approx(np.divide(counts, 4096), abs=0.03)
    assert found[2] == counts[2] == 0
    assert policy.probabilities([obs] * 2, [mask] * 2) == pytest.approx(np.array([found] * 2))


def test_q_of_a_linear_network_is_its_weights_in_the_environments_rewards():
    acted = spaces.Discrete(3, start=5)
    words = ("net.hidden=[]", "algo.dueling=false")
    policy = policy_for("dqn", *words, observed=spaces.Discrete(4), acted=acted)
    policy.model.value_scale.fill_(10)
    weight, bias = (each.detach().numpy() for each in policy.model.parameters())
    table = 10 * (weight + bias)
    assert policy.q(np.arange(4)) == pytest.approx(table)
    assert policy.q(2, action=6) == pytest.approx(table[2, 1])
    assert policy.q([0, 3], action=[7, 5]) == pytest.approx([table[0, 2], table[3, 0]])
    assert policy.value(np.arange(4)) == pytest.approx(table.max(1))
    assert policy.probabilities(np.arange(4)) == pytest.approx(np.eye(3)[table.argmax(1)])
    assert policy.q(1, mask=[1, 0, 1]) == pytest.approx([table[1, 0], -np.inf, table[1, 2]])


@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_a_continuous_critic_takes_actions_in_the_environments_units(algo):
    policy, (_, batch) = policy_for(algo, acted=spaces.Box(10, 30, (2,))), batch_of(BOX, 1)
    actions = policy.act(batch, deterministic=True)
    assert policy.q(batch, actions) == pytest.approx(policy.value(batch), abs=1e-4)
    assert policy.q(batch[0], [10, 30]) != policy.q(batch[0], [30, 10])
    with pytest.raises(UserError, match="is not a member of Box"):
        policy.q(batch[0], [0, 1])
    with pytest.raises(UserError, match="takes the action as an input"):
        policy.q(batch[0])
    with pytest.raises(UserError, match="are continuous"):
        policy.probabilities(batch[0])


def test_masks_go_with_their_rows():
    policy, batch = policy_for("ppo", env=Masked), np.zeros((4, 1))
    assert policy.act(batch, np.eye(4)).tolist() == [0, 1, 2, 3]
    assert policy.act(batch, np.eye(4)[::-1].tolist()).tolist() == [3, 2, 1, 0]
    with pytest.raises(UserError, match="trained with action masks"):
        policy.act(batch)
    with pytest.raises(UserError, match="does not fit"):
        policy.act(batch, np.ones(4))
    with pytest.raises(UserError, match="a mask for each of 4"):
        policy.act(batch, np.ones((3, 4)))
    with pytest.raises(UserError, match="no action values"):
        policy.q(batch)


def test_one_bad_row_is_named():
    policy = policy_for("ppo", observed=spaces.Dict(cell=spaces.Discrete(3), at=BOX))
    good = {"cell": np.array([0, 1]), "at": np.zeros((2, 3))}
    assert policy.value(good | {"cell": np.array([0.0, 1.0])}) == pytest.approx(policy.value(good))
    for bad, message in [
        ({"cell": np.array([0, 3])}, "3 is out of range"),
        ({"cell": np.array([0, 0.5])}, "whole numbers"),
        ({"at": np.array([[0, 0, 0], [0, np.nan, 0]])}, "NaN or infinite"),
        ({"at": np.zeros((3, 3))}, "does not fit its space"),
    ]:
        with pytest.raises(UserError, match=message):
            policy.act(good | bad)


def test_a_policy_with_stacked_frames_takes_a_batch_of_stacks():
    policy, (_, frames) = policy_for("ppo", "env.frame_stack=2", acted=BOX), batch_of(BOX, 3)
    one_by_one = [policy.act(frame) for frame in frames]
    stacks = frames[[[0, 0], [0, 1], [1, 2]]]
    assert policy.act(stacks) == pytest.approx(np.array(one_by_one), abs=1e-5)
    with pytest.raises(UserError, match=r"\[batch, 2, \.\.\.\]"):
        policy.act(frames)


def test_each_row_has_its_own_memory():
    policy = policy_for("ppo", observed=spaces.Box(-9, 9, (1,)), acted=spaces.Box(-1, 1, (1,)))

    class Summing(type(policy.model)):
        carry_size = 1

        def preprocess(self, rows):
            return super().preprocess(rows)._replace(vector=rows)

        def act(self, obs, carry, noise):
            return carry + obs.vector, carry + obs.vector, {}

        def value(self, obs, carry):
            return (carry + obs.vector)[:, 0]

    policy.model.__class__ = Summing
    policy.model.value_scale.fill_(1)
    policy.act([[0.1], [0.2]])
    assert policy.value([[0.1], [0.2]]) == pytest.approx([0.1, 0.2])  # of the step just taken
    policy.reset(done=[True, False])
    assert policy.act([[0.3], [0.3]])[:, 0] == pytest.approx([0.3, 0.5])
    with pytest.raises(UserError, match=r"Call reset\(\) first"):
        policy.act([0.1])
    policy.reset()
    assert policy.act([0.1]) == pytest.approx([0.1])


def test_a_policy_that_has_acted_can_be_copied_shared_and_changed():
    policy, (each, _) = policy_for("td3"), batch_of(BOX, 200)
    with torch.inference_mode():
        first = policy.act(each[0])
    expected = np.array([policy.act(obs) for obs in each])
    assert first == expected[0]
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal([*threads.map(policy.act, each)], expected)
    twins = pickle.loads(pickle.dumps(policy)), copy.deepcopy(policy)
    scramble([*policy.model.parameters()], seed=1)
    assert [twin.act(each[0]) for twin in twins] == [first, first]
    assert policy.act(each[0]) != first
