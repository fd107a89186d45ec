"""A run's learning curves."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import EngFormatter, MaxNLocator

from drlcli.pictures.style import Section, number
from drlcli.runs.criterion import Criterion
from drlcli.runs.events import read_curves
from drlcli.runs.folder import read_result

_PANELS = 4
_PREFERRED = ("episode_length", "td_error", "value_loss", "entropy", "explore", "policy_loss")
_MARKED_POINTS, _DWARFED = 30, 50


def curves_section(folder: Path) -> list[Section]:
    curves = read_curves(folder)
    returns = [tag for tag in ("train/return", "eval/return") if tag in curves]
    scores = [tag for tag in curves if tag.startswith(("eval/", "info/")) and "return" not in tag]
    scores = [tag for tag in scores if "/final_" not in tag and not tag.endswith("_per_step")]
    metric = f"eval/{Criterion.of(read_result(folder)).metric}"
    scores.sort(key=lambda tag: tag != metric)
    usual = [f"train/{name}" for name in _PREFERRED if f"train/{name}" in curves]
    rest = [tag for tag in curves if tag.startswith("train/") and tag not in returns]
    # One that never changes, such as the length under a time limit, would waste a panel.
    varying = [tag for tag in usual + rest if len({point.value for point in curves[tag]}) > 1]
    panels = [returns] * bool(returns) + [[tag] for tag in dict.fromkeys(scores[:2] + varying)]

    def draw(figure: SubFigure) -> None:
        shown = panels[:_PANELS]
        widths = [1.6] + [1.0] * (len(shown) - 1)
        row = figure.subplots(1, len(shown), width_ratios=widths, squeeze=False)[0]
        for axes, tags in zip(row, shown, strict=True):
            for tag in tags:
                steps, values, _ = np.transpose(curves[tag])
                marker = "o" if len(steps) <= _MARKED_POINTS else ""
                axes.plot(steps, values, marker=marker, markersize=3, linewidth=1.2, label=tag)
            axes.set(title=tags[0] if len(tags) == 1 else "return", xlabel="steps")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            if tags == returns:
                _keep_the_end_readable(axes, [point.value for point in curves[tags[0]]])
            axes.grid(alpha=0.3)
            if len(tags) > 1:
                axes.legend()

    return [Section("Training", 2.4, draw)] if panels else []


def _keep_the_end_readable(axes: Axes, returns: list[float]) -> None:
    """The first episodes may lose a hundred times what the last ones do."""
    late = np.median(np.abs(returns[len(returns) // 2 :]))
    if 0 < _DWARFED * late < -min(returns):
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(late)))
        axes.yaxis.set_major_formatter(lambda value, _: number(value))
        axes.autoscale_view()
