"""Which YAML file `algo=`, `env=`, `net=` and `preset=` each stand for."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drlcli.base import user_code
from drlcli.base.errors import UserError, did_you_mean
from drlcli.config.catalogue import CONFIGS, ENV_FAMILIES, OTHER_ENV, options, summary
from drlcli.envs import registry
from drlcli.envs.building import FACTORY_ID
from drlcli.go.settings import board_size

_NOUNS = {"algo": "algorithm", "net": "network"}


def find(group: str, name: Any, folders: Sequence[Path]) -> str | None:
    matches = [each for each in options(group, folders) if each.lower() == str(name).lower()]
    return name if name in matches else next(iter(matches), None)


def option(group: str, name: Any, folders: Sequence[Path]) -> str:
    if found := find(group, name, folders):
        return found
    known = options(group, folders)
    others = f"There are: {', '.join(known)}." if len(known) < 20 else "`drl list` shows them."
    if user_code.names_file(str(name)) and group == "algo":
        others = f"For a class of your own, keep the nearest algo= and add algo._target_={name}."
    elif re.search("recurrent|lstm|gru|rnn", str(name).lower()):
        others = "For a recurrent policy, keep the algorithm and add net.memory=gru or lstm."
    raise UserError(
        f"Unknown {_NOUNS.get(group, group)} '{name}'.{did_you_mean(str(name), known)} {others}"
    )


def environment(name: Any, folders: Sequence[Path], import_path: str) -> tuple[str, str | None]:
    """The file, and the id to put in it if it has none or another."""
    if found := find("env", name, folders):
        return found, None
    if name == FACTORY_ID:
        return OTHER_ENV, FACTORY_ID
    if size := board_size(str(name)):
        return "Go19" if size > 13 else "Go9", f"Go{size}"
    env_id = registry.resolve(str(name), import_path, also_known=options("env", folders))
    for known in options("env"):
        if summary("env", known) == env_id:
            return known, None
    if registry.is_atari_id(env_id):
        return ENV_FAMILIES["ALE/"], env_id
    family = (family for prefix, family in ENV_FAMILIES.items() if env_id.startswith(prefix))
    return next(family, OTHER_ENV), env_id


def preset(name: Any, folders: Sequence[Path]) -> str:
    if name is None or str(name).lower() == "none":
        return "none"  # there is no such file, and the entry is optional
    return f"${{algo}}_{name}" if name in ("plain", "memory") else option("preset", name, folders)


def refuse_shadowing(folder: Path) -> None:
    """Hydra would silently use the built-in file."""
    if not folder.is_dir():
        raise UserError(f"--config-dir {folder} is not a folder.")
    for built_in in CONFIGS.rglob("*.yaml") if folder.resolve() != CONFIGS.resolve() else ():
        if (clash := folder / built_in.relative_to(CONFIGS)).exists():
            raise UserError(
                f"{clash} has the name of a built-in file. Rename it, say to my_{clash.name}; "
                f"with `defaults: [{clash.stem}, _self_]` it builds on the built-in one."
            )
