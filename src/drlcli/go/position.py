"""One game as people and engines speak of it: named points, undo, a picture, an SGF record."""

import re
from collections.abc import Iterable

import numpy as np
from sgfmill import sgf

from drlcli.go import board as rules
from drlcli.go.board import BLACK, EMPTY, WHITE
from drlcli.go.playouts import dead_stones, final_area, on_board

COLUMNS = "ABCDEFGHJKLMNOPQRSTUVWXYZ"
NAMES = {BLACK: "Black", WHITE: "White"}
_PLAYOUTS = 400


class Position:
    def __init__(self, size: int, komi: float) -> None:
        self.size, self.komi, self.passing = size, komi, size * size
        self.handicap: list[int] = []
        self.history: list[tuple[int, int]] = []
        """Each move's colour, and the move."""
        self.board = rules.new_boards(1, size)[0]

    @property
    def turn(self) -> int:
        return int(self.board["turn"])

    @property
    def over(self) -> bool:
        return self.board["passes"] >= 2 or len(self.history) >= rules.longest_game(self.size)

    def colours(self) -> np.ndarray:
        return on_board(self.board, "colour")

    def move_named(self, name: str) -> int:
        """Raises `ValueError` if there is no such point."""
        if name.lower() == "pass":
            return self.passing
        found = re.fullmatch(rf"([{COLUMNS[: self.size]}])([0-9]{{1,2}})", name.upper())
        if not found or not 1 <= int(found[2]) <= self.size:
            raise ValueError(f"{name[:20]!a} is not a point of this board")
        return (self.size - int(found[2])) * self.size + COLUMNS.index(found[1])

    def name_of(self, move: int) -> str:
        row, column = divmod(move, self.size)
        return "pass" if move == self.passing else f"{COLUMNS[column]}{self.size - row}"

    def place_handicap(self, moves: Iterable[int]) -> None:
        self.handicap = list(moves)
        for move in self.handicap:
            rules.set_up(self.board, move, BLACK)
        rules.give_turn(self.board, WHITE if self.handicap else BLACK)

    def allows(self, colour: int, move: int, superko: bool = True) -> bool:
        board = self.board.copy()
        rules.give_turn(board, colour)
        return rules.is_legal(board, move, superko)

    def play(self, colour: int, move: int) -> None:
        rules.give_turn(self.board, colour)
        rules.play(self.board, move)
        self.history.append((colour, move))

    def undo(self) -> None:
        earlier, self.history = self.history[:-1], []
        rules.clear(self.board, self.size)
        self.place_handicap(self.handicap)
        for colour, move in earlier:
            self.play(colour, move)

    def dead(self) -> set[int]:
        """An estimate, which is the same each time that it is asked of one position."""
        return set(dead_stones(self.board, np.zeros(1, np.uint64), _PLAYOUTS).tolist())

    def margin(self, dead: Iterable[int] = ()) -> float:
        """Black's lead by area, after komi."""
        return final_area(self.board, dead) - self.komi

    def picture(self) -> str:
        marks = np.array([{EMPTY: " .", BLACK: " X", WHITE: " O"}[c] for c in self.colours()])
        rows = ["".join(row) + " " for row in marks.reshape(self.size, -1)]
        if self.history and (last := self.history[-1][1]) != self.passing:
            row, at = last // self.size, 2 * (last % self.size)
            rows[row] = f"{rows[row][:at]}({rows[row][at + 1]}){rows[row][at + 3 :]}"
        letters = "   " + " ".join(COLUMNS[: self.size])
        lines = (f"{self.size - i:2}{row}{self.size - i}" for i, row in enumerate(rows))
        return "\n".join([letters, *lines, letters])

    def as_sgf(self, black: str, white: str, result: str, comment: str = "") -> bytes:
        def point(move: int) -> tuple[int, int]:
            return self.size - 1 - move // self.size, move % self.size

        game = sgf.Sgf_game(self.size)
        root = {"PB": black, "PW": white, "KM": self.komi, "RU": "Chinese", "RE": result}
        for key, value in (root | ({"C": comment} if comment else {})).items():
            game.get_root().set(key, value)
        game.get_root().set_setup_stones(set(map(point, self.handicap)), set())
        node = game.get_root()
        for colour, move in self.history:
            node = node.new_child()
            node.set_move(NAMES[colour][0].lower(), None if move == self.passing else point(move))
        return bytes(game.serialise())


def result_of(margin: float) -> str:
    """As SGF and GTP write it."""
    return f"{'B' if margin > 0 else 'W'}+{abs(margin):g}" if margin else "0"
