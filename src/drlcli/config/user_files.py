"""Reading users' YAML, for Hydra and for `drl train settings.yaml`."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from drlcli.base import yaml_text
from drlcli.base.errors import UserError, say
from drlcli.config import choices
from drlcli.config.overrides import Override, spelled
from drlcli.config.run_files import is_a_runs_folder
from drlcli.config.settings_tree import Tree, lr_is_idle
from drlcli.runs.folder import CONFIG, flattened

_GROUPS_OF_SETTINGS = ("algo", "env", "net", "eval", "stop", "log", "checkpoint")
_MOST_BYTES = 2**20


def read(path: Path, vet: Callable[[Tree, Path], Tree] = lambda tree, _: tree) -> Tree:
    if path.is_file() and path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is over 1 MiB. Let your code read data of that size from a file.")
    is_stored = path.name == CONFIG and is_a_runs_folder(path.parent)  # with its values as then
    content = (
        yaml_text.load(path) if is_stored else yaml_text.parse(yaml_text.read_text(path), path)
    )
    if not isinstance(content, dict | None):
        held = "a list" if isinstance(content, list) else "one value"
        raise UserError(f"{path} holds {held}. Write settings as `key: value`.")
    tree = vet(content or {}, path)
    return _literal(tree) if is_stored else tree


def _literal(value: Any) -> Any:
    """Escapes what OmegaConf would take for a reference to another setting."""
    if isinstance(value, dict):
        return {key: _literal(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_literal(inner) for inner in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


class UserSource(FileConfigSource):
    """Hydra's own source reads YAML 1.1, and misses a `# @package` after a byte-order mark."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.exists():
            raise ConfigLoadError(f"Config not found : {path}")
        try:
            content = OmegaConf.create(read(path))
        except OmegaConfBaseException as error:
            raise UserError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
        header = self._get_header_dict(yaml_text.read_text(path))
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", content, header)


def entries(path: Path, vet: Callable[[Tree, Path], Tree]) -> dict[str, Any]:
    """A settings file means what its entries would mean if they were typed."""
    tree = read(path, vet)
    if not tree:
        raise UserError(f"{path} holds no settings. Write them as `key: value`.")
    if "defaults" in tree:
        raise UserError(
            f"{path} has a defaults list, so give it to Hydra: "
            f"--config-dir {path.parent} --config-name {path.stem}"
        )
    flat = dotted(tree)
    if lr_is_idle(flat) and ("algo.beta" in flat or "algo._target_" in flat):
        say(f"{path}: algo.lr has no effect, as α and β are set too.")
    return flat


def dotted(tree: Tree) -> dict[str, Any]:
    """By the keys that would be typed."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if key == "hydra" and isinstance(value, dict):
            flat |= flattened(value, "hydra.")
        elif key in _GROUPS_OF_SETTINGS and isinstance(value, dict | None):
            flat |= {spelled(f"{key}.{name}"): inner for name, inner in (value or {}).items()}
        else:
            flat[spelled(str(key))] = value
    return flat


def is_a_runs(written: dict[str, Any]) -> bool:
    """Whether a file's entries are the whole of a run's settings."""
    return {"algo._target_", "env.import_path", "preset", "threads"} <= written.keys()


def beneath(
    typed: Sequence[Override], files: Sequence[dict[str, Any]], folders: Sequence[Path]
) -> list[list[Override]]:
    """What is left of each file's entries once later files, and what was typed, have won."""
    later = dict(typed)
    layers: list[list[Override]] = []
    for written in reversed([*files, _implied(later, files, folders)]):
        # Mappings are merged, not replaced.
        replaced = {key for key, value in later.items() if not isinstance(value, dict)}
        replaced |= {"net.hidden", "net.activation"} if "net" in later else set()
        layers.insert(0, [Override(*pair) for pair in written.items() if pair[0] not in replaced])
        later = written | later
    return layers


def _implied(
    chosen: dict[str, Any], files: Sequence[dict[str, Any]], folders: Sequence[Path]
) -> dict[str, Any]:
    """The choices of algorithm and preset that the files' settings stand for."""
    left = {key: value for written in files for key, value in written.items()}
    implied: dict[str, Any] = {}
    # A run's config.yaml names its algorithm, and holds settings that are that algorithm's alone.
    if "algo" not in left and ("algo.name" in left or "algo._target_" in left):
        name = left.get("algo.name", "own")
        is_own = "algo._target_" in left and not choices.find("algo", name, folders)
        algo = "own" if is_own else choices.option("algo", name, folders)
        if str(chosen.get("algo", algo)).lower() != algo.lower():
            raise UserError(
                f"The file's algo settings are for {name}, not {chosen['algo']}. "
                "Leave out algo=, or take name and _target_ out of the file."
            )
        implied["algo"] = algo
    # It also holds all the values of its preset, which may have come from a --config-dir.
    if is_a_runs(left) and str(left.get("preset")).startswith(f"{left.get('algo.name')}_"):
        implied["preset"] = choices.find("preset", left["preset"], folders)
    return implied
