"""Reading users' YAML, for Hydra and for `drl train settings.yaml`."""

from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from drlcli.base.errors import UserError
from drlcli.config.overrides import Override
from drlcli.training.folder import broken_yaml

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


def as_overrides(path: Path) -> list[Override]:
    """A settings file means what its entries would mean if they were typed."""
    tree: Any = OmegaConf.to_container(read(path)[1])
    if "defaults" in tree:
        raise UserError(
            f"{path} has a defaults list, so give it to Hydra: "
            f"--config-dir {path.parent} --config-name {path.stem}"
        )
    overrides = []
    for key, value in tree.items():
        if key in _GROUPS_OF_SETTINGS and isinstance(value, dict):
            overrides += [Override(f"{key}.{name}", inner) for name, inner in value.items()]
        else:
            overrides.append(Override(str(key), value))
    return overrides
