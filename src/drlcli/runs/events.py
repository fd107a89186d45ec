"""A run's TensorBoard files."""

import os
import shutil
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
from drlcli.runs.folder import EVENTS, event_files, flattened, shell_word

_NOT_HPARAMS = ("algo._target_", "env.import_path", "checkpoint.", "log.", "eval.")


class Point(NamedTuple):
    step: int
    value: float
    seconds: float
    """Since the run began, not counting the time for which it was stopped."""


class Row(NamedTuple):
    """What was logged together."""

    step: int
    wall_time: float
    values: dict[str, float]


class EventWriter:
    """Each start or resume writes one more file."""

    def __init__(self, folder: Path, written: dict[str, Any], since: dict[str, int] | None) -> None:
        """`since` is the `position()` to go on from. Whatever was logged after it is removed."""
        since = since or {"file": -1, "size": 0, "step": -1}
        number = since["file"] + 1
        for path in event_files(folder):
            index = int(path.name.removeprefix(EVENTS))
            # A TensorBoard that is already open follows a new file, but not a rewritten one.
            number = max(number, index + 1)
            if index > since["file"]:
                path.unlink()
            elif index == since["file"] and path.stat().st_size > since["size"]:
                os.truncate(path, since["size"])
        self._number, self._step = number, since["step"]
        self.tags: set[str] = set()
        self._path = folder / f"{EVENTS}{number:06d}"
        self._file = self._path.open("w+b", buffering=0)
        self._records = RecordWriter(self._file)
        self._write(file_version="brain.Event:2")
        self._write(step=self._step + 1, session_log=SessionLog(status=SessionLog.START))
        # Runs with one id share a row of the HParams tab, and two sweeps' members may share a name.
        trial = f"{folder.name} in {shell_word(folder.parent)}"
        self._write(step=self._step + 1, summary=hparams_pb(_hparams(written), trial_id=trial))

    def scalars(self, step: int, values: dict[str, float]) -> None:
        self._step = step
        self.tags.update(values)
        points = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step=step, summary=Summary(value=points))

    def position(self) -> dict[str, int]:
        os.fsync(self._file.fileno())
        return {"file": self._number, "size": self._file.tell(), "step": self._step}

    def move_to(self, folder: Path) -> None:
        """Goes on in another folder, with what it has written so far."""
        self._path = folder / self._path.name
        with self._file as old:
            self._file = self._path.open("w+b", buffering=0)
            old.seek(0)
            shutil.copyfileobj(old, self._file)
        self._records = RecordWriter(self._file)

    def close(self) -> None:
        self._file.close()

    def _write(self, **fields: Any) -> None:
        try:
            self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        except OSError as error:
            raise UserError(
                f"Cannot write {self._path}: {error.strerror}. Free some space, then resume."
            ) from None


def _hparams(written: dict[str, Any]) -> dict[str, int | float | str]:
    """One run's text would make a whole column text, which cannot be sorted or plotted. So null is
    left out, and a schedule is its start, with `KEY_end` beside it."""
    hparams: dict[str, int | float | str] = {}
    for key, value in flattened(written).items():
        if value is None or key.startswith(_NOT_HPARAMS):
            continue
        match value:
            case [float(start), float(end), *fraction] if key.startswith("algo."):
                hparams |= {key: start, f"{key}_end": end}
                hparams |= {f"{key}_fraction": each for each in fraction}
            case _:
                hparams[key] = value if isinstance(value, int | float | str) else str(value)
    return hparams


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
    for records in filter(None, map(_records, event_files(folder))):
        with suppress(DecodeError):  # what comes before the damage still holds
            began = Event.FromString(records[0]).wall_time
            for event in (Event.FromString(record) for record in records if wanted in record):
                seconds = earlier + event.wall_time - began
                for tag, value in _scalars(event).items():
                    if only in ("", tag):
                        curves[tag].append(Point(event.step, value, seconds))
            earlier += Event.FromString(records[-1]).wall_time - began
    return dict(curves)


def read_rows(folder: Path) -> list[Row]:
    """All of a run's points, in the order in which they were logged."""
    rows = []
    for records in map(_records, event_files(folder)):
        with suppress(DecodeError):  # what comes before the damage still holds
            for event in map(Event.FromString, records):
                if values := _scalars(event):
                    rows.append(Row(event.step, event.wall_time, values))
    return rows


def _scalars(event: Event) -> dict[str, float]:
    points = event.summary.value
    return {each.tag: each.simple_value for each in points if each.HasField("simple_value")}


def has_gap(folder: Path) -> bool:
    """Whether a file before the last is lost or cut short. Each starts after the one before."""
    reached = -1
    for records in filter(None, map(_records, event_files(folder))):
        try:
            # Its version comes first, and then where it starts.
            first, last = (Event.FromString(each).step for each in (records[:2][-1], records[-1]))
        except DecodeError:
            return True
        if first > reached + 1:
            return True
        reached = max(reached, last)
    return False


def last_step(folder: Path) -> int:
    """How far a run has logged. It may be running."""
    with suppress(IndexError, OSError, DecodeError):
        return int(Event.FromString(_records(event_files(folder)[-1])[-1]).step)
    return 0
