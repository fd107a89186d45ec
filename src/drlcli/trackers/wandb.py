"""Weights & Biases. Its own variables, such as `WANDB_MODE`, say where the data goes."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import wandb

from drlcli.runs.events import Row
from drlcli.runs.folder import flattened
from drlcli.trackers.tracker import PROJECT, Link, name_and_sweep

_STEP = "global_step"
"""W&B's own step takes one row for each value, and a resume may add to the last."""


class Tracker:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        own = wandb.setup().settings
        project, link = own.project or PROJECT, Link.read(folder, "wandb")
        if link.project != project or not link.id:
            link = Link(id=secrets.token_hex(8), project=project)
        name, sweep = name_and_sweep(folder)
        self._link, self._reached = link, dict(link.reached)
        self._run = wandb.init(
            id=link.id,
            resume="allow",
            reinit="finish_previous",
            project=project,
            name=own.run_name or name,
            group=own.run_group or sweep,
            # What it would gather by itself is of this process, and not of the one that trains.
            settings=wandb.Settings(
                console="off",
                save_code=False,
                disable_git=True,
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
            ),
        )
        link.write(folder, "wandb")
        self._run.config.update(settings, allow_val_change=True)
        self._run.define_metric("*", step_metric=_STEP)

    def reached(self, tag: str) -> int:
        return self._reached.get(tag, -1)

    def add(self, folder: Path, rows: Sequence[Row]) -> None:
        """Offline there is nobody to ask what it has, so the link keeps count."""
        try:
            for row in rows:
                self._run.log(row.values | {_STEP: row.step})
                self._link.reached |= dict.fromkeys(row.values, row.step)
        finally:
            self._link.write(folder, "wandb")

    def end(self, result: dict[str, Any]) -> None:
        # A resumed run has the summary that it ended with before.
        self._run.summary.update(flattened({"error": None} | result, "result."))
        self._run.finish(exit_code=int(result["status"] != "finished"))
