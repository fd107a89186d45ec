"""A user's own nn.Module."""

import numpy as np
import pytest
import support
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from torch import nn
from toy_envs import UNIT, Cued, Flatten, Net, Toy, named
from toy_runs import command, learn

import drlcli
from drlcli import UserError


@pytest.mark.parametrize("algo", support.ONE_PROCESS)
def test_it_is_trained_but_for_what_is_frozen(algo):
    env = "env=Pendulum" if algo in ("sac", "td3") else "env=CartPole"
    early, late = (
        support.weights(support.train(algo, env, f"total_steps={steps}", net=Net).dir)
        for steps in (1, 448 if algo == "reinforce" else 96)
    )
    own = [name for name in early if ".module." in name and name.endswith("weight")]
    moved = {name for name in own if not np.array_equal(early[name], late[name])}
    assert moved and moved == {name for name in own if ".layers." in name}


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_it_learns(algo):
    def env():
        return Cued(Discrete(2), Discrete(2), int, lambda coin, action: coin == action)

    policy = learn(algo, 512, env=env, net=Net).policy
    assert [policy.act(0), policy.act(1)] == [0, 1]


def test_yaml_and_python_give_the_same_run(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(f"net:\n  module: {named('Net')}\n  kwargs: {{width: 5}}")
    from_yaml = support.train("ppo", "mine.yaml", "total_steps=64")
    from_python = support.train("ppo", "net.kwargs.width=5", "total_steps=64", net=Net)
    assert support.same_weights(from_yaml.dir, from_python.dir)
    assert support.weights(from_yaml.dir)["actor.encoder.module.layers.0.weight"].shape == (5, 4)

    scored = command(capsys, "eval", from_yaml.dir, "episodes=3")
    assert scored[0] == 0 and command(capsys, "eval", from_python.dir)[0] == 2
    named_again = f"net.module={named('Net')}"
    assert command(capsys, "eval", from_python.dir, "episodes=3", named_again) == scored


def test_loading_runs_no_code_unless_it_is_passed():
    run = support.train("ppo", "total_steps=32", f"net.module={named('Net')}")
    with pytest.raises(UserError, match="net=MyNet"):
        drlcli.load(run)
    with pytest.raises(UserError, match="network that it was trained with"):
        drlcli.load(run, net=lambda shape: Net(shape, width=3))
    assert drlcli.load(run, net=Net).value(np.ones(4)) == run.policy.value(np.ones(4))


@pytest.mark.parametrize(
    ("frames", "shapes"),
    [
        (1, {"arm.0": (2, 3), "arm.1": (4,), "camera": (3, 6, 8)}),
        (2, {"arm.0": (2, 2, 3), "arm.1": (2, 4), "camera": (6, 6, 8)}),
    ],
)
def test_each_part_comes_in_its_own_shape(frames, shapes):
    space = Dict(arm=Tuple([Box(0, 1, (2, 3)), Discrete(4)]), camera=Box(0, 255, (6, 8, 3), "u1"))
    arguments = "total_steps=32", f"env.frame_stack={frames}"
    run = support.train("ppo", *arguments, env=lambda: Toy(space, UNIT), net=Flatten)
    assert run.policy.model.actor.encoder.module.shapes == shapes


@pytest.mark.parametrize(
    ("net", "arguments", "message"),
    [
        (Net, ["net.kwargs.depth=2"], "depth.*net.kwargs"),
        (lambda shape: "net", [], "not an nn.Module"),
        (lambda shape: nn.Flatten(0), [], r"\[batch, features\]"),
        (nn.Linear(4, 4), [], "takes a name, a class, or a function"),
    ],
)
def test_a_mistake_is_explained(net, arguments, message):
    with pytest.raises(UserError, match=message):
        support.train("ppo", *arguments, net=net)
