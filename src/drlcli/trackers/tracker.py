"""What each tracker does, and which there are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from pydantic import BaseModel, Field, ValidationError

from drlcli.base.files import write_json
from drlcli.runs.events import Row
from drlcli.runs.folder import sweep_of

type Name = Literal["mlflow", "wandb", "csv"]
"""Each has a module here. All but csv have a client of that name, in an extra of that name."""
LOCAL = "csv"
PROJECT = "drl"
"""MLflow's experiment or W&B's project, unless the client's own settings name one."""


class Tracker(Protocol):
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        """Opens the tracked run of this folder, or makes one."""

    def reached(self, tag: str) -> int:
        """The last step of this curve that it had when it was opened, or -1."""

    def add(self, folder: Path, rows: Sequence[Row]) -> None: ...

    def end(self, result: dict[str, Any]) -> None: ...


class Link(BaseModel):
    """`NAME.json` in a run's folder: which tracked run is its own. It says nothing of where the
    tracker is, since the folder may be a stranger's."""

    id: str = Field(default="", pattern=r"^[0-9a-f]*$")
    folder: Path = Path()
    project: str = ""
    reached: dict[str, int] = Field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, name: Name) -> Self:
        """A copy of a run may go another way than its original, so it is tracked apart."""
        link = cls._stored(folder, name)
        is_copy = link.id == cls._stored(link.folder, name).id and link.folder != folder.resolve()
        return cls() if is_copy else link

    @classmethod
    def _stored(cls, folder: Path, name: Name) -> Self:
        try:
            return cls.model_validate_json((folder / f"{name}.json").read_bytes())
        except OSError, ValidationError:
            return cls()

    def write(self, folder: Path, name: Name) -> None:
        self.folder = folder.resolve()
        write_json(folder / f"{name}.json", self.model_dump(mode="json", exclude_defaults=True))


def name_and_sweep(folder: Path) -> tuple[str, str | None]:
    """What a tracked run is called, and the name of the sweep that it is in."""
    sweep = sweep_of(folder)
    return (str(folder.relative_to(sweep)), sweep.name) if sweep else (folder.name, None)
