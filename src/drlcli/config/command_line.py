"""The arguments of `drl train`, in any order."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from drlcli.base.errors import UserError
from drlcli.config import overrides
from drlcli.config.stored import TRUST, split_trust


class CommandLine(NamedTuple):
    words: list[str]
    """Each is key=value."""
    files: list[Path]
    multirun: bool
    config_dir: Path | None
    config_name: str
    show: str | None
    trusted: bool = False


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. Settings are key=value; see `drl train --help`.")


def parse(arguments: Sequence[str]) -> CommandLine:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", "-cp", "--config-path", type=Path)
    parser.add_argument("-cn", "--config-name", default="train")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("--resolve", action="store_true")  # what is shown always is
    given = parser.parse_intermixed_args(list(arguments))
    files = [word for word in given.words if _is_file(word)]
    trust = [word for word in given.words if word.startswith(f"{TRUST}=")]
    return CommandLine(
        [word for word in given.words if word not in files + trust],
        [Path(file).expanduser() for file in files],
        given.multirun,
        given.config_dir and given.config_dir.expanduser().absolute(),
        given.config_name,
        given.cfg,
        split_trust(overrides.single(trust))[0],
    )


def _is_file(word: str) -> bool:
    # A sweep member's folder has = in its name.
    return word.lower().endswith((".yaml", ".yml")) and ("=" not in word or Path(word).is_file())
