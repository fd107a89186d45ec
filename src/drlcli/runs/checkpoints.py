"""A run's `checkpoints/` folder."""

import shutil
from pathlib import Path
from typing import Any

from drlcli.base.errors import UserError, say
from drlcli.base.files import PARTIAL, cannot_write
from drlcli.runs import archive
from drlcli.runs.folder import CHECKPOINTS, shell_word

_EXPERIENCE = "driver/source/"
"""A replay buffer may fill most of the memory, so it is read straight into its place."""


class Checkpoints:
    def __init__(self, run: Path) -> None:
        self.folder = run / CHECKPOINTS

    def save(self, state: dict[str, Any], steps: int, keep: int) -> None:
        try:
            self.folder.mkdir(exist_ok=True)
        except OSError as error:
            raise cannot_write(self.folder, error) from None
        for left_by_a_kill in self.folder.glob(f"*{PARTIAL}"):
            shutil.rmtree(left_by_a_kill)
        archive.save(self.folder / f"step_{steps:012d}.safetensors", state)
        for path in self._newest_first()[keep:]:
            path.unlink()

    def newest(self) -> dict[str, Any] | None:
        """The newest that is intact, or None if the run has made none."""
        paths = self._newest_first()
        for index, path in enumerate(paths):
            try:
                state = archive.load(path, left_on_disk=_EXPERIENCE)
            except archive.Damaged as error:
                say(str(error))
                continue
            for damaged in paths[:index]:  # or it would count as one of those to keep
                damaged.rename(damaged.with_name(f"damaged_{damaged.name}"))
            if index:
                say(f"Falling back to {path.name}.")
            return state
        if paths:
            raise UserError(
                f"No checkpoint is intact. To start another run from this one's weights, use "
                f"`drl train init={shell_word(self.folder.parent)} ...`."
            )
        return None

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("step_*.safetensors"), reverse=True)
