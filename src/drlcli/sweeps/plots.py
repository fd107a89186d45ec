"""Learning curves, with bands over seeds."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from drlcli.base.errors import UserError, did_you_mean, say
from drlcli.base.files import replacing
from drlcli.runs.events import read_curves
from drlcli.runs.folder import shell_word
from drlcli.sweeps import statistics
from drlcli.sweeps.comparing import SEEDS_FOR_INTERVAL, Comparison, Group, Ranking, whole_curve

_MOST_LINES, _POINTS = 10, 100


def save_plot(comparison: Comparison, tag: str, path: Path) -> None:
    if not comparison.tables:
        raise UserError("No run has finished with a score, so there is nothing to plot.")
    with matplotlib.rc_context({"text.parse_math": False}):  # a label may hold a $
        figure = Figure(figsize=(8, 4.8 * len(comparison.tables)), layout="constrained")
        panels = figure.subplots(len(comparison.tables), squeeze=False)[:, 0]
        for axes, table in zip(panels, comparison.tables, strict=True):
            _draw(axes, table, tag)
        if not any(axes.get_legend() for axes in panels):
            known = read_curves(comparison.tables[0].groups[0].runs[0].folder)
            others = did_you_mean(tag, known) or f" There are: {', '.join(known) or 'none'}."
            raise UserError(f"No run has the curve '{tag}'.{others}")
        with replacing(path) as partial:
            figure.savefig(partial, format=path.suffix[1:].lower(), dpi=120, bbox_inches="tight")


def _draw(axes: Axes, table: Ranking, tag: str) -> None:
    lines, labels = [], []
    for group in table.groups[:_MOST_LINES]:
        steps, values = on_common_steps(group, tag)
        if not len(steps):
            continue
        marker = "o" if len(steps) == 1 else ""
        lines += axes.plot(steps, statistics.interquartile_mean(values), marker=marker)
        seeds = values.shape[1]
        notes = [f"n={seeds}"]
        if tag.startswith("eval/"):
            notes += [f"{group.seeds_sampled} sampled"] * bool(group.seeds_sampled)
            notes += ["episodes cut"] * bool(group.episodes_cut)
        labels.append(f"{group.label} ({', '.join(notes)})")
        if seeds >= SEEDS_FOR_INTERVAL:
            low, high = np.transpose([statistics.bootstrap_interval(each) for each in values])
            axes.fill_between(steps, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    if table.threshold is not None and tag.endswith(f"/{table.criterion.metric}"):
        axes.axhline(table.threshold, color="grey", linestyle=":", linewidth=1)
    best = f", best {_MOST_LINES} of {len(table.groups):,}" * (len(table.groups) > _MOST_LINES)
    axes.set_title(f"{table.env}: interquartile mean and 95% interval{best}")
    axes.set(xlabel="environment steps", ylabel=tag)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    if lines:
        axes.legend(
            lines, labels, loc="upper left", bbox_to_anchor=(0, -0.14), frameon=False, fontsize=9
        )


def on_common_steps(group: Group, tag: str) -> tuple[np.ndarray, np.ndarray]:
    """Steps that every seed's curve spans, and the values there, by step and seed."""
    found = {run.folder: whole_curve(run, tag) for run in group.runs}
    for folder in (folder for folder, points in found.items() if points is None):
        say(f"{shell_word(folder)} is left out of the plot: its event files are not whole.")
    curves = [np.array(points).T for points in found.values() if points]
    first = max((curve[0, 0] for curve in curves), default=1)
    last = min((curve[0, -1] for curve in curves), default=0)
    if first > last:
        return np.empty(0), np.empty((0, 0))
    steps = np.unique(np.linspace(first, last, _POINTS))
    return steps, np.transpose([np.interp(steps, curve[0], curve[1]) for curve in curves])
