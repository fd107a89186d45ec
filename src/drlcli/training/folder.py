"""A run's folder: its small files, and the lock that keeps it to one writer."""

import fcntl
import itertools
import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from drlcli.base import yaml_text
from drlcli.base.errors import UserError
from drlcli.base.files import write_json, write_text

CONFIG, RESULT, CHECKPOINTS = "config.yaml", "result.json", "checkpoints"
POLICY, BEST_POLICY = "policy.safetensors", "best.safetensors"


def make(path: Path, numbered: bool) -> Path:
    """With `numbered`, a name that is taken gets -2, -3 and so on, and the folder is new."""
    for number in itertools.count(1):
        folder = path if number == 1 else path.with_name(f"{path.name}-{number}")
        try:
            folder.mkdir(parents=True, exist_ok=not numbered)
            break
        except OSError as error:
            if not (numbered and isinstance(error, FileExistsError) and folder.exists()):
                raise UserError(
                    f"Cannot make the folder {folder}: {error.strerror}. Set hydra.run.dir."
                ) from None
    return folder


def policy_file(run: Path) -> Path:
    """`run` is a run's folder, or a policy file."""
    path = run / POLICY if run.is_dir() else run
    if not path.is_file():
        raise UserError(
            f"There is no policy at {path}. Give the folder of a run that has saved one."
        )
    return path


def refuse_if_taken(folder: Path) -> None:
    if any((folder / name).exists() for name in (CONFIG, POLICY, CHECKPOINTS)):
        raise UserError(
            f"{folder} already holds a run. Go on with `drl resume {shell_word(folder)}`, "
            "or choose another folder."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system lets go of the lock when its process ends, however it ends."""
    try:
        file = (folder / ".lock").open("w")
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}.") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"Another process is writing {folder}. Wait for it, or stop it."
            ) from None
        yield


def write_config(folder: Path, written: dict[str, Any]) -> None:
    write_text(folder / CONFIG, yaml_text.dumps(written))


def read_config(folder: Path) -> dict[str, Any]:
    if not (folder / CONFIG).is_file():
        raise UserError(f"{folder} holds no run: it has no {CONFIG}. Give a folder under outputs/.")
    written = yaml_text.load(folder / CONFIG)
    if not isinstance(written, dict):
        raise UserError(f"{folder / CONFIG} holds no settings.")
    return written


def write_result(folder: Path, result: dict[str, Any]) -> None:
    write_json(folder / RESULT, result)


def read_result(folder: Path) -> dict[str, Any]:
    try:
        result: dict[str, Any] = json.loads((folder / RESULT).read_bytes())
    except FileNotFoundError, ValueError:
        return {"status": "pending"}
    return result


def shell_word(path: Path) -> str:
    """A path as it can be pasted into a shell, short if it lies under the working folder."""
    here = Path.cwd()
    text = str(path.relative_to(here) if path.is_relative_to(here) else path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def flattened(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their dotted keys, of which a sweep's runs share one copy."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, dict)
        flat |= (
            flattened(value, f"{prefix}{key}.") if nested else {sys.intern(f"{prefix}{key}"): value}
        )
    return flat
