"""Showing how a run is going: a bar on a terminal, a few plain lines elsewhere."""

import sys
import time
from datetime import timedelta
from typing import Protocol

from drlcli.base.errors import say

_SECONDS_BETWEEN_LINES = 60


class Display(Protocol):
    def show(self, done: int, note: str, per_second: float) -> None: ...

    def close(self) -> None: ...


def open_display(total: int, unit: str) -> Display:
    return Bar(total, unit) if sys.stderr.isatty() else Lines(total, unit)


def _status(done: int, total: int, unit: str, note: str, per_second: float) -> str:
    parts = [f"{done:,}/{total:,} {unit}", note]
    if per_second:
        left = timedelta(seconds=round(max(total - done, 0) / per_second))
        rate = f"{per_second:,.0f}" if per_second >= 10 else f"{per_second:.2g}"
        parts += f"{rate} {unit}/s", f"{left} left"
    return "  ".join(filter(None, parts))


class Lines:
    def __init__(self, total: int, unit: str) -> None:
        self._total, self._unit = total, unit
        self._fifth, self._said = 0, time.monotonic()

    def show(self, done: int, note: str, per_second: float) -> None:
        fifth = 5 * done // self._total
        if fifth > self._fifth or time.monotonic() - self._said > _SECONDS_BETWEEN_LINES:
            self._fifth, self._said = fifth, time.monotonic()
            say(_status(done, self._total, self._unit, note, per_second))

    def close(self) -> None:
        pass


class Bar:
    def __init__(self, total: int, unit: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        self._total, self._unit = total, unit
        columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
        self._progress = Progress(
            *columns,
            console=Console(stderr=True),
            auto_refresh=False,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._task = self._progress.add_task("starting", total=total)
        self._drawn = 0.0
        self._progress.start()

    def show(self, done: int, note: str, per_second: float) -> None:
        status = _status(done, self._total, self._unit, note, per_second)
        self._progress.update(self._task, completed=done, description=status)
        if time.monotonic() - self._drawn > 0.2:
            self._drawn = time.monotonic()
            self._progress.refresh()

    def close(self) -> None:
        self._progress.stop()


class Silent:
    def show(self, done: int, note: str, per_second: float) -> None:
        pass

    def close(self) -> None:
        pass
