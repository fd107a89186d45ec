"""Maps of value and policy over a slice of the states, with where the policy went on top."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from drlcli.pictures.answers import Control
from drlcli.pictures.dimensions import GridAxis, label_of
from drlcli.pictures.playing import Steps
from drlcli.pictures.slices import Slice
from drlcli.pictures.style import PATH, WIDTH, Section, colours, number, write_on

_MOST_CONTROLS, _MOST_HELD, _MOST_IN_LEGEND = 2, 4, 10
_UNREACHED = "#dddddd"
_INCHES_FOR_A_NUMBER = 0.33
_ARROWS = "→↗↑↖←↙↓↘"
_IN_CELLS: Any = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "zorder": 4}
_ARROW_SHAPE: Any = {"width": 0.05, "headlength": 3.5, "headaxislength": 3, "headwidth": 3.5}
_MOST_MAPS_CROSSED = 30


class Maps:
    def __init__(
        self,
        found: Slice,
        controls: Sequence[Control],
        directions: np.ndarray | None,
        episode: Steps,
        visited: Steps,
    ) -> None:
        """`directions` has each action's move, on a grid."""
        self._slice, self._directions, self._answers = found, directions, found.answers
        self.axes = found.axes
        self._controls, self._all_controls = controls[:_MOST_CONTROLS], len(controls)
        self._path = [
            axis.read(np.concatenate([episode.obs, episode.next_obs[-1:]])) for axis in found.axes
        ]
        self._visited = [axis.read(visited.obs) for axis in found.axes]
        self._has_cells = all(axis.levels is not None for axis in found.axes)
        self._rows_go_down = isinstance(found.axes[-1], GridAxis) and found.axes[-1].name == "row"
        self._panels = bool(found.answers.value.size) + len(self._controls)
        self._width = WIDTH / max(self._panels, 2) - 1

    @property
    def arrows(self) -> list[str]:
        """How each action's move looks on the page."""
        if self._directions is None:
            return []
        dx, dy = self._directions.T
        eighths = np.arctan2(-dy if self._rows_go_down else dy, dx) * 4 / np.pi
        moves = self._directions.any(1)
        return [_ARROWS[round(n)] * bool(moved) for n, moved in zip(eighths, moves, strict=True)]

    def section(self) -> Section:
        found, is_flat = self._slice, len(self._slice.axes) == 1
        panels: list[Callable[[Axes], None]] = []
        if self._answers.value.size:
            panels.append(self._value_curve if is_flat else self._value_map)
        policy = self._policy_curve if is_flat else self._policy_map
        panels += [partial(policy, control) for control in self._controls]
        finish = self._finish_curve if is_flat else self._finish_map

        def draw(figure: SubFigure) -> None:
            row = figure.subplots(1, len(panels), squeeze=False)[0]
            for axes, panel in zip(row, panels, strict=True):
                panel(axes)
                finish(axes)
            figure.supxlabel(self._caption(), x=0.005, ha="left", fontsize=8.5, color="dimgrey")

        height = 2.2 if is_flat else 3.6
        if self._directions is not None:
            height = min(self._width * len(found.ticks[1]) / len(found.ticks[0]), self._width, 4.2)
        return Section(
            "Value and policy" if self._answers.value.size else "Policy", height + 1.3, draw
        )

    def _caption(self) -> str:
        found, held = self._slice, self._slice.held
        if len(found.axes) == 1:
            notes = ["Marks along the axis are visited states."]
        else:
            notes = [
                "Red is the episode below, from ○ to ■. White dots are states that others visited."
            ]
            notes += ["No step began in a grey cell."] * (not found.reached.all())
        notes += ["Episodes end at ×."] * bool(found.ends.any() and len(found.axes) > 1)
        if len(held) > _MOST_HELD:
            notes.append(f"The other {len(held)} dimensions are as is typical of the episode.")
        elif held:
            values = (f"{label_of(each)} = {number(value)}" for each, value in held.items())
            notes.append(f"Drawn at {', '.join(values)}.")
        notes += ["Pictures are as at the episode's start."] * found.holds_pictures
        notes += ["Its memory is empty."] * found.forgets
        if self._all_controls > len(self._controls):
            notes.append(f"These are the first of the action's {self._all_controls} parts.")
        return (
            " ".join(notes) if len(notes) < 4 else f"{' '.join(notes[:2])}\n{' '.join(notes[2:])}"
        )

    def _known(self, values: np.ndarray) -> np.ndarray:
        """What a network says of a state that never occurs means nothing."""
        reached = self._slice.reached.reshape(-1, *[1] * (values.ndim - 1))
        return self._slice.shaped(np.where(reached, values, np.nan))

    def _value_curve(self, axes: Axes) -> None:
        self._curve(axes, self._answers.value[:, 0])
        axes.set_title("value")

    def _policy_curve(self, control: Control, axes: Axes) -> None:
        answers = self._answers
        if not control.logits:
            self._curve(axes, control.values(answers.greedy))
            low, high = (self._known(control.values(each)) for each in (answers.low, answers.high))
            axes.fill_between(self._slice.ticks[0], low, high, alpha=0.2, linewidth=0)
            axes.set_title(control.name)
            return
        shares, ticks = answers.probabilities[:, control.logits], self._slice.ticks[0]
        palette = colours(shares.shape[1])
        if self._has_cells:
            edges = np.append(ticks, ticks[-1] + 1) - 0.5
            tops = (shares * self._slice.reached[:, None]).cumsum(1)
            for top, colour in zip(tops.T[::-1], palette[::-1], strict=True):
                axes.stairs(top, edges, fill=True, color=colour, linewidth=0)
        else:
            for share, colour in zip(shares.T, palette, strict=True):
                axes.plot(ticks, share, color=colour)
        axes.set(title=f"probabilities of {control.name}", ylim=(-0.08, 1.05))
        _legend(axes, control)

    def _curve(self, axes: Axes, values: np.ndarray) -> None:
        ticks = self._slice.ticks[0]
        style: Any = {}
        if self._has_cells:  # neighbouring numbers need not be like states
            style |= {"marker": "o", "linestyle": "", "markersize": 5 if len(ticks) < 100 else 2}
        axes.plot(ticks, self._known(values), **style)

    def _finish_curve(self, axes: Axes) -> None:
        visited = np.unique(self._visited[0])
        along = axes.get_xaxis_transform()
        axes.plot(visited, np.full(len(visited), 0.02), "|", color=PATH, alpha=0.5, transform=along)
        axes.set_xlabel(label_of(self._slice.axes[0]))
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=self._has_cells))
        axes.grid(alpha=0.3)

    def _value_map(self, axes: Axes) -> None:
        values = self._known(self._answers.value[:, 0])
        image = self._image(axes, values, cmap="viridis")
        axes.figure.colorbar(image, cax=axes.inset_axes((1.02, 0, 0.025, 1)))
        axes.set_title("value")
        xs, ys = self._slice.ticks
        if self._has_cells and min(self._width / len(xs), 6 / len(ys)) >= _INCHES_FOR_A_NUMBER:
            above = -0.3 if self._rows_go_down else 0.3  # the path runs through the centres
            for j, i in np.argwhere(np.isfinite(values)):
                write_on(axes, image, xs[i], ys[j] + above, values[j, i], number(values[j, i]))

    def _policy_map(self, control: Control, axes: Axes) -> None:
        if not control.logits:
            limits = dict(zip(("vmin", "vmax"), control.bounds, strict=True))
            values = self._known(control.values(self._answers.greedy))
            is_bounded = abs(control.scale * 2 - np.ptp(control.bounds)) < 1e-6 * control.scale
            image = self._image(axes, values, cmap="RdBu_r", **limits if is_bounded else {})
            axes.figure.colorbar(image, cax=axes.inset_axes((1.02, 0, 0.025, 1)))
            axes.set_title(f"greedy {control.name}")
            return
        shares = self._answers.probabilities[:, control.logits]
        if self._directions is not None:
            self._arrows(axes, control, shares, self._directions)
            return
        count = shares.shape[1]
        sureness = (shares.max(1, keepdims=True) * count - 1) / max(count - 1, 1)
        shades = 1 - (0.15 + 0.65 * sureness) * (1 - colours(count)[shares.argmax(1)])
        self._image(axes, self._slice.shaped(np.column_stack([shades, self._slice.reached])))
        axes.set_title(
            f"likeliest {control.name}" + "; paler is less sure" * bool(sureness.min() < 1)
        )
        _legend(axes, control)

    def _arrows(self, axes: Axes, control: Control, shares: np.ndarray, moves: np.ndarray) -> None:
        self._image(axes, self._known(np.zeros(len(shares))), cmap="Greys", vmin=0, vmax=1)
        xs, ys = (each.ravel() for each in np.meshgrid(*self._slice.ticks))
        is_sure = shares.max(1).min() == 1
        for level, move, share in zip(control.levels, moves, shares.T, strict=True):
            at = self._slice.reached & (share > 0.05)
            if move.any():
                reach = share[at, None] * move / np.hypot(*move) * (0.7 if is_sure else 0.48)
                pivot = "middle" if is_sure else "tail"
                axes.quiver(xs[at], ys[at], *reach.T, pivot=pivot, **_IN_CELLS, **_ARROW_SHAPE)
            else:
                at &= share == shares.max(1)
                for x, y in zip(xs[at], ys[at], strict=True):
                    axes.text(x, y, str(level), ha="center", va="center", zorder=4)
        axes.set_title("policy" if is_sure else "policy; an arrow's length is its probability")

    def _image(self, axes: Axes, cells: np.ndarray, **shading: Any) -> AxesImage:
        xs, ys = self._slice.ticks
        dx, dy = ((each[1] - each[0]) / 2 if len(each) > 1 else 0.5 for each in (xs, ys))
        axes.set_facecolor(_UNREACHED)
        return axes.imshow(
            cells,
            extent=(xs[0] - dx, xs[-1] + dx, ys[0] - dy, ys[-1] + dy),
            origin="lower",
            aspect="auto" if self._directions is None else "equal",
            interpolation="nearest",
            **shading,
        )

    def _finish_map(self, axes: Axes) -> None:
        found, (xs, ys) = self._slice, self._path
        axes.autoscale(False)
        dot_xs, dot_ys = np.unique(self._visited, axis=1)
        size = 14 if self._has_cells else 4
        axes.scatter(dot_xs, dot_ys, size, "white", edgecolors="black", linewidths=0.3, alpha=0.6)
        path, spans = np.array(self._path, float), [[np.ptp(each) or 1] for each in found.ticks]
        leaps = (np.abs(np.diff(path)) / spans).max(0)
        if leaps.sum() > _MOST_MAPS_CROSSED and self._directions is None:  # a line would blot
            axes.scatter(xs, ys, size + 2, PATH, linewidths=0)
        else:
            # It breaks where an angle wraps round, or a fall sends it back across the map.
            is_far = (leaps > 0.6) & (np.abs(np.diff(path)).max(0) > self._has_cells)
            path = np.insert(path, np.flatnonzero(is_far) + 1, np.nan, axis=1)
            outline = withStroke(linewidth=2.5, foreground="white", alpha=0.7)
            axes.plot(*path, color=PATH, linewidth=1.5, path_effects=[outline])
            axes.scatter(xs, ys, 6, PATH, linewidths=0)  # a state between two breaks has no line
        axes.plot(xs[0], ys[0], "o", color=PATH, markerfacecolor="white", zorder=3, clip_on=False)
        axes.plot(xs[-1], ys[-1], "s", color=PATH, markeredgecolor="white", zorder=3, clip_on=False)
        ends = (each.ravel()[found.ends] for each in np.meshgrid(*found.ticks))
        axes.plot(
            *ends, "x", color="black", markersize=min(120 / len(found.ticks[0]), 10), zorder=2
        )
        for axis, dimension, ticks in zip(
            (axes.xaxis, axes.yaxis), found.axes, found.ticks, strict=True
        ):
            axis.set_label_text(label_of(dimension))
            if dimension.levels is not None:
                axis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
            if self._directions is not None:
                axis.set_ticks(ticks[1:] - 0.5, minor=True)
        axes.grid(self._directions is not None, which="minor")
        axes.tick_params(which="minor", length=0)
        axes.yaxis.set_inverted(self._rows_go_down)


def _legend(axes: Axes, control: Control) -> None:
    """Of many, it names some."""
    levels, stride = control.levels, -(-len(control.levels) // _MOST_IN_LEGEND)
    named = zip(levels[::stride], colours(len(levels))[::stride], strict=True)
    patches = [Patch(color=colour, label=str(level)) for level, colour in named]
    axes.legend(handles=patches, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)
