"""Any nested space: its observations are kept, its actions are valid, and it is learned."""

import json

import numpy as np
import pytest
import support
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_envs import UNIT, Cued, Toy, actions_for
from toy_runs import learn, task_of

from drlcli import UserError
from drlcli.envs.actions import Actions
from drlcli.envs.batch import Frame, Spaces
from drlcli.envs.observations import Observations, picture_axes
from drlcli.envs.parts import from_json, leaves, pick, to_json

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)


@st.composite
def boxes(draw):
    dtype = draw(st.sampled_from(["float16", "float32", "float64", "int64", "int8", "uint8", "?"]))
    shape, rng = draw(shapes), np.random.default_rng(draw(st.integers(0, 99)))
    if dtype == "?":
        return Box(0, 1, shape, bool)
    low = rng.uniform(0 if dtype == "uint8" else -50, 50, shape)
    high = low + rng.uniform(0, 50, shape)
    if dtype in ("float32", "float64"):
        low = np.where(rng.random(shape) < 0.2, -np.inf, low)
        high = np.where(rng.random(shape) < 0.2, np.inf, high)
    return Box(np.asarray(low, dtype), np.asarray(high, dtype), dtype=dtype)


@st.composite
def multi_discretes(draw):
    shape, rng = draw(shapes.filter(len)), np.random.default_rng(draw(st.integers(0, 99)))
    return MultiDiscrete(rng.integers(1, 4, shape), start=rng.integers(-3, 3, shape))


nested_spaces = st.recursive(
    st.one_of(
        boxes(),
        st.builds(Discrete, st.integers(1, 5), start=st.integers(-5, 5)),
        multi_discretes(),
        st.builds(MultiBinary, st.integers(1, 4) | shapes.filter(len)),
    ),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from("zyab"), inner, min_size=1, max_size=3).map(Dict)
    ),
    max_leaves=5,
)


def encoded(space, observation):
    both = Spaces.of(space, Discrete(2), (), 1, masked=False)
    frame = np.zeros(both.observations.frame_width, both.observations.dtype)
    Frame(both, frame).write(observation)
    return both.observations, frame


@settings(max_examples=150)
@given(nested_spaces, st.sampled_from([0.1, 1, 1e3, 1e30]))
def test_any_row_decodes_to_a_member_of_the_space(space, size):
    actions, rng = Actions(space), np.random.default_rng(0)
    for _ in range(5):
        row = np.r_[rng.integers(actions.choices), size * rng.normal(size=actions.continuous)]
        assert space.contains(actions.decode(row[None].astype(np.float32))[0])


@settings(max_examples=100)
@given(nested_spaces)
def test_a_frame_holds_what_gymnasium_flattens_each_part_to(space):
    space.seed(0)
    observation = space.sample()
    layout, frame = encoded(space, observation)
    assert len(layout.parts) == len(list(leaves(space)))
    for part, slot in layout.slots(frame):
        expected = spaces.flatten(part.space, pick(observation, part.path))
        np.testing.assert_array_equal(slot, expected.astype(np.float32))


@given(nested_spaces)
def test_a_space_survives_saving(space):
    loaded = from_json(json.loads(json.dumps(to_json(space))))
    assert loaded == space and repr(loaded) == repr(space)


@settings(max_examples=12)
@given(nested_spaces, nested_spaces, st.sampled_from(support.ANY_ACTIONS), st.integers(1, 2))
def test_training_and_the_saved_policy_act_within_any_space(observed, acted, algo, frames):
    arguments = "total_steps=32", f"env.frame_stack={frames}"
    run = support.train(algo, *arguments, env=lambda: Toy(observed, acted))  # it checks actions
    assert acted.contains(run.policy.act(observed.sample()))


def test_a_dict_is_read_by_key():
    space = Dict(a=Box(0, 9, (1,)), b=Box(0, 9, (1,)))
    assert encoded(space, {"b": [2], "a": [1]})[1].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((84, 84), (1, 84, 84, 1)),
        ((210, 160, 3), (1, 210, 160, 3)),
        ((3, 48, 64), (3, 48, 64, 1)),
        ((8, 8, 12), (1, 8, 8, 12)),
        ((12, 8, 8), (12, 8, 8, 1)),
        ((4, 32, 32, 3), (4, 32, 32, 3)),
    ],
)
def test_pictures_are_found_in_either_channel_order_and_stay_bytes(shape, axes):
    layout = Observations(Box(0, 255, shape, np.uint8))
    assert picture_axes(shape) == axes
    assert layout.pictures and layout.dtype == np.uint8 and layout.width == np.prod(shape)


@pytest.mark.parametrize(
    ("picture", "message"),
    [(np.zeros((3, 8, 8), np.uint8), r"shape is \(3, 8, 8\)"), (np.full((8, 8, 3), 0.5), "whole")],
)
def test_a_picture_that_would_be_garbled_is_refused(picture, message):
    with pytest.raises(UserError, match=message):
        encoded(Box(0, 255, (8, 8, 3), np.uint8), picture)


def test_the_whole_range_of_each_dimension_is_reachable():
    actions = Actions(Box(np.float32([0, -100]), np.float32([1, 300])))
    reached = np.array(actions.decode(np.float32([[x, x] for x in (-1, 0, 0.5, 1)]))).tolist()
    assert reached == [[0, -100], [0.5, 100], [0.75, 200], [1, 300]]


@pytest.mark.parametrize("algo", support.CONTINUOUS)
def test_noise_scales_with_each_dimensions_range(algo):
    low, span, taken = np.float32([0, -100]), np.float32([1, 400]), []

    def env():
        return Cued(UNIT, Box(low, low + span), lambda _: [0], lambda _, a: taken.append(a) or 0)

    support.train(algo, "algo.lr=1e-9", "total_steps=128", env=env)
    spread = np.std((np.array(taken) - low) / span, axis=0)
    assert spread.min() > 0.03 and spread[0] == pytest.approx(spread[1], rel=0.35)


@pytest.mark.parametrize("algo", support.DISCRETE)
def test_choices_that_start_below_zero_are_all_taken(algo):
    space, taken = Discrete(3, start=-1), []

    def env():
        return Cued(space, space, lambda coin: coin - 1, lambda _, a: taken.append(a) or 0)

    support.train(algo, "total_steps=64", env=env)
    assert set(taken) == {-1, 0, 1}


@pytest.mark.parametrize("algo", support.ONE_PROCESS)
def test_every_algorithm_reads_every_kind_of_observation(algo):
    observed = Dict(
        double=Box(-1, 1, (2,), np.float64),
        flags=Box(0, 1, (2,), bool),
        count=Box(-5, 5, (), np.int32),
        choices=Tuple([Discrete(3, start=-1), MultiDiscrete([[2], [3]]), MultiBinary(2)]),
        camera=Box(0, 255, (5, 5, 3), np.uint8),
    )
    acted = MultiDiscrete([[2], [3]]) if algo in support.ANY_ACTIONS else actions_for(algo)
    run = support.train(algo, "total_steps=64", env=lambda: Toy(observed, acted))
    assert acted.contains(run.policy.act(observed.sample()))


LARGEST = float(np.finfo(np.float32).max)


@pytest.mark.parametrize(
    ("algos", "acted", "message"),
    [
        (["sac", "td3"], Box(-np.inf, np.inf, (1,)), "real bounds, or use ppo"),
        (["sac", "td3"], Box(-LARGEST, LARGEST, (1,)), "real bounds, or use ppo"),
        (["sac", "td3"], Discrete(2), "Use dqn, ppo"),
        (["sac", "td3", "dqn"], Tuple([Discrete(2), UNIT]), "Use ppo"),
        (["dqn"], UNIT, "Use sac, td3, td7, ppo"),
        (["dqn"], MultiDiscrete([2, 2]), "Use ppo"),
        (["ppo"], Dict(say=spaces.Text(5)), "action say is Text"),
    ],
)
def test_a_pair_that_cannot_work_is_refused_with_the_remedy(algos, acted, message, tmp_path):
    for algo in algos:
        with pytest.raises(UserError, match=message):
            support.train(algo, env=lambda: Toy(acted=acted))
    assert not list(tmp_path.iterdir())


def test_a_part_that_cannot_be_read_is_named_with_the_setting_that_drops_it():
    def env():
        return Toy(Dict(goal=Dict(text=spaces.Text(5), at=UNIT)))

    with pytest.raises(UserError, match=r"goal\.text is Text.*env\.drop=\[goal\.text\]"):
        task_of(env)
    with pytest.raises(UserError, match=r"Did you mean goal\.text"):
        task_of(env, drop=["goal.txt"])
    policy = support.train("ppo", "total_steps=32", "env.drop=[goal.text]", env=env).policy
    assert policy.act({"goal": {"text": "go", "at": [0.5]}}) == policy.act({"goal": {"at": [0.5]}})


def lit_corner(shape, dtype, brightest):
    def show(coin):
        picture = np.zeros(shape, dtype)
        picture[(slice(-3, None) if coin else slice(3),) * len(shape)] = brightest
        return picture

    return Box(0, brightest, shape, dtype), show


OBSERVATIONS = {
    "far from zero": (Box(0, 2000, (1,), np.float64), lambda coin: np.array([1000.0 + coin])),
    "table": (Box(0, 9, (2, 2), np.int32), lambda coin: np.int32([[3, 3], [coin, 3]])),
    "discrete": (Discrete(3, start=-1), lambda coin: coin - 1),
    "multi-discrete": (MultiDiscrete([[2], [3]]), lambda coin: np.array([[1], [2 * coin]])),
    "multi-binary": (MultiBinary(2), lambda coin: np.int8([1, coin])),
    "nested": (
        Dict(a=UNIT, b=Tuple([Discrete(2), Discrete(2)])),
        lambda coin: {"b": (0, coin), "a": np.float32([0])},
    ),
    "channels last": lit_corner((8, 8, 3), np.uint8, 255),
    "channels first": lit_corner((3, 8, 8), np.float32, 1),
    "picture and vector": (
        Tuple([Box(0, 255, (5, 5, 1), np.uint8), UNIT]),
        lambda coin: (np.zeros((5, 5, 1), np.uint8), np.float32([coin])),
    ),
}
# For each space, the action that is right for either side of the coin.
ACTIONS = {
    "discrete": (Discrete(3, start=-1), [1, -1]),
    "multi-discrete": (MultiDiscrete([[2], [3]], start=[[5], [0]]), [[[5], [2]], [[6], [0]]]),
    "multi-binary": (MultiBinary(2), [[0, 1], [1, 0]]),
    "box": (Box(np.float32([0, -100]), np.float32([1, 300])), [[0.8, 0], [0.2, 200]]),
    "whole box": (Box(0, 2, (1,), np.int64), [[0], [2]]),
    "mixture": (
        Dict(gear=Discrete(2), rest=Tuple([Box(2, 4, (1,)), MultiBinary(1)])),
        [{"gear": 1, "rest": ([2], [0])}, {"gear": 0, "rest": ([4], [1])}],
    ),
}


def miss(space, action, right):
    """How far the action's worst part is from the right one, as a fraction of its range."""
    misses = []
    for path, part in leaves(space):
        gap = np.abs(np.asarray(pick(action, path), float) - pick(right, path))
        misses.append(np.max(gap / (part.high - part.low) if isinstance(part, Box) else gap > 0))
    return np.array(misses, float)


@pytest.mark.parametrize(
    ("algo", "kind"),
    [("ppo", kind) for kind in OBSERVATIONS] + [("dqn", "nested"), ("dqn", "channels last")],
)
def test_each_kind_of_observation_is_learned(algo, kind):
    observed, show = OBSERVATIONS[kind]
    run = learn(algo, 384, env=lambda: Cued(observed, Discrete(2), show, lambda c, a: c == a))
    assert [run.policy.act(show(coin)) for coin in (0, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("algo", "kind"),
    [("ppo", kind) for kind in ACTIONS]
    + [(algo, "mixture") for algo in support.ANY_ACTIONS[1:]]
    + [("dqn", "discrete"), ("sac", "box"), ("td3", "box")],
)
def test_each_kind_of_action_is_learned(algo, kind):
    acted, right = ACTIONS[kind]

    def env():
        return Cued(Discrete(2), acted, int, lambda coin, a: -miss(acted, a, right[coin]).sum())

    policy = learn(algo, 2560 if (algo, kind) == ("ppo", "box") else 1024, env=env).policy
    for coin in (0, 1):
        assert miss(acted, policy.act(coin), right[coin]).max() < 0.12
