"""Rank the runs under each DIR (outputs/ by default). Runs that differ only in their seed, and
ran the same code, form a group. Unfinished and failed runs are listed apart."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationInfo, field_validator

from drlcli.base.errors import say
from drlcli.base.fields import Number, Settings, file_to_write
from drlcli.base.files import write_text
from drlcli.cli import options
from drlcli.sweeps import report
from drlcli.sweeps.comparing import compare
from drlcli.sweeps.results import find_runs, read_runs

USAGE = "drl compare DIR... [key=value ...]"


class Options(Settings):
    threshold: Number | None = None
    """The score to count steps and seconds to. By default stop.at_return, or Gymnasium's."""
    plot: Path | None = None
    """Draw the learning curves into this .png or .svg file."""
    curve: str = "train/return"
    """The curve to draw, by its TensorBoard tag."""
    csv: Path | None = None
    """Write the table into this .csv file."""

    @field_validator("plot", "csv")
    @classmethod
    def _can_be_written(cls, path: Path, field: ValidationInfo) -> Path:
        return file_to_write(path, *[".csv"] if field.field_name == "csv" else [".png", ".svg"])


def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    chosen = options.parse(Options, words)
    comparison = compare(read_runs(find_runs(paths or [Path("outputs")])), chosen.threshold)
    print(report.as_text(comparison), flush=True)
    if chosen.csv:
        write_text(chosen.csv, report.as_csv(comparison))
        say(f"Wrote {chosen.csv}")
    if chosen.plot:
        from drlcli.sweeps.plots import save_plot

        save_plot(comparison, chosen.curve, chosen.plot)
        say(f"Wrote {chosen.plot}")


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)
