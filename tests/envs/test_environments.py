"""Naming an environment, and what the trainer makes of the steps that it gives."""

import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import support
from toy_envs import Noisy, Remember, Toy, actions_for, named
from toy_runs import command, learn, opened, task_of

from drlcli import UserError
from drlcli.runs.folder import read_config
from drlcli.runs.policy import read_policy

EXAMPLES = Path(__file__).parents[2] / "examples"
each_algorithm = pytest.mark.parametrize("algo", support.ONE_PROCESS)
PACKAGE = """
import gymnasium
from toy_envs import Toy

gymnasium.register("Mine-v0", Toy, kwargs={"length": 5})
gymnasium.register("Mine-v1", Toy, kwargs={"length": 6})

def Pendulum(length=7):
    return Toy(length=length)
"""


def logged(run, tag):
    return {value for _, value in support.curves(run.dir)[tag]}


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_tasks.py").write_text(PACKAGE)
    yield
    forget_package()


def forget_package():
    sys.modules.pop("my_tasks", None)
    for env_id in ("Mine-v0", "Mine-v1"):
        gymnasium.registry.pop(env_id, None)


@pytest.mark.parametrize(
    ("typed", "env_id"),
    [("cartPOLE", "CartPole-v1"), ("Acrobot-v1", "Acrobot-v1"), ("frozenlake", "FrozenLake-v1")],
)
def test_short_names_in_any_case(typed, env_id):
    run = support.train("ppo", f"env={typed}", "total_steps=32")
    assert read_config(run.dir)["env"]["id"] == env_id


@pytest.mark.parametrize(
    ("arguments", "episode_return"),
    [
        (["env=my_tasks:Mine-v0"], 5),
        (["env=my_tasks:mine"], 6),
        (["env=my_tasks:Pendulum"], 7),  # the module's own, not Gymnasium's of that name
        (["env=my_tasks.py:Pendulum", "+env.kwargs.length=2"], 2),
        (["env=my_tasks:Mine-v0", "env.kwargs.length=4"], 4),
        (["env=my_tasks:Mine-v0", "env.max_episode_steps=2"], 2),
        (["env=my_tasks:Mine-v0", f"env.wrappers=['{named('Bonus')}']"], 10),
        (["env=my_tasks:Mine-v0", "env.wrappers=[{_target_:ClipReward,max_reward:0.2}]"], 1),
    ],
)
def test_each_way_to_name_your_own(package, arguments, episode_return):
    run = support.train("ppo", "total_steps=32", *arguments)
    assert run.eval_return == pytest.approx(episode_return)


@pytest.mark.parametrize("env", ["my_tasks.py:Pendulum", "my_tasks:Pendulum"])
def test_a_run_is_scored_from_another_folder(package, env, tmp_path, monkeypatch, capsys):
    path = sys.path.copy()
    run = support.train("ppo", "total_steps=32", f"env={env}")
    sys.path[:] = path
    forget_package()
    monkeypatch.chdir(run.dir)
    status, out, _ = command(capsys, "eval", ".", "episodes=2")
    assert status == 0 and "Score: 7 ± 0" in out


def test_the_examples_learn_from_their_yaml(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    steps = "total_steps=8192", "algo.lr=[5e-3,0]", "algo.gamma=0.8", "env.num_envs=8"
    rollouts = "algo.rollout_steps=64", "algo.epochs=5", "algo.minibatches=2"
    run = support.train("ppo", "examples/thermostat.yaml", *steps, *rollouts)
    assert run.eval_return > -60  # a heater that is left half on scores about −190
    assert "info/comfortable" in support.curves(run.dir)


class OldReset(Toy):
    def reset(self):
        return self.observe()


def breaking(**methods):
    return type("Broken", (Toy,), methods)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPol", {}, "Did you mean CartPole"),
        ("no_such_package:Env-v0", {}, "No module named 'no_such_package'"),
        ("absent.py:Env", {}, "There is no file"),
        (named("Toi"), {}, "Did you mean Toy"),
        (named("UNIT"), {}, "Name its class"),
        (named("Toy"), {"kwargs": {"lenght": 1}}, "lenght.*env.kwargs"),
        ("CartPole-v1", {"kwargs": {"mass": 1}}, "mass.*env.kwargs"),
        ("CartPole-v1", {"wrappers": ["ClipRewards"]}, "Did you mean ClipReward"),
        ("CartPole-v1", {"wrappers": ["NormalizeObservation"]}, "net.normalize_obs"),
        (lambda: 3, {}, "Derive it from gymnasium.Env"),
        (gymnasium.Env, {}, "has no observation_space"),
        (OldReset, {}, r"reset\(self, \*, seed"),
        (breaking(step=lambda self, _: ([0], 1, False, {})), {}, "terminated, truncated"),
        (breaking(observe=lambda self: [0, 0]), {}, "does not fit its space"),
        (breaking(observe=lambda self: [np.nan]), {}, "An observation is NaN"),
        (breaking(reward=lambda self, _: np.inf), {}, "A reward is NaN or infinite"),
    ],
)
def test_a_mistake_is_explained(env, settings, message):
    with pytest.raises(UserError, match=message):
        task_of(env, **settings)


def test_a_factory_that_gives_one_object_is_refused():
    shared = Toy()
    with pytest.raises(UserError, match="same environment twice"):
        support.train("ppo", env=lambda: shared)


@pytest.mark.parametrize("algo", [*support.ONE_PROCESS, "a3c"])
def test_returns_are_raw_and_a_reset_is_not_a_step(algo):
    workers = ["algo.workers=1"] if algo == "a3c" else []
    acted = actions_for(algo)
    run = support.train(algo, *workers, env=lambda: Toy(acted=acted))
    assert logged(run, "train/return") == logged(run, "train/episode_length") == {3}
    assert run.eval_return == 3


@each_algorithm
def test_the_normaliser_sees_each_observation_that_was_acted_on_once(algo):
    ages = []

    class Watched(Toy):
        def reward(self, action):
            ages.append(self.age)
            return 1.0

    arguments = "net.normalize_obs=true", "eval.final_episodes=0", "total_steps=64"
    run = support.train(algo, *arguments, env=lambda: Watched(acted=actions_for(algo)))
    ages = ages[-run.result["steps"] :]
    statistics = read_policy(run.dir)["statistics"]["observations"]
    assert statistics["count"] == run.result["steps"] == len(ages)
    assert statistics["mean"] == pytest.approx(np.mean(ages))


class Overwriting(Noisy):
    def observe(self):
        array = vars(self).setdefault("array", np.zeros(3, np.float32))
        array[:] = super().observe()
        return array


@each_algorithm
def test_an_observation_that_is_overwritten_was_copied(algo):
    arguments = "total_steps=64", f"env.kwargs.continuous={algo in ('sac', 'td3')}"
    runs = [support.train(algo, *arguments, env=env).dir for env in (Noisy, Overwriting)]
    assert support.same_weights(*runs)


@pytest.mark.parametrize("env", [Noisy, "CartPole-v1"])
def test_no_copy_of_any_seed_shares_a_stream(env):
    starts = []
    for seed in (0, 1, 0):
        with opened(env, count=4, seed=seed) as envs:
            starts.append(envs.obs.copy())
    assert np.array_equal(starts[0], starts[2])
    assert np.unique(starts[:2]).size == np.size(starts[:2])


@pytest.mark.parametrize("algo", ["dqn", "sac", "td3"])
def test_warm_up_actions_come_from_the_runs_seed(algo):
    def warm_up(seed):
        taken = []
        env = breaking(reward=lambda self, action: taken.append(float(np.sum(action))) or 0)
        arguments = f"seed={seed}", "total_steps=32", "eval.final_episodes=0"
        support.train(algo, *arguments, env=lambda: env(acted=actions_for(algo)))
        return taken

    assert warm_up(0) == warm_up(0) != warm_up(1)


def test_a_stack_starts_full_and_never_spans_two_episodes():
    with opened(Toy, frame_stack=3) as envs:
        rows = [envs.obs[0].tolist()]
        for _ in range(4):
            step = envs.step(np.zeros((1, 1), np.float32), np.ones(1, np.int64))
            rows.append((step.next_obs[0].tolist(), envs.obs[0].tolist()))
    assert rows[0] == [0, 0, 0]
    assert rows[2:] == [([0, 1, 2],) * 2, ([1, 2, 3], [0, 0, 0]), ([0, 0, 1],) * 2]


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_stack_lets_the_policy_remember(algo):
    run = learn(algo, 768, "env.frame_stack=2", "eval.final_episodes=20", env=Remember)
    assert run.eval_return == 1
    policy = run.policy
    for coin in (0, 1):
        policy.reset()
        policy.act([2 * coin - 1])
        assert policy.act([0]) == coin == policy.act([[2 * coin - 1], [0]])
    with pytest.raises(UserError, match="reads a stack of 2"):
        policy.act([[1], [0], [0]])


def test_info_is_logged_at_the_end_of_episodes_and_over_all_steps(capsys):
    env = breaking(info=lambda self: {"age": self.age, "name": "toy"})
    arguments = "total_steps=96", "log.every_steps=96"
    run = support.train("ppo", *arguments, "log.info=[age,absent]", env=env)
    assert logged(run, "info/age") == {3} and logged(run, "info/age_per_step") == {2}
    assert "never held 'absent'" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"info\['name'\] is 'toy', not a number"):
        support.train("ppo", "log.info=[name]", env=env)


@each_algorithm
def test_init_starts_from_another_runs_weights_and_normaliser(algo):
    shared = "total_steps=64", "net.normalize_obs=true"
    shared += ("env=Pendulum" if algo in ("sac", "td3") else "env=CartPole",)
    first = support.train(algo, *shared)
    second = support.train(algo, *shared, f"init={first.dir}", "seed=1", "algo.lr=1e-9")
    before, after = read_policy(first.dir), read_policy(second.dir)
    for name in (name for name in before["model"] if name.endswith(("weight", "bias"))):
        np.testing.assert_allclose(after["model"][name], before["model"][name], atol=1e-6)
    steps = first.result["steps"] + second.result["steps"]
    assert after["statistics"]["observations"]["count"] == steps


def test_init_from_another_shape_is_refused():
    first = support.train("ppo", "total_steps=32")
    with pytest.raises(UserError, match="does not have the spaces"):
        support.train("ppo", f"init={first.dir}", "env=Acrobot")


@pytest.mark.parametrize("setting", ["net.normalize_obs=false", "net.activation=relu"])
def test_init_into_a_network_that_reads_the_weights_otherwise_is_refused(setting):
    first = support.train("ppo", "total_steps=32", setting)
    with pytest.raises(UserError, match=f"trained with {setting}. Keep that"):
        support.train("ppo", f"init={first.dir}", "net.activation=tanh", "net.normalize_obs=true")


def test_init_with_raw_rewards_drops_the_old_reward_scale():
    first = support.train("ppo", "total_steps=32")
    second = support.train("ppo", "total_steps=32", f"init={first.dir}", "algo.rewards=raw")
    assert first.policy.model.value_scale > 2 and second.policy.model.value_scale == 1


def test_a_gymnasium_wrapper_takes_its_shape_from_the_settings():
    wrapper = "env.wrappers=[{_target_:ReshapeObservation,shape:[2,2]}]"
    assert support.train("ppo", "total_steps=32", wrapper).policy.observation_space.shape == (2, 2)
