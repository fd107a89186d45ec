"""A game of Go that a player's policy network plays against itself."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.patches import Circle

from drlcli.base.seeds import generator
from drlcli.go import features
from drlcli.go.board import BLACK, EMPTY
from drlcli.go.network import NetEvaluator, Networks
from drlcli.go.position import COLUMNS, NAMES, Position, result_of
from drlcli.nets.compiling import Runtime
from drlcli.pictures.style import PATH, Section

_BOARDS, _MOVES_WITH_NUMBERS = (0.0, 0.15, 0.4), 5
"""How far into the game each board is."""
_FULL_COLOUR = 0.2
"""The least probability that gets it, so that a policy with no opinion looks pale."""


class Turn(NamedTuple):
    stones: np.ndarray
    mover: int
    probabilities: np.ndarray
    value: float
    """The expected result for Black."""
    move: int


def self_play(saved: dict[str, Any], seed: int) -> tuple[list[Turn], Position]:
    networks, rng = Networks.from_saved(saved), generator(seed, "drl show")
    evaluate = NetEvaluator(networks.playing, networks["value"], Runtime())
    position, turns = Position(saved["go"]["size"], saved["go"]["komi"]), []
    views = features.new_views(1, position.size)
    while not position.over:
        features.look(position.board, features.symmetries(position.size)[0], views, 0)
        logits, values = evaluate(views.planes)
        logits = np.where(views.sensible[0], logits[0].astype(float), -np.inf)
        shares = np.exp(logits - logits.max())
        shares /= shares.sum()
        move = int(rng.choice(len(shares), p=shares))
        value = values[0] if position.turn == BLACK else -values[0]
        turns.append(Turn(position.colours().copy(), position.turn, shares, value, move))
        position.play(position.turn, move)
    return turns, position


def go_sections(saved: dict[str, Any], seed: int) -> list[Section]:
    turns, end = self_play(saved, seed)
    shown = [round(share * (len(turns) - 1)) for share in _BOARDS]

    def boards(figure: SubFigure) -> None:
        for axes, at in zip(figure.subplots(1, len(shown)), shown, strict=True):
            _board(axes, turns[at], end.size)
            passing = (
                f"; pass {share:.0%}" if (share := turns[at].probabilities[-1]) >= 0.01 else ""
            )
            axes.set_title(f"move {at + 1}, {NAMES[turns[at].mover]} to play{passing}")

    def game(figure: SubFigure) -> None:
        value, chosen = figure.subplots(2, sharex=True, height_ratios=(3, 2))
        moves = np.arange(1, len(turns) + 1)
        value.plot(moves, [turn.value for turn in turns])
        value.set(title="value: the expected result for Black", ylim=(-1.05, 1.05))
        value.grid(alpha=0.3)
        shares = [turn.probabilities[turn.move] for turn in turns]
        chosen.bar(moves, shares, color=["black" if t.mover == BLACK else "silver" for t in turns])
        chosen.set(title="probability of the move played", xlabel="move")
        for at in shown:
            value.axvline(at + 1, color=PATH, linestyle=":")

    result = result_of(end.margin(end.dead()))
    return [
        Section("The policy network's probabilities, in per cent", 4.4, boards),
        Section(
            f"Its game against itself, with moves drawn from those probabilities: {result}",
            3.2,
            game,
        ),
    ]


def _board(axes: Axes, turn: Turn, size: int) -> None:
    lines, shares = np.arange(size), turn.probabilities[:-1]
    axes.set(facecolor="#e8c88a", aspect="equal", xlim=(-0.7, size - 0.3), ylim=(size - 0.3, -0.7))
    axes.hlines(lines, 0, size - 1, "#7a6238", linewidth=0.6, zorder=0)
    axes.vlines(lines, 0, size - 1, "#7a6238", linewidth=0.6, zorder=0)
    axes.set_xticks(lines, list(COLUMNS[:size]), fontsize=7)
    axes.set_yticks(lines, map(str, size - lines), fontsize=7)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    likeliest = shares.argsort()[-_MOVES_WITH_NUMBERS:]
    for point, (stone, share) in enumerate(zip(turn.stones, shares, strict=True)):
        y, x = divmod(point, size)
        if stone != EMPTY:
            colour = "black" if stone == BLACK else "white"
            axes.add_patch(Circle((x, y), 0.47, facecolor=colour, edgecolor="black", linewidth=0.5))
        elif share > 0.005 * shares.max():
            alpha = 0.1 + 0.8 * share / max(shares.max(), _FULL_COLOUR)
            axes.add_patch(Circle((x, y), 0.42, facecolor=PATH, alpha=alpha))
            if point in likeliest:
                text = f"{100 * share:.0f}" if share >= 0.01 else f"{100 * share:.1f}"
                axes.text(x, y, text, ha="center", va="center", fontsize=min(80 / size, 10))
