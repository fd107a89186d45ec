"""The `PATH... key=value...` arguments of the commands other than `train`."""

import os
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from drlcli.base.errors import UserError
from drlcli.base.fields import Settings
from drlcli.config.validation import described, validated


def split(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """The paths, and the key=value words. A sweep member's folder has = in its name."""
    for word in arguments:
        if word.startswith("-"):
            raise UserError(
                f"Unknown option {word}. Settings are written as key=value; see --help."
            )
    words = list(filter(is_setting, arguments))
    return [Path(word).expanduser() for word in arguments if word not in words], words


def is_setting(word: str) -> bool:
    return bool(re.match(r"\+*[\w.]+(/\w+)?=", word)) and not exists(word)


def exists(word: str) -> bool:
    """Unlike `Path.exists`, it takes a word that is too long to be a path."""
    return os.access(Path(word).expanduser(), os.F_OK)


def one_path(paths: list[Path], usage: str) -> Path:
    if len(paths) != 1:
        raise UserError(f"Give one run's folder, as in: {usage}")
    return paths[0]


def parse[Options: Settings](model: type[Options], words: Iterable[str]) -> Options:
    pairs = (word.lstrip("+").partition("=") for word in words)
    return validated(model, {key: value for key, _, value in pairs})


def table(rows: Iterable[tuple[str, str]]) -> str:
    """Terms, each with its description wrapped beside or under it."""
    indent = " " * 34
    return "\n".join(
        textwrap.fill(text, 100, initial_indent=f"  {term:30}  ", subsequent_indent=indent)
        for term, text in rows
    )


def usage(line: str, summary: str | None, model: type[Settings]) -> str:
    defaults = {name: field.default for name, field in model.model_fields.items()}
    rows = (
        (f"{key}={'' if defaults[key] is None else defaults[key]}", text)
        for key, text in described(model)
    )
    return f"usage: {line}\n\n{summary}\n\n{table(rows)}"
