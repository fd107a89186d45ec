"""A run's folder and its small files."""

import itertools
import json
import os
import shlex
import sys
import zlib
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from drlcli.base import yaml_text
from drlcli.base.errors import UserError
from drlcli.base.files import write_json, write_text
from drlcli.runs.lock import Lock

CONFIG, RESULT, CHECKPOINTS = "config.yaml", "result.json", "checkpoints"
POLICY, BEST_POLICY = "policy.safetensors", "best.safetensors"
HISTORY, CODE, FINISHED, SWEEP = "history.json", "code", "finished", "sweep.json"
EVENTS = "events.out.tfevents."


def absolute(path: Path) -> Path:
    """Without `..`, but with its links: `outputs` may be one, and is still part of its project."""
    tidy = Path(os.path.normpath(path.absolute()))
    return tidy if tidy.resolve() == path.resolve() else path.resolve()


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


def event_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{EVENTS}[0-9][0-9][0-9][0-9][0-9][0-9]"))


def run_of(path: Path) -> Path:
    """The run's folder, given that, one of its policies, or how it stood when it once finished."""
    folder = absolute(path if path.is_dir() else path.parent)
    is_kept = folder.parent.name == FINISHED and not (folder / CONFIG).exists()
    return folder.parents[1] if is_kept else folder


def sweep_of(member: Path) -> Path | None:
    """A search keeps its runs as deep as `fresh/NAME/seed=N`."""
    return next((each for each in member.parents[:3] if (each / SWEEP).exists()), None)


def has_saved(folder: Path) -> bool:
    """Whether the run has got as far as a checkpoint, whatever has been deleted since."""
    saved = (folder / POLICY).exists() or (folder / FINISHED).exists()
    whole = folder.glob(f"{CHECKPOINTS}/*step_*.safetensors")  # a save may have been cut short
    return saved or "ended_by" in read_result(folder) or any(whole)


def refuse_if_taken(folder: Path) -> None:
    """A run that failed before it had anything to save gives way."""
    has_begun = (folder / CONFIG).exists() or event_files(folder)
    gives_way = not has_begun or read_result(folder)["status"] == "failed"
    if not gives_way or has_saved(folder) or (folder / BEST_POLICY).exists():
        raise UserError(
            f"{folder} already holds a run. Go on with `drl resume {shell_word(folder)}`, "
            "or choose another folder."
        )


def locked(folder: Path) -> AbstractContextManager[Lock]:
    return closing(Lock(folder))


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
    except FileNotFoundError, NotADirectoryError, ValueError:
        return {"status": "pending"}
    return result if isinstance(result, dict) and "status" in result else {"status": "pending"}


def shell_word(place: os.PathLike[str]) -> str:
    """A path as it can be pasted into a shell, short if it lies under the working folder."""
    path, here = Path(place), Path.cwd()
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


def settings_checksum(flat: dict[str, Any]) -> str:
    """Kept in the result, it tells whether `config.yaml` still says what was trained."""
    trained: tuple[str, ...] = ("algo.", "net.", "env.kwargs.", "seed", "total_steps")
    trained += ("callbacks", "eval.env.", "eval.metric", "eval.mode")
    settings = sorted((key, repr(value)) for key, value in flat.items() if key.startswith(trained))
    return f"{zlib.crc32(repr(settings).encode()):08x}"
