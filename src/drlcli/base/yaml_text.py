"""YAML, read and written in one way."""

from pathlib import Path
from typing import Any

import yaml

from drlcli.base.errors import UserError


def dumps(tree: Any) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(tree, Dumper=dumper, sort_keys=False, allow_unicode=True)


def load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return yaml.load(file, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise broken_yaml(error, path) from None


def broken_yaml(error: yaml.YAMLError, path: Path | str) -> UserError:
    mark = getattr(error, "problem_mark", None)
    line = f", line {mark.line + 1}" if mark else ""
    return UserError(f"{path}{line}: this is not valid YAML: {getattr(error, 'problem', error)}.")
