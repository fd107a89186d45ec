"""Algorithms and models from outside the package."""

import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from learners import learner_for, next_batch
from support import same_weights, small, train, weights

import drlcli
from drlcli import UserError
from drlcli.base import user_code
from drlcli.cli import tune
from drlcli.cli.main import main
from drlcli.config import command_line, overrides
from drlcli.config.composing import Composer
from drlcli.nets.optimizer import descend
from drlcli.pictures.answers import answers_of

EXAMPLES = Path(__file__).parents[2] / "examples"
SOFT_VALUE = ["--config-dir", "examples", "env=Pendulum", "compile=true", "algo.width=16"]
SOFT_VALUE += ["algo.learning_starts=64", "algo.batch_size=16", "env.max_episode_steps=50"]
HEAD = """
import torch
from torch import nn
from drlcli.algos.dqn import DQN, QModel
from drlcli.algos.policy_gradient import StochasticModel
from drlcli.algos.ppo import PPO
from drlcli.nets.optimizer import descend
"""


@pytest.fixture
def examples():
    shutil.copytree(EXAMPLES, "examples")


def own(source):
    Path("mine.py").write_text(HEAD + textwrap.dedent(source))
    return "algo._target_=mine.py:Mine"


def session_of(path):
    return pytest.importorskip("onnxruntime").InferenceSession(path)


def test_the_example_compiles_resumes_loads_scores_and_exports(examples, capsys):
    half = train("soft_value", *SOFT_VALUE, "total_steps=128").dir
    drlcli.resume(half, "total_steps=256")
    run = train("soft_value", *SOFT_VALUE)
    assert same_weights(half, run.dir)
    assert "eagerly" not in capsys.readouterr().err

    with pytest.raises(UserError, match=r"soft_value\.py:SoftValue.*algo=MyAlgo"):
        drlcli.load(run)
    with pytest.raises(UserError, match="do not fit"):
        drlcli.load(run, algo=user_code.load("drlcli.algos.sac.SAC"))
    policy = drlcli.load(run, algo=user_code.load("examples/soft_value.py:SoftValue"))
    obs = np.float32([0.6, 0.8, -1])
    assert policy.value(obs) == run.policy.value(obs) != 0
    assert main(["eval", str(run.dir), "episodes=1"]) == 0
    assert main(["export", str(run.dir), "policy.onnx", "actions=greedy"]) == 0
    exported = session_of("policy.onnx").run(None, {"obs": obs[None]})[0][0]
    np.testing.assert_allclose(exported, policy.act(obs, deterministic=True), atol=1e-5)


def test_a_strangers_algorithm_is_not_run_to_export_it(examples, monkeypatch, tmp_path, capsys):
    run = train("soft_value", *SOFT_VALUE, "total_steps=2", "compile=false")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert main(["export", str(run.dir), "policy.onnx"]) == 2
    assert "trust=true" in capsys.readouterr().err


def test_the_example_sweeps(examples):
    words = small("soft_value", *SOFT_VALUE, "total_steps=128", "hydra.sweep.dir=sweep")
    assert (
        main(["train", "-m", *words, "algo.temperature=0.1,0.5", "hydra.launcher.workers=1"]) == 0
    )
    first, second = sorted(path.parent for path in Path("sweep").glob("*/result.json"))
    assert not same_weights(first, second)


def test_the_example_learns(examples):
    words = "--config-dir", "examples", "algo=soft_value", "env=Pendulum", "eval.episodes=0"
    assert drlcli.train(*words, "total_steps=9000", "eval.actions=greedy").eval_return > -300


CHANGED_HEADS = {
    "in its model": """
        class Normed(StochasticModel):
            def __init__(self, spec):
                super().__init__(spec)
                self.actor.head = nn.Sequential(self.actor.head, nn.LayerNorm(2, 1e-5, False))

        class Mine(PPO):
            Model = Normed
    """,
    "afterwards": """
        class Mine(PPO):
            def __init__(self, settings, setup):
                super().__init__(settings, setup)
                layers = self.model.actor.head.layers
                layers.append(nn.LayerNorm(2, 1e-5, False))
    """,
    "by a hook": """
        class Mine(PPO):
            def __init__(self, settings, setup):
                super().__init__(settings, setup)
                normed = lambda module, inputs, x: nn.functional.layer_norm(x, [2])
                self.model.actor.head.register_forward_hook(normed)
    """,
}


@pytest.mark.parametrize("how", CHANGED_HEADS)
def test_a_changed_head_is_what_acts_learns_and_is_saved(how):
    words = own(CHANGED_HEADS[how]), "compile=true", "net.normalize_obs=false"
    learner = learner_for("ppo", *words)
    learner.advance(0.0)
    steps, model = next_batch(learner), learner.agent.model
    acted = steps.extras["policy"].reshape(-1, 2)
    np.testing.assert_allclose(acted.sum(1), 0, atol=1e-4)  # as only a layer norm makes them
    rows = model.preprocess(torch.tensor(steps.obs).flatten(0, 1))
    np.testing.assert_allclose(model.actor(rows).detach(), acted, atol=1e-3)

    run = train("ppo", *words, "total_steps=64")
    with pytest.raises(UserError, match="algo=MyAlgo"):
        drlcli.load(run)
    saved = drlcli.load(run, algo=user_code.load("mine.py:Mine")).model.actor(rows).detach()
    np.testing.assert_allclose(saved.sum(1), 0, atol=1e-4)


def test_a_changed_loss_needs_no_class_to_load(examples):
    run = train("smooth_ppo", "--config-dir", "examples", "algo.rollout_steps=16", "total_steps=32")
    assert drlcli.load(run).act(np.zeros(4)) in (0, 1)


UNLISTED_STATE = """
    class Mine(DQN):
        def __init__(self, settings, setup):
            super().__init__(settings, setup)
            self.adam = torch.optim.Adam(self.model.parameters(), 1e-2)
            self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.adam, 0.9)
            self.rounds = 0

        def step(self, batch):
            self.rounds += 1
            loss = self.loss(batch)[0] * (self.rounds % 3)
            self.adam.zero_grad()
            loss.backward()
            self.adam.step()
            self.schedule.step()
            return {"value_loss": loss}
"""


@pytest.mark.parametrize("compiled", [False, True])
def test_torchs_optimisers_and_python_counters_are_saved_unasked(compiled):
    words = own(UNLISTED_STATE), f"compile={compiled}", "algo.explore_start=0.05"
    half = train("dqn", *words, "total_steps=100").dir
    before = weights(half)
    drlcli.resume(half, "total_steps=200")
    assert same_weights(half, train("dqn", *words, "total_steps=200").dir)
    assert any(
        not np.array_equal(before[name], now)
        for name, now in weights(half).items()
        if "bias" in name
    )


COOLING = """
    class Cooling(StochasticModel):
        def __init__(self, spec):
            super().__init__(spec)
            self.sharpness, self.lean = 1.0, torch.zeros(2)

        def policy_outputs(self, features):
            return self.sharpness * super().policy_outputs(features) + self.lean

    class Mine(PPO):
        Model = Cooling

        def learn(self, rollout, steps):
            super().learn(rollout, steps)
            self.model.sharpness *= 2
            self.model.lean[0] += 0.25
"""


def test_a_models_plain_attributes_are_resumed_and_loaded():
    words = own(COOLING), "algo.lr=1e-3"
    half = train("ppo", *words, "total_steps=64").dir
    model = drlcli.resume(half, "total_steps=128").policy.model
    assert (model.sharpness, model.lean.tolist()) == (16, [1, 0])
    assert same_weights(half, train("ppo", *words, "total_steps=128").dir)


def test_one_loss_descends_with_three_optimisers():
    setup = learner_for("ppo", "algo.optimizer=sgd", "algo.max_grad_norm=null").agent.setup
    x = [torch.tensor(value, requires_grad=True) for value in (1.0, 2.0, 2.0)]
    steps = [(setup.optimizer([each]), torch.tensor(0.1 * i)) for i, each in enumerate(x, 1)]
    norm = descend(sum(v**2 / 2 for v in x), *steps)
    assert [norm.item(), *(each.item() for each in x)] == pytest.approx([3, 0.9, 1.6, 1.4])
    with pytest.raises(UserError, match="two optimisers"):
        setup.optimizer(x[:1])


COUNTING = """
    class Counting(StochasticModel):
        carry_size = 1

        def act(self, obs, carry, noise):
            action, _, extras = super().act(obs, carry, noise)
            return carry % 2, carry + 1, extras | {"twice": 2 * carry[:, 0]}

    class Mine(PPO):
        Model = Counting
"""


@pytest.mark.parametrize("backend", ["auto", "gymnasium"])
def test_the_carry_lasts_for_an_episode_across_rollouts(backend):
    words = "compile=true", "env.max_episode_steps=11", f"env.backend={backend}"
    learner = learner_for("ppo", own(COUNTING), *words)
    for steps in (next_batch(learner) for _ in range(3)):
        assert steps.ended.any()
        np.testing.assert_equal(steps.extras["twice"], 2 * steps.age)
        np.testing.assert_equal(steps.extras["next_carry"][..., 0], steps.age + 1)


def test_a_loaded_and_an_exported_policy_carry_it_too():
    policy = train("ppo", own(COUNTING), "total_steps=32").policy
    obs = np.zeros(4, np.float32)
    assert [policy.act(obs) for _ in range(3)] == [0, 1, 0]
    policy.reset()
    assert policy.act(obs) == 0
    policy.export("policy.onnx")
    given = {"obs": obs[None], "carry": np.float32([[3]])}
    assert session_of("policy.onnx").run(["action", "next_carry"], given) == [1, 4]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("noise.uniform", "must return the action, the carry"),
        ("noise.uniform[:, 0], carry, {}", r"action in shape \[32\], not \[32, 1\]"),
        ("noise.uniform, noise.uniform, {}", "carry_size"),
        ("noise.uniform, carry, {'n': 3}", "extra 'n'"),
        ("torch.rand_like(noise.uniform).round(), carry, {}", "no greedy action"),
        ("STRAY(noise.uniform), carry, {}", "weight of shape .* no part of the model"),
    ],
)
def test_a_wrong_answer_of_act_is_explained(returned, message):
    source = f"""
        STRAY = nn.Linear(1, 1)

        class Wrong(QModel):
            def act(self, obs, carry, noise):
                return {returned}

        class Mine(DQN):
            Model = Wrong
    """
    with pytest.raises(UserError, match=message):
        train("dqn", own(source))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pass", "must return a dict"),
        ("return {'error': delta}", "single numbers"),
        ("descend(loss, self.optimizer)", r"\(optimizer, step_size\)"),
        ("self.optimizer.zero_grad()", "stepped by descend"),
        ("descend(self.target.q_values(obs).sum(), (self.optimizer, 0.1))", "none of whose"),
        ("self.model.q_values(batch.obs)", "preprocess"),
    ],
)
def test_a_mistake_in_a_step_is_explained(line, message):
    source = f"""
        class Mine(DQN):
            def step(self, batch):
                obs, (loss, delta) = self.model.preprocess(batch.obs), self.loss(batch)
                {line}
    """
    with pytest.raises(UserError, match=message):
        train("dqn", own(source))


DRAWS = """
    import random
    import numpy as np

    class Mine(DQN):
        def learn(self, batch, steps):
            batch.reward[:] += np.random.randn(len(batch.reward)) + random.random()
            super().learn(batch, steps)
"""


def test_the_global_generators_are_seeded_resumed_and_given_back():
    words = own(DRAWS), "algo.explore_start=0.05", "algo.lr=1e-3"
    np.random.seed(3)
    half = train("dqn", *words, "total_steps=60").dir
    assert np.random.random() == np.random.RandomState(3).random()
    drlcli.resume(half, "total_steps=100")
    assert same_weights(half, train("dqn", *words, "total_steps=100").dir)


def test_a_stochastic_model_without_probabilities_gives_none():
    source = """
        class Sampling(QModel):
            stochastic = True

        class Mine(DQN):
            Model = Sampling
    """
    policy = train("dqn", own(source), "total_steps=2").policy
    with pytest.raises(UserError, match=r"method probabilities"):
        policy.probabilities(np.zeros(4))
    drawn = answers_of(policy.model, np.zeros((1, 4), np.float32))  # at ε = 1
    assert drawn.probabilities[0] == pytest.approx([0.5, 0.5], abs=0.1)


def settings_of(*words):
    command = command_line.parse(["--config-dir", "examples", *words])
    return Composer(command).job(overrides.single(command.words)).settings.as_written()


@pytest.mark.parametrize("words", [["env=CartPole"], ["env=Pendulum"], ["preset=plain"]])
def test_it_inherits_the_presets_of_the_algorithm_that_it_builds_on(examples, words):
    base, derived = (settings_of(f"algo={algo}", *words) for algo in ("ppo", "smooth_ppo"))
    differing = {key for key, value in derived["algo"].items() if base["algo"].get(key) != value}
    assert differing == {"name", "_target_", "reach"}
    assert base["preset"] and base | {"algo": None} == derived | {"algo": None}


def test_its_own_file_and_its_own_preset_win(examples):
    Path("examples/algo/slower.yaml").write_text("defaults: [smooth_ppo, _self_]\nlr: 1e-5\n")
    algo = settings_of("algo=slower")["algo"]
    assert (algo["alpha"], algo["beta"], algo["epochs"]) == (1e-5, 1e-5, 5)
    Path("examples/preset").mkdir()
    Path("examples/preset/smooth_ppo_CartPole.yaml").write_text("# @package _global_\nseed: 7\n")
    assert settings_of("algo=slower")["preset"] == "smooth_ppo_CartPole"
    assert settings_of("algo=slower", "preset=none")["preset"] is None


def test_a_missing_package_line_is_named(examples):
    path = Path("examples/algo/soft_value.yaml")
    path.write_text(path.read_text().partition("\n")[2])
    with pytest.raises(UserError, match="@package _global_"):
        settings_of("algo=soft_value")


def test_it_inherits_the_search_space(examples, monkeypatch):
    def search(start, space, **options):
        raise UserError(f"Searching {list(space)}")

    monkeypatch.setattr("drlcli.sweeps.tuning.Search", search)
    with pytest.raises(UserError, match=r"algo\.gae_lambda"):
        tune.run(["--config-dir", "examples", "algo=smooth_ppo"])
