"""An exported policy in onnxruntime against `policy.act`."""

import os

import numpy as np
import pytest
import support
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from toy_envs import Net, Toy, named
from toy_runs import command

import drlcli
from drlcli.envs.parts import dotted, leaves, pick

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROWS = 40
FAR = Box(500, 504, (3,), np.float64)
RANGES = Box(np.float32([0, -100]), np.float32([1, 300]))
NESTED = Dict(
    position=FAR,
    count=Box(-5, 5, (), np.int32),
    choices=Tuple([Discrete(3, start=-1), MultiDiscrete([[2], [3]]), MultiBinary(2)]),
    camera=Box(0, 255, (6, 6, 3), np.uint8),
    depth=Box(0, 1, (2, 5, 5)),
)
WITH_TEXT = Dict(mission=Text(4), **NESTED)
MIXED = Dict(
    gear=Discrete(3, start=-1),
    rest=Tuple([RANGES, MultiDiscrete([[2], [3]]), MultiBinary(2), Box(0, 9, (), np.int64)]),
    free=Box(-np.inf, np.inf, (1,), np.float64),
)


class Masking(Toy):
    def info(self):
        return {"action_mask": np.ones(12 if self.action_space == MIXED else 4)}


def scrambled(policy):
    """A briefly trained policy does much the same everywhere, which would prove little."""
    generator = torch.Generator().manual_seed(0)
    for name, weight in policy.model.named_parameters():
        spread = 2 / max(weight.shape) ** 0.5 if weight.ndim == 2 else 0.2
        weight.data.normal_(0, 0 if name.endswith("bias") else spread, generator=generator)
    return policy


def assert_same_actions(policy, path):
    layout, space = policy.model.spaces.observations, policy.observation_space
    space = NESTED if layout.drop else space
    space.seed(0)
    stacks = [[space.sample() for _ in range(layout.frames)] for _ in range(ROWS)]
    inputs = {}
    for part in layout.parts:
        values = np.array([[pick(obs, part.path) for obs in stack] for stack in stacks])
        inputs[dotted(("obs", *part.path))] = values if layout.frames > 1 else values[:, 0]
    masks = [None] * ROWS
    if layout.mask_size:
        inputs["action_mask"] = masks = (
            np.random.default_rng(0).random((ROWS, layout.mask_size)) < 0.5
        )

    expected = []
    for stack, mask in zip(stacks, masks, strict=True):
        policy.reset()
        expected.append([policy.act(obs, mask) for obs in stack][-1])
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    for at, part in leaves(policy.action_space):
        name, wanted = dotted(("action", *at)), np.array([pick(each, at) for each in expected])
        (batch,) = session.run([name], inputs)
        (single,) = session.run([name], {key: value[:1] for key, value in inputs.items()})
        assert len(np.unique(wanted, axis=0)) > 1
        assert (batch.dtype, batch.shape) == (part.dtype, wanted.shape)
        np.testing.assert_allclose(batch, wanted, rtol=1e-4, atol=1e-3)
        np.testing.assert_allclose(single, wanted[:1], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("algo", "env", "arguments"),
    [
        ("ppo", lambda: Masking(WITH_TEXT, MIXED), ["env.drop=[mission]", "env.frame_stack=2"]),
        ("dqn", lambda: Masking(Box(0, 255, (36, 36), np.uint8), Discrete(4, start=2)), []),
        ("a2c", lambda: Toy(Box(0, 255, (6, 6, 3), np.uint8), RANGES), []),
        ("sac", lambda: Toy(Discrete(5), RANGES), []),
        ("td7", lambda: Toy(FAR, RANGES), []),
        ("dqn", lambda: Toy(FAR, Discrete(4)), ["algo.quantiles=3"]),
    ],
)
def test_each_kind_of_policy_and_space(algo, env, arguments):
    policy = scrambled(support.train(algo, "total_steps=32", *arguments, env=env).policy)
    policy.export("policy.onnx")
    assert_same_actions(policy, "policy.onnx")


def test_the_command_exports_a_network_of_your_own(capsys, tmp_path):
    run = support.train("td3", "env=Pendulum", "total_steps=64", f"net.module={named('Net')}")
    status, out, err = command(capsys, "export", run.dir, "policy.onnx")
    assert (status, err) == (0, "")
    assert "obs: float32 [batch, 3]" in out and "action: float32 [batch, 1]" in out
    assert [path.name for path in tmp_path.glob("policy*")] == ["policy.onnx"]
    assert_same_actions(drlcli.load(run, net=Net), "policy.onnx")


def test_a_network_that_cannot_be_traced_is_explained(tmp_path):
    class Branching(Net):
        def forward(self, obs):
            return super().forward(obs if obs.sum() > 0 else -obs)

    policy = support.train("ppo", "total_steps=32", net=Branching).policy
    with pytest.raises(drlcli.UserError, match="must not branch"):
        policy.export("policy.onnx")
    assert not list(tmp_path.glob("policy*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "ending in .onnx"),
        (["policy.safetensors"], "ending in .onnx"),
        (["policy.onnx", "opset=9"], "ending in .onnx"),
        (["absent/policy.onnx"], "Cannot write absent/policy.onnx"),
    ],
)
def test_a_wrong_command_is_explained(arguments, message, capsys):
    run = support.train("ppo", "total_steps=32")
    status, _, err = command(capsys, "export", run.dir, *arguments)
    assert status == 2 and message in err
