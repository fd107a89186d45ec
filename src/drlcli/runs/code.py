"""The user's files that a run runs: their hash, and the copy of them in its folder."""

import hashlib
import inspect
import linecache
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from drlcli.base import user_code
from drlcli.base.files import cannot_write, replacing
from drlcli.base.importing import is_own
from drlcli.runs.folder import CODE
from drlcli.runs.naming import named_code


@dataclass(frozen=True)
class Code:
    sources: dict[Path, bytes]

    @classmethod
    def running(cls, written: dict[str, Any], objects: Iterable[object] = ()) -> Self:
        """What these settings name, and the objects passed from Python, with all they import."""
        references = [each.reference for each in named_code(written).values()]
        cells: dict[Path, bytes] = {}
        for file in (file for each in objects for file in _defined_in(each)):
            if Path(file).is_file():
                references.append(f"{file}:")
            elif text := "".join(linecache.getlines(file)).encode():  # a notebook's cell
                name = f"cell_{hashlib.sha256(text).hexdigest()[:8]}.py"
                cells[Path(written["env"]["import_path"], name)] = text
        return cls(user_code.files_reached(references) | cells)

    @classmethod
    def read(cls, places: Mapping[Path, Path]) -> Self:
        """Each file, from the place that is given for it. Those that are gone are left out."""
        sources: dict[Path, bytes] = {}
        for path, place in places.items():
            with suppress(OSError):
                sources |= {path: place.read_bytes()} if place.is_file() else {}
        return cls(sources)

    def __or__(self, later: Code) -> Code:
        """Of two readings of a file, the earlier holds."""
        return Code(later.sources | self.sources)

    @property
    def digest(self) -> str:
        """Of the files' names and contents, but not their folders: a project may be moved."""
        files = sorted((path.name, text) for path, text in self.sources.items())
        return hashlib.sha256(repr(files).encode()).hexdigest()

    @property
    def hash(self) -> str | None:
        return self.digest[:12] if self.sources else None

    @property
    def copies(self) -> dict[Path, Path]:
        """Where in a run's folder each file's copy lies."""
        if not self.sources:
            return {}
        common = os.path.commonpath([path.parent for path in self.sources])
        return {
            path: Path(CODE, str(self.hash), path.relative_to(common))
            for path in sorted(self.sources)
        }

    def save(self, folder: Path) -> None:
        for path, copy in self.copies.items():
            if Code.read({path: folder / copy}).sources == {path: self.sources[path]}:
                continue
            try:
                (folder / copy).parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise cannot_write(folder / copy, error) from None
            with replacing(folder / copy) as partial:
                partial.write_bytes(self.sources[path])


def _defined_in(thing: Any) -> set[str]:
    """The user's files that hold a function, or the methods of a class."""
    thing = getattr(thing, "func", thing)  # of a partial
    classes = thing.__mro__ if isinstance(thing, type) else type(thing).__mro__
    members = [thing, *(member for each in classes for member in vars(each).values())]
    files = {each.__code__.co_filename for each in members if inspect.isfunction(each)}
    for each in classes:
        with suppress(TypeError, OSError):
            files.add(inspect.getfile(each))
    return set(filter(is_own, files))
