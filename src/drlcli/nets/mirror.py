"""A tensor as a numpy array, which is many times cheaper to read and write from Python."""

from torch import Tensor


class Mirror:
    """On the CPU `array` is the tensor's own memory. On a GPU it is a copy, moved on request."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor.detach()
        self._host = self.tensor.cpu()
        self._apart = self._host is not self.tensor
        self.array = self._host.numpy()

    def push(self) -> None:
        if self._apart:
            # Unpinned memory is staged before the call returns, so `array` is free at once.
            self.tensor.copy_(self._host, non_blocking=True)

    def pull(self) -> None:
        if self._apart:
            self._host.copy_(self.tensor)
