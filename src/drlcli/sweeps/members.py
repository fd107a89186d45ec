"""A sweep's folder: `sweep.json`, and an ordinary run folder for each member."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from drlcli.base.errors import UserError
from drlcli.base.files import write_json
from drlcli.runs import folder as run_folder
from drlcli.runs.folder import SWEEP

LOG = "log.txt"
ONLY = "run"
"""The name of the member of a sweep in which nothing varies."""
_LONGEST_VALUE, _LONGEST_NAME = 48, 200  # in bytes; file systems take 255


def is_sweep(folder: Path) -> bool:
    return (folder / SWEEP).is_file()


def refuse_if_taken(folder: Path) -> None:
    if is_sweep(folder):
        raise UserError(
            f"{folder} already holds a sweep. Go on with "
            f"`drl resume {run_folder.shell_word(folder)}`, or choose another hydra.sweep.dir."
        )
    if any(folder.glob(f"**/{run_folder.CONFIG}")):
        raise UserError(f"{folder} already holds runs. Choose another hydra.sweep.dir.")


def write_record(folder: Path, record: dict[str, Any]) -> None:
    write_json(folder / SWEEP, record)


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads((folder / SWEEP).read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot read {folder / SWEEP}: {error}. Each run in the folder can still be resumed."
        ) from None
    for name in (*record.get("members", ()), *record.get("planned", ())):
        if not re.fullmatch(r"[\w.+=,-]+", name) or name == "..":
            raise UserError(f"{folder / SWEEP} names {name!r}, which is no member's folder.")
    return record


def name_for(varied: Sequence[tuple[str, str]], taken: set[str]) -> str:
    """A folder's name, such as `algo.gamma=0.9,seed=1`. It is added to `taken`."""
    pairs = (f"{_plain(key)}={_plain(value)}" for key, value in varied)
    name = stem = ",".join(pairs).encode()[:_LONGEST_NAME].decode(errors="ignore") or ONLY
    number = 1
    while name.lower() in taken:  # some file systems ignore case
        number += 1
        name = f"{stem}-{number}"
    taken.add(name.lower())
    return name


def _plain(text: str) -> str:
    """The end is kept, since that is where paths differ."""
    plain = re.sub(r"[^\w.+-]+", "_", text).strip("_")
    return plain.encode()[-_LONGEST_VALUE:].decode(errors="ignore")


def write_member(folder: Path, written: dict[str, Any]) -> None:
    """With its settings on the disk, running a member is the same as resuming it."""
    run_folder.write_config(run_folder.make(folder, numbered=False), written)


def lay_out(sweep: Path, record: dict[str, Any]) -> None:
    """Makes the members' folders. Until all are there, the record has their settings as JSON."""
    if planned := record.pop("planned", None):
        try:
            for name, settings in planned.items():
                if not (sweep / name / run_folder.CONFIG).exists():
                    write_member(sweep / name, json.loads(settings))
        except KeyboardInterrupt:
            word = run_folder.shell_word(sweep)
            raise KeyboardInterrupt(f"Stopped. Go on with:\n  drl resume {word}") from None
        write_record(sweep, record)


def unfinished(folders: Iterable[Path]) -> list[Path]:
    return [each for each in folders if run_folder.read_result(each)["status"] != "finished"]


def record_failure(folder: Path, cause: str, details: str) -> None:
    """Leaves alone a run that has finished, or that another process is writing."""
    with suppress(UserError, OSError), run_folder.locked(folder):
        with (folder / LOG).open("a", encoding="utf-8") as log:
            print(details, file=log)
        result = run_folder.read_result(folder)
        if result["status"] != "finished":
            run_folder.write_result(folder, result | {"status": "failed", "error": cause})
