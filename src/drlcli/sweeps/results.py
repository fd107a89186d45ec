"""Finding runs, and reading how each ended. It does not import torch."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from drlcli.base.errors import UserError
from drlcli.training.folder import CONFIG, flattened, read_config, read_result


class Scored(NamedTuple):
    folder: Path
    settings: dict[str, Any]
    """By dotted key."""
    score: float


class Apart(NamedTuple):
    """A run that has no score to count."""

    folder: Path
    state: str
    why: str = ""


def find_runs(paths: Iterable[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise UserError(f"There is no folder {path}. Give a run's, a sweep's, or outputs/.")
        runs = list(_walk(path))
        if not runs:
            raise UserError(f"{path} holds no runs. Give a run's folder, a sweep's, or outputs/.")
        found |= {run.resolve(): run for run in runs}
    return list(found.values())


def _walk(path: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(path):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if CONFIG in files:
            yield Path(folder)


def read_runs(folders: Iterable[Path]) -> list[Scored | Apart]:
    return [_read(folder) for folder in folders]


def _read(folder: Path) -> Scored | Apart:
    try:
        settings, result = flattened(read_config(folder)), read_result(folder)
    except (UserError, OSError) as error:
        return Apart(folder, "unreadable", str(error))
    if not {"env.id", "algo.name", "seed"} <= settings.keys():
        return Apart(folder, "unreadable", f"its {CONFIG} is not a run's")
    if result["status"] == "failed":
        return Apart(folder, "failed", result.get("error", ""))
    if result["status"] != "finished":
        why = {"running": "running, or killed", "pending": "waiting to run"}
        return Apart(folder, "unfinished", why.get(result["status"], result["status"]))
    if result.get("ended_by") == "pruning":
        return Apart(folder, "pruned")
    score = result.get("eval_return")
    if score is None or not math.isfinite(score):
        return Apart(folder, "unscored", "it had no final evaluation")
    return Scored(folder, settings, score)
