"""Objectives, each as a loss to descend. δ is prediction − target throughout."""

import torch
from torch import Tensor


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """y = r + γ v(s′), held constant. `discount` is γ (γⁿ over n steps), or 0 after termination."""
    return (reward + discount * next_value).detach()


def smoothed(action: Tensor, noise: Tensor, clip: Tensor) -> Tensor:
    """A target's action, moved by noise that is cut at ±`clip` (Fujimoto et al. 2018, eq. 14)."""
    return (action + noise.clamp(-clip, clip)).clamp(-1, 1)


def half_square(delta: Tensor) -> Tensor:
    return 0.5 * delta.square()


def huber(delta: Tensor) -> Tensor:
    """½δ² up to |δ| = 1, and linear beyond."""
    size = delta.abs()
    inner = size.clamp(max=1)
    return half_square(inner) + (size - inner)


def quantile_huber(delta: Tensor) -> Tensor:
    """For each row, of δ[i, j] = quantile i − target j (Dabney et al. 2018, eq. 10).

    Quantile i is at τ = (i + ½)/N. It is a mean over i, so its size does not grow with N.
    """
    count = delta.shape[1]
    tau = (torch.arange(count, device=delta.device)[:, None] + 0.5) / count
    return (torch.where(delta > 0, 1 - tau, tau) * huber(delta)).mean((1, 2))


def score_function(log_prob: Tensor, weight: Tensor) -> Tensor:
    """For each step, a loss whose gradient is −weight·∇log π(a|s)."""
    return -weight.detach() * log_prob


def importance_surrogate(log_ratio: Tensor, advantage: Tensor) -> Tensor:
    """The off-policy policy gradient's objective, mean ρA, with nothing to hold π near π_old."""
    return -(log_ratio.exp() * advantage).mean()


def clipped_surrogate(log_ratio: Tensor, advantage: Tensor, clip_eps: Tensor) -> Tensor:
    """PPO's pessimistic objective (Schulman et al. 2017, eq. 7)."""
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - clip_eps, 1 + clip_eps)
    return -torch.minimum(ratio * advantage, clipped * advantage).mean()


def adapted_kl_coef(kl_coef: float, kl: float, target: float) -> float:
    """The penalty for PPO's next rollout (Schulman et al. 2017, section 4).

    It is bounded, or a long calm would halve it to 0, from which no doubling returns.
    """
    factor = 2 if kl > 1.5 * target else 0.5 if kl < target / 1.5 else 1
    return min(max(kl_coef * factor, 2**-12), 2**12)
