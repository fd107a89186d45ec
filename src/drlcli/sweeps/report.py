"""A comparison as text, or as CSV."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from drlcli.sweeps.comparing import SEEDS_TO_TELL, Comparison, Group, Table
from drlcli.sweeps.members import LOG
from drlcli.sweeps.results import Apart
from drlcli.training.folder import shell_word

_COLUMNS = (
    *("env", "settings", "seeds", "iqm", "iqm_low", "iqm_high", "p_best_beats_it", "verdict"),
    *("threshold", "seeds_reaching", "median_steps", "median_seconds"),
)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def as_text(comparison: Comparison, most_rows: int | None = None) -> str:
    parts = ["\n".join(_table(table, most_rows)) for table in comparison.tables]
    if comparison.apart:
        parts.append("\n".join(_apart(comparison.apart, most_rows)))
    return "\n\n".join(parts)


def _table(table: Table, most_rows: int | None) -> Iterator[str]:
    groups, ranked = table.groups[:most_rows], len(table.groups) > 1
    head = ["settings", "seeds", "IQM", "95% interval"]
    if table.threshold is not None:
        head += [f"reach {table.threshold:g}", "steps", "seconds"]
    if ranked:
        head += ["P(best wins)", "verdict"]
    yield f"{table.env}: final return, as the interquartile mean (IQM) over seeds"
    yield from _aligned([head, *(_row(group)[: len(head)] for group in groups)])
    yield from _more(len(table.groups) - len(groups))
    fewest = min(len(group.runs) for group in table.groups)
    if fewest < SEEDS_TO_TELL:
        purpose = "to tell settings apart" if ranked else "for a reliable interval"
        yield (
            f"Too few seeds {purpose}: it takes {SEEDS_TO_TELL} or more, as in -m seed='range(10)'."
        )


def _row(group: Group) -> list[str]:
    interval = "{:,.4g} to {:,.4g}".format(*group.interval) if group.interval else "-"
    if group.interval and max(map(abs, group.interval)) >= 1000:
        interval = "{:,.0f} to {:,.0f}".format(*group.interval)
    score = f"{group.score:,.0f}" if abs(group.score) >= 1000 else f"{group.score:.4g}"
    cells = [group.label, f"{len(group.runs):,}", score, interval]
    if reaching := group.reaching:
        cells.append(f"{reaching.seeds}/{len(group.runs)}")
        most = math.isfinite(reaching.steps)
        cells += [f"{reaching.steps:,.0f}", f"{reaching.seconds:,.1f}"] if most else ["-", "-"]
    return [*cells, "" if group.beaten is None else f"{group.beaten:.2f}", group.verdict]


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
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    rows: list[list[Any]] = [
        [
            *(table.env, group.label, len(group.runs), group.score),
            *(group.interval or (None, None)),
            *(group.beaten, group.verdict, table.threshold),
            *(group.reaching or (None, None, None)),
        ]
        for table in comparison.tables
        for group in table.groups
    ]
    for run in comparison.apart:
        cells = {"settings": str(run.folder), "verdict": run.state}
        rows.append([cells.get(column) for column in _COLUMNS])
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would take text with such a beginning for a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return None if value == math.inf else value
