"""A comparison as text, or as CSV."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from drlcli.base.csv_text import csv_text
from drlcli.runs.folder import shell_word
from drlcli.sweeps.comparing import SEEDS_TO_TELL, Comparison, Group, Ranking, seeds_to_tell
from drlcli.sweeps.members import LOG
from drlcli.sweeps.results import Apart

_COLUMNS = (
    *("env", "settings", "seeds", "iqm", "iqm_low", "iqm_high", "p_best_beats_it", "verdict"),
    *("threshold", "seeds_reaching", "median_steps", "median_seconds"),
    *("seeds_with_curves", "episodes_cut", "seeds_sampled", "code", "metric", "mode"),
)
CUT = "* Episodes were cut at eval.max_episode_steps, so the score is of their first steps only."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def as_text(
    comparison: Comparison, most_rows: int | None = None, more_seeds: str = "-m seed='range({})'"
) -> str:
    """`more_seeds` is how this command's user asks for a number of seeds."""
    parts = ["\n".join(_table(table, most_rows, more_seeds)) for table in comparison.tables]
    if comparison.apart:
        parts.append("\n".join(_apart(comparison.apart, most_rows)))
    return "\n\n".join(parts)


def _table(table: Ranking, most_rows: int | None, more_seeds: str) -> Iterator[str]:
    groups, ranked = table.groups[:most_rows], len(table.groups) > 1
    head = ["settings", "seeds", "IQM", "95% interval"]
    if any(group.seeds_sampled for group in groups):
        head += ["actions"]
    if table.threshold is not None:
        head += ["reach", "steps", "seconds"]
    if ranked:
        head += ["P(best wins)", "verdict"]
    rows = ([cells.get(name, "-") for name in head] for cells in map(_cells, groups))
    titles = [f"reach {table.threshold:g}" if name == "reach" else name for name in head]
    yield f"{table.env}: final {table.criterion}, as the interquartile mean (IQM) over seeds"
    yield from _aligned([titles, *rows])
    yield from _more(len(table.groups) - len(groups))
    if any(group.episodes_cut for group in groups):
        yield CUT
    if any(
        len(each.runs) < SEEDS_TO_TELL or each.verdict == "too few seeds" for each in table.groups
    ):
        purpose = (
            f"to tell {len(table.groups):,} groups apart" if ranked else "for a reliable interval"
        )
        needed = seeds_to_tell(len(table.groups))
        # The fewest give a verdict only if no scores overlap.
        example = more_seeds.format(2 * needed)
        yield f"Too few seeds {purpose}: it takes {needed} or more, as in {example}."
    if lost := table.without_curves:
        yield f"Not in reach, steps or seconds: {counted(len(lost), 'run')} with no whole curve"
        yield from (f"  {shell_word(folder)}" for folder in lost[:most_rows])
        yield from _more(len(lost) - len(lost[:most_rows]))


def _cells(group: Group) -> dict[str, str]:
    seeds, sampled = len(group.runs), group.seeds_sampled
    score = f"{group.score:,.0f}" if abs(group.score) >= 1000 else f"{group.score:.4g}"
    cells = {
        "settings": group.label,
        "seeds": f"{seeds:,}",
        "IQM": score + "*" * bool(group.episodes_cut),
        "actions": {0: "greedy", seeds: "sampled"}.get(sampled, f"{sampled}/{seeds} sampled"),
        "P(best wins)": "" if group.beaten is None else f"{group.beaten:.2f}",
        "verdict": group.verdict,
    }
    if group.interval:
        form = ",.0f" if max(map(abs, group.interval)) >= 1000 else ",.4g"
        cells["95% interval"] = " to ".join(format(end, form) for end in group.interval)
    if reaching := group.reaching:
        cells["reach"] = f"{reaching.seeds}/{reaching.of}"
        if math.isfinite(reaching.steps):
            cells |= {"steps": f"{reaching.steps:,.0f}", "seconds": f"{reaching.seconds:,.1f}"}
    return cells


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        figures = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join(["", label.ljust(widths[0]), *figures])


def _more(hidden: int) -> Iterator[str]:
    if hidden:
        yield f"  and {hidden:,} more, which `drl compare` lists"


def _apart(runs: Sequence[Apart], most_rows: int | None) -> Iterator[str]:
    by_state = defaultdict(list)
    for run in runs:
        by_state[run.state].append(run)
    for state, listed in by_state.items():
        where = f" (a sweep's run has the details in its {LOG})" * (state == "failed")
        yield f"Not counted: {counted(len(listed), f'{state} run')}{where}"
        shown = listed[:most_rows]
        for run in shown:
            why = " ".join(run.why.split())
            yield f"  {shell_word(run.folder)}{f': {why}' if why else ''}"
        yield from _more(len(listed) - len(shown))


def as_csv(comparison: Comparison) -> str:
    """A row for each group, then one without figures for each run that is not counted."""
    rows: list[list[Any]] = [
        [
            *(table.env, group.label, len(group.runs), group.score),
            *(group.interval or (None, None)),
            *(group.beaten, group.verdict, table.threshold),
            *(group.reaching or (None, None, None, None)),
            *(group.episodes_cut, group.seeds_sampled, group.runs[0].result.code),
            *table.criterion,
        ]
        for table in comparison.tables
        for group in table.groups
    ]
    for run in comparison.apart:
        cells = {"settings": str(run.folder), "verdict": run.state}
        rows.append([cells.get(column) for column in _COLUMNS])
    finite = ([None if cell == math.inf else cell for cell in row] for row in rows)
    return csv_text([_COLUMNS, *finite])
