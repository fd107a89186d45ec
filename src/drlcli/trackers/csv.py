"""`curves.csv`, with a row for each step and a column for each curve."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drlcli.base.csv_text import csv_text
from drlcli.base.files import write_text
from drlcli.runs.events import Row


class Tracker:
    """The file is written whole, so it loses what a resume takes back, as TensorBoard does."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self._steps: dict[int, dict[str, float]] = defaultdict(dict)

    def reached(self, tag: str) -> int:
        return -1

    def add(self, folder: Path, rows: Sequence[Row]) -> None:
        for row in rows:
            self._steps[row.step] |= row.values
        tags = sorted({tag for values in self._steps.values() for tag in values})
        table = [[step, *map(values.get, tags)] for step, values in self._steps.items()]
        write_text(folder / "curves.csv", csv_text([["step", *tags], *table]))

    def end(self, result: dict[str, Any]) -> None:
        """The result and the settings lie beside the file already."""
