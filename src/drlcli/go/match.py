"""Refereeing games between two GTP engines."""

import math
import queue
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import NormalDist
from typing import NamedTuple

from drlcli.base.errors import UserError
from drlcli.base.seeds import derive
from drlcli.go.board import BLACK, WHITE, opponent
from drlcli.go.engines import Engine, EngineFault, Refusal
from drlcli.go.position import NAMES, Position, result_of

_SECONDS_TO_START = 300
"""An engine may have to load a network, or to compile."""


class Entrant(NamedTuple):
    name: str
    command: Sequence[str]


class Terms(NamedTuple):
    size: int
    komi: float
    seed: int
    patience: float


class Played(NamedTuple):
    number: int
    position: Position
    result: str
    """As in SGF: B+2.5, W+R, 0 for a draw, or Void."""
    fault: str = ""
    disputed: bool = False
    """Whether the engines differed on which stones were dead. The referee decided on those."""

    @property
    def colours(self) -> tuple[int, int]:
        return colours_in(self.number)

    @property
    def points(self) -> float:
        """The first player's: 1, ½ or 0."""
        return 0.5 if self.result == "0" else float(self.result[0] == NAMES[self.colours[0]][0])


def colours_in(game: int) -> tuple[int, int]:
    """The first player's and the second's."""
    return (WHITE, BLACK) if game % 2 else (BLACK, WHITE)


class Referee:
    """Two engines, which are started anew after a fault."""

    def __init__(self, entrants: Sequence[Entrant], terms: Terms) -> None:
        self._entrants, self._terms, self._abandoned = entrants, terms, False
        self._engines: list[Engine] = []

    def play(self, number: int) -> Played:
        position = Position(self._terms.size, self._terms.komi)
        if not self._engines:
            self._start()
        try:
            return self._referee(number, position)
        except EngineFault as fault:
            self.close()
            return Played(number, position, "Void", str(fault))

    def abandon(self) -> None:
        """Cuts short the game that another thread is playing."""
        self._abandoned = True
        for engine in list(self._engines):
            engine.kill()

    def close(self) -> None:
        while self._engines:
            self._engines.pop().close()

    def _start(self) -> None:
        for name, command in self._entrants:
            self._engines.append(Engine(name, command, self._terms.patience))
        try:
            for engine in self._engines:
                if self._abandoned:
                    raise EngineFault("The match is over")
                engine.ask(f"boardsize {self._terms.size}", _SECONDS_TO_START)
        except EngineFault as fault:
            raise UserError(f"{fault}. Check that command, and size=.") from None

    def _referee(self, number: int, position: Position) -> Played:
        engines = dict(zip(colours_in(number), self._engines, strict=True))
        for colour, engine in engines.items():
            engine.ask("clear_board")
            engine.ask(f"komi {position.komi:g}")
            with suppress(Refusal):  # GNU Go's extension, which drl has too
                engine.ask(f"set_random_seed {derive(self._terms.seed, number, colour) % 2**31}")
        while not position.over:
            colour = position.turn
            mover, other = engines[colour], opponent(colour)
            answer = mover.ask(f"genmove {NAMES[colour][0]}")
            if answer.lower() == "resign":
                return Played(number, position, f"{NAMES[other][0]}+R")
            (move,) = _moves(mover, position, [answer])
            if not position.allows(colour, move):
                raise EngineFault(f"{mover.name} played {answer}, which is illegal")
            position.play(colour, move)
            engines[other].ask(f"play {NAMES[colour][0]} {position.name_of(move)}")
        lists = self._dead_stones(position)
        dead = set.intersection(*lists)
        if disputed := set.union(*lists) - dead:
            dead |= disputed & position.dead()
        return Played(number, position, result_of(position.margin(dead)), disputed=bool(disputed))

    def _dead_stones(self, position: Position) -> list[set[int]]:
        """Which stones each engine takes for dead, or the referee does if neither can say."""
        lists = []
        for engine in self._engines:
            with suppress(Refusal):
                names = engine.ask("final_status_list dead").split()
                lists.append(set(_moves(engine, position, names)) - {position.passing})
        return lists or [position.dead()]


def _moves(engine: Engine, position: Position, names: list[str]) -> list[int]:
    try:
        return [position.move_named(name) for name in names]
    except ValueError as error:
        raise EngineFault(f"{engine.name} made no sense: {error}") from None


def play_match(
    entrants: Sequence[Entrant], terms: Terms, games: int, at_once: int
) -> Generator[Played]:
    referees = [Referee(entrants, terms) for _ in range(min(at_once, games))]
    free: queue.SimpleQueue[Referee] = queue.SimpleQueue()
    for referee in referees:
        free.put(referee)

    def play(number: int) -> Played:
        referee = free.get()
        try:
            return referee.play(number)
        finally:
            free.put(referee)

    threads = ThreadPoolExecutor(len(referees))
    try:
        yield from threads.map(play, range(games))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for referee in referees:
            referee.abandon()
        threads.shutdown()
        for referee in referees:
            referee.close()


def wilson_interval(points: float, games: int) -> tuple[float, float]:
    """The 95% interval of a win rate (Wilson 1927)."""
    z = NormalDist().inv_cdf(0.975)
    middle = (points + z * z / 2) / (games + z * z)
    spread = z * math.sqrt(points * (games - points) / games + z * z / 4) / (games + z * z)
    return middle - spread if points else 0.0, middle + spread if points < games else 1.0


def elo(win_rate: float) -> float:
    if win_rate in (0, 1):
        return math.inf if win_rate else -math.inf
    return 400 * math.log10(win_rate / (1 - win_rate))
