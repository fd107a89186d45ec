import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions

from drlcli.base.seeds import derive, streams, uniform
from drlcli.maths import losses, returns
from drlcli.maths.moments import absorb
from drlcli.maths.schedules import Linear
from drlcli.nets.distributions import Gaussian, Joint
from drlcli.nets.optimizer import Optimizer, Weights, descend

seeds = st.integers(0, 2**32)


def column(*values):
    return np.array(values)[:, None]


def test_returns_are_cut_at_each_episodes_end():
    reward, ended = column(1.0, 2, 4, 8, 16), column(False, False, True, False, False)
    assert returns.discounted_sums(reward, ended, 0.5).ravel().tolist() == [3, 4, 4, 16, 16]


def test_only_termination_drops_the_bootstrap():
    reward, value, following = column(1.0, 1), column(2.0, 2), column(10.0, 10)
    residuals = returns.td_residuals(reward, column(False, True), value, following, 0.5)
    assert residuals.ravel().tolist() == [4, -1]


@given(seeds, st.floats(0, 1), st.floats(0, 1))
def test_gae_is_the_weighted_mean_of_n_step_advantages(seed, gamma, lam):
    rng, steps = np.random.default_rng(seed), 6
    reward, value = rng.normal(size=steps), rng.normal(size=steps + 1)
    n_step = [
        sum(gamma**k * reward[k] for k in range(n)) + gamma**n * value[n] - value[0]
        for n in range(1, steps + 1)
    ]
    shares = [(1 - lam) * lam**n for n in range(steps - 1)] + [lam ** (steps - 1)]
    never = np.zeros((steps, 1), bool)
    residuals = returns.td_residuals(
        reward[:, None], never, value[:-1, None], value[1:, None], gamma
    )
    estimate = returns.discounted_sums(residuals, never, gamma * lam)[0, 0]
    assert estimate == pytest.approx(np.dot(shares, n_step), abs=1e-5)


def test_running_returns_carry_over_and_restart():
    so_far = np.array([4.0])
    sums = returns.running_returns(column(1.0, 1, 1), column(False, True, False), 0.5, so_far)
    assert (sums.ravel().tolist(), so_far.tolist()) == ([3, 1, 1.5], [1.5])


def test_the_mean_baseline_leaves_out_the_steps_own_episode():
    weight, episode = np.array([1.0, 1, 5, 9, 9, 9]), np.array([0, 0, 1, 2, 2, 2])
    assert returns.leave_one_out_means(weight, episode).tolist() == [7, 7, 5, 3, 3, 3]
    assert returns.leave_one_out_means(weight[:2], episode[:2]).tolist() == [0, 0]


def test_standardising_keeps_a_lone_value():
    assert returns.standardized(np.array([1.0, 5])) == pytest.approx([-1, 1])
    assert returns.standardized(np.array([3.0])) == [3]


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "slope"),
    [(1.5, 2, 2.4, 0), (0.5, 2, 1, 1), (1.5, -2, -3, -3), (0.5, -2, -1.6, 0), (1.1, 2, 2.2, 2.2)],
)
def test_the_clip_holds_only_where_it_is_pessimistic(ratio, advantage, objective, slope):
    log_ratio = torch.tensor([ratio]).log().requires_grad_()
    loss = losses.clipped_surrogate(log_ratio, torch.tensor([advantage]), torch.tensor(0.2))
    loss.backward()
    assert (-loss.item(), -log_ratio.grad.item()) == pytest.approx((objective, slope))


def test_huber_is_square_near_zero_and_linear_beyond():
    assert losses.huber(torch.tensor([0.5, -1, 3])).tolist() == [0.125, 0.5, 2.5]


@pytest.mark.parametrize(("kl", "factor"), [(0.016, 2), (0.014, 1), (0.007, 1), (0.006, 0.5)])
def test_the_kl_penalty_doubles_and_halves(kl, factor):
    assert losses.adapted_kl_coef(3, kl, 0.01) == 3 * factor


def test_a_schedule_runs_its_fraction_then_stays():
    assert [Linear(1, 0.2, 0.5)(p) for p in (0, 0.25, 0.5, 1.2)] == pytest.approx(
        [1, 0.6, 0.2, 0.2]
    )


@given(seeds)
def test_running_moments_match_those_of_all_rows(seed):
    rows = np.random.default_rng(seed).normal(1e4, 3, (50, 2)).astype(np.float32)
    count, mean, variance = np.zeros(1), np.zeros(2), np.ones(2)
    for some in np.split(rows, [1, 20]):
        absorb(some, count, mean, variance)
    exact = rows.astype(np.float64)
    assert (mean, variance) == (pytest.approx(exact.mean(0)), pytest.approx(exact.var(0)))


def test_the_kernels_generator_is_splitmix64():
    first_output_of_state_zero = 0xE220A8397B1DCDAF
    assert uniform(np.zeros(1, np.uint64), 0) == (first_output_of_state_zero >> 11) / 2**53


def test_neighbouring_seeds_share_no_stream():
    states = [streams(derive(seed, name), 8) for seed in range(4) for name in ("envs", "acting")]
    assert len(set(np.concatenate(states))) == 64


@given(seeds)
def test_a_joint_distribution_agrees_with_torchs(seed):
    torch.manual_seed(seed)
    outputs = torch.randn(2, 4, 9)
    ours = [Joint(each, [2, 3], None) for each in outputs]
    theirs = [
        (
            distributions.Categorical(logits=each[:, :2]),
            distributions.Categorical(logits=each[:, 2:5]),
            distributions.Independent(distributions.Normal(each[:, 5:7], each[:, 7:].exp()), 1),
        )
        for each in outputs
    ]
    parts = [factor.sample() for factor in theirs[0]]
    log_prob = sum(factor.log_prob(part) for factor, part in zip(theirs[0], parts, strict=True))
    torch.testing.assert_close(ours[0].log_prob(torch.column_stack(parts)), log_prob)
    torch.testing.assert_close(ours[0].entropy(), sum(factor.entropy() for factor in theirs[0]))
    kl = sum(map(distributions.kl_divergence, *theirs, strict=True))
    torch.testing.assert_close(ours[0].kl(ours[1]), kl, rtol=1e-4, atol=1e-5)


def test_a_squashed_samples_density_agrees_with_torchs():
    torch.manual_seed(0)
    mean, log_std, noise = 0.5 * torch.randn(3, 5, 2, dtype=torch.float64)
    action, log_prob = Gaussian(mean, log_std).squashed_sample(noise)
    squashed = distributions.TransformedDistribution(
        distributions.Normal(mean, log_std.exp()), distributions.TanhTransform()
    )
    torch.testing.assert_close(log_prob, squashed.log_prob(action).sum(1))


@pytest.mark.parametrize(
    ("method", "reference"),
    [
        ("adam", lambda weights: torch.optim.Adam(weights, 0.05, eps=1e-5)),
        ("rmsprop", lambda weights: torch.optim.RMSprop(weights, 0.05, eps=1e-5)),
        ("sgd", lambda weights: torch.optim.SGD(weights, 0.05)),
    ],
)
def test_optimisers_and_clipping_agree_with_torchs(method, reference):
    torch.manual_seed(0)
    ours = [torch.randn(3, 2, requires_grad=True), torch.randn(2, requires_grad=True)]
    theirs = [each.detach().clone().requires_grad_() for each in ours]
    optimizer, other = Optimizer(Weights(ours), method, torch.tensor(1.5)), reference(theirs)
    for x in torch.randn(20, 3):
        descend((x @ ours[0] + ours[1]).square().mean(), (optimizer, torch.tensor(0.05)))
        other.zero_grad()
        (x @ theirs[0] + theirs[1]).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs, 1.5)
        other.step()
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
