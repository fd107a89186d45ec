"""Each copy of an environment behaves as it would alone, in a plain script."""

import copy
import json
import random
from contextlib import closing
from pathlib import Path

import habits
import numpy as np
import pytest
import support
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from toy_runs import opened, task_of

from drlcli.base.state import export_state, restore_state
from drlcli.runs import archive

MIXED = f"{habits.__file__}:Mixed"
EVERY = [*habits.HABITS, "torch"]
COPIES = 3


def plain_script(config, seed, actions):
    """Observations and rewards, with the first observation of each later episode."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    env = habits.Mixed(copy.deepcopy(config))
    env.observation_space.seed(seed)
    env.action_space.seed(seed)
    seen = [env.reset(seed=seed)[0].tolist()]
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(int(action))
        seen += observation.tolist(), reward
        seen += [env.reset()[0].tolist()] if terminated or truncated else []
    return seen


def seed_in(observation):
    return int(observation[0]) * 2**16 + int(observation[1])


def step(envs, actions, seen):
    outcome = envs.step(np.float32(actions)[:, None], np.ones(COPIES))
    for env, own in enumerate(seen):
        own += outcome.next_obs[env].tolist(), outcome.reward[env]
        if outcome.terminated[env] or outcome.truncated[env]:
            own.append(envs.obs[env].tolist())


def through_a_file(envs):
    archive.save(Path("envs.safetensors"), export_state(envs))
    return archive.load(Path("envs.safetensors"))


@given(
    chosen=st.sets(st.sampled_from(EVERY)),
    length=st.integers(1, 6),
    seed=st.integers(0, 2**32),
    stop=st.integers(0, 30),
    workers=st.just((0, 0)),
)
@example(chosen=set(EVERY), length=3, seed=1, stop=17, workers=(1, 0))
@example(chosen=set(habits.HABITS), length=2, seed=2, stop=11, workers=(0, 2))
def test_across_workers_evaluations_and_a_resume(chosen, length, seed, stop, workers):
    config = {"habits": sorted(chosen), "length": length, "trail": [0]}
    before, after = (task_of(MIXED, kwargs={"config": config}, workers=each) for each in workers)
    assert before.findings.copies == "together"
    actions = np.random.default_rng(seed).integers(3, size=(50, COPIES))
    with closing(before.open(COPIES, seed)) as envs, closing(after.open(1, seed + 1)) as other:
        envs.start()
        other.start()
        seen = [[first] for first in envs.obs.tolist()]
        for row in actions[:stop]:
            step(envs, row, seen)
            other.step(np.zeros((1, 1), np.float32), np.ones(1))
            random.random(), np.random.randn(), torch.rand(1)  # as the user's own program may
        saved = through_a_file(envs)
    with closing(after.open(COPIES, seed)) as envs:
        restore_state(envs, saved)
        assert not envs.interrupted
        for row in actions[stop:]:
            step(envs, row, seen)
    for own, its_actions in zip(seen, actions.T, strict=True):
        assert own == plain_script(config, seed_in(own[0]), its_actions)


class Reporting(habits.Mixed):
    """Appends all that happens to a file named by its seed."""

    def reset(self, **arguments):
        answer = super().reset(**arguments)
        self.report(None, answer[0].tolist())
        return answer

    def step(self, action):
        answer = super().step(action)
        self.report(int(action), answer[0].tolist(), answer[1])
        return answer

    def report(self, action, *seen):
        with Path(f"{self.first_seed}.log").open("a") as log:
            print(json.dumps([action, seen]), file=log)


@pytest.mark.parametrize("algo", ["ppo", "reinforce", "dqn"])
def test_in_a_whole_run_with_evaluations(algo):
    config = {"habits": EVERY, "length": 3, "trail": [0]}
    evaluating = "eval.episodes=2", "eval.every_steps=64"
    support.train(algo, *evaluating, env=lambda: Reporting(copy.deepcopy(config)))
    logs = [path for path in Path().glob("*.log") if path.stem != "0"]  # that is the trial's
    assert len(logs) == 2 + 1
    for path in logs:
        calls = [json.loads(line) for line in path.read_text().splitlines()]
        actions = [action for action, _ in calls if action is not None]
        seen = [each for _, some in calls for each in some]
        assert len(actions) > 10 and seen == plain_script(config, int(path.stem), actions)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_the_callers_generators_go_on_as_if_nothing_had_run(bits):
    def draws(between):
        np.random.set_bit_generator(bits())
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        np.random.randn()  # which leaves a second one in store
        between()
        return random.random(), np.random.randn(), np.random.rand(), torch.rand(()).item()

    config = {"habits": EVERY, "length": 3, "trail": [0]}
    trained = draws(lambda: support.train("ppo", env=lambda: habits.Mixed(copy.deepcopy(config))))
    untrained = draws(lambda: None)
    np.random.set_bit_generator(np.random.MT19937())
    assert trained == untrained


def test_no_two_copies_get_the_same_seed():
    config = {"habits": [], "length": 1, "trail": [0]}
    with opened(MIXED, 64, kwargs={"config": config}) as envs:
        assert len(set(map(seed_in, envs.obs))) == 64
