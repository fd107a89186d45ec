"""What a loaded policy keeps between calls: its stack of frames, and its model's carry."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drlcli.base.errors import UserError
from drlcli.envs.parts import shown
from drlcli.nets.model import Model


class Recall:
    """A question, such as `value(obs)`, may come before or after `act(obs)`. An observation may
    repeat, so one that came before the last `act` is taken to come before the next too."""

    def __init__(self, model: Model) -> None:
        self._layout, self._model = model.spaces.observations, model
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        """The rows that were last acted on, with the carry before and after."""
        self._asked: dict[str, np.ndarray] = {}
        self._come_before: list[str] = []

    def reset(self, done: ArrayLike | None) -> None:
        if done is None:
            self._last = None
        elif self._last:
            rows, before, after = self._last
            ends = flags_for(len(rows), done, "done")
            self._last = None if ends.all() else (rows, before * ~ends, after * ~ends)

    def recalled(
        self, rows: np.ndarray, is_one_frame: bool, question: str | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The whole rows, and their carry. `question` is None for acting."""
        frames, newest = self._layout.frames, -self._layout.frame_width
        stacks = is_one_frame and frames > 1
        if not (stacks or self._model.carry_size):
            return rows, np.zeros((len(rows), 0), np.float32)
        if self._last and len(self._last[0]) == len(rows):
            last, before, carry = self._last
            may_be_last = question and question not in self._come_before
            if may_be_last and np.array_equal(last[:, newest:] if stacks else last, rows):
                return last, before
            rows = np.hstack([last[:, -newest:], rows]) if stacks else rows
        elif self._last and self._model.carry_size:
            raise UserError(
                f"This policy has a memory for each of the {len(self._last[0])} rows that it last "
                f"acted on, and is now given {len(rows)}. Call reset() first."
            )
        else:
            carry = np.zeros((len(rows), self._model.carry_size), np.float32)
            rows = np.tile(rows, frames) if stacks else rows
        if question:
            self._asked[question] = rows
        return rows, carry

    def note(self, rows: np.ndarray, carry: np.ndarray, next_carry: np.ndarray) -> None:
        """These have been acted on."""
        self._last, asked, self._asked = (rows, carry, next_carry), self._asked, {}
        self._come_before = [name for name in asked if np.array_equal(asked[name], rows)]


def flags_for(rows: int, flags: Any, name: str) -> np.ndarray:
    """[rows or 1, 1]. Indices are refused, since they would pass for flags."""
    given = np.asarray(flags)
    if given.shape not in ((), (rows,)) or not ((given == 0) | (given == 1)).all():
        raise UserError(f"{name}= needs True or False for each of {rows} rows, not {shown(flags)}.")
    return given.astype(bool).reshape(-1, 1)


def given_carry(carry: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`shape` has no axis of rows for a single observation. The result always has."""
    try:
        values = np.zeros(shape, np.float32) if carry is None else np.asarray(carry, np.float32)
    except TypeError, ValueError:
        values = np.zeros(())
    if values.shape != shape or not np.isfinite(values).all():
        raise UserError(
            f"For these observations, carry= needs the shape {list(shape)} and finite numbers. "
            "Pass the second of the two things that step() last gave, or None to begin."
        )
    return np.atleast_2d(values)
