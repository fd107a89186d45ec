"""The environment that is trained on and scored is the one that its author wrote."""

import os
import re
import signal
import textwrap
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import support
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from stopping import checkpoints, result
from toy_envs import UNIT, Cued, Toy, actions_for
from toy_runs import command, learn, opened, task_of

import drlcli
from drlcli import UserError
from drlcli.base import user_code
from drlcli.runs.folder import read_config
from drlcli.training.interrupts import Interrupted

both_kinds = pytest.mark.parametrize("algo", ["ppo", "dqn"])
HEAD = """
import os, random
from pathlib import Path
import gymnasium, numpy as np
from gymnasium.spaces import Box, Discrete

class Base(gymnasium.Env):
    observation_space, action_space = Box(-9, 9, (1,)), Discrete(2)
    length = 4

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        self.begin(seed)
        return np.zeros(1), {}

    def step(self, action):
        self.age += 1
        return np.zeros(1), self.pay(), self.age >= self.length, False, {}

    def begin(self, seed):
        pass

    def pay(self):
        return 1.0
"""


def written(source, name="task.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(HEAD + textwrap.dedent(source))
    return f"env={name}:Env"


def returns(run):
    """The score, and every return that training logged."""
    return {run.eval_return, *(value for _, value in support.curves(run.dir)["train/return"])}


@both_kinds
def test_numpys_global_generator_is_the_usual_one(algo):
    env = written("""
        np.random.seed(7)
        AT_IMPORT = np.random.randint(100)

        class Env(Base):
            def __init__(self):
                kind, words, at, has_spare, spare = np.random.get_state()
                np.random.seed(8)
                self.prize = AT_IMPORT + np.random.randint(100)
                np.random.set_state((kind, words, at, has_spare, spare))

            def pay(self):
                return self.prize
    """)
    expected = sum(np.random.RandomState(seed).randint(100) for seed in (7, 8))
    assert returns(support.train(algo, env, f"env.workers={int(algo == 'ppo')}")) == {4 * expected}


def test_what_is_drawn_at_import_is_the_same_in_every_command(capsys):
    env = written("""
        PRIZE = np.random.randint(10_000)
        class Env(Base):
            def pay(self):
                return PRIZE / 4
    """)
    (score,) = returns(run := support.train("ppo", env, "env.workers=1"))
    assert f"Score: {score:,.5g} ± 0" in command(capsys, "eval", run.dir, "episodes=2")[1]


@both_kinds
def test_only_the_first_reset_is_seeded_and_one_copy_plays_an_evaluation(algo, capsys):
    env = written("""
        class Env(Base):
            length = 1
            def begin(self, seed):
                self.page = 0 if seed is not None else (self.page + 1) % 20
            def pay(self):
                return self.page
    """)
    run = support.train(algo, env, "env.num_envs=8", "eval.final_episodes=20")
    assert run.eval_return == 9.5 and min(returns(run)) > 3
    assert "Score: 9.5 " in command(capsys, "eval", run.dir, "episodes=20")[1]


def test_attributes_that_a_factory_sets_last_the_whole_run():
    support.needs("LunarLander")

    def env():
        lander = gymnasium.make("LunarLander-v3", max_episode_steps=30)
        lander.unwrapped.gravity = -2.0
        return gymnasium.wrappers.TransformReward(
            lander, lambda _: lander.unwrapped.world.gravity.y
        )

    assert returns(support.train("ppo", "total_steps=4608", "env.num_envs=1", env=env)) == {-60}


@both_kinds
def test_each_copy_has_arguments_of_its_own(algo):
    env = written("""
        class Env(Base):
            def __init__(self, options, purse):
                self.length, self.purse = options.pop("length", 2), purse
            def begin(self, seed):
                self.purse[0] = 0
            def pay(self):
                self.purse[0] += 1
                return self.purse[0]
    """)
    run = support.train(algo, env, "env.kwargs.options.length=3", "env.kwargs.purse=[9]")
    assert returns(run) == {1 + 2 + 3}
    assert read_config(run.dir)["env"]["kwargs"] == {"options": {"length": 3}, "purse": [9]}


SHARED_CLOCK = """
    CLOCK = [0]
    class Env(Base):
        def begin(self, seed):
            CLOCK[0] = 0
        def pay(self):
            CLOCK[0] += 1
            return CLOCK[0]
"""


@both_kinds
def test_copies_that_share_a_simulator_get_a_process_each(algo):
    run = support.train(algo, written(SHARED_CLOCK), "eval.episodes=1", "eval.every_steps=70")
    assert returns(run) == {1 + 2 + 3 + 4}


@pytest.mark.parametrize(
    ("shown", "cause"), [("CLOCK[0]", "disturb each"), ("self.age", "global CLOCK")]
)
def test_sharing_is_noticed_through_chance_that_no_seed_reaches(shown, cause):
    chance = f"""
        def step(self, action):
            _, *rest = super().step(action)
            return [{shown}], np.random.default_rng().random(), *rest[1:]
    """
    written(SHARED_CLOCK + chance)
    with user_code.afresh():
        findings = task_of("task.py:Env").findings
    assert findings.copies == "apart" and cause in findings.cause


def test_copies_that_share_something_outside_any_process_are_refused():
    env = written("""
        class Env(Base):
            def begin(self, seed):
                Path("clock").write_text("0")
            def pay(self):
                Path("clock").write_text(str(now := int(Path("clock").read_text()) + 1))
                return now
    """)
    with pytest.raises(UserError, match=r"disturb each other\. Set env\.num_envs=1"):
        support.train("ppo", env)


def test_a_modules_generator_gives_one_result_for_one_seed():
    env = written("""
        DICE = np.random.default_rng(5)
        class Env(Base):
            def pay(self):
                return DICE.random() if self.age == 3 and DICE.random() < 0.5 else 0
    """)
    quiet = support.train("ppo", env, "eval.final_episodes=0")
    busy = support.train("ppo", env, "env.workers=1", "eval.episodes=2", "eval.every_steps=64")
    assert support.same_weights(quiet.dir, busy.dir)


def test_relative_paths_start_from_where_the_run_was_started(capsys, monkeypatch, tmp_path):
    source = """
        class Env(Base):
            def pay(self):
                return float(Path("price.txt").read_text())
    """
    for folder, price in (("here", "2"), ("there", "50")):
        written(source, f"{folder}/task.py")
        Path(folder, "price.txt").write_text(price)
    monkeypatch.chdir("here")
    run = support.train("ppo", "env=task.py:Env")
    monkeypatch.chdir(tmp_path / "there")
    assert "Score: 8 ± 0" in command(capsys, "eval", run.dir, "episodes=2")[1]


@both_kinds
@pytest.mark.parametrize("where", ["os.chdir('sim')\nclass Env(Base):", "class Env(Base):"])
def test_an_environment_may_change_its_working_folder(algo, where, tmp_path):
    moving = "pass" if "chdir" in where else "os.chdir('sim')"
    Path("sim").mkdir()
    Path("sim/price.txt").write_text("3")
    paying = "def pay(self): return float(Path('price.txt').read_text())"
    env = written(f"{where}\n    def __init__(self): {moving}\n    {paying}")
    assert returns(support.train(algo, env, "hydra.run.dir=run")) == {12}
    assert Path.cwd() == tmp_path and result("run")["status"] == "finished"
    assert [path.name for path in Path("sim").iterdir()] == ["price.txt"]


@both_kinds
def test_each_copy_is_built_once_and_none_is_closed_before_the_end(algo):
    events = []

    class Windowed(Toy):
        def __init__(self):
            super().__init__()
            events.append("built")

        def reward(self, action):
            assert "closed" not in events
            return 1.0

        def close(self):
            events.append("closed")

    support.train(algo, "eval.episodes=2", "eval.every_steps=32", env=Windowed)
    copies = 2 + 1 + 2  # to train, to evaluate and to try out
    assert events == ["built"] * copies + ["closed"] * copies


EXISTS_ONCE = """
    class Env(Base):
        def __init__(self):
            Path("taken").touch(exist_ok=False)
            self.age = self.length
        def reset(self, **arguments):
            with Path("resets").open("a") as log:
                print(self.age, file=log)
            return super().reset(**arguments)
        def close(self):
            Path("taken").unlink()
"""


@both_kinds
def test_what_exists_once_trains_and_is_evaluated_between_episodes(algo, capsys):
    env = written(EXISTS_ONCE + "        length = 7\n")
    run = support.train(algo, env, "env.num_envs=1", "eval.episodes=2", "eval.every_steps=64")
    assert returns(run) == {7} and run.result["eval_in_training_env"]
    assert "Only one copy" in capsys.readouterr().err and not Path("taken").exists()
    assert Path("resets").read_text().split()[-30:] == ["7"] * 30
    assert "Score: 7 " in command(capsys, "eval", run.dir, "env.copies=one")[1]


def test_several_copies_of_what_exists_once_are_refused():
    with pytest.raises(UserError, match=r"FileExistsError.*Set env\.num_envs=1"):
        support.train("ppo", written(EXISTS_ONCE))
    assert not Path("taken").exists() and not Path("outputs").exists()


@pytest.mark.parametrize("name", ["NormalizeObservation", "NormalizeReward"])
def test_a_normalising_wrapper_is_refused_wherever_it_is(name):
    def env():
        return gymnasium.wrappers.TimeLimit(getattr(gymnasium.wrappers, name)(Toy()), 9)

    for arguments, objects in (([f"env.wrappers={name}"], {}), ([], {"env": env})):
        with pytest.raises(UserError, match=f"The wrapper {name}.*Take it out"):
            support.train("ppo", *arguments, **objects)


class MaskedByMethod(Toy):
    def action_masks(self):
        assert self.age < self.length, "asked after the end"
        return np.arange(2) == self.age % 2

    def reward(self, action):
        assert action == self.age % 2, "took a forbidden action"
        return 1.0


class MaskedInObservation(Toy):
    reward = MaskedByMethod.reward

    def __init__(self):
        super().__init__(Dict(place=UNIT, action_mask=MultiBinary(2)))

    def observe(self):
        return {"place": [0], "action_mask": np.int8(np.arange(2) == self.age % 2)}


@both_kinds
def test_masks_come_from_a_method_or_the_observation_too(algo):
    wrapped = support.train(algo, env=lambda: gymnasium.wrappers.TimeLimit(MaskedByMethod(), 9))
    with pytest.raises(UserError, match="Pass mask="):
        wrapped.policy.act([0])
    policy = support.train(algo, env=MaskedInObservation).policy
    assert [policy.act({"place": [0], "action_mask": each}) for each in np.eye(2)] == [0, 1]
    with pytest.raises(AssertionError, match="forbidden"):
        support.train(algo, "env.masks=none", env=MaskedByMethod)


def table(coin):
    return np.stack([np.full((5, 5), 300.0 + coin), np.random.normal(1e6, 1e3, (5, 5))])


UNITS = {
    "table": (table, (2, 5, 5)),
    "tiny": (lambda coin: np.array([3e-9 * coin]), (1,)),
    "far": (lambda coin: np.array([2.5e9 + coin]), (1,)),
    "tiny beside one": (lambda coin: np.array([1 + 1e-10 * coin]), (1,)),
}


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
@pytest.mark.parametrize("kind", UNITS)
def test_the_units_of_an_observation_do_not_matter(algo, kind):
    show, shape = UNITS[kind]
    space, acted = Box(-np.inf, np.inf, shape, np.float64), actions_for(algo)

    def score(coin, action):
        return coin == (np.sum(action) > 0)

    policy = learn(algo, 768, env=lambda: Cued(space, acted, show, score)).policy
    assert all(score(coin, policy.act(show(coin))) for coin in (0, 1) * 5)


def test_the_trial_takes_no_action_that_a_policy_never_would():
    class Portfolio(Toy):
        def reward(self, action):
            return float(action[0] / np.abs(action).sum())

    assert task_of(lambda: Portfolio(acted=Box(-1, 1, (3,)))).spaces.actions.width == 3


def answering(change):
    class Changed(Toy):
        def step(self, action):
            return change(*super().step(action))

    return Changed


@pytest.mark.parametrize(
    "change",
    [
        lambda obs, reward, *rest: (obs.tolist(), [reward], *rest),
        lambda obs, reward, *rest: (obs.astype(object), np.float32([[reward]]), *rest),
        lambda obs, reward, end, cut, info: (obs[0], True, np.array([end]), np.False_, None),
        lambda obs, reward, end, cut, info: (obs, 1, int(end), 0.0, info),
    ],
)
def test_any_plain_form_of_an_answer_is_taken(change):
    assert returns(support.train("ppo", "total_steps=64", env=answering(change))) == {3}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda obs, pay, end, cut, info: (obs, end, pay, cut, info), "changed places"),
        (lambda obs, pay, end, cut, info: (obs, pay, end, info, cut), "truncated is not True"),
        (lambda obs, pay, end, cut, info: (obs, pay, end, cut, [4]), r"\[4\]\): info is not"),
        (lambda obs, pay, end, cut, info: (obs, pay, [end, end], cut, info), "terminated is not"),
        (lambda obs, pay, *rest: (obs, None, *rest), "None.*the reward is not one value"),
        (lambda obs, pay, *rest: (obs, [1, 2], *rest), r"\[1, 2\].*the reward is not one"),
        (lambda obs, *rest: (None, *rest), "does not fit its space.*It is None"),
        (lambda obs, *rest: (["monday"], *rest), r"It is \['monday'\]"),
        (lambda obs, *rest: (obs * np.nan, *rest), r"NaN or infinite.*It is array\(\[nan\]"),
    ],
)
def test_a_wrong_answer_is_shown_before_anything_starts(change, message):
    with pytest.raises(UserError, match=message):
        support.train("ppo", env=answering(change))
    assert not Path("outputs").exists()


@pytest.mark.parametrize("space", [Discrete(3), Box(0, 3, (1,), np.int32)])
def test_a_fraction_in_a_space_of_whole_numbers_is_refused(space):
    with pytest.raises(UserError, match=r"whole numbers.*It is 0\.25"):
        task_of(lambda: Cued(space, Discrete(2), lambda _: 0.25, max))


class TakesNoOptions(Toy):
    def __init__(self):
        super().__init__(length=5)
        self.spec = {"shifts": 2}

    def reset(self, seed=None):
        return super().reset(seed=seed)


class InsistsOnASeed(Toy):
    def reset(self, seed, options=None):
        return super().reset(seed=seed)


def test_a_reset_is_blamed_only_for_its_own_signature():
    assert returns(support.train("ppo", env=TakesNoOptions)) == {5}
    for env, settings in ((TakesNoOptions, {"max_episode_steps": 4}), (InsistsOnASeed, {})):
        with pytest.raises(UserError, match=r"Write it as reset\(self, \*, seed=None"):
            task_of(env, **settings)

    class Buggy(Toy):
        def reset(self, *, seed=None, options=None):
            Toy().reset(sed=seed)

    with pytest.raises(TypeError, match="sed"):
        task_of(Buggy)


@both_kinds
def test_sys_exit_in_an_environment_is_a_failure(algo):
    env = written("""
        class Env(Base):
            steps = 0
            def pay(self):
                self.steps += 1
                if self.steps == 100:
                    raise SystemExit
                return 1.0
    """)
    with pytest.raises(RuntimeError, match=r"called sys\.exit") as raised:
        support.train(algo, env, "hydra.run.dir=run")
    assert isinstance(raised.value.__cause__, SystemExit) and result("run")["status"] == "failed"


@both_kinds
def test_a_ctrl_c_that_also_ends_the_simulator_still_saves(algo, capsys):
    class Connected(Toy):
        steps = 0

        def reward(self, action):
            self.steps += 1
            if self.steps == 100 and not Path("run/policy.safetensors").exists():
                signal.raise_signal(signal.SIGINT)
                raise ConnectionError
            return 1.0

    with pytest.raises(Interrupted, match="Stopped and saved"):
        support.train(algo, "hydra.run.dir=run", env=Connected)
    assert checkpoints("run")
    run = drlcli.resume("run", env=Connected)
    assert returns(run) == {3} and run.result["fresh_episodes_at"] == [198]
    assert capsys.readouterr().err.count("cannot be restored exactly") == 1


def test_a_video_is_drawn_by_a_driver_that_draws(capsys, monkeypatch):
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "SDL" not in k})
    env = written("""
        class Env(Base):
            def render(self):
                assert os.environ["SDL_VIDEODRIVER"] == "offscreen"
                return np.zeros((8, 8, 3), np.uint8)
    """)
    out = command(capsys, "eval", support.train("ppo", env).dir, "video=out.gif", "episodes=1")[1]
    assert re.search("Filmed out.gif: 4 steps", out)


def test_the_seeded_spaces_of_a_picture_task_do_not_keep_it_from_compiling(capsys):
    support.train("ppo", "compile=true", env=lambda: Toy(Box(0, 255, (6, 6, 1), np.uint8)))
    assert "eagerly" not in capsys.readouterr().err


def test_a_slot_that_waits_is_not_stepped():
    with opened(Toy, 2) as envs:
        step = envs.step(np.zeros((2, 1), np.float32), np.array([0, 5]))
        assert step.moved.tolist() == [False, True] and envs.obs.tolist() == [[0], [1]]
