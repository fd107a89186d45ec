"""info["action_mask"], in acting, in losses, in targets and in a loaded policy."""

import numpy as np
import pytest
import support
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from toy_envs import UNIT, Masked, Toy
from toy_runs import learn, task_of

from drlcli import UserError
from drlcli.envs.actions import Actions


class OneWay(Toy):
    """Only one action is ever legal, and it changes with each step."""

    def info(self):
        return {"action_mask": np.arange(2) == self.age % 2}


class Tempting(Toy):
    """Two steps. In the second, action 1 pays 10 and action 0 pays 1, but after a first action of 1
    the second may not be 1. The observation does not show that: only the mask does."""

    def __init__(self):
        super().__init__(length=2)

    def reward(self, action):
        self.barred = action == 1
        return 0.0 if self.age == 0 else 10.0 if action == 1 else 1.0

    def info(self):
        return {"action_mask": [1, 0] if self.age == 1 and self.barred else [1, 1]}


@pytest.mark.parametrize("algo", support.DISCRETE)
def test_the_best_legal_action_is_learned_and_no_other_is_taken(algo):
    """The environment checks each action."""
    exploring = [] if algo == "dqn" else ["algo.entropy_coef=0.1"]
    steps = 640 if algo in ("ppo", "ppo_kl", "dqn") else 2560
    policy = learn(algo, steps, "algo.gamma=0.1", *exploring, env=Masked).policy
    assert policy.act([0], mask=[0, 1, 1, 1], deterministic=True) == 3
    with pytest.raises(UserError, match=r"trained with action masks.*Pass mask="):
        policy.act([0])
    assert policy.act([0], mask=[1, 1, 1, 0]) != 3
    assert policy.act([0], mask=np.array([True, False, False, False])) == 0


@pytest.mark.parametrize("algo", support.ANY_ACTIONS)
def test_losses_see_the_masked_policy(algo):
    """With one legal action there is no entropy, and no gradient for the policy's head."""
    runs = [
        support.train(algo, f"total_steps={steps}", "algo.entropy_coef=0.1", env=OneWay)
        for steps in (64, 128)
    ]
    assert {value for _, value in support.curves(runs[1].dir)["train/entropy"]} == {0}
    early, late = (support.weights(run.dir) for run in runs)
    head = [name for name in early if name.startswith("actor.head")]
    assert head and all(np.array_equal(early[name], late[name]) for name in head)


@pytest.mark.parametrize("double", [True, False])
def test_dqns_target_takes_the_best_legal_action(double):
    arguments = "algo.gamma=1", f"algo.double={double}", "algo.huber=false"
    policy = learn("dqn", 896, *arguments, env=Tempting).policy
    assert policy.value([0], mask=[1, 0]) == pytest.approx(10, abs=0.5)
    assert policy.value([0], mask=[0, 1]) == pytest.approx(1, abs=0.5)  # unmasked, it would be 10


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_the_newest_mask_counts_beside_pictures_in_a_stack(algo):
    class Pictured(Masked):
        def __init__(self):
            super().__init__()
            self.counts, self.observation_space = False, Box(0, 255, (5, 5, 1), np.uint8)

    run = support.train(algo, "total_steps=96", "env.frame_stack=2", env=Pictured)
    assert run.policy.act(np.zeros((5, 5, 1)), mask=[0, 1, 0, 0]) == 1


def test_a_mask_may_be_flat_or_nested_like_its_space():
    actions = Actions(Dict(a=MultiDiscrete([2, 2]), b=UNIT, c=Discrete(3)))
    flat = [1, 0, 0, 1, 0, 1, 1]
    nested = {"c": np.int8([0, 1, 1]), "b": None, "a": (np.int8([1, 0]), np.int8([0, 1]))}
    assert actions.encode_mask(flat).tolist() == actions.encode_mask(nested).tolist() == flat
    assert actions.encode_mask([0, 0, *flat[2:]]).tolist() == [1, 1, *flat[2:]]
    with pytest.raises(UserError, match="needs 7 entries"):
        actions.encode_mask([1, 0])


def test_taxi_is_masked():
    assert task_of("Taxi-v4").spaces.observations.mask_size == 6


def test_a_mask_that_comes_late_is_refused():
    class Late(Toy):
        def info(self):
            return {"action_mask": [1, 0]} if self.age > 50 else {}

    with pytest.raises(UserError, match=r"Return it from reset\(\) too"):
        support.train("ppo", "env.kwargs.length=60", env=Late)
