"""Returns and advantages. Arrays are indexed [time, environment]."""

import numpy as np

from drlcli.base.kernels import allocating_kernel


@allocating_kernel
def discounted_sums(terms: np.ndarray, ended: np.ndarray, discount: float) -> np.ndarray:
    """Σ_k discount^k terms[t+k], cut at each episode's end.

    Of rewards, with discount γ, this is the return u_t. Of TD errors, with γλ, it is the
    generalised advantage estimate (Schulman et al. 2016, eq. 16).
    """
    sums = np.empty(terms.shape, np.float32)
    for env in range(terms.shape[1]):
        later = 0.0
        for t in range(terms.shape[0] - 1, -1, -1):
            later = terms[t, env] + (0.0 if ended[t, env] else discount * later)
            sums[t, env] = later
    return sums


@allocating_kernel
def running_returns(
    reward: np.ndarray, first: np.ndarray, gamma: float, so_far: np.ndarray
) -> np.ndarray:
    """Σ_k γ^k r[t−k] since each episode's first step. `so_far` carries it between calls."""
    returns = np.empty(reward.shape)
    for t in range(reward.shape[0]):
        for env in range(reward.shape[1]):
            so_far[env] = reward[t, env] + (0.0 if first[t, env] else gamma * so_far[env])
            returns[t, env] = so_far[env]
    return returns


def td_residuals(
    reward: np.ndarray,
    terminated: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    gamma: float,
) -> np.ndarray:
    """r + γV(s′) − V(s). Only termination drops the bootstrap; a time limit keeps it."""
    return reward + gamma * np.where(terminated, 0, next_value) - value


def leave_one_out_means(weight: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """For each step, the mean weight of the other episodes (0 if there are none)."""
    means = np.bincount(episode, weight) / np.bincount(episode)
    return ((means.sum() - means) / max(len(means) - 1, 1))[episode]


def standardized(values: np.ndarray) -> np.ndarray:
    """Mean 0 and deviation 1. A single value is kept, since centring would erase it."""
    if values.size < 2:
        return values
    centred = values - values.mean()
    return centred / (np.sqrt(np.square(centred).mean()) + 1e-8)
