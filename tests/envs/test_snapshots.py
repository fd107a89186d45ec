"""A snapshot restores a graph of objects, or says that it cannot."""

import datetime
import enum
import itertools
import json
import socket
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from drlcli.envs.snapshots import Snapshots, Unsaveable

Point = namedtuple("Point", "x y")
Gear = enum.Enum("Gear", "LOW HIGH")


@dataclass(slots=True)
class Crate:
    weight: float

    def lift(self):
        return self.weight


def moved(build, change):
    """A new graph, given the snapshot of one that has been changed."""
    one, other = build(), build()
    ours, theirs = Snapshots(one), Snapshots(other)
    for each in (ours, theirs):
        each.definitions |= {kind.__qualname__: kind for kind in (Point, Gear, Crate)}
    change(one)
    theirs.put_back(json.loads(json.dumps(ours.take())))
    return other


@pytest.mark.parametrize(
    "value",
    [
        (1, "a", None, b"\x00", frozenset({2, 3}), float("inf")),
        {(0, 1): [Point(1, 2.5)], Gear.HIGH: {4}},
        deque([1, 2], maxlen=2),
        defaultdict(list, a=[1]),
        Counter("aab"),
        [datetime.date(2020, 1, 2), datetime.timedelta(hours=3), np.float32(0.1), np.True_],
        Crate(2.0),
    ],
)
def test_a_later_value_comes_back_equal_and_of_its_type(value):
    restored = moved(SimpleNamespace, lambda root: setattr(root, "value", value)).value
    assert restored == value and type(restored) is type(value)
    assert getattr(restored, "maxlen", None) == getattr(value, "maxlen", None)


def test_what_was_shared_still_is():
    def build():
        return SimpleNamespace(grid=np.zeros((2, 3)), weights=torch.zeros(2), gone=1)

    def change(root):
        root.grid += 1
        root.weights += 2
        root.crate = Crate(1.0)
        root.column, root.lift, root.pair = root.grid[:, 1], root.crate.lift, [root.crate, root]
        del root.gone

    root = moved(build, change)
    root.column += 1
    root.crate.weight = 7
    assert root.grid.tolist() == [[1, 2, 1]] * 2 and root.weights.tolist() == [2, 2]
    assert root.lift() == 7 and root.pair[0] is root.crate and root.pair[1] is root
    assert not hasattr(root, "gone")


def test_a_table_that_does_not_change_is_no_obstacle():
    pandas = pytest.importorskip("pandas")

    def build():
        return SimpleNamespace(table=pandas.DataFrame({"price": [1.0, 2.0], "name": "a"}), row=0)

    assert moved(build, lambda root: setattr(root, "row", root.table["price"].iloc[1])).row == 2


@pytest.mark.parametrize(
    ("build", "change"),
    [
        (lambda: [itertools.count()], lambda root: next(root[0])),
        (lambda: [iter([1, 2])], lambda root: next(root[0])),
        (lambda: [(each for each in "ab")], lambda root: next(root[0])),
        (lambda: [bytearray(1)], lambda root: root[0].append(1)),
        (list, lambda root: root.append(lambda: 1)),
        (list, lambda root: root.extend(range(2_000_000))),
        (lambda: [np.random.default_rng().random()], len),  # differs from one copy to the next
    ],
)
def test_state_that_it_cannot_hold_is_never_passed_over(build, change):
    with pytest.raises(Unsaveable):
        moved(build, change)


def test_a_connection_is_such_state():
    with socket.socket() as unconnected, pytest.raises(Unsaveable, match="socket"):
        Snapshots([unconnected]).take()


def test_a_snapshot_names_nothing_that_the_environment_does_not():
    snapshots = Snapshots(root := [])
    forged = snapshots.take() | {"made": [[["Popen"], {}]]}
    with pytest.raises(KeyError):
        snapshots.put_back(forged)
    assert not root
