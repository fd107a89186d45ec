"""The rules, against sgfmill's board and GNU Go; counting; and the planes."""

from contextlib import closing

import numpy as np
import pytest
from go_support import GNUGO, GNUGO_RULES, drawn, needs_gnugo, played
from sgfmill import boards

from drlcli.go import board as rules
from drlcli.go.board import BLACK, EMPTY, WHITE
from drlcli.go.engines import Engine
from drlcli.go.features import look, new_views, symmetries
from drlcli.go.gtp import fixed_handicap
from drlcli.go.playouts import play_out
from drlcli.go.position import NAMES, Position

CODES = {None: EMPTY, "b": BLACK, "w": WHITE}


def stones(board):
    return tuple(CODES[colour] for row in board.board for colour in row)


def test_a_thousand_random_games_agree_with_sgfmill():
    """sgfmill allows suicide and repetition, so both are worked out from the boards it gives."""
    rng, refused = np.random.default_rng(0), {"suicide": 0, "repetition": 0}
    for size in [*rng.integers(2, 7, 980).tolist(), *[9] * 18, 19, 25]:
        ours, theirs = Position(size, 0), boards.Board(size)
        seen = {stones(theirs)}
        for _ in range(2 * size * size):
            if rng.random() < 0.05:
                ours.play(ours.turn, ours.passing)
            move = int(rng.choice(np.flatnonzero(ours.colours() == EMPTY)))
            after = theirs.copy()
            after.play(*divmod(move, size), NAMES[ours.turn][0].lower())
            now = stones(after)
            fault = "suicide" if now[move] == EMPTY else "repetition" if now in seen else None
            assert rules.is_legal(ours.board, move, True) == (fault is None)
            if fault:
                refused[fault] += 1
                continue
            ours.play(ours.turn, move)
            theirs = after
            seen.add(now)
            assert tuple(ours.colours().tolist()) == now
        assert ours.margin() == theirs.area_score()
    assert min(refused.values()) > 100


@needs_gnugo
def test_every_legal_move_and_capture_agrees_with_gnu_go():
    rng = np.random.default_rng(1)
    with closing(Engine("GNU Go", [GNUGO, *GNUGO_RULES], 30)) as gnugo:
        for size in [*rng.integers(3, 7, 50).tolist(), 9, 9, 13]:
            ours = Position(size, 0)
            gnugo.ask(f"boardsize {size}")
            gnugo.ask("clear_board")
            for _ in range(2 * size * size):
                colour = NAMES[ours.turn]
                legal = [m for m in range(ours.passing) if rules.is_legal(ours.board, m, True)]
                assert (
                    sorted(map(ours.move_named, gnugo.ask(f"all_legal {colour}").split())) == legal
                )
                move = int(rng.choice(legal or [ours.passing]))
                ours.play(ours.turn, move)
                gnugo.ask(f"play {colour} {ours.name_of(move)}")
            for colour, name in NAMES.items():
                listed = sorted(map(ours.move_named, gnugo.ask(f"list_stones {name}").split()))
                assert listed == np.flatnonzero(ours.colours() == colour).tolist()


@needs_gnugo
def test_fixed_handicaps_agree_with_gnu_go():
    with closing(Engine("GNU Go", [GNUGO, *GNUGO_RULES], 30)) as gnugo:
        for size in set(range(7, 20)) - {12}:  # where GNU Go leaves the protocol's third line
            gnugo.ask(f"boardsize {size}")
            for count in range(2, 1 + len(fixed_handicap(size, 9))):
                gnugo.ask("clear_board")
                theirs = gnugo.ask(f"fixed_handicap {count}").split()
                ours = map(Position(size, 0).name_of, fixed_handicap(size, count))
                assert sorted(ours) == sorted(theirs), (size, count)


def test_a_ko_may_be_retaken_only_after_a_move_elsewhere():
    position = played(5, "B3 C3 C4 D4 C2 D2 A1 E3 D3")
    ko = position.move_named("C3")
    assert position.colours()[ko] == EMPTY
    assert not position.allows(WHITE, ko, superko=False)
    position.play(WHITE, position.move_named("A5"))
    position.play(BLACK, position.move_named("E5"))
    assert position.allows(WHITE, ko)


def test_undo_and_set_up_give_the_board_that_play_would():
    position = played(5, "B3 C3 C4 D4 C2 D2 A1 E3 D3")
    position.undo()
    assert position.board["key"] == played(5, "B3 C3 C4 D4 C2 D2 A1 E3").board["key"]
    split = drawn("XXX.. OOO.. ..... ..... .....")
    rules.set_up(split.board, 1, EMPTY)
    split.play(WHITE, 1)  # it captures the one stone, and not the other
    assert split.colours()[:3].tolist() == [EMPTY, WHITE, BLACK]


def test_area_counts_stones_and_the_points_that_only_they_reach():
    assert drawn(".X.O. .X.O. .X.OO .XXO. .XO..", komi=0).margin() == 11 - 11
    assert drawn(".X.O. .X.O. .X.OO .XXO. .XXO.", komi=0.5).margin() == 12 - 10 - 0.5


def test_dead_stones_are_found_and_a_seki_is_not_dead():
    position = drawn("..XO... O.XO.X. ..XO... XXXOOOO .X.XO.. XXXXO.O .X.XOO.")
    assert sorted(map(position.name_of, position.dead())) == ["A6", "F6"]
    seki = drawn(".XXX.OX OOOOOOX XXXXXXX ....... XXXXXXX .X.X.X. XXXXXXX")
    assert seki.dead() == set()


def test_a_playout_ends_with_nothing_but_eyes():
    stream = np.zeros(1, np.uint64)
    for _ in range(50):
        position = Position(9, 0)
        play_out(position.board, stream, False)
        empty = position.colours().reshape(9, 9) == EMPTY
        assert not ((empty[1:] & empty[:-1]).any() or (empty[:, 1:] & empty[:, :-1]).any())


@pytest.mark.parametrize("symmetry", range(8))
def test_the_planes_hold_eight_positions_and_the_turn(symmetry):
    position, history = Position(5, 0), [np.zeros(25)]
    for name in ["B3", "C3", "C4", "D4", "C2", "D2", "pass", "E3", "D3", "A5", "E1"]:
        position.play(position.turn, position.move_named(name))
        history.append(position.colours())
        views = new_views(1, 5)
        look(position.board, symmetries(5)[symmetry], views, 0)
        recent = (history[::-1] + [history[0]] * 8)[:8]
        planes = [board == colour for colour in (BLACK, WHITE) for board in recent]
        expected = np.array([*planes, np.full(25, position.turn == BLACK)]).reshape(17, 5, 5)
        expected = np.rot90(expected.swapaxes(1, 2) if symmetry > 3 else expected, symmetry, (1, 2))
        assert (views.planes[0].transpose(2, 0, 1)[:17] == expected).all()
    assert len({tuple(each) for each in symmetries(5)}) == 8


def test_the_liberty_planes():
    views = new_views(1, 4)
    look(drawn("XO.. .O.. ..XX O.X.").board, symmetries(4)[0], views, 0)
    counts = views.planes[0, :, :, 17:] @ [1, 2, 3]  # the others have four
    assert counts.tolist() == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [2, 0, 0, 0]]
