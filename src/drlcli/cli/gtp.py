"""Be a Go engine: answer GTP 2 commands on standard input. RUN is a run of alphago or alphazero, or
go9, the shipped 9x9 player. Give a Go interface this whole command as its engine."""

import io
import sys
from collections.abc import Sequence

import drlcli
from drlcli.cli import options
from drlcli.go.gtp import Session, serve
from drlcli.go.player import Player
from drlcli.go.settings import Style
from drlcli.runs.go_players import read_go_player

USAGE = "drl gtp RUN [key=value ...]"


def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    player = Player(read_go_player(options.one_path(paths, USAGE)), options.parse(Style, words))
    session = Session(player, player.size, player.komi, drlcli.__version__)
    serve(session, io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace"), sys.stdout)


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Style)
