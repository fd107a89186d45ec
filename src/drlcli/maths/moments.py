"""Running mean and variance."""

import numpy as np

from drlcli.base.kernels import kernel


@kernel
def absorb(rows: np.ndarray, count: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
    """Welford's update, in place, for each column. `count` holds one number."""
    for row in range(rows.shape[0]):
        count[0] += 1
        share = 1 / count[0]
        for i in range(len(mean)):
            gap = rows[row, i] - mean[i]
            mean[i] += share * gap
            variance[i] = (1 - share) * (variance[i] + share * gap * gap)
