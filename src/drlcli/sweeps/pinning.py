"""A sweep or a search runs the code that it began with, of which its folder has a copy."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from drlcli.base import user_code
from drlcli.base.errors import UserError
from drlcli.base.fields import absolute_path
from drlcli.config import moving, stored
from drlcli.config.overrides import Override
from drlcli.config.settings_tree import Tree
from drlcli.runs import folder as run_folder
from drlcli.runs import trust
from drlcli.runs.code import Code
from drlcli.runs.history import History
from drlcli.runs.trust import IMPORT_PATH, Claim

CODE = "code"
"""code=today makes a resume go on with today's files."""


def pin(sweep: Path, code: Code, project: Path, history: History | None = None) -> None:
    history = history or History()
    _claim(code).remember()
    history.write(run_folder.absolute(sweep), project, code)


def pinned(sweep: Path, trusted: bool = False) -> Code:
    return _copied(sweep, History.read(sweep), trusted)


def todays(trees: Iterable[Tree], files: Iterable[Path] = ()) -> Code:
    """All that these settings can reach, and `files`, as they are now."""
    code = Code.read({path: path for path in files})
    for tree in {repr(trust.claims(tree)): tree for tree in trees}.values():
        with user_code.afresh(code.sources):
            stored.search_project(tree)
            code |= Code.running(tree)
    return code


class Reopened:
    """A sweep that is to go on, perhaps in a project that has moved."""

    def __init__(self, sweep: Path, typed: Sequence[Override]) -> None:
        self.folder, self.history = run_folder.absolute(sweep), History.read(sweep)
        self.trusted, typed = stored.split_trust(typed)
        given = dict(typed)
        if given.get(CODE, "today") != "today":
            raise UserError(f"code={given[CODE]}: should be today, or be left out.")
        # A sweep of release 0.1 has no copy.
        self._renews = CODE in given or self.history.project is None
        self.changes = [each for each in typed if each.key != CODE]
        project = self.history.project or Path()
        if IMPORT_PATH in given:
            self.move = moving.into(project, Path(absolute_path(given[IMPORT_PATH])))
        else:
            tree = {"env": {"import_path": str(project)}}
            self.move = moving.detect(tree, self.history, self.folder)
        self.history.files = {self.move(path): copy for path, copy in self.history.files.items()}
        # Before any of it runs, so that a refusal changes nothing.
        self.code = Code({}) if self._renews else _copied(sweep, self.history, self.trusted)

    def settle(self, trees: Sequence[Tree]) -> None:
        """Call once `trees`, the settings that are still to run, are on the disk."""
        if self._renews:
            # A stranger's list could name any file of the user's, and so have it copied.
            self.code = todays(trees, self.history.files if self.history.is_own else ())
        elif trees:
            outcome = "It goes on with the code that it began with, unless you add code=today."
            stored.say_edits(self.folder, self.history, outcome)
        if self.history.project or trees:
            project = self.history.project
            project = self.move(project) if project else moving.project_of(trees[0])
            pin(self.folder, self.code, project, self.history)

    def follow(self, members: Iterable[Path]) -> list[Tree]:
        """The members' settings, trusted, and written again if their project has moved."""
        trees = []
        for member in members:
            try:
                written = run_folder.read_config(member)
            except UserError:
                continue  # it will fail, say why, and stop no other
            tree = stored.vetted(written, member, (), self.trusted).tree
            trust.remember(tree)
            if repr(tree) != repr(written):
                with run_folder.locked(member):
                    run_folder.write_config(member, tree)
            trees.append(tree)
        return trees


def _copied(sweep: Path, history: History, trusted: bool) -> Code:
    code = Code.read({path: sweep / copy for path, copy in history.files.items()})
    if code.hash != history.code:
        raise UserError(
            f"The copy of the code in {sweep / run_folder.CODE} is not whole. "
            "To go on with today's files, add code=today."
        )
    trust.require([_claim(code)] if code.sources else [], sweep, trusted)
    return code


def _claim(code: Code) -> Claim:
    names = tuple(sorted({path.name for path in code.sources}))
    return Claim("its copy of the code", code.digest, names)
