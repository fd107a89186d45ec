"""Play games of Go between two players, with alternating colours, and report the first one's win
rate. A player is a run's folder or go9, with any of `drl gtp`'s settings in the same quotes, or the
command of a GTP engine:

  drl match 'go9 seconds=0.2' 'gnugo --mode gtp --chinese-rules --positional-superko'"""

import itertools
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from drlcli.base.errors import UserError, say
from drlcli.base.fields import Count, Positive, Settings, Whole
from drlcli.base.files import cannot_write
from drlcli.base.processes import usable_cores
from drlcli.cli import options
from drlcli.go.board import BLACK
from drlcli.go.match import Entrant, Played, Terms, elo, play_match, wilson_interval
from drlcli.go.settings import SHIPPED, Komi, Size, Style
from drlcli.runs.go_players import read_go_player
from drlcli.training.progress import open_display

USAGE = "drl match PLAYER PLAYER [key=value ...]"
_FAULTS_IN_A_ROW = 3


class Options(Settings):
    games: Annotated[Count, Field(le=1_000_000)] = 100
    """How many games to play."""
    sgf: Path | None = None
    """A folder in which to save each game. What is there already is kept."""
    size: Size | None = None
    """Lines of the board. By default, the first run's, or 9."""
    komi: Komi | None = None
    """Points added to White's area. By default, the first run's, or 7.5."""
    seed: Whole = 0
    """Seeds each game, in the engines that take set_random_seed."""
    workers: Annotated[Count, Field(le=1024)] | None = None
    """Games at once. By default, one a core."""
    timeout: Annotated[Positive, Field(le=1e6)] = 120
    """Seconds after which an engine that has not answered is taken to hang."""


def run(arguments: Sequence[str]) -> int:
    words = [word for word in arguments if options.is_setting(word) and not _run_in(word)]
    players = [word for word in arguments if word not in words]
    if len(players) != 2:
        raise UserError(f"Give two players, each in quotes if it has spaces, as in: {USAGE}")
    chosen, entrants = options.parse(Options, words), [_entrant(player) for player in players]
    boards = [read_go_player(found[0])["go"] for found in map(_run_in, players) if found]
    board: dict[str, Any] = boards[0] if boards else {"size": 9, "komi": 7.5}
    komi = board["komi"] if chosen.komi is None else chosen.komi
    terms = Terms(chosen.size or board["size"], komi, chosen.seed, chosen.timeout)
    tally, shelf = _Tally(), chosen.sgf and _Shelf(chosen.sgf.expanduser(), players)
    games = play_match(entrants, terms, chosen.games, chosen.workers or usable_cores())
    began = time.monotonic()
    try:
        with closing(games), closing(open_display(chosen.games, "games")) as display:
            for done, game in enumerate(games, 1):
                if shelf:
                    shelf.save(game)
                tally.add(game)
                note = f"{sum(tally.points):g} won"
                display.show(done, note, done / (time.monotonic() - began))
    finally:  # an interrupted match has a result too
        if tally.points:
            print(f"{players[0]} against {players[1]}, {terms.size}x{terms.size}, komi {komi:g}")
            print(tally.report())
    return 1 if tally.faults else 0


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)


def _words(player: str) -> list[str]:
    try:
        return [player] if options.exists(player) else shlex.split(player) or [player]
    except ValueError as error:
        raise UserError(f"Cannot read the player {player}: {error}.") from None


def _run_in(player: str) -> tuple[Path, list[str]] | None:
    """The run and its settings, unless the player is another program."""
    first, *rest = _words(player)
    path = Path(first).expanduser()
    is_run = (
        first in SHIPPED
        or path.suffix == ".safetensors"
        or (options.exists(first) and path.is_dir())
    )
    return (path, rest) if first and is_run else None


def _entrant(player: str) -> Entrant:
    if found := _run_in(player):
        options.parse(Style, found[1])
        return Entrant(player, [sys.executable, "-m", "drlcli", "gtp", *_words(player)])
    return Entrant(player, _words(player))


class _Shelf:
    def __init__(self, folder: Path, players: list[str]) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(folder, error) from None
        self._paths = (folder / f"{number:06d}.sgf" for number in itertools.count(1))
        self._players = players

    def save(self, game: Played) -> None:
        black, white = self._players[:: 1 if game.colours[0] == BLACK else -1]
        for path in self._paths:
            try:
                with path.open("xb") as file:
                    file.write(game.position.as_sgf(black, white, game.result, game.fault))
                return
            except FileExistsError:
                continue
            except OSError as error:
                raise cannot_write(path, error) from None


class _Tally:
    def __init__(self) -> None:
        self.points: list[float] = []
        self.faults = self._in_a_row = self._disputed = 0
        self._as_black: list[float] = []
        self._distinct: set[int] = set()

    def add(self, game: Played) -> None:
        self._in_a_row = self._in_a_row + 1 if game.fault else 0
        if game.fault:
            self.faults += 1
            say(f"Game {game.number + 1}, move {len(game.position.history) + 1}: {game.fault}.")
            if self._in_a_row == _FAULTS_IN_A_ROW:
                raise UserError(f"{_FAULTS_IN_A_ROW} games in a row failed. Mend that engine.")
            return
        self.points.append(game.points)
        self._as_black += [game.points] * (game.colours[0] == BLACK)
        self._disputed += game.disputed
        self._distinct.add(hash((game.colours, *game.position.history)))

    def report(self) -> str:
        won, games, black = sum(self.points), len(self.points), self._as_black
        low, high = wilson_interval(won, games)
        lines = [
            f"Won {won:g} of {games}: {won / games:.1%} (95% interval {low:.1%} to {high:.1%}).",
            f"Elo {elo(won / games):+.0f} ({elo(low):+.0f} to {elo(high):+.0f}).",
            f"As Black {sum(black):g} of {len(black)}, "
            f"as White {won - sum(black):g} of {games - len(black)}.",
        ]
        cautions = {
            "Not counted, as an engine failed": self.faults,
            "Counted with disputed stones judged by playouts": self._disputed,
            "Repeats of another game, which make the interval too narrow": games
            - len(self._distinct),
        }
        return "\n".join(lines + [f"{what}: {count}." for what, count in cautions.items() if count])
