"""`drl gtp`, `drl match` and `drl play`."""

import io
import math
import re
import shlex
import sys
from pathlib import Path

import pytest
from go_support import GNUGO, GNUGO_RULES, drawn, needs_gnugo, played
from scipy.stats import binomtest
from support import drl

from drlcli.cli.main import main
from drlcli.go.board import BLACK, WHITE
from drlcli.go.gtp import Clock, Session, serve
from drlcli.go.match import elo, wilson_interval
from drlcli.go.player import Player
from drlcli.go.position import Position
from drlcli.go.records import read_records
from drlcli.go.settings import Style
from drlcli.runs.go_players import read_go_player


def go9(**style):
    return Player(read_go_player(Path("go9")), Style(**{"simulations": 32, "opening": 0} | style))


def answers(*commands):
    out = io.StringIO()
    serve(Session(go9(), 9, 7.5, "1.0"), commands, out)
    return [answer.strip() for answer in out.getvalue().split("\n\n")[:-1]]


def fake(*words):
    return shlex.join([sys.executable, str(Path(__file__).parents[1] / "fake_engine.py"), *words])


def test_the_protocol():
    exchange = {
        "1 protocol_version": "=1 2",
        "\tname # a comment\r\n": "= drl",
        "known_command undo": "= true",
        "known_command fly": "= false",
        "7 fly": "?7 unknown command",
        "boardsize 26": "? unacceptable size",
        "boardsize": "? syntax error",
        "komi nan": "? syntax error",
        "undo": "? cannot undo",
        "fixed_handicap 10": "? invalid number of stones",
        "set_free_handicap A1 A1": "? bad vertex list",
        "fixed_handicap 2": "= C3 G7",
        "place_free_handicap 2": "? board not empty",
        "play WHITE c3": "? illegal move",
        "play w T19": "? illegal move",
        "play w I1": "? syntax error",
        "play green A1": "? syntax error",
        "play W e5": "=",
        "2 undo": "=2",
        "3 undo": "?3 cannot undo",
        "komi 0.5": "=",
        "time_settings 60 10 5": "=",
        "time_left b 30 0": "=",
        "boardsize 19": "=",
        "fixed_handicap 5": "= D4 Q16 D16 Q4 K10",
        "quit": "=",
    }
    assert answers("", "# nothing", *exchange, "name") == list(exchange.values())


def test_genmove_plays_and_a_free_handicap_may_be_cut_short():
    placed, _, _, first, again, taken = answers(
        "place_free_handicap 11",
        "clear_board",
        "set_random_seed 1",
        "reg_genmove b",
        "genmove b",
        "fixed_handicap 2",
    )
    assert len(set(placed.split()[1:])) == 9
    assert all(re.fullmatch("= [C-G][3-7]", answer) for answer in (first, again))
    assert taken == "? board not empty"


FINISHED = """
    ...XO.... .O.XO.... ...XO.... XXXXO.... .X.XXOOOO XXX.XO... .X.XXO... XXX.XO... .X.XXO...
"""


def test_the_final_score_leaves_out_dead_stones():
    position = drawn(FINISHED)
    plays = [
        f"play {'b' if c == BLACK else 'w'} {position.name_of(m)}" for c, m in position.history
    ]
    assert answers(*plays, "final_status_list dead", "final_score")[-2:] == ["= B8", "= W+6.5"]


@pytest.mark.parametrize("simulations", [0, 32])
def test_it_captures_dead_stones_and_then_passes(simulations):
    position, player = drawn(FINISHED, komi=-3.5), go9(simulations=simulations)
    for _ in range(12):
        position.play(WHITE, position.passing)
        position.play(BLACK, player.choose(position, BLACK))
        if position.over:
            break
    assert position.over
    assert position.margin() > 0


def test_it_ends_a_game_against_itself_and_the_seed_decides_the_game():
    def game(seed):
        position, player = Position(9, 7.5), go9(simulations=8, opening=6, seed=seed)
        while not position.over:
            move = player.choose(position, position.turn)
            assert position.allows(position.turn, move)
            position.play(position.turn, move)
        return position

    first = game(0)
    assert first.board["passes"] == 2
    assert first.history == game(0).history != game(1).history


def test_the_tree_is_reused_but_not_after_an_undo():
    position, player = played(9, "E5 C4"), go9(simulations=200)
    position.play(BLACK, player.choose(position, BLACK))
    player.choose(position, WHITE, seconds=0)
    assert player._mcts.statistics()[0].sum() > 32
    position.undo()
    player.choose(position, BLACK, seconds=0)
    assert player._mcts.statistics()[0].sum() <= 32


def test_the_clock_never_hands_out_all_that_is_left():
    assert Clock().allowance(81) == math.inf
    assert Clock(3, 10, 5).allowance(40) <= 10 / 5  # what overruns main time comes off a period
    for clock in (Clock(10, 0, 0), Clock(0, 10, 5)):
        for _ in range(100):
            seconds = clock.allowance(40)
            assert 0 < seconds < clock.seconds
            clock.spend(seconds)


def test_intervals_and_elo():
    expected = binomtest(160, 200).proportion_ci(method="wilson")
    assert wilson_interval(160, 200) == pytest.approx(tuple(expected))
    assert (elo(0.5), elo(10 / 11), elo(0)) == (0, pytest.approx(400), -math.inf)


def test_a_match_alternates_colours_and_keeps_earlier_records(capsys):
    arguments = ["match", fake("C3"), fake(), "games=2", "size=5", "sgf=my games"]
    assert main(arguments) == main(arguments) == 0
    assert "Won 2 of 2: 100.0%" in capsys.readouterr().out
    records = [record for _, record in read_records([Path("my games")])]
    assert [record.game.outcome for record in records] == [1, -1, 1, -1]


@pytest.mark.parametrize("white_says", ["dead=A1", "dead=", "dead=B1"])
def test_an_engine_cannot_win_by_disputing_dead_stones(white_says, capsys):
    walls = "B1", "B2", "B3", "B4", "B5", "D1", "D2", "D3", "D4", "D5", "C3"
    engines = fake(*walls, "dead=A1"), fake("A1", white_says)
    assert main(["match", *engines, "games=1", "size=5", "sgf=."]) == 0
    assert b"RE[B+17.5]" in Path("000001.sgf").read_bytes()
    assert ("disputed" in capsys.readouterr().out) == (white_says != "dead=A1")


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        (["crash"], "ended at 'genmove W', saying 'out of luck'"),
        (["hang"], "gave no answer to 'genmove W' in 2 s"),
        (["A1", "A1"], "played A1, which is illegal"),
        (["Z99"], "made no sense"),
    ],
)
def test_a_faulty_engine_is_reported_and_its_game_is_not_counted(moves, message, capsys):
    assert main(["match", fake("C3", "D3"), fake(*moves), "games=1", "timeout=2"]) == 1
    out, err = capsys.readouterr()
    assert message in err
    assert "Won" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["match", "go9"], "two players"),
        (["match", "no-such-engine", fake()], "Cannot start no-such-engine"),
        (["match", "go9 secnds=1", fake()], "Did you mean seconds"),
        (["match", fake(), "echo hello"], "Check that command"),
        (["match", fake("crash"), fake(), "workers=1"], "3 games in a row"),
        (["gtp", "nowhere"], "no policy"),
        (["eval", str(Path(__file__).parents[2] / "src/drlcli/go/go9.safetensors")], "drl match"),
    ],
)
def test_mistakes(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


@needs_gnugo
def test_the_shipped_player_beats_gnu_go_at_its_lowest_level():
    gnugo = shlex.join([GNUGO, *GNUGO_RULES, "--level", "1"])
    ran = drl("match", "go9 simulations=64", gnugo, "games=4", "workers=1")
    assert ran.returncode == 0, ran.stderr
    assert re.search("Won [34] of 4", ran.stdout)


def test_a_person_plays_in_the_terminal(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("e5\nE5\nz1\nundo\ne5\nresign\n"))
    assert main(["play", "simulations=0"]) == 0
    shown = capsys.readouterr().out
    assert len(re.findall(r"White plays [A-J]\d", shown)) == 2
    assert shown.count("E5 is taken") == 1
    assert "'z1' is not a point" in shown
    assert shown.endswith("White wins by resignation.\n")
