"""Finding runs, and reading how each ended. It does not import torch."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from drlcli.base.errors import UserError
from drlcli.runs.criterion import RETURN, Criterion, Mode
from drlcli.runs.folder import (
    CONFIG,
    RESULT,
    flattened,
    read_config,
    read_result,
    settings_checksum,
)


class Change(BaseModel):
    """A setting that was changed on a resume, or "code" for an edit to the user's files."""

    step: int
    key: str
    was: Any = None
    now: Any = None


class Result(BaseModel):
    """What a comparison needs of `result.json`. 0.1.0 wrote nothing from `eval_score` on."""

    status: str
    steps: int = 0
    ended_by: str | None = None
    error: str | None = None
    eval_return: float | None = None
    eval_score: float | None = None
    eval_metric: str = RETURN
    eval_mode: Mode = "max"
    code: str | None = None
    inputs: list[str] = []
    settings: str | None = None
    changes: list[Change] = []
    eval_actions: str | None = None
    eval_episodes_cut: int | None = None


class Scored(NamedTuple):
    folder: Path
    settings: dict[str, Any]
    """By dotted key."""
    score: float
    result: Result

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.result.eval_metric, self.result.eval_mode)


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
    seen: set[tuple[int, int]] = set()
    for folder, inner, files in os.walk(path, followlinks=True):
        status = Path(folder).stat()
        if (status.st_dev, status.st_ino) in seen:  # a link may lead back up
            inner.clear()
            continue
        seen.add((status.st_dev, status.st_ino))
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if CONFIG in files:
            yield Path(folder)
            if RESULT in files:  # its copy of the user's code may hold a config.yaml too
                inner[:] = [name for name in inner if name not in ("code", "finished")]


def read_runs(folders: Iterable[Path]) -> list[Scored | Apart]:
    return [_read(folder) for folder in folders]


def _read(folder: Path) -> Scored | Apart:
    try:
        settings = flattened(read_config(folder))
        result = Result.model_validate(read_result(folder))
    except (UserError, OSError) as error:
        return Apart(folder, "unreadable", str(error))
    except ValidationError:
        return Apart(folder, "unreadable", f"its {RESULT} is not a run's")
    if not all(isinstance(settings.get(key), str | int) for key in ("env.id", "algo.name", "seed")):
        return Apart(folder, "unreadable", f"its {CONFIG} is not a run's")
    if result.status == "failed":
        return Apart(folder, "failed", result.error or "")
    if result.status != "finished":
        why = {"running": "running, or killed", "pending": "waiting to run"}
        return Apart(folder, "unfinished", why.get(result.status, result.status))
    if result.settings not in (None, settings_checksum(settings)):
        return Apart(folder, "edited", f"its {CONFIG} is no longer what it was trained with")
    if result.ended_by == "pruning":
        return Apart(folder, "pruned")
    score = result.eval_return if result.eval_metric == RETURN else result.eval_score
    if score is None or not math.isfinite(score):
        return Apart(folder, "unscored", "it had no final evaluation")
    return Scored(folder, settings, score, result)
