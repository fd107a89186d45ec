from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from learners import learner_for
from support import train
from toy_envs import Bonus

from drlcli.base.errors import UserError

BIT_FLIP = f"env={Path(__file__).parents[2] / 'examples' / 'bit_flip.py'}:BitFlip"
GAMMA, FAR, PIT = 0.5, 10**9, 5


class Line(gymnasium.Env):
    """A walk to a goal, or into a pit. It shows which episode this is, and logs where it went."""

    action_space = Discrete(2)

    def __init__(self, log, offset=0):
        place = Box(offset - 9, offset + 9, (1,), np.float64) if offset else Discrete(19, start=-9)
        self.observation_space = Dict(
            when=Box(0, 1e4, (2,)), achieved_goal=place, desired_goal=place
        )
        self.log, self.offset = log, offset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.path, self.goal = len(self.log), [3], self.np_random.integers(0, 3)
        self.log.append(self.path)
        return self.observe(), {}

    def step(self, action):
        self.path.append(self.path[-1] + 2 * action - 1)
        obs = self.observe()
        goals = obs["achieved_goal"], obs["desired_goal"], {}
        ended = self.path[-1] in (self.goal, PIT)
        return obs, self.compute_reward(*goals), ended, len(self.path) == 7, {}

    def observe(self):
        here, goal = (
            np.float64([x + self.offset]) if self.offset else x for x in (self.path[-1], self.goal)
        )
        when = np.float32([self.episode, len(self.path) - 1])
        return {"when": when, "achieved_goal": here, "desired_goal": goal}

    def compute_reward(self, achieved, desired, info):
        """For one goal only: it sums over whatever it is given."""
        return -float(np.abs(achieved - desired).sum())


class EndingLine(Line):
    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1) if self.offset else achieved == desired


@pytest.mark.parametrize(
    ("kind", "offset", "n", "frames"),
    [(Line, 0, 1, 1), (Line, FAR, 3, 2), (EndingLine, FAR, 1, 1), (EndingLine, 0, 3, 2)],
)
def test_relabelled_rewards_and_endings_are_the_environments_own(kind, offset, n, frames):
    log, words = [], [f"algo.n_step={n}", f"algo.gamma={GAMMA}", f"env.frame_stack={frames}"]
    words += ["algo.her=true", "algo.batch_size=200", "env.workers=0", "env.copies=together"]
    learner = learner_for("dqn", *words, "algo.rewards=raw", env=lambda: kind(log, offset))
    for _ in range(30):
        batches = list(learner.source.next_round(0.0))
    batch, layout = batches[-1], learner.agent.model.spaces.observations
    parts = {part.name: part for part in layout.parts}

    def read(row, name):
        values = row.reshape(frames, -1)[:, parts[name].columns]
        if name == "when":
            return (values[-1] + layout.origin[parts[name].columns]).astype(int)
        return (
            values[:, 0] + (layout.origin[parts[name].columns] - offset)
            if offset
            else values.argmax(1) - 9
        )

    cases = set()
    for i, (obs, next_obs) in enumerate(zip(batch.obs, batch.next_obs, strict=True)):
        (episode, t), (goal,) = (
            read(obs, "when"),
            {*read(obs, "desired_goal"), *read(next_obs, "desired_goal")},
        )
        path = log[episode]
        assert goal in (path[t + 1 :] if i < 160 else (0, 1, 2))
        if i >= 160:
            continue
        reward, discount, passed = 0.0, 1.0, path[t + 1 : t + 1 + n]
        for place in passed:
            reward, discount = reward - discount * abs(place - goal), discount * GAMMA
            if place == PIT or (kind is EndingLine and place == goal):
                discount = 0.0
        assert batch.reward[i] == reward
        if kind is EndingLine or passed[-1] > 2:  # otherwise it may have ended at the real goal
            assert batch.discount[i] == discount
            cases.add((discount == 0, passed[-1] == PIT))
    assert cases >= {(False, False), (True, True)}


def test_hindsight_flips_bits_that_plain_replay_cannot():
    words = BIT_FLIP, "env.kwargs.bits=10", "eval.metric=is_success", "eval.final_episodes=50"
    words += "total_steps=12000", "net.hidden=[128]", "algo.batch_size=128", "algo.train_every=4"
    words += "compile=true", "algo.n_step=1", "algo.gamma=0.9", "algo.lr=[3e-3,0]", "env.workers=0"
    plain, hindsight = (
        train("dqn", *words, "algo.buffer_size=12000", f"algo.her={her}") for her in (False, True)
    )
    assert plain.eval_score < 0.3 and hindsight.eval_score > 0.9


class NeedsInfo(Line):
    def compute_reward(self, achieved, desired, info):
        return -info["cost"]

    def step(self, action):
        return self.observe(), 0.0, True, False, {}


@pytest.mark.parametrize(
    ("env", "words", "message"),
    [
        (None, ["env=CartPole"], "achieved_goal and desired_goal"),
        (lambda: Bonus(Line([])), [], r"step\(\) paid"),
        (lambda: NeedsInfo([]), [], "hindsight keeps no info"),
        (None, [BIT_FLIP, "algo.replay=false"], "her=true needs replay"),
        (None, [BIT_FLIP, "net.memory=gru"], "algo.her=false"),
    ],
)
def test_what_cannot_be_relabelled_is_refused(env, words, message):
    with pytest.raises(UserError, match=message):
        train("dqn", "algo.her=true", *words, env=env)
