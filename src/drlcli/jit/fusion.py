"""Joining statements of one shape into one loop, so that values pass between them in registers."""

from collections import defaultdict
from typing import NamedTuple

from drlcli.jit.expressions import nodes
from drlcli.jit.recording import Call
from drlcli.jit.statements import Assign, Product
from drlcli.jit.views import Buffer, Shape, View

_MOST_STATEMENTS = 24
"""In a loop. More would spill registers, and make the loops of a recurrence differ."""
_LOOPS_TRIED = 8


class Access(NamedTuple):
    buffer: Buffer
    start: int
    end: int
    writes: bool
    element: View | None = None
    """What a loop touches at each index, if that is all that it touches there."""

    def conflicts(self, other: Access) -> bool:
        overlap = self.buffer is other.buffer and self.start < other.end and other.start < self.end
        return overlap and (self.writes or other.writes)


def in_loop(view: View, shape: Shape) -> View:
    """`view` as a loop over `shape` steps through it. Loops have no dimensions of size 1."""
    return view.expand(shape).squeeze()


def _span(view: View, writes: bool, element: View | None = None) -> Access:
    return Access(view.buffer, view.start, view.end, writes, element)


def _whole(view: View, writes: bool) -> Access:
    return Access(view.buffer, 0, view.buffer.nbytes, writes)


def accesses(statement: Assign | Product | Call) -> list[Access]:
    match statement:
        case Product(out, a, b, _):
            return [_span(out, True), _span(a, False), _span(b, False)]
        case Call():  # batch normalisation writes to its arguments without saying so
            views = statement.inputs + statement.outputs
            return [_whole(view, writes) for view in views for writes in (False, True)]
    shape, out, value, fold, offset = statement
    found = [
        _whole(out, True) if offset else _span(out, True, None if fold else in_loop(out, shape))
    ]
    for node in nodes(value, offset):
        if node.view and node.op == "load":
            found.append(_span(node.view, False, in_loop(node.view, shape)))
        elif node.view and node.op == "gather":
            found.append(_whole(node.view, False))
    return found


class Loop:
    def __init__(self, first: Assign, touched: list[Access]) -> None:
        self.shape = in_loop(first.out, first.shape).shape
        self.scatters = first.offset is not None
        self.folded: tuple[bool, ...] | None = None
        """For each dimension, whether the loop's reductions run along it."""
        self.statements: list[Assign] = []
        self.accesses: list[Access] = []
        self.add(first, touched)

    def add(self, statement: Assign, touched: list[Access]) -> None:
        self.statements.append(statement)
        self.accesses += touched
        self.folded = self.folded or _folded(statement)

    def takes(self, statement: Assign, touched: list[Access]) -> bool:
        if self.scatters or statement.offset or len(self.statements) >= _MOST_STATEMENTS:
            return False
        if tuple(size for size in statement.shape if size != 1) != self.shape:
            return False
        if self.folded and _folded(statement) not in (None, self.folded):
            return False
        return all(
            new.element is not None and new.element == old.element
            for new in touched
            for old in self.accesses
            if new.conflicts(old)
        )


def _folded(statement: Assign) -> tuple[bool, ...] | None:
    strides = in_loop(statement.out, statement.shape).strides
    return tuple(stride == 0 for stride in strides) if statement.fold else None


def fuse(statements: list[Assign | Product | Call]) -> list[Loop | Product | Call]:
    """A statement joins an earlier loop if nothing in between touches what it does."""
    steps: list[Loop | Product | Call] = []
    history: defaultdict[tuple[Buffer, bool], list[tuple[int, Access]]] = defaultdict(list)
    for statement, touched in _needed(statements):
        follows = (
            at
            for new in touched
            for writes in ((True, False) if new.writes else (True,))
            for at, old in history[new.buffer, writes]
            if new.conflicts(old)
        )
        earliest, home = max(follows, default=max(len(steps) - 1, 0)), len(steps)
        if isinstance(statement, Assign):
            for at in range(max(earliest, len(steps) - _LOOPS_TRIED), len(steps)):
                if isinstance(loop := steps[at], Loop) and loop.takes(statement, touched):
                    loop.add(statement, touched)
                    home = at
                    break
            else:
                steps.append(Loop(statement, touched))
        else:
            steps.append(statement)
        for access in touched:
            history[access.buffer, access.writes].append((home, access))
    return steps


def _needed(
    statements: list[Assign | Product | Call],
) -> list[tuple[Assign | Product | Call, list[Access]]]:
    """Without those that write a temporary which nothing reads."""
    read: set[Buffer] = set()
    kept = []
    for statement in reversed(statements):
        out = None if isinstance(statement, Call) else statement.out.buffer
        if out is None or out.storage is not None or out in read:
            touched = accesses(statement)
            read.update(access.buffer for access in touched if not access.writes)
            kept.append((statement, touched))
    return kept[::-1]
