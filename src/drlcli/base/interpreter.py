"""Starting and ending the command's interpreter quickly, at no cost to the user's code."""

import ctypes
import gc
import importlib
import io
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

_own_libraries: set[bytes] = set()
_PYTHONS_OWN = os.fsencode(Path(os.__file__).with_name("lib-dynload"))


@contextmanager
def without_collections() -> Iterator[None]:
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


def import_for_good(name: str) -> ModuleType:
    """Imports make millions of objects and no garbage, so the collector is spared all of them."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
        with suppress(OSError):
            _own_libraries.update(_native_libraries())


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and every update then faults them in again.

    This cannot be undone, so it is not for a process that called drl from Python.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, fast_bins = -1, -3, 1
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**29)
        mallopt(mmap_threshold, 2**25)
        mallopt(fast_bins, 0)  # each large request would first sweep them


def flush_open_files() -> None:
    """Python can lose what an unclosed file holds, if the collector is what comes to close it."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):  # it is closed
                if each.seekable():  # a pipe might never be read
                    each.flush()


def skip_unloading() -> None:
    """Python's shutdown runs in full. That of native libraries takes torch a fifth of a second,
    and is left out, unless the command has loaded others, which may have files to write then."""
    with suppress(OSError):
        if platform.libc_ver()[0] == "glibc" and _native_libraries() <= _own_libraries:
            libc = ctypes.CDLL(None)
            libc.on_exit(libc._exit, None)  # it is given the exit status
            libc["__cxa_atexit"](libc.fflush, None, None)  # the later is called first


def _native_libraries() -> set[bytes]:
    mapped = re.findall(rb" r-xp [^/\n]*(/.*)", Path("/proc/self/maps").read_bytes())
    return {path for path in mapped if not path.startswith(_PYTHONS_OWN)}
