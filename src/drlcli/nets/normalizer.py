"""The running statistics behind observation normalisation."""

import numpy as np

from drlcli.base import ranks
from drlcli.base.kernels import kernel
from drlcli.maths.moments import absorb
from drlcli.nets.encoder import Preprocessor
from drlcli.nets.mirror import Mirror

_FLOAT32_STEP, _LEAST_VARIANCE = 2.0**-23, 1e-60


@kernel
def _standardize(
    mean: np.ndarray, variance: np.ndarray, shift: np.ndarray, scale: np.ndarray
) -> None:
    for i in range(len(mean)):
        # The usual 1e-8, but never so much that it drowns a number whose units make it tiny.
        varies = variance[i] > (_FLOAT32_STEP * mean[i]) ** 2 + _LEAST_VARIANCE
        epsilon = min(1e-8, 1e-2 * variance[i]) if varies else 1e-8
        shift[i], scale[i] = mean[i], (variance[i] + epsilon) ** -0.5


class Normalizer:
    """Keeps a preprocessor's shift and scale at the mean and deviation of all observations."""

    saved = ("count", "mean", "variance")

    def __init__(self, preprocessor: Preprocessor, waits: bool = False) -> None:
        """One that `waits` tells the preprocessor nothing until `publish` is called."""
        self.waits = waits and preprocessor.normalize
        self._layout, self.enabled = preprocessor.layout, preprocessor.normalize
        self._shift, self._scale = Mirror(preprocessor.shift), Mirror(preprocessor.scale)
        self.count = np.zeros(1)
        self.mean, self.variance = np.zeros((2, preprocessor.layout.numbers))
        self.variance += 1  # until the first row, which replaces it

    def observe(self, rows: np.ndarray) -> None:
        layout = self._layout
        newest = rows.reshape(-1, layout.width)[:, -layout.frame_width :]
        numbers = newest.view(np.float32)[:, : layout.numbers]
        absorb(ranks.joined(np.ascontiguousarray(numbers)), self.count, self.mean, self.variance)
        if not self.waits:
            self.publish()

    def publish(self) -> None:
        """Tells the preprocessor the current statistics."""
        _standardize(self.mean, self.variance, self._shift.array, self._scale.array)
        self._shift.push()
        self._scale.push()
