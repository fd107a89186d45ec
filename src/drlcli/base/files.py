"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from drlcli.base.errors import UserError

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. It takes the place of `path` once it is safely on the disk."""
    # A folder, so that a library's own temporary files are cleared away too, even after a kill.
    scratch = path.with_name(path.name + PARTIAL)
    partial = scratch / path.name
    try:
        scratch.mkdir(exist_ok=True)
        yield partial
        with suppress(OSError):  # some file systems have no permissions
            partial.chmod(scratch.stat().st_mode & 0o666)  # safetensors ignores the umask
        _sync(partial)
        partial.replace(path)
        _sync(path.parent)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def cannot_write(path: Path, error: OSError) -> UserError:
    return UserError(
        f"Cannot write {path}: {error.strerror or error}. What was saved before is intact. "
        "Free some space, or check the folder and its permissions."
    )


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
