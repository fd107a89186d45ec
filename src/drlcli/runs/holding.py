"""The folder of a run that is under way, which may be renamed or deleted at any time."""

from collections.abc import Callable
from pathlib import Path

from drlcli.base.errors import UserError, say
from drlcli.runs import folder as run_folder
from drlcli.runs.lock import Lock


class HeldFolder:
    def __init__(self, path: Path) -> None:
        self._path = run_folder.absolute(path)
        self._lock = Lock(self._path)
        self.furnish: Callable[[Path], None] | None = None
        """Writes the run's files in a new folder. Without it, a run that loses its own ends."""

    @property
    def path(self) -> Path:
        """Ask before each write: another run may have taken the name."""
        if not self._lock.holds(self._path):
            lost = self._path
            self._path = self._lock.whereabouts() or self._new_folder()
            say(f"{lost} is no longer this run's folder. It goes on in {self._path}.")
        return self._path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def __fspath__(self) -> str:
        return str(self.path)

    def close(self) -> None:
        self._lock.close()

    def _new_folder(self) -> Path:
        if self.furnish is None:
            raise UserError(f"{self._path} was deleted while its run was under way.")
        path = run_folder.make(self._path.with_name(f"{self._path.name}-rescued"), numbered=True)
        self._lock.close()
        self._lock = Lock(path)
        self.furnish(path)
        return path
