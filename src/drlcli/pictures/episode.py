"""One episode, with what the model said at each of its steps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, MaxNLocator

from drlcli.algos.settings import AlgoSettings
from drlcli.nets.model import Model
from drlcli.pictures.answers import answers_of, controls_of
from drlcli.pictures.dimensions import Dimension, label_of
from drlcli.pictures.playing import Steps
from drlcli.pictures.style import PATH, Section, colours, number, write_on

_STEPS_WITH_NUMBERS, _ROWS_WITH_NAMES, _MOST_LINES, _STILLS = 30, 18, 4, 8

type Panel = tuple[float, Callable[[Axes], None]]
"""Its height, and what draws it."""


def returns_after(rewards: np.ndarray, gamma: float, last_value: float) -> np.ndarray:
    """G_t = r_t + γ G_{t+1}."""
    returns = np.empty(len(rewards))
    for t in reversed(range(len(rewards))):
        returns[t] = last_value = rewards[t] + gamma * last_value
    return returns


class EpisodePicture:
    def __init__(
        self, model: Model, steps: Steps, algo: AlgoSettings | None, arrows: Sequence[str]
    ) -> None:
        """`arrows` are empty, or one for each action."""
        self._model, self._steps, self._algo = model, steps, algo
        self._answers = answers_of(model, steps.obs, steps.carry)
        self._times, self._is_short = (
            np.arange(len(steps.obs)),
            len(steps.obs) <= _STEPS_WITH_NUMBERS,
        )
        self._line: dict[str, Any] = {"marker": "o" * self._is_short, "markersize": 4}
        controls = controls_of(model.spaces.actions)
        self._choices = [each for each in controls if each.logits]
        self._continuous = [each for each in controls if not each.logits]
        self._names = [
            f"{each.name} = {level}" if len(controls) > 1 else str(level)
            for each in self._choices
            for level in each.levels
        ]
        if arrows:
            self._names = [f"{a} {name}" for a, name in zip(arrows, self._names, strict=True)]

    def sections(self, sampled: bool, axes: Sequence[Dimension]) -> list[Section]:
        steps, answers = self._steps, self._answers
        table = 0.45 + 0.17 * min(len(self._names), _ROWS_WITH_NAMES)
        panels: list[Panel] = [(1.4, self._values)] * bool(answers.value.size)
        panels += [(table, self._probabilities)] * bool(self._choices)
        panels += [(table, self._action_values)] * bool(answers.q.size)
        panels += [(1.4, self._continuous_actions)] * bool(self._continuous)
        panels += [(0.7, self._rewards), *((0.7, partial(self._state, each)) for each in axes)]

        def draw(figure: SubFigure) -> None:
            heights = [height for height, _ in panels]
            column = figure.subplots(len(panels), sharex=True, height_ratios=heights, squeeze=False)
            for axes, (_, panel) in zip(column[:, 0], panels, strict=True):
                panel(axes)
            axes.set(xlabel="step", xlim=(-0.5, len(self._times) - 0.5))
            axes.xaxis.set_major_locator(MaxNLocator(15, integer=True, min_n_ticks=1))

        has_ended = steps.terminated[-1] or steps.truncated[-1]
        length = f"{len(steps.obs):,} step{'s' * (len(steps.obs) > 1)}"
        title = (
            f"One {'sampled' if sampled else 'greedy'} episode: return "
            f"{number(steps.reward.sum())} in {'' if has_ended else 'its first '}{length}"
        )
        height = 0.6 + sum(height + 0.15 for height, _ in panels)
        stills = [Section("What it saw", 1.9, self._stills)]
        return [
            Section(title, height, draw),
            *stills * bool(self._model.spaces.observations.pictures),
        ]

    def _values(self, axes: Axes) -> None:
        axes.plot(self._answers.value, label="the estimate", **self._line)
        if self._algo:
            returns, label = self._returns(self._algo)
            axes.plot(returns, "--", color="grey", label=label, marker="." * self._is_short)
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, borderpad=0)
        axes.set_title("value")
        axes.grid(alpha=0.3)

    def _returns(self, algo: AlgoSettings) -> tuple[np.ndarray, str]:
        """What the values are estimates of."""
        rewards, is_clipped = self._steps.reward, algo.rewards == "clipped"
        rewards = rewards.clip(-1, 1) if is_clipped else rewards
        label = f"the {'clipped ' * is_clipped}return that followed, with γ = {algo.gamma:g}"
        if self._steps.terminated[-1]:
            return returns_after(rewards, algo.gamma, 0), label
        last = self._answers.value[-1, 0]
        returns = np.append(returns_after(rewards[:-1], algo.gamma, last), last)
        return returns, f"{label}, and the last estimate for the rest"

    def _probabilities(self, axes: Axes) -> None:
        found = self._answers.probabilities
        image = self._table(axes, found, self._names, cmap="Blues", vmin=0, vmax=1)
        self._write_in(axes, image, found, found, lambda p: f"{p:.2f}" if p >= 0.005 else "")
        is_written = self._is_short and len(self._names) <= _ROWS_WITH_NAMES
        for each in self._choices:
            assert each.logits
            taken = each.logits.start + self._steps.action[:, each.column]
            size = 12 if is_written else np.clip(1500 / len(taken), 1.5, 10)
            axes.scatter(self._times - 0.42 * is_written, taken, size, PATH, linewidths=0)
        axes.set_title("action probabilities; a dot marks the action taken")

    def _action_values(self, axes: Axes) -> None:
        q = self._answers.q
        gap = q - np.nanmax(q, 1, keepdims=True)
        # One ruinous action must not make all the others look alike.
        least = 2 * np.median(gap[gap < 0]) if (gap < 0).any() else -1
        image = self._table(axes, gap, self._names, cmap="Greens", vmin=least, vmax=0)
        self._write_in(axes, image, gap, q, number)
        axes.set_title("Q(s,a), shaded by how far it is below the best")

    def _continuous_actions(self, axes: Axes) -> None:
        controls, answers, taken = self._continuous, self._answers, self._steps.action
        if len(controls) > _MOST_LINES:
            scaled = taken[:, [each.column for each in controls]]
            self._table(axes, scaled, [c.name for c in controls], cmap="RdBu_r", vmin=-1, vmax=1)
            axes.set_title("actions, with each one's range scaled to ±1")
            return
        for each, colour in zip(controls, colours(len(controls)), strict=True):
            axes.plot(each.values(taken), color=colour, label=each.name, linewidth=1, **self._line)
            band = each.values(answers.low), each.values(answers.high)
            axes.fill_between(self._times, *band, color=colour, alpha=0.2, linewidth=0)
        spread = ", and the policy's ±1 standard deviation" * self._model.stochastic
        axes.set_title(f"action taken{spread}")
        axes.grid(alpha=0.3)
        if len(controls) > 1:
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=_MOST_LINES, borderpad=0)

    def _rewards(self, axes: Axes) -> None:
        edges = np.arange(len(self._times) + 1) - 0.5
        axes.stairs(self._steps.reward, edges, fill=True, color="darkgrey")
        axes.set_title("reward")

    def _state(self, dimension: Dimension, axes: Axes) -> None:
        axes.plot(dimension.read(self._steps.obs), color=PATH, linewidth=1, **self._line)
        axes.set_title(label_of(dimension))
        if dimension.levels is not None:
            axes.yaxis.set_major_locator(MaxNLocator(3, integer=True, min_n_ticks=1))

    def _table(self, axes: Axes, cells: np.ndarray, names: list[str], **shading: Any) -> AxesImage:
        image = axes.imshow(cells.T, aspect="auto", interpolation="nearest", **shading)
        axes.set_yticks(range(0, len(names), -(-len(names) // _ROWS_WITH_NAMES)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda row, _: names[round(row)]))
        axes.tick_params("y", labelsize=8)
        axes.figure.colorbar(image, cax=axes.inset_axes((1.008, 0, 0.01, 1)))
        return image

    def _write_in(
        self,
        axes: Axes,
        image: AxesImage,
        shades: np.ndarray,
        values: np.ndarray,
        text: Callable[[float], str],
    ) -> None:
        if self._is_short and len(self._names) <= _ROWS_WITH_NAMES:
            for t, row in np.argwhere(np.isfinite(values)):
                write_on(axes, image, t, row, shades[t, row], text(values[t, row]))

    def _stills(self, figure: SubFigure) -> None:
        times = np.unique(np.linspace(0, self._times[-1], _STILLS).round().astype(int))
        pictures = self._model.preprocess(torch.tensor(self._steps.obs[times])).pictures[0]
        newest = pictures.chunk(self._model.spaces.observations.frames, 1)[-1]
        row = figure.subplots(1, _STILLS)
        for axes, t, still in zip(row, times, _coloured(newest.numpy()), strict=False):
            axes.imshow(still, interpolation="nearest")
            axes.set_title(f"step {t:,}")
        for axes in row:
            axes.set_axis_off()


def _coloured(pictures: np.ndarray) -> np.ndarray:
    """From [picture, channel, y, x] to RGB. Planes of bits each get a colour."""
    pixels = np.moveaxis(pictures - pictures.min(), 1, -1) / (np.ptp(pictures) or 1)
    channels = pixels.shape[-1]
    if channels == 3:
        return pixels
    if channels > 1 and np.isin(pixels, (0, 1)).all():
        pixels = pixels @ colours(channels) / np.maximum(pixels.sum(-1, keepdims=True), 1)
        return pixels.clip(0, 1)
    grey: np.ndarray = pixels.mean(-1, keepdims=True)
    return grey.repeat(3, -1)
