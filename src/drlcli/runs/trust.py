"""What the user has made, typed or allowed. It is noted outside every run's folder, since nothing
in a stranger's folder can vouch for it."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_state_path

from drlcli.base.cache import cache_dir
from drlcli.base.errors import UserError
from drlcli.runs.naming import group, named_code

IMPORT_PATH = "env.import_path"


class Claim(NamedTuple):
    """Something in a folder's files that leads to code."""

    setting: str
    value: str
    details: tuple[str, ...] = ()

    @property
    def known(self) -> bool:
        return all(any(_exists(folder / name) for folder in _ledgers()) for name in self._notes)

    def remember(self) -> None:
        for folder in () if self.known else _ledgers():
            with suppress(OSError):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                for name, note in self._notes.items():
                    (folder / name).write_text(note)
                return

    @property
    def _notes(self) -> dict[str, str]:
        """One for each detail, since a search puts them together in ever new ways."""
        notes = (json.dumps([self.setting, self.value, each]) for each in (None, *self.details))
        return {hashlib.sha256(note.encode()).hexdigest(): note for note in notes}


def claims(tree: dict[str, Any]) -> dict[str, Claim]:
    """Text among the arguments is part of a claim: a library may import whatever it names."""
    found = {
        key: Claim(each.setting, each.reference, tuple(sorted(_texts(each.arguments))))
        for key, each in named_code(tree).items()
    }
    folder = group(tree, "env").get("import_path")
    return found | ({IMPORT_PATH: Claim(IMPORT_PATH, str(folder))} if found and folder else {})


def remember(tree: dict[str, Any]) -> None:
    """Notes the code in settings that the user has given, or that have passed `require`."""
    for claim in claims(tree).values():
        claim.remember()
    if group(tree, "env").get("import_path") == (here := str(Path.cwd())):
        Claim(IMPORT_PATH, here).remember()


def require(needed: Iterable[Claim], source: Path, trusted: bool) -> None:
    """Refuses what is not known, unless the user has said trust=true. That is then remembered."""
    unknown = [claim for claim in dict.fromkeys(needed) if not claim.known]
    if unknown and not trusted:
        lines = "".join(f"\n  {_shown(claim)}" for claim in unknown)
        raise UserError(
            f"{source} names code that you have not run or typed here:{lines}\n"
            "It would run with all your rights. If it is yours, or you have read it, add "
            "trust=true once. Or name code of your own in its place."
        )
    for claim in unknown:
        claim.remember()


def _shown(claim: Claim) -> str:
    text = f"{claim.setting}={claim.value}" + f" with {', '.join(claim.details)}" * bool(
        claim.details
    )
    return text if text.isprintable() else ascii(text)  # it must not rewrite the screen


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif not isinstance(value, int | float | None):
        yield str(value)


def _ledgers() -> Iterator[Path]:
    """The second is for a home folder that cannot be written."""
    yield user_state_path("drl") / "trusted"
    with suppress(OSError):
        yield cache_dir("trusted")


def _exists(path: Path) -> bool:
    with suppress(OSError):
        return path.exists()
    return False
