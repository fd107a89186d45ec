"""`history.json`: where a run was, which code it ran, and what has changed on the way."""

import secrets
import shutil
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from drlcli.base.files import cannot_write, write_json
from drlcli.runs import folder as run_folder
from drlcli.runs.code import Code
from drlcli.runs.trust import Claim

_CHANGE_NO_RESULT = ("log.", "checkpoint.", "env.workers")


class Change(BaseModel, defer_build=True):
    step: int
    key: str
    """A setting, or "code" for an edit to the user's files."""
    was: Any
    now: Any


class Finish(BaseModel, defer_build=True):
    """How the run stood when it finished, before it was extended."""

    steps: int
    eval_return: float | None
    folder: str


class History(BaseModel, defer_build=True):
    id: str = ""
    folder: Path | None = None
    """Where it lay when its settings were written. The paths in them move with it."""
    project: Path | None = None
    code: str | None = None
    files: dict[Path, Path] = Field(default_factory=dict)
    """The user's files, each with its copy."""
    changes: list[Change] = Field(default_factory=list)
    finished_before: list[Finish] = Field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """If the file is lost, `result.json` holds much of it. Release 0.1 wrote neither."""
        try:
            return cls.model_validate_json((folder / run_folder.HISTORY).read_bytes())
        except OSError, ValidationError:
            result = run_folder.read_result(folder)
        try:
            return cls(
                **{k: result[k] for k in ("code", "changes", "finished_before") if k in result}
            )
        except ValidationError:
            return cls()

    @property
    def is_own(self) -> bool:
        """Whether this user has trained in the folder, or in the one that it is a copy of."""
        return Claim("run", self.id).known

    def write(self, folder: Path, project: Path, code: Code) -> None:
        if not self.is_own:
            self.id = secrets.token_hex(16)
            Claim("run", self.id).remember()
        code.save(folder)
        self.folder, self.project = folder, project
        self.code, self.files = code.hash, code.copies
        write_json(folder / run_folder.HISTORY, self.model_dump(mode="json"))

    def go_back_to(self, step: int, saved: dict[str, Any]) -> None:
        """Forgets the changes that the checkpoint at `step`, which holds `saved`, never saw."""
        kept = [
            each
            for each in self.changes
            if each.step < step or (each.step == step and saved.get(each.key, ...) == each.now)
        ]
        edits = [each for each in self.changes if each.key == "code" and each not in kept]
        self.code, self.changes = edits[0].was if edits else self.code, kept

    def keep_finish(self, folder: Path, result: dict[str, Any]) -> Finish:
        """Copies the result, policies and curves of a finished run, which is about to go on."""
        name = Path(run_folder.FINISHED, f"step_{int(result['steps'])}")
        kept = run_folder.make(folder / name, numbered=True)
        try:
            for file in (run_folder.RESULT, run_folder.POLICY, run_folder.BEST_POLICY):
                if (folder / file).exists():
                    shutil.copyfile(folder / file, kept / file)
            for events in run_folder.event_files(folder):  # by a name that TensorBoard passes over
                shutil.copyfile(events, kept / f"curves{events.suffix}")
        except OSError as error:
            raise cannot_write(kept, error) from None
        finish = Finish(
            steps=result["steps"],
            eval_return=result["eval_return"],
            folder=str(kept.relative_to(folder)),
        )
        self.finished_before.append(finish)
        return finish

    def as_result(self) -> dict[str, Any]:
        fields = self.model_dump(mode="json", include={"code", "changes", "finished_before"})
        changes = (
            each for each in fields["changes"] if not each["key"].startswith(_CHANGE_NO_RESULT)
        )
        return fields | {"changes": list(changes)}
