"""Statistics over seeds, as Agarwal et al. (2021) advise for a handful of runs.

They are plain numpy: importing scipy.stats would add a second to every sweep.
"""

import math

import numpy as np

_RESAMPLES = 2_000


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Along the last axis: the mean without the lowest and the highest quarter, rounded down."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def bootstrap_interval(scores: np.ndarray) -> tuple[float, float]:
    """The percentile 95% interval of the interquartile mean. Equal scores give equal ends."""
    picks = np.random.default_rng(0).integers(len(scores), size=(_RESAMPLES, len(scores)))
    low, high = np.percentile(interquartile_mean(np.sort(scores)[picks]), [2.5, 97.5])
    return float(low), float(high)


def probability_of_beating(ours: np.ndarray, theirs: np.ndarray) -> float:
    """That one of our runs scores above one of theirs. A tie counts as half."""
    return float(np.sign(ours[:, None] - theirs).mean() + 1) / 2


def rank_test(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Mann and Whitney's two-sided p-value: normal, corrected for ties and continuity."""
    pairs, count = len(ours) * len(theirs), len(ours) + len(theirs)
    ties = np.unique(np.concatenate([ours, theirs]), return_counts=True)[1]
    variance = pairs / 12 * (count + 1 - (ties**3 - ties).sum() / (count * (count - 1)))
    excess = abs(probability_of_beating(ours, theirs) - 0.5) * pairs - 0.5
    return math.erfc(excess / math.sqrt(2 * variance)) if excess > 0 else 1.0
