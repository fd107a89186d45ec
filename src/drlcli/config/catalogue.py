"""The built-in YAML files. Importing this is quick, as `drl list` has to be."""

import re
from collections.abc import Sequence
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package; a checkout has them at its top.
CONFIGS = next(
    each for each in (_PACKAGE / "configs", _PACKAGE.parents[1] / "configs") if each.is_dir()
)

DEFAULT_ALGO = re.findall(r"- algo: (\w+)", (CONFIGS / "train.yaml").read_text(encoding="utf-8"))[0]
OTHER_ENV = "other"
ENV_FAMILIES = {"ALE/": "Atari", "MinAtar/": "MinAtar"}


def options(group: str, folders: Sequence[Path] = (CONFIGS,)) -> list[str]:
    return sorted(path.stem for folder in folders for path in (folder / group).glob("*.yaml"))


def summary(group: str, option: str) -> str:
    """A file's opening comment, or failing that the id that it names."""
    for line in (CONFIGS / group / f"{option}.yaml").read_text(encoding="utf-8").splitlines():
        if "@package" not in line:
            return line.removeprefix("# ").removeprefix("id: ")
    return ""
