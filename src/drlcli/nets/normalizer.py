"""The running statistics behind observation normalisation."""

import numpy as np

from drlcli.base import ranks
from drlcli.maths.moments import absorb
from drlcli.nets.encoder import Reader
from drlcli.nets.mirror import Mirror


class Normalizer:
    """Keeps a reader's shift and scale at the mean and deviation of all that it has observed."""

    saved = ("count", "mean", "variance")

    def __init__(self, reader: Reader) -> None:
        self._layout, self.enabled = reader.layout, reader.normalize
        self._shift, self._scale = Mirror(reader.shift), Mirror(reader.scale)
        self.count = np.zeros(1)
        self.mean, self.variance = np.zeros((2, reader.layout.numbers))
        self.variance += 1  # until the first row, which replaces it

    def observe(self, rows: np.ndarray) -> None:
        layout = self._layout
        newest = rows.reshape(-1, layout.width)[:, -layout.frame_width :]
        numbers = newest.view(np.float32)[:, : layout.numbers]
        absorb(ranks.joined(np.ascontiguousarray(numbers)), self.count, self.mean, self.variance)
        self.publish()

    def publish(self) -> None:
        """Tells the reader the current statistics."""
        self._shift.array[: len(self.mean)] = self.mean
        self._scale.array[: len(self.mean)] = (self.variance + 1e-8) ** -0.5
        self._shift.push()
        self._scale.push()
