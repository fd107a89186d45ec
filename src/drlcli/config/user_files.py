"""Reading users' YAML, for Hydra and for `drl train settings.yaml`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from drlcli.base.errors import UserError, say
from drlcli.base.yaml_text import broken_yaml
from drlcli.config import choices
from drlcli.config.overrides import Override, spelled
from drlcli.config.settings_tree import lr_is_idle
from drlcli.training.folder import flattened

_GROUPS_OF_SETTINGS = ("algo", "env", "net", "eval", "stop", "log", "checkpoint")


def read(path: Path) -> tuple[str, DictConfig]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = OmegaConf.create(text)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        raise broken_yaml(error, path) from None
    except (OmegaConfBaseException, AssertionError) as error:
        raise UserError(f"{path} cannot be read: {str(error).partition(chr(10))[0]}") from None
    if not isinstance(content, DictConfig):
        raise UserError(f"{path} holds a list. Write settings as `key: value`.")
    return text, content


class UserSource(FileConfigSource):
    """Hydra's own source misses a `# @package` line after a byte-order mark."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.exists():
            raise ConfigLoadError(f"Config not found : {path}")
        text, content = read(path)
        header = self._get_header_dict(text)
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", content, header)


def entries(path: Path) -> dict[str, Any]:
    """A settings file means what its entries would mean if they were typed."""
    tree: Any = OmegaConf.to_container(read(path)[1])
    if not tree:
        raise UserError(f"{path} holds no settings. Write them as `key: value`.")
    if "defaults" in tree:
        raise UserError(
            f"{path} has a defaults list, so give it to Hydra: "
            f"--config-dir {path.parent} --config-name {path.stem}"
        )
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if key == "hydra" and isinstance(value, dict):
            flat |= flattened(value, "hydra.")
        elif key in _GROUPS_OF_SETTINGS and isinstance(value, dict | None):
            flat |= {spelled(f"{key}.{name}"): inner for name, inner in (value or {}).items()}
        else:
            flat[spelled(str(key))] = value
    if lr_is_idle(flat) and ("algo.beta" in flat or "algo._target_" in flat):
        say(f"{path}: algo.lr has no effect, as α and β are set too.")
    return flat


def beneath(
    typed: Sequence[Override], written: dict[str, Any], folders: Sequence[Path]
) -> list[Override]:
    """What is left of files' entries once what was typed has won."""
    chosen, left = dict(typed), dict(written)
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
        left = {"algo": algo} | left
    # It also holds all the values of its preset, which may have come from a --config-dir.
    is_a_runs = {"algo._target_", "env.import_path"} <= left.keys()
    if is_a_runs and str(left.get("preset")).startswith(f"{left.get('algo.name')}_"):
        left["preset"] = choices.find("preset", left["preset"], folders)
    replaced = {*chosen, *(("net.hidden", "net.activation") if "net" in chosen else ())}
    return [Override(key, value) for key, value in left.items() if key not in replaced]
