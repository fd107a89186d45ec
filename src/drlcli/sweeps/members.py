"""A sweep's folder."""

from pathlib import Path

SWEEP = "sweep.json"


def is_sweep(folder: Path) -> bool:
    return (folder / SWEEP).is_file()
