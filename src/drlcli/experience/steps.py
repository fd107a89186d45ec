"""Experience as named columns, indexed [time, environment]."""

from typing import NamedTuple

import numpy as np

from drlcli.nets.columns import packed

WAITED = -1


class Steps(NamedTuple):
    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    age: np.ndarray
    """The step's index in its episode, or `WAITED` where the environment took no step."""
    extras: np.ndarray
    """What `act` added, by name, as in `extras["value"]`; and its "carry" and "next_carry"."""

    @property
    def first(self) -> np.ndarray:
        return self.age == 0

    @property
    def valid(self) -> np.ndarray:
        return self.age != WAITED

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    def head(self, length: int) -> Steps:
        return self if length >= len(self.obs) else Steps(*(column[:length] for column in self))

    def for_kernels(self) -> Steps:
        """The same memory. A kernel would be compiled anew for each set of names."""
        return self._replace(extras=packed(self.extras))


def as_rows(column: np.ndarray) -> np.ndarray:
    return column.reshape(column.shape[0] * column.shape[1], *column.shape[2:])
