"""SGF as real collections have it."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from go_support import played, write_records

from drlcli.base.errors import UserError
from drlcli.go.board import BLACK, WHITE, new_boards
from drlcli.go.dataset import read_dataset
from drlcli.go.games import Games, event, replay
from drlcli.go.playouts import on_board
from drlcli.go.records import Fault, read_records
from drlcli.go.selfplay import GameTerms

MOVES = b";B[cc];W[dd];B[]"
EVENTS = [event(BLACK, 20), event(WHITE, 30), event(BLACK, 81)]


def read(text):
    Path("game.sgf").write_bytes(text)
    return [
        each if isinstance(each, Fault) else each[1] for each in read_records([Path("game.sgf")])
    ]


@pytest.mark.parametrize(
    "text",
    [
        b"(;SZ[9]" + MOVES + b")",
        b"\xef\xbb\xbf(;SZ[9:9]\r\n" + MOVES + b";)\r\n",
        b"From: a mailing list\n\n(;SiZe[9];Black[cc];White[dd];Black[tt])",
        b"(;SZ[9](;B[cc](;W[dd](;B[]))(;W[ee]))(;B[aa]))",
        b"(;SZ[9]PB[Ren\xe9]C[a \\] and a (;]" + MOVES + b")",
        "(;PB[十]CA[Shift_JIS]SZ[9]".encode("shift_jis") + MOVES + b")",  # ends in a backslash
        b"(;CA[no such code]SZ[9]" + MOVES + b")",
    ],
)
def test_the_same_game_however_it_is_written(text):
    (record,) = read(text)
    assert (record.size, record.game.events.tolist()) == (9, EVENTS)


def test_a_new_bracket_for_every_move():
    (record,) = read(b"(;GM[1]" + b"(;B[](;W[]" * 1500 + b")" * 3001)
    assert (record.size, len(record.game.events)) == (19, 3000)


def test_setup_stones_anywhere_and_one_colour_twice():
    (record,) = read(b"(;SZ[3]AB[aa:ba];AW[cc]AE[aa];W[bb];W[ab])")
    board = new_boards(1, 3)[0]
    replay(board, record.game.events)
    assert on_board(board, "colour").tolist() == [0, 1, 0, 2, 2, 0, 0, 0, 2]
    assert len(Games(3, [record.game]).positions()) == 2


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        *[(each, 1) for each in ("B+R", "B+Resign", "B+", "b+3.5", "Black wins by 2")],
        *[(each, -1) for each in ("W+0.5", "W + R", "White won")],
        *[(each, 0) for each in ("0", "Draw", "Jigo")],
        *[(each, math.nan) for each in ("B+T", "W+ Time", "W+F", "Void", "?", "Both lost", "")],
    ],
)
def test_results(result, outcome):
    (record,) = read(f"(;KM[6,5]RE[{result}])".encode())
    np.testing.assert_equal((record.komi, record.game.outcome), (6.5, outcome))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b"<html>404</html>", "no SGF"),
        (b"", "no SGF"),
        (b"(;SZ[9];B[cc]", "not valid SGF"),
        (b"(;SZ[9]PW[[a]b];B[cc](;W[dd]))", "not valid SGF"),
        (b"(SZ[9];B[cc](;W[dd]))", "no root"),
        (b"(;SZ[9];B[cc];W[cc])", "move 2 is illegal"),
        (b"(;SZ[9];B[ba];W[];B[ab];W[aa])", "move 4 is illegal"),
        (b"(;SZ[9];B[zz])", "not on the board"),
        (b"(;SZ[9:13])", "square"),
        (b"(;SZ[26])", "square"),
        (b"(;GM[2])", "not a game of Go"),
        ("(;SZ[9])".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_faulty_game_is_named_with_its_reason(text, reason):
    (fault,) = read(text)
    assert fault.name == "game.sgf"
    assert reason in fault.reason


@pytest.mark.parametrize("root", [b"(;SZ[9]", b"(;GN[a (b); c]SZ[9]", b"(;PB[Black]", b"(;GN[x]"])
def test_a_faulty_game_does_not_take_its_collection_with_it(root):
    good = root + MOVES + b")\n"
    (alone,) = read(good)
    *others, fault, last = read(2 * good + b"(;KM[7]C[a]b];B[aa])\n" + b"(;SZ[9]" + MOVES + b")")
    assert fault.name == "game.sgf, game 3"
    assert [each.game.events.tolist() for each in others] == 2 * [alone.game.events.tolist()]
    assert last.game.events.tolist() == EVENTS


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_an_archive_gives_what_its_folder_does(kind):
    write_records("games", 5)
    Path("games/._0.sgf").write_bytes(b"\0\5")
    archive = Path(shutil.make_archive("packed", kind, "games"))
    packed, loose = (
        sorted(record.game.events.tolist() for _, record in read_records([path]))
        for path in (archive, Path("games"))
    )
    assert packed == loose
    assert len(loose) == 5
    archive.write_bytes(archive.read_bytes()[:100])
    assert "cannot be read" in list(read_records([archive]))[-1].reason


def test_the_split_is_by_game_and_copies_fall_on_one_side(capsys):
    write_records("games", 60)
    shutil.copytree("games", "games/again")
    Path("games/large.sgf").write_bytes(played(9, "E5").as_sgf("b", "w", "0"))
    dataset = read_dataset(["games"], GameTerms(5, 7.5, 1), 0.3)
    training, held_out = ({game.events.tobytes() for game in side} for side in dataset)
    assert not training & held_out
    assert 20 < len(dataset.held_out) < 60 < len(dataset.training)
    assert "large.sgf: its board has 9 lines, not 5" in capsys.readouterr().err
    assert np.isnan(read_dataset(["games"], GameTerms(5, 0.5, 1), 0).training.outcomes).all()
    with pytest.raises(UserError, match="no 7x7 moves"):
        read_dataset(["games"], GameTerms(7, 7.5, 1), 0.3)


def test_examples_are_from_the_side_of_the_player_to_move_in_every_symmetry():
    black = ";".join(f"B[{column}{row}];W[]" for column in "bd" for row in "abcde")
    (record,) = read(f"(;SZ[5]RE[B+25];{black})".encode())
    games, rng = Games(5, [record.game]), np.random.default_rng(0)
    before, after = (games.examples(np.full(64, at), rng) for at in (2, 3))
    assert (before.outcome == 1).all() and (after.outcome == -1).all()
    assert before.owner.mean() > 0.9 and after.owner.mean() < -0.9
    assert (after.target[:, -1] == 1).all()
    stone, move = before.planes[..., 0].reshape(64, -1).argmax(1), before.target.argmax(1)
    assert set(np.abs(stone - move)) == {1, 5}  # beside the first stone, however it is turned
    assert len(set(stone)) == 8


def test_names_in_a_saved_game_stay_text():
    (record,) = read(played(9, "C7 D6 pass").as_sgf("x];B[aa", "\\", "B+R"))
    assert record.game.events.tolist() == EVENTS
