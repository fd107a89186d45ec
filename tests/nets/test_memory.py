"""The cells against torch's own, and what a model remembers against what it is later shown."""

import random

import numpy as np
import pytest
import torch
from learners import learner_for, next_batch, scramble
from torch import nn
from toy_envs import Noisy, Toy

from drlcli.jit.compiled import Compiled
from drlcli.nets.cells import CELLS, unroll
from drlcli.nets.update import as_tensors

TORCHS = {"gru": nn.GRU, "lstm": nn.LSTM}


def by_torch(layer, state, x, first):
    """Each episode of each sequence is run by itself."""
    sequences = []
    for i in range(x.shape[1]):
        starts = sorted({0, *first[:, i].nonzero().flatten().tolist()})
        pieces = []
        for start, end in zip(starts, [*starts[1:], len(x)], strict=True):
            begun = [each[i : i + 1] for each in state]
            begun = None if first[start, i] else tuple(begun) if len(begun) == 2 else begun[0]
            pieces.append(layer(x[start:end, i], begun)[0])
        sequences.append(torch.cat(pieces))
    return torch.stack(sequences, 1)


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_outputs_and_gradients_are_torchs_with_episodes_apart(kind, compiled, seed):
    rng, _ = random.Random(seed), torch.manual_seed(seed)
    length, rows, size = (1, 7, 33)[seed], rng.choice([1, 3, 8]), rng.choice([5, 16])
    layer, x = TORCHS[kind](4, size), torch.randn(length, rows, 4, requires_grad=True)
    state = [torch.randn(rows, size) for _ in range(CELLS[kind].states)]
    first, weights = torch.rand(length, rows) < 0.2, torch.randn(length, rows, size)
    wanted = [x, *layer.parameters()]
    found = [torch.zeros_like(each) for each in (weights, *wanted)]

    def step():
        inputs, goes_on = x @ layer.weight_ih_l0.T + layer.bias_ih_l0, (~first).float()[..., None]
        h = unroll(CELLS[kind], state, inputs, goes_on, layer.weight_hh_l0.T, layer.bias_hh_l0)
        results = h.detach(), *torch.autograd.grad((weights * h).sum(), wanted)
        for place, result in zip(found, results, strict=True):
            place.copy_(result)

    run = Compiled(step, eager=not compiled)
    run()
    x.detach().normal_()
    run()
    assert bool(run.tape()) == compiled
    h = by_torch(layer, state, x, first)
    for ours, theirs in zip(
        found, (h, *torch.autograd.grad((weights * h).sum(), wanted)), strict=True
    ):
        torch.testing.assert_close(ours, theirs.detach(), atol=2e-5, rtol=1e-4)


def remembering(algo, *words, env=Noisy):
    learner = learner_for(algo, "net.memory_size=8", "net.memory_steps=6", *words, env=env)
    scramble(list(learner.agent.model.parameters()), seed=0)
    return learner


@pytest.mark.parametrize(
    ("words", "continuous"),
    [(["net.memory=gru"], True), (["net.memory=lstm", "net.share_encoder=false"], False)],
)
def test_ppos_first_ratio_is_one(words, continuous):
    learner = remembering("ppo", *words, env=lambda: Noisy(continuous))
    model = learner.agent.model
    learner.advance(0.0)  # the second rollout begins mid-episode, with new statistics
    assert model.preprocessor.shift.all()
    sequences = learner.agent.algorithm.advantages(next_batch(learner))
    assert sequences.obs.shape[:2] == (6, 6)
    assert sequences.first[:, 1:].any() and sequences.carry.any()
    batch = as_tensors(sequences, "cpu")
    obs = model.preprocess(batch.obs)
    new, value = model.policy_and_value(obs)
    old = model.distribution(batch.extras["policy"], obs)
    ratio = (new.log_prob(batch.action) - old.log_prob(batch.action)).exp()
    torch.testing.assert_close(ratio, torch.ones(36), atol=1e-4, rtol=0)
    torch.testing.assert_close(value, batch.extras["value"], atol=1e-5, rtol=0)


def test_the_bootstrap_at_a_time_limit_is_from_the_state_before_the_reset():
    words = "net.memory=gru", "env.max_episode_steps=5", "algo.gae_lambda=0", "algo.gamma=0.5"
    plain = "algo.rewards=raw", "net.normalize_obs=false"
    learner = remembering("ppo", *words, *plain, env=lambda: Toy(length=99))
    rollout, critic = next_batch(learner), learner.agent.model.critics[0]
    memory, layer = critic.encoder, nn.GRU(3, 8)
    with torch.no_grad():
        for name, dense in (("ih", memory.input), ("hh", memory.hidden)):
            layer.get_parameter(f"weight_{name}_l0").copy_(dense.weight.T)
            layer.get_parameter(f"bias_{name}_l0").copy_(dense.bias)
        # The second episode of the first copy: its ages, each beside the action before.
        before = torch.cat(
            [torch.zeros(1, 2), torch.eye(2)[rollout.action[5:10, 0, 0].astype(int)]]
        )
        inputs = torch.cat([torch.arange(6.0)[:, None], before], 1)
        carried, reset = (
            critic.head(torch.cat([inputs[-1:, :1], layer(x)[0][-1:]], 1)).item()
            for x in (inputs, inputs[-1:] * torch.tensor([1, 0, 0]))
        )
    assert rollout.truncated[9, 0] and abs(carried - reset) > 0.01
    target = learner.agent.algorithm.advantages.for_each_step(rollout).value_target.reshape(16, 2)
    assert target[9, 0] == pytest.approx(1 + 0.5 * carried, abs=1e-5)


@pytest.mark.parametrize(
    ("algo", "words"),
    [
        ("dqn", ["net.memory=lstm", "net.burn_in=0", "algo.n_step=3"]),
        ("td3", ["net.memory=gru", "net.burn_in=4", "algo.n_step=2", "env.frame_stack=2"]),
    ],
)
def test_a_replayed_step_has_the_memory_with_which_it_was_taken(algo, words):
    """While the weights stay as they are. The warm-up's random actions are what is remembered."""
    learner = remembering(algo, *words, "net.normalize_obs=false", env=lambda: Noisy(algo == "td3"))
    model, source, carries = learner.agent.model, learner.source, {}
    for _ in range(40):
        batches = list(source.next_round(0.0))
        steps = source.latest
        for at in np.ndindex(steps.age.shape):
            carries[steps.obs[at].tobytes()] = steps.extras["carry"][at].copy()
            carries[steps.next_obs[at].tobytes()] = steps.extras["next_carry"][at].copy()
        for batch in (as_tensors(each, "cpu") for each in batches):
            for sequences in (batch.obs, batch.next_obs):
                rows = sequences.obs.flatten(0, 1)[sequences.rows]
                carry = torch.tensor(np.array([carries[row.tobytes()] for row in rows.numpy()]))
                acting, replayed = (
                    model.after(carry, model.preprocess(rows)),
                    model.preprocess(sequences),
                )
                for network in model.critics:
                    torch.testing.assert_close(network.encoder(replayed), network.encoder(acting))
    assert batches
