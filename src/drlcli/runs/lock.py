"""The lock that keeps a folder to one writer."""

import fcntl
import os
import socket
from contextlib import suppress
from pathlib import Path

from drlcli.base.errors import UserError

_NAME = ".lock"


class Lock:
    """The system lets go of it when its process ends, however it ends.

    The file also says who holds it, for file systems that have no locks.
    """

    def __init__(self, folder: Path) -> None:
        try:
            flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW  # it is emptied below
            self._file = os.fdopen(os.open(folder / _NAME, flags, 0o666), "a+b", buffering=0)
        except OSError as error:
            raise UserError(f"Cannot write in {folder}: {error.strerror}.") from None
        # A copy of the folder has another inode, and is not held.
        self._place = f"{socket.gethostname()} {os.fstat(self._file.fileno()).st_ino}".encode()
        self._holder = b"%s %d" % (self._place, os.getpid())
        if self._is_taken():
            self._file.close()
            raise UserError(f"Another process is writing {folder}. Wait for it, or stop it.")
        try:
            self._file.truncate(0)
            self._file.write(self._holder)
        except OSError as error:
            self._file.close()
            raise UserError(f"Cannot write in {folder}: {error.strerror}.") from None

    def holds(self, folder: Path) -> bool:
        """It does not if the folder was deleted, or taken over from another machine."""
        with suppress(OSError):
            same = os.path.samestat((folder / _NAME).stat(), os.fstat(self._file.fileno()))
            return same and self._written() == self._holder
        return False

    def whereabouts(self) -> Path | None:
        """Where the folder is now, if it has been renamed and the system can tell."""
        with suppress(OSError):
            folder = Path(f"/proc/self/fd/{self._file.fileno()}").readlink().parent
            return folder if self.holds(folder) else None
        return None

    def close(self) -> None:
        with self._file, suppress(OSError):
            if self._written() == self._holder:
                self._file.truncate(0)

    def _is_taken(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:  # as on Lustre, and NFS without its lock service
            place, _, pid = self._written().rpartition(b" ")
            return place == self._place and pid.isdigit() and _is_alive(int(pid))
        return False

    def _written(self) -> bytes:
        return os.pread(self._file.fileno(), 1024, 0)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except OSError, OverflowError:
        return False
    return True
