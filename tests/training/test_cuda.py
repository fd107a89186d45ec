import gymnasium
import numpy as np
import pytest
import torch
from support import CONTINUOUS, ONE_PROCESS, same_weights, train, weights

import drlcli
from drlcli.jit.compiled import Compiled

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


class Pictures(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (40, 40, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(0, 256, (40, 40, 3), np.uint8), {}

    def step(self, action):
        picture = self.np_random.integers(0, 256, (40, 40, 3), np.uint8)
        return picture, float(action), self.np_random.random() < 0.1, False, {}


class Noisy(torch.nn.Linear):
    def __init__(self, shape):
        super().__init__(shape[0], 8)

    def forward(self, obs):
        return super().forward(obs + 0.1 * torch.randn_like(obs))


def on(device, algo, *words, **objects):
    env = "env=Pendulum" if algo in CONTINUOUS and not objects else "env=CartPole"
    return train(algo, env, "algo.lr=1e-3", f"device={device}", *words, **objects).dir


@pytest.mark.parametrize("algo", ONE_PROCESS)
@pytest.mark.parametrize("graph", [False, True])
def test_a_gpu_learns_what_the_cpu_does(algo, graph):
    cpu, gpu = weights(on("cpu", algo)), weights(on("cuda", algo, f"compile={graph}"))
    for name in cpu:
        np.testing.assert_allclose(gpu[name], cpu[name], atol=5e-4)


@pytest.mark.parametrize(("algo", "kind"), [("ppo", "lstm"), ("dqn", "gru")])
def test_a_gpu_learns_the_memory_that_the_cpu_does(algo, kind, capsys):
    words = f"net.memory={kind}", "net.memory_size=8", "net.memory_steps=6", "compile=true"
    cpu, gpu = (weights(on(device, algo, *words)) for device in ("cpu", "cuda"))
    assert "eagerly" not in capsys.readouterr().err
    for name in cpu:
        np.testing.assert_allclose(gpu[name], cpu[name], atol=5e-4)


@pytest.mark.parametrize("algo", ONE_PROCESS)
def test_a_run_on_a_gpu_goes_on_exactly(algo):
    steady = ["algo.explore_fraction=0", "algo.prioritized=true", "algo.importance_exponent=1"]
    words = ["compile=true", *steady * (algo == "dqn")]
    half = on("cuda", algo, *words, "total_steps=1000")
    drlcli.resume(half, "total_steps=2000")
    assert same_weights(half, on("cuda", algo, *words, "total_steps=2000"))


def test_a_network_that_draws_on_the_gpu_goes_on_exactly_and_spares_the_callers_generator():
    before, words = torch.cuda.get_rng_state(), ["compile=true", f"net.module={__file__}:Noisy"]
    half = on("cuda", "ppo", *words)
    drlcli.resume(half, "total_steps=512")
    assert same_weights(half, on("cuda", "ppo", *words, "total_steps=512"))
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_convolutions_on_a_gpu_repeat_exactly(algo):
    assert same_weights(*(on("cuda", algo, "compile=true", env=Pictures) for _ in "ab"))


@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(first, then):
    moved = on(first, "sac", "total_steps=128")
    drlcli.resume(moved, "total_steps=256", f"device={then}")
    for name, array in weights(on("cpu", "sac")).items():
        np.testing.assert_allclose(weights(moved)[name], array, atol=5e-4)


def test_a_graph_follows_a_python_value_that_changes():
    total, level = torch.zeros(3, device="cuda"), [1.0]
    run = Compiled(lambda: total.add_(torch.tensor(2.0) * level[0]).ndim, "cuda")
    run(3)
    level[0] = 10.0
    run(2)
    assert not run.eager
    assert total.tolist() == [46] * 3


@pytest.mark.parametrize(
    "step",
    [
        lambda total, on_cpu: total.add_(on_cpu.add_(1)),
        lambda total, on_cpu: total.add_(total.new_tensor(2.0)),  # a graph cannot hold the copy
        lambda total, on_cpu: total.add_(2 + 0 * torch.rand_like(total)),
    ],
)
def test_what_a_graph_cannot_hold_runs_eagerly_and_says_so(step, capsys):
    total, on_cpu = torch.zeros(3, device="cuda"), torch.zeros(())
    Compiled(lambda: step(total, on_cpu).ndim, "cuda")(3)
    assert total.tolist() == [6] * 3
    assert "runs eagerly" in capsys.readouterr().err
    assert torch.rand(1, device="cuda") < 1  # a failed capture can leave the generator unusable
