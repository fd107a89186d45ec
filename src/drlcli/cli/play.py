"""Play Go in the terminal against a run of alphago or alphazero, or against go9, the shipped 9x9
player. Type a point such as E5, or pass, undo, resign or quit. The score is by area."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from drlcli.base.errors import UserError
from drlcli.base.fields import Whole
from drlcli.cli import options
from drlcli.go.board import BLACK, WHITE, opponent
from drlcli.go.gtp import fixed_handicap
from drlcli.go.player import Player
from drlcli.go.position import NAMES, Position
from drlcli.go.settings import Komi, Style
from drlcli.runs.go_players import read_go_player

USAGE = "drl play [RUN] [key=value ...]"
_HINT = "Type a point such as C3, or pass, undo, resign or quit."


class Options(Style):
    colour: Literal["black", "white"] = "black"
    """Yours."""
    handicap: Annotated[Whole, Field(le=9)] = 0
    """Stones that Black starts with."""
    komi: Komi | None = None
    """Points added to White's area. By default, the run's."""


def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    chosen = options.parse(Options, words)
    player = Player(read_go_player(options.one_path(paths or [Path("go9")], USAGE)), chosen)
    position = Position(player.size, player.komi if chosen.komi is None else chosen.komi)
    position.place_handicap(fixed_handicap(position.size, chosen.handicap))
    if len(position.handicap) < chosen.handicap:
        raise UserError(f"This board takes {len(position.handicap)} handicap stones at most.")
    person = BLACK if chosen.colour == "black" else WHITE
    mark = "X" if person == BLACK else "O"
    print(f"You are {NAMES[person]} ({mark}), and komi is {position.komi:g}. {_HINT}")
    while not position.over:
        if position.turn != person:
            move = player.choose(position, position.turn)
            print(f"{NAMES[position.turn]} plays {position.name_of(move)}.")
            position.play(position.turn, move)
        elif not _take_turn(position, person):
            return
    dead = position.dead()
    margin, names = position.margin(dead), " ".join(map(position.name_of, sorted(dead)))
    print(f"\n{position.picture()}\n" + (f"Dead stones: {names}\n" if dead else ""), end="")
    winner = NAMES[BLACK if margin > 0 else WHITE]
    print(f"{winner} wins by {abs(margin):g}." if margin else "It is a draw.")


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)


def _take_turn(position: Position, person: int) -> bool:
    """Returns whether the game goes on."""
    print(f"\n{position.picture()}")
    while True:
        try:
            typed = input("> ").strip().lower()
        except EOFError:
            typed = "quit"
        if typed in ("resign", "quit"):
            print(f"{NAMES[opponent(person)]} wins by resignation." if typed == "resign" else "")
            return False
        if typed == "undo":
            for _ in range(2 if len(position.history) > 1 else 0):
                position.undo()
            return True
        try:
            move = position.move_named(typed)
        except ValueError as error:
            print(f"{error}. {_HINT}")
            continue
        if position.allows(person, move):
            position.play(person, move)
            return True
        print(f"{typed.upper()} is taken, is suicide, or repeats a position.")
