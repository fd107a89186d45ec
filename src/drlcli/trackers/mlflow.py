"""MLflow. `MLFLOW_TRACKING_URI` says where it is."""

import json
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient, MlflowException, get_tracking_uri
from mlflow.entities import LifecycleStage, Metric, Param, Run, RunTag

from drlcli.base.cache import cache_dir
from drlcli.runs.events import Row
from drlcli.runs.folder import flattened
from drlcli.trackers.tracker import PROJECT, Link, name_and_sweep

_STATUS = {"finished": "FINISHED", "failed": "FAILED"}
_LONGEST_KEY, _LONGEST_VALUE = 250, 6000


class Tracker:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        # Two clients that come upon a new database at once would both make its tables.
        with FileLock(cache_dir("locks") / f"mlflow_{zlib.crc32(get_tracking_uri().encode())}"):
            self._client = client = MlflowClient()
        run = self._existing(Link.read(folder, "mlflow").id) or self._new(folder)
        self._id, had = run.info.run_id, run.data.params
        Link(id=self._id).write(folder, "mlflow")
        client.update_run(self._id, status="RUNNING")

        # A parameter cannot be changed, so what a resume has changed is a tag.
        now = _texts(settings)
        changed = {
            f"changed.{key}": value
            for key, value in now.items()
            if value != had.get(key, value) or f"changed.{key}" in run.data.tags
        }
        client.log_batch(
            self._id,
            params=[Param(key, value) for key, value in now.items() if key not in had],
            tags=[RunTag(*pair) for pair in changed.items()],
            synchronous=True,
        )
        self._reached = {
            key: max(point.step for point in client.get_metric_history(self._id, key))
            for key in run.data.metrics
        }

    def reached(self, tag: str) -> int:
        return self._reached.get(_key(tag), -1)

    def add(self, folder: Path, rows: Sequence[Row]) -> None:
        metrics = [
            Metric(_key(tag), value, int(row.wall_time * 1000), row.step)
            for row in rows
            for tag, value in row.values.items()
        ]
        self._client.log_batch(self._id, metrics=metrics, synchronous=True)
        Link(id=self._id).write(folder, "mlflow")  # the run may have moved

    def end(self, result: dict[str, Any]) -> None:
        tags = _texts({"result": result})
        for key in self._client.get_run(self._id).data.tags.keys() - tags:
            if key.startswith("result."):  # such as the error that it was resumed from
                self._client.delete_tag(self._id, key)
        self._client.log_batch(
            self._id, tags=[RunTag(*pair) for pair in tags.items()], synchronous=True
        )
        self._client.set_terminated(self._id, _STATUS.get(result["status"], "KILLED"))

    def _existing(self, run_id: str) -> Run | None:
        try:
            run = self._client.get_run(run_id) if run_id else None
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run and run.info.lifecycle_stage == LifecycleStage.ACTIVE else None

    def _new(self, folder: Path) -> Run:
        name, sweep = name_and_sweep(folder)
        experiment = os.environ.get("MLFLOW_EXPERIMENT_ID") or self._experiment()
        tags = {"sweep": sweep} if sweep else {}
        return self._client.create_run(experiment, run_name=name, tags=tags)

    def _experiment(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or PROJECT
        if found := self._client.get_experiment_by_name(name):
            return found.experiment_id
        try:
            return self._client.create_experiment(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return self._experiment()  # another member of the sweep was first


def _key(name: str) -> str:
    """MLflow refuses a whole batch for one name that is not a plain, relative path."""
    parts = (re.sub(r"[^\w.\- :]|^\.+|^$", "_", part) for part in name.split("/"))
    return "/".join(parts)[:_LONGEST_KEY].rstrip("/")


def _texts(tree: dict[str, Any]) -> dict[str, str]:
    return {
        _key(key): (value if isinstance(value, str) else json.dumps(value))[:_LONGEST_VALUE]
        for key, value in flattened(tree).items()
    }
