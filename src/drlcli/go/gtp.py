"""The Go Text Protocol, version 2, from the engine's side."""

import inspect
import math
import re
import time
from collections.abc import Callable, Iterable
from typing import Protocol, TextIO

import numpy as np

from drlcli.go.board import BLACK, EMPTY, LARGEST, SMALLEST, WHITE
from drlcli.go.playouts import on_board
from drlcli.go.position import Position, result_of

_COLOURS = {"b": BLACK, "black": BLACK, "w": WHITE, "white": WHITE}
_LAG_SECONDS = 0.2


class Mover(Protocol):
    def choose(self, position: Position, colour: int, seconds: float) -> int: ...

    def reseed(self, seed: int) -> None: ...


class Failure(Exception):
    """Its message is the error that the protocol asks for."""


def serve(session: Session, lines: Iterable[str], out: TextIO) -> None:
    for line in lines:
        words = re.sub(r"[\x00-\x08\x0a-\x1f\x7f]|#.*", "", line).split()
        number = words.pop(0) if words and words[0].isdigit() else ""
        if not (words or number):
            continue
        try:
            answer = f"={number} {session.answer(*words or [''])}"
        except Failure as failure:
            answer = f"?{number} {failure}"
        print(answer, end="\n\n", file=out, flush=True)
        if words == ["quit"]:
            return


class Clock:
    """Shares out one player's time, under Canadian byo-yomi."""

    def __init__(self, main: float = 0, period: float = 1, stones: int = 0) -> None:
        """The defaults are how the protocol says that there is no limit."""
        self._period, self._period_stones = period, stones
        self.seconds, self.stones = (main, 0) if main else (period, stones)
        if period and not stones:
            self.seconds = math.inf

    def allowance(self, empty_points: int) -> float:
        if self.stones:
            return max(self.seconds / self.stones - _LAG_SECONDS, self.seconds / self.stones / 2)
        in_byo_yomi = self._period / self._period_stones if self._period_stones else 0
        return max(self.seconds / (empty_points / 2 + 15), in_byo_yomi / 2)

    def spend(self, seconds: float) -> None:
        self.seconds -= seconds
        period_ends = self.stones == 1 or (not self.stones and self.seconds <= 0)
        self.stones = max(self.stones - 1, 0)
        if period_ends and self._period_stones:
            self.seconds, self.stones = self._period, self._period_stones


class Session:
    """Each `gtp_` method is a command, and gets its arguments as text."""

    def __init__(self, mover: Mover, size: int, komi: float, version: str) -> None:
        self._mover, self._version, self.position = mover, version, Position(size, komi)
        self.gtp_time_settings("0", "1", "0")
        self._commands: dict[str, Callable[..., object]] = {
            name.removeprefix("gtp_"): getattr(self, name)
            for name in dir(self)
            if name[:4] == "gtp_"
        }

    def answer(self, name: str, *arguments: str) -> str:
        if name not in self._commands:
            raise Failure("unknown command")
        try:
            inspect.signature(self._commands[name]).bind(*arguments)
        except TypeError:
            raise Failure("syntax error") from None
        answer = self._commands[name](*arguments)
        return "" if answer is None else str(answer)

    def gtp_protocol_version(self) -> int:
        return 2

    def gtp_name(self) -> str:
        return "drl"

    def gtp_version(self) -> str:
        return self._version

    def gtp_known_command(self, name: str) -> str:
        return str(name in self._commands).lower()

    def gtp_list_commands(self) -> str:
        return "\n".join(self._commands)

    def gtp_quit(self) -> None:
        """`serve` ends."""

    def gtp_set_random_seed(self, seed: str) -> None:
        self._mover.reseed(_whole(seed))

    def gtp_boardsize(self, size: str) -> None:
        if not SMALLEST <= _whole(size) <= LARGEST:
            raise Failure("unacceptable size")
        self._new_game(int(size))

    def gtp_clear_board(self) -> None:
        self._new_game(self.position.size)

    def gtp_komi(self, komi: str) -> None:
        self.position.komi = _number(komi)

    def gtp_fixed_handicap(self, count: str) -> str:
        stones = fixed_handicap(self.position.size, _whole(count))
        if len(stones) != int(count) or len(stones) < 2:
            raise Failure("invalid number of stones")
        return self._place(stones)

    def gtp_place_free_handicap(self, count: str) -> str:
        stones = fixed_handicap(self.position.size, _whole(count))  # the protocol allows fewer
        if len(stones) < 2 or int(count) >= self.position.passing:
            raise Failure("invalid number of stones")
        return self._place(stones)

    def gtp_set_free_handicap(self, *names: str) -> None:
        stones, passing = [self._move(name) for name in names], self.position.passing
        if passing in stones or not 2 <= len(set(stones)) == len(stones) < passing:
            raise Failure("bad vertex list")
        self._place(stones)

    def gtp_play(self, colour: str, name: str) -> None:
        mover, move = _colour(colour), self._move(name)
        # The other side may play by rules that allow repetition.
        if not self.position.allows(mover, move, superko=False):
            raise Failure("illegal move")
        self.position.play(mover, move)

    def gtp_reg_genmove(self, colour: str) -> str:
        seconds = self._clocks[_colour(colour)].allowance(self.position.board["empties"])
        return self.position.name_of(self._mover.choose(self.position, _colour(colour), seconds))

    def gtp_genmove(self, colour: str) -> str:
        began, name = time.monotonic(), self.gtp_reg_genmove(colour)
        self.gtp_play(colour, name)
        self._clocks[_colour(colour)].spend(time.monotonic() - began)
        return name

    def gtp_undo(self) -> None:
        if not self.position.history:
            raise Failure("cannot undo")
        self.position.undo()

    def gtp_time_settings(self, main: str, period: str, stones: str) -> None:
        self._times = _number(main), _number(period), _whole(stones)
        self._clocks = {colour: Clock(*self._times) for colour in (BLACK, WHITE)}

    def gtp_time_left(self, colour: str, seconds: str, stones: str) -> None:
        clock = self._clocks[_colour(colour)]
        clock.seconds, clock.stones = _number(seconds), _whole(stones)

    def gtp_final_score(self) -> str:
        return result_of(self.position.margin(self.position.dead()))

    def gtp_final_status_list(self, status: str) -> str:
        position, dead = self.position, self.position.dead()
        stones = set(np.flatnonzero(position.colours() != EMPTY).tolist())
        lists = {"dead": dead, "alive": stones - dead, "seki": set()}  # a seki counts as alive
        if status not in lists:
            raise Failure("syntax error")
        chains: dict[int, list[str]] = {}
        for stone in sorted(lists[status]):
            chains.setdefault(on_board(position.board, "chain")[stone], []).append(
                position.name_of(stone)
            )
        return "\n".join(map(" ".join, chains.values()))

    def gtp_showboard(self) -> str:
        return "\n" + self.position.picture()

    def _new_game(self, size: int) -> None:
        self.position = Position(size, self.position.komi)
        self._clocks = {colour: Clock(*self._times) for colour in (BLACK, WHITE)}

    def _place(self, stones: list[int]) -> str:
        if self.position.colours().any():
            raise Failure("board not empty")
        self._new_game(self.position.size)
        self.position.place_handicap(stones)
        return " ".join(map(self.position.name_of, stones))

    def _move(self, name: str) -> int:
        try:
            return self.position.move_named(name)
        except ValueError:
            on_a_larger_board = re.fullmatch(r"[a-hj-z][0-9]{1,2}", name, re.IGNORECASE)
            raise Failure("illegal move" if on_a_larger_board else "syntax error") from None


def fixed_handicap(size: int, count: int) -> list[int]:
    """As many of the protocol's points (section 4.1.1) as this board has, up to `count`."""
    count = min(count, 0 if size < 7 else 9 if size % 2 and size > 7 else 4)
    near, middle = (3 if size >= 13 else 2), size // 2
    far = size - 1 - near
    corners = [(far, near), (near, far), (near, near), (far, far)]
    sides = [(middle, near), (middle, far), (far, middle), (near, middle)]
    centre = [(middle, middle)] if count > 4 and count % 2 else []
    return [
        row * size + column for row, column in (corners + sides)[: count - len(centre)] + centre
    ]


def _colour(name: str) -> int:
    if name.lower() not in _COLOURS:
        raise Failure("syntax error")
    return _COLOURS[name.lower()]


def _whole(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text):
        raise Failure("syntax error")
    return int(text)


def _number(text: str) -> float:
    if not re.fullmatch(r"[-+]?([0-9]{1,10}\.?[0-9]*|\.[0-9]+)", text):
        raise Failure("syntax error")
    return float(text)
