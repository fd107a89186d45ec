import functools
import gc
import textwrap
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from learners import learner_for, numbers, recipe_of
from support import CONTINUOUS, ONE_PROCESS, same_weights, train, weights
from torch import Tensor
from toy_envs import named

from drlcli.base.errors import UserError
from drlcli.nets import compiling, lowering
from drlcli.nets.recording import Recording

needs_compiler = pytest.mark.skipif(not compiling.has_compiler(), reason="no C++ compiler")


@pytest.fixture
def recordings(monkeypatch):
    """Runs "compiled" updates from their recorded graphs, which takes no time to build."""
    seen = []

    def interpreted(function, runtime, name=None):
        if not runtime.compile:
            return function
        seen.append(recording := Recording(function))
        module = torch.fx.GraphModule(torch.nn.Module(), recording.graph)
        return functools.partial(module, *recording.inputs)

    monkeypatch.setattr("drlcli.nets.update.accelerated", interpreted)
    monkeypatch.setattr("drlcli.nets.inference.accelerated", interpreted)
    monkeypatch.setattr("drlcli.training.runtime.has_compiler", lambda: True)
    return seen


@pytest.mark.parametrize("algo", ONE_PROCESS)
def test_a_recording_does_what_the_update_does(algo, recordings):
    env = "env=Pendulum" if algo in CONTINUOUS else "env=CartPole"
    eager, recorded = (weights(train(algo, env, f"compile={on}").dir) for on in (False, True))
    assert recordings
    assert all(each.obstacle is None for each in recordings)
    for name in eager:
        np.testing.assert_allclose(recorded[name], eager[name], atol=1e-5)


def test_a_recorded_acting_network_follows_the_weights(recordings):
    words = f"net.module={named('Net')}", "algo.lr=0.01"
    eager, recorded = (weights(train("a2c", *words, f"compile={on}").dir) for on in (False, True))
    assert len(recordings) == 2
    for name in eager:
        np.testing.assert_allclose(recorded[name], eager[name], atol=1e-5)


def key(recordings, *words):
    learner_for("ppo", "compile=true", *words).advance(0.0)
    return recordings.pop().fingerprint()


def test_hyperparameters_and_seeds_share_a_build(recordings):
    dials = "algo.gamma=0.5", "algo.alpha=0.1", "algo.beta=[0.2,0]", "algo.clip_eps=0.7", "seed=5"
    dials += ("algo.max_grad_norm=3",)
    assert key(recordings) == key(recordings, *dials)
    assert key(recordings) != key(recordings, "algo.objective=kl")


OWN_LOSS = """
    from drlcli.algos.ppo import PPO

    class Mine(PPO):
        def policy_loss(self, log_ratio, advantage, old, new):
            return {factor} * super().policy_loss(log_ratio, advantage, old, new)
"""


def own_loss(factor):
    Path("mine.py").write_text(textwrap.dedent(OWN_LOSS.format(factor=factor)))
    return "algo._target_=mine.py:Mine"


@needs_compiler
def test_a_compiled_run_agrees_with_eager_repeats_and_follows_an_edit(
    capsys, monkeypatch, tmp_path
):
    monkeypatch.setattr(compiling, "cache_dir", lambda kind: tmp_path)
    shape = "net.hidden=[16,16]", "env=Pendulum", "algo.entropy_coef=0"
    eager = train("ppo", *shape, own_loss(1)).dir
    compiled = train("ppo", *shape, own_loss(1), "compile=true").dir
    assert capsys.readouterr().err.count("Compiling the update") == 1
    for name, array in weights(eager).items():
        np.testing.assert_allclose(weights(compiled)[name], array, atol=1e-4)

    assert same_weights(compiled, train("ppo", *shape, own_loss(1), "compile=true").dir)
    assert "Compiling the update" not in capsys.readouterr().err

    edited = learner_for("ppo", *shape, own_loss(0), "compile=true")
    before = numbers(edited.agent.model.theta)
    edited.advance(0.0)
    assert np.array_equal(numbers(edited.agent.model.theta), before)


@needs_compiler
def test_a_compiled_update_reads_the_weights_that_it_has_just_stepped():
    """SAC's policy loss uses the critics as they are after their step, in the same graph."""
    words = "env=Pendulum", "total_steps=64", "algo.optimizer=sgd", "algo.lr=0.05"
    eager, compiled = (weights(train("sac", *words, f"compile={on}").dir) for on in (False, True))
    for name in eager:
        np.testing.assert_allclose(compiled[name], eager[name], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("rows", [1, 4, 8, 20, 32])
@pytest.mark.parametrize(("inner", "columns"), [(3, 16), (16, 1), (16, 3), (16, 24), (0, 4)])
def test_a_product_written_out_is_the_product(rows, inner, columns):
    torch.manual_seed(0)
    a, b = torch.randn(rows, inner), torch.randn(inner, columns)
    for left in (a, a.t().contiguous().t()):
        torch.testing.assert_close(lowering._product(left, b), a @ b, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    "value_of",
    [Tensor.item, Tensor.tolist, Tensor.numpy, np.asarray, lambda x: 3 * len(x[None][x[None] > 3])],
)
def test_an_update_that_reads_a_value_runs_eagerly_and_says_so(value_of, capsys):
    total = torch.ones(())

    def branching():
        total.mul_(2 if value_of(total) < 3 else 1)

    run = compiling.accelerated(branching, compiling.Runtime(compile=True))
    for _ in range(4):
        run()
    assert total == 4
    assert "runs eagerly" in capsys.readouterr().err


def test_a_cuda_graph_keeps_its_tensors_alive(monkeypatch):
    def captured():
        counter = torch.zeros(1)
        replay = compiling.accelerated(lambda: counter.add_(1), compiling.Runtime("cuda", True))
        return replay, weakref.ref(counter.untyped_storage())

    monkeypatch.setattr(compiling.torch, "cuda", mock.MagicMock())
    replay, memory = captured()
    gc.collect()
    assert memory() is not None
    del replay
    gc.collect()
    assert memory() is None


def test_eager_updates_of_many_sizes_keep_only_the_last_batch():
    learner = learner_for("reinforce")
    for _ in range(5):
        learner.advance(0.0)
    assert len(learner.agent.algorithm.update._plans) == 1


@pytest.mark.parametrize(
    ("words", "compiles", "threads"),
    [
        (["env.num_envs=2", "total_steps=2e4"], False, 1),
        (["env.num_envs=2", "total_steps=3e4"], True, 1),
        (["env.num_envs=1024", "total_steps=2e6"], True, 4),
    ],
)
def test_auto_weighs_the_number_and_the_size_of_updates(words, compiles, threads, monkeypatch):
    monkeypatch.setattr("drlcli.training.runtime.has_compiler", lambda: True)
    monkeypatch.setattr("drlcli.training.runtime.usable_cores", lambda: 4)
    decided = recipe_of("ppo", "compile=auto", "net.hidden=[64,64]", *words).settings
    assert (decided.compile, decided.threads) == (compiles, threads)


def test_without_a_compiler_a_long_run_is_eager_and_says_so_once(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    run = train("ppo", "compile=auto", "total_steps=1e9", "stop.after_seconds=0.2")
    assert run.result["status"] == "finished"
    assert capsys.readouterr().err.count("No C++ compiler") == 1
    with pytest.raises(UserError, match="needs a C\\+\\+ compiler"):
        train("ppo", "compile=true")


def test_the_example_loss_runs_from_its_own_yaml_and_can_be_compiled(
    recordings, monkeypatch, tmp_path
):
    monkeypatch.chdir(Path(__file__).parents[1])
    words = "--config-dir", "examples", "compile=true", "algo.rollout_steps=16"
    near, far = (
        train("smooth_ppo", *words, f"algo.reach={reach}", f"hydra.run.dir={tmp_path / str(reach)}")
        for reach in (0.01, 0.5)
    )
    assert not same_weights(near.dir, far.dir)
    assert recordings[0].obstacle is None
    assert recordings[0].fingerprint() == recordings[1].fingerprint()
