"""Where compiled code is kept between runs."""

import atexit
import functools
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir(kind: str) -> Path:
    """A folder that can be written, even if the user's home cannot."""
    with suppress(OSError):
        home = Path(os.environ.get("DRL_CACHE_DIR") or user_cache_path("drl")).absolute()
        return _writable(home / kind)
    with suppress(OSError):
        return _writable(_private(Path(tempfile.gettempdir(), f"drl-{os.getuid()}")) / kind)
    return _writable(_for_this_process() / kind)


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(folder)
    return folder


def _private(folder: Path) -> Path:
    """What lies in the cache is run, so nobody else may have put it there."""
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(folder)
    return folder


@functools.cache
def _for_this_process() -> Path:
    folder, owner = tempfile.mkdtemp(prefix="drl-"), os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    return Path(folder)
