"""An algorithm of the user's own takes the presets and search space of the one it builds on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from drlcli.config import user_files
from drlcli.config.catalogue import CONFIGS, options
from drlcli.runs.folder import flattened


class Lineage(NamedTuple):
    names: list[str]
    """The algorithm, then those that its `defaults` lead to, as far as the first built-in one."""
    own_keys: set[str]
    """What the user's files among them set, each key both as written and under `algo`."""


def lineage(algo: str, folders: Sequence[Path]) -> Lineage:
    names, own_keys = [algo], set[str]()
    paths = {name: folder for folder in folders for name in options("algo", [folder])}
    while paths.get(names[-1], CONFIGS) != CONFIGS:
        written = user_files.read(paths[names[-1]] / "algo" / f"{names[-1]}.yaml")
        defaults = written.pop("defaults", None)
        own_keys |= {*flattened(written), *flattened(written, "algo.")}
        listed = map(str, defaults if isinstance(defaults, list) else [])
        bases = (each.removeprefix("/algo/").removesuffix(".yaml") for each in listed)
        if not (base := next((b for b in bases if b in paths and b not in names), None)):
            break
        names.append(base)
    return Lineage(names, own_keys)
