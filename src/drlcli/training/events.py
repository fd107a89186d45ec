"""A run's TensorBoard files."""

import os
import struct
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from drlcli.base.errors import UserError
from drlcli.training.folder import flattened, shell_word

_PREFIX = "events.out.tfevents."


class Point(NamedTuple):
    step: int
    value: float
    seconds: float
    """Since the run began, not counting the time for which it was stopped."""


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{_PREFIX}[0-9][0-9][0-9][0-9][0-9][0-9]"))


class EventWriter:
    """Each start or resume writes one more file."""

    def __init__(self, folder: Path, written: dict[str, Any], since: dict[str, int] | None) -> None:
        """`since` is the `position()` to go on from. Whatever was logged after it is removed."""
        since = since or {"file": -1, "size": 0, "step": -1}
        number = since["file"] + 1
        for path in _files(folder):
            index = int(path.name.removeprefix(_PREFIX))
            # A TensorBoard that is already open follows a new file, but not a rewritten one.
            number = max(number, index + 1)
            if index > since["file"]:
                path.unlink()
            elif index == since["file"] and path.stat().st_size > since["size"]:
                os.truncate(path, since["size"])
        self._number, self._step = number, since["step"]
        self.tags: set[str] = set()
        self._path = folder / f"{_PREFIX}{number:06d}"
        self._file = self._path.open("wb", buffering=0)
        self._records = RecordWriter(self._file)
        self._write(file_version="brain.Event:2")
        self._write(step=self._step + 1, session_log=SessionLog(status=SessionLog.START))
        hparams = {
            key: value if isinstance(value, int | float | str) else str(value)
            for key, value in flattened(written).items()
            if key not in ("algo._target_", "env.import_path")
            and not key.startswith(("checkpoint.", "log.", "eval."))
        }
        # Runs with one id share a row of the HParams tab, and two sweeps' members may share a name.
        trial = f"{folder.name} in {shell_word(folder.parent)}"
        self._write(step=self._step + 1, summary=hparams_pb(hparams, trial_id=trial))

    def scalars(self, step: int, values: dict[str, float]) -> None:
        self._step = step
        self.tags.update(values)
        points = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step=step, summary=Summary(value=points))

    def position(self) -> dict[str, int]:
        os.fsync(self._file.fileno())
        return {"file": self._number, "size": self._file.tell(), "step": self._step}

    def close(self) -> None:
        self._file.close()

    def _write(self, **fields: Any) -> None:
        try:
            self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        except OSError as error:
            raise UserError(
                f"Cannot write {self._path}: {error.strerror}. Free some space, then resume."
            ) from None


def _records(path: Path) -> list[bytes]:
    """Those that are whole. It skips the checksums, which are slow to check."""
    data, at, records = path.read_bytes(), 0, []
    while at + 12 <= len(data):  # a record: its length, a checksum, itself, a checksum
        start = at + 12
        at = start + struct.unpack_from("<Q", data, at)[0] + 4
        if at <= len(data) and at - 4 > start:  # a power cut can leave zeros
            records.append(data[start : at - 4])
    return records


def read_curves(folder: Path, only: str = "") -> dict[str, list[Point]]:
    """A run's curves by their tags: all of them, or, much sooner, `only` one."""
    curves: dict[str, list[Point]] = defaultdict(list)
    earlier, wanted = 0.0, only.encode()
    for records in filter(None, map(_records, _files(folder))):
        with suppress(DecodeError):  # what comes before the damage still holds
            began = Event.FromString(records[0]).wall_time
            for event in (Event.FromString(record) for record in records if wanted in record):
                seconds = earlier + event.wall_time - began
                for value in event.summary.value:
                    if only in ("", value.tag) and value.HasField("simple_value"):
                        curves[value.tag].append(Point(event.step, value.simple_value, seconds))
            earlier += Event.FromString(records[-1]).wall_time - began
    return dict(curves)


def last_step(folder: Path) -> int:
    """How far a run has logged. It may be running."""
    with suppress(IndexError, OSError, DecodeError):
        return int(Event.FromString(_records(_files(folder)[-1])[-1]).step)
    return 0
