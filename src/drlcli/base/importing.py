"""Importing the user's files as their own script would, and leaving no trace of them afterwards."""

import builtins
import itertools
import os
import pkgutil
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from drlcli.base.errors import UserError
from drlcli.base.interpreter import flush_open_files

_OURS = ("drlcli", "hydra_plugins")
_NOT_OWN = (f"{sysconfig.get_path('stdlib')}/", f"{Path(__file__).parents[1]}/")


def is_own(path: str | Path) -> bool:
    """Whether a file or folder is the user's: not the standard library's, a package's or drl's."""
    text = f"{os.path.abspath(path)}/"  # noqa: PTH100  (as text, since there are thousands)
    installed = "/site-packages/" in text or "/dist-packages/" in text
    return not installed and not text.startswith(_NOT_OWN)


@dataclass
class Catalogue:
    """Which file each name stands for, and what it holds. With it a worker imports the same."""

    sources: dict[Path, bytes] = field(default_factory=dict)
    """Each file is read once, so an edit does not reach a run that is under way."""
    places: dict[str, Path] = field(default_factory=dict)
    """For a name in `sys.modules`, its file without `.py`, or its package's folder."""
    renamed: dict[Path, dict[str, str]] = field(default_factory=dict)
    """For each folder, what its modules are called here if something else has their name."""
    search_path: list[str] = field(default_factory=list)
    """What is added to `sys.path`, at its end, where it hides nothing from a library."""


class Importer:
    """A finder for `sys.meta_path`. The modules that it finds are in `sys.modules` only between
    `enter` and `leave`."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.used: set[Path] = set()
        """The files that were imported."""
        self._names: set[str] = set()
        self._put_away: dict[str, ModuleType] = {}
        self._registered: dict[str, Any] = {}

    def enter(self) -> None:
        self._path_found, self._registry_found = sys.path.copy(), dict(_registry())
        sys.meta_path.insert(0, self)
        # An environment runs in its project's folder, which a stranger's run may have chosen.
        self._path_pinned = sys.path[:] = [str(Path(each).absolute()) for each in sys.path]
        sys.path += [each for each in self.catalogue.search_path if each not in sys.path]
        sys.modules.update(self._put_away)
        _registry().update(self._registered)

    def leave(self) -> None:
        sys.meta_path.remove(self)
        added = [each for each in sys.path if each not in self._path_pinned]
        self.catalogue.search_path = [each for each in added if is_own(each)]
        sys.path[:] = self._path_found + [each for each in added if not is_own(each)]
        loaded = {name: each for name, each in sys.modules.copy().items() if self._has(name)}
        # Native code may refuse to be loaded twice, so a package that has some stays.
        self._names -= {_top(name) for name, each in loaded.items() if _is_native(each)}
        self._put_away = {name: sys.modules.pop(name) for name in loaded if self._has(name)}
        if self._put_away:  # the collector may close their files without writing the buffers
            flush_open_files()
        registry = _registry()
        ids = [key for key, spec in registry.items() if self._has(_module_of(spec.entry_point))]
        self._registered = {key: registry.pop(key) for key in ids}
        registry |= {key: self._registry_found[key] for key in ids if key in self._registry_found}

    def search(self, folder: Path) -> None:
        """Lets `folder` supply the modules that nothing else does."""
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
            self.catalogue.search_path.append(str(folder))

    def adopt_folder(self, folder: Path) -> None:
        """Makes the modules in `folder` the first that its own modules find."""
        if folder in self.catalogue.renamed:
            return
        renamed = self.catalogue.renamed[folder] = {}
        for name in self.modules_in(folder):
            # A script that hid `random` or `signal` would not get as far as importing Gymnasium.
            reserved = name in _OURS or (name in sys.stdlib_module_names and name in sys.modules)
            if not reserved and (here := self.name_for(folder / name)) != name:
                renamed[name] = here
        self.search(folder)

    def modules_in(self, folder: Path) -> list[str]:
        pinned = (
            path.parent if path.name == "__init__.py" else path.with_suffix("")
            for path in self.catalogue.sources
        )
        names = {each.name for each in pkgutil.iter_modules([str(folder)])}
        return sorted(names | {place.name for place in pinned if place.parent == folder})

    def name_for(self, place: Path, afresh: bool = False, beats_libraries: bool = False) -> str:
        """What to import, to get the module at `place`. It keeps its own name if that is free.

        A module that the user's program has imported itself is shared, unless `afresh`.
        """
        places, name = self.catalogue.places, place.name
        if known := next((key for key, each in places.items() if each == place), None):
            return known
        if name in sys.modules:
            same = _place_of(getattr(sys.modules[name], "__spec__", None)) == place
            if same and (self._has(name) or not afresh):
                return name
        if (
            name in sys.modules
            or name in places
            or "." in name
            or (not beats_libraries and _is_library(self._found_by_others(name)))
        ):
            numbered = (f"{name.replace('.', '_')}_{number}" for number in itertools.count(2))
            name = next(each for each in numbered if each not in places and each not in sys.modules)
        places[name] = place
        return name

    def can_read(self, path: Path) -> bool:
        return path in self.catalogue.sources or (path.is_file() and os.access(path, os.R_OK))

    def source(self, path: Path) -> bytes:
        if path not in self.catalogue.sources:
            self.catalogue.sources[path] = path.read_bytes()
        return self.catalogue.sources[path]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        last = name.rpartition(".")[2]
        if place := self.catalogue.places.get(name):
            spec = self._source_at(name, [place]) or _other_at(name, place)
        elif path is not None:
            if not self._has(name):
                return None
            spec = self._source_at(name, [Path(each, last) for each in path])
        elif name in _OURS:
            return None
        elif _is_library(spec := self._found_by_others(name)):
            return spec
        elif spec is None:  # a file that was read before may be gone
            spec = self._source_at(name, [Path(each, name).absolute() for each in sys.path])
        if spec:
            self._names.add(_top(name))
            if type(spec.loader) is SourceFileLoader:
                spec.loader = _Loader(name, str(spec.origin), self)
        return spec

    def _source_at(self, name: str, places: list[Path]) -> ModuleSpec | None:
        files = [file for place in places for file in (place / "__init__.py", Path(f"{place}.py"))]
        if file := next((each for each in files if each in self.catalogue.sources), None):
            return spec_from_file_location(name, file)
        if "." in name:
            return PathFinder.find_spec(name, [str(place.parent) for place in places])
        return None

    def _found_by_others(self, name: str) -> ModuleSpec | None:
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        return next(filter(None, specs), None)

    def _has(self, name: str) -> bool:
        return _top(name) in self._names

    def renamed_for(self, name: str) -> dict[str, str]:
        """What the module of this name must import in place of its neighbours' names."""
        place = self.catalogue.places.get(_top(name))
        renamed = self.catalogue.renamed.get(place.parent, {}) if place else {}
        if place and not place.is_dir():  # in minigrid.py, `import minigrid` means the library
            return {theirs: here for theirs, here in renamed.items() if here != name}
        return renamed


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, importer: Importer) -> None:
        super().__init__(name, path)
        self._importer = importer

    def get_code(self, fullname: str) -> CodeType:
        """Never from `__pycache__`, which misses an edit made within the same second."""
        self._importer.used.add(path := Path(self.path).absolute())
        return compile(self._importer.source(path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        if renamed := self._importer.renamed_for(self.name):
            vars(module)["__builtins__"] = _Builtins(renamed)
        arguments, sys.argv = sys.argv, [self.path]
        try:
            super().exec_module(module)
        except SystemExit as exit:
            raise UserError(
                f"{self.path} called sys.exit({exit.code!r}) as it was imported. Put what it does "
                'as a script under `if __name__ == "__main__":`.'
            ) from None
        finally:
            sys.argv = arguments


class _Builtins(dict[str, Any]):
    """Python's, but for an `import` that knows what a folder's modules are called here."""

    def __init__(self, renamed: dict[str, str]) -> None:
        def neighbours_first(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            top, dot, rest = name.partition(".")
            name = name if level else renamed.get(top, top) + dot + rest
            return builtins.__import__(name, globals, locals, fromlist, level)

        super().__init__(vars(builtins), __import__=neighbours_first)

    def __missing__(self, name: str) -> Any:
        return vars(builtins)[name]  # Panda3D and gettext add some later


def _other_at(name: str, place: Path) -> ModuleSpec | None:
    """A module that has not been read yet, native code, or a folder without `__init__.py`."""
    found = PathFinder.find_spec(place.name, [str(place.parent)])
    if found is None or found.origin:
        return found and spec_from_file_location(name, found.origin)
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(place)]
    return spec


def _place_of(spec: ModuleSpec | None) -> Path | None:
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).absolute()
    if spec and spec.origin and spec.has_location:
        return Path(spec.origin).absolute().with_name(Path(spec.origin).name.partition(".")[0])
    return None


def _is_library(spec: ModuleSpec | None) -> bool:
    return spec is not None and not ((place := _place_of(spec)) and is_own(place))


def _is_native(module: ModuleType) -> bool:
    return isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _registry() -> dict[str, Any]:
    """Gymnasium's ids. Those that lead to the user's modules come and go with them."""
    return getattr(sys.modules.get("gymnasium"), "registry", {})


def _module_of(entry_point: Any) -> str:
    if isinstance(entry_point, str):
        return entry_point.partition(":")[0]
    return getattr(entry_point, "__module__", None) or ""
