"""Calls of an environment's own methods, as text that workers, ranks and checkpoints all take."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from drlcli.base.errors import UserError
from drlcli.envs.parts import shown
from drlcli.envs.snapshots import Snapshots, Unsaveable

_MOST_LOGGED = 2**24
"""Characters."""


def encode(value: Any) -> str:
    holder: list[Any] = [...]
    snapshots = Snapshots(holder)
    holder[0] = value
    return json.dumps(snapshots.take())


def decode(text: str) -> Any:
    """A new copy each time, so no two environments share an argument."""
    holder: list[Any] = [...]
    Snapshots(holder).put_back(json.loads(text))
    return holder[0]


def encode_answer(value: Any) -> str:
    """An object stays with its environment, which may be in another process."""
    try:
        return encode(value)
    except Unsaveable:
        return encode(shown(value))


class Call(NamedTuple):
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def read(cls, text: str) -> Self:
        return cls(*decode(text))

    def written(self) -> str:
        if not isinstance(self.name, str):
            raise UserError(f"run.call_envs takes a method's name first, not {shown(self.name)}.")
        if self.name in ("reset", "step", "close"):
            raise UserError(
                f"run.call_envs cannot call {self.name}, which would break the episodes under way. "
                "Call a method that changes what the next reset does."
            )
        try:
            return encode(tuple(self))
        except Unsaveable as why:
            raise UserError(
                f"The call of {self.name} has to go in the checkpoint, but {why}. Pass numbers, "
                "text, arrays and containers of them."
            ) from None


class CallLog:
    """The calls so far, for copies that have to be built anew in the middle of a run."""

    def __init__(self) -> None:
        self._calls: list[str] = []
        self._size = 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._calls)

    def __len__(self) -> int:
        return len(self._calls)

    def add(self, call: str) -> None:
        self._calls.append(call)
        self._size += len(call)
        if self._size > _MOST_LOGGED:  # from here on, the last call of each method has to do
            last = {Call.read(each).name: index for index, each in enumerate(self._calls)}
            self.restore_state([self._calls[index] for index in sorted(last.values())])

    def export_state(self) -> list[str]:
        return list(self._calls)

    def restore_state(self, state: list[str]) -> None:
        self._calls, self._size = list(state), sum(map(len, state))
