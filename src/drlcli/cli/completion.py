"""usage: drl completion bash|zsh|fish

Print the line that makes Tab complete commands, algorithms, environments and keys.

  bash, zsh   put  eval "$(drl completion bash)"  in ~/.bashrc, or the same with zsh in ~/.zshrc
  fish        put  drl completion fish | source   in ~/.config/fish/config.fish
"""

import importlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from drlcli.base import yaml_text
from drlcli.base.errors import UserError
from drlcli.cli.main import COMMANDS
from drlcli.config.catalogue import CONFIGS, DEFAULT_ALGO, OTHER_ENV, options

_BASH = "complete -o default -o nospace -C 'drl completion --line' drl"
_SCRIPTS = {
    "bash": _BASH,
    "zsh": f"autoload -Uz compinit bashcompinit; (( $+_comps )) || compinit; bashcompinit; {_BASH}",
    "fish": "complete -c drl -a '(COMP_LINE=(commandline -cp) drl completion --line)'",
}
_GROUPS = ("algo", "env", "net", "preset")


def run(arguments: Sequence[str]) -> None:
    match arguments:
        case [shell] if shell in _SCRIPTS:
            print(_SCRIPTS[shell])
        case ["--line", *from_bash]:
            line = os.environ.get("COMP_LINE", "")
            line = line[: int(os.environ.get("COMP_POINT", len(line)))]
            *before, typed = line.split() + [""] * (line[-1:] in ("", " "))
            # bash ends a word at each =, and replaces only the part after it.
            kept = len(typed) - len(from_bash[1]) if len(from_bash) > 1 else 0
            for word in completions(before[1:], typed):
                print(word[kept:] + " " * bool(from_bash and not word.endswith("=")))
        case _:
            raise UserError("Name your shell, as in: drl completion bash. There is also zsh, fish.")


def describe(arguments: Sequence[str]) -> str:
    return __doc__


def completions(before: list[str], typed: str) -> list[str]:
    """With none, the shell offers files."""
    candidates = _candidates(before[0], before[1:], typed) if before else COMMANDS
    return sorted({each for each in candidates if each.lower().startswith(typed.lower())})


def _candidates(command: str, words: list[str], typed: str) -> Iterator[str]:
    key, has_value, _ = typed.partition("=")
    if command == "completion":
        yield from _SCRIPTS
    elif has_value:
        yield from (f"{key}={name}" for name in _names(key))
    elif command in ("train", "tune") or (command in COMMANDS and words):  # a folder comes first
        if command in ("train", "tune", "resume"):
            algo = dict(word.partition("=")[::2] for word in words).get("algo", "").lower()
            files = ["train", f"algo/{algo if algo in options('algo') else DEFAULT_ALGO}"]
            yield from (f"{each}=" for file in files for each in _keys_in(file))
            yield from (f"{each}=" for each in _GROUPS if command != "resume")
        if command not in ("train", "resume"):
            module = vars(importlib.import_module(f"drlcli.cli.{command}"))
            model = module.get("Options") or module.get("Style")
            yield from (f"{each}=" for each in (model.model_fields if model else ()))


def _names(key: str) -> list[str]:
    if key == "env":
        from gymnasium import registry

        return [name for name in (*options("env"), *registry) if name != OTHER_ENV]
    return options(key) + ["none", "plain"] * (key == "preset") if key in _GROUPS else []


def _keys_in(file: str) -> Iterator[str]:
    """From the YAML, since the settings' classes would import torch."""
    path = CONFIGS / f"{file}.yaml"
    tree = yaml_text.parse(yaml_text.read_text(path), path)
    for base in tree.pop("defaults", ()):
        if isinstance(base, str) and base != "_self_":
            yield from _keys_in(str(Path(file).with_name(base)))
    yield from _dotted(tree)
    if "algo" in tree and "records" in tree["algo"]:
        yield "records"


def _dotted(tree: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in tree.items():
        nested = isinstance(value, dict) and value
        yield from _dotted(value, f"{prefix}{key}.") if nested else [prefix + key]
