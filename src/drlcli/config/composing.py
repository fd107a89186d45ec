"""Composing a run's settings with Hydra.

Hydra puts the YAML files together, once for each choice of files. Typed values are then laid over
the result, which is some ten times as quick for each job of a sweep, and lets validation explain a
wrong key.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from drlcli.base.errors import UserError
from drlcli.config import choices, user_files
from drlcli.config.catalogue import CONFIGS, options
from drlcli.config.command_line import CommandLine
from drlcli.config.overrides import Override, written
from drlcli.config.settings_tree import Tree, overridden, run_settings
from drlcli.training.settings import RunSettings


class Destination(NamedTuple):
    folder: Path
    numbered: bool
    """Whether it is named by the time, and so takes a number if another has the name."""


class Job(NamedTuple):
    settings: RunSettings
    run: Destination
    sweep: Destination


class Composer:
    def __init__(self, command: CommandLine) -> None:
        self._config_name, self._folders = command.config_name, [CONFIGS]
        version.setbase("1.3")
        setup_globals()
        OmegaConf.register_new_resolver("cwd", lambda: str(Path.cwd()), replace=True)
        OmegaConf.register_new_resolver("short_name", _short_name, replace=True)
        search_path = create_config_search_path(str(CONFIGS))
        if command.config_dir:
            choices.refuse_shadowing(command.config_dir)
            SourcesRegistry.instance().register(user_files.UserSource)
            search_path.append("command-line", f"user://{command.config_dir}")
            self._folders.append(command.config_dir)
        self.loader = ConfigLoaderImpl(search_path)
        self._from_files = [
            each for path in command.files for each in user_files.as_overrides(path)
        ]
        self._composed: dict[tuple[str, ...], tuple[DictConfig, Tree]] = {}

    def job(self, typed: Sequence[Override]) -> Job:
        for_hydra, from_files, values = self._sorted(typed)
        _, base = self._compose(for_hydra)
        tree = overridden(overridden(base, from_files), values)
        templates = tree.pop("hydra")
        with _explained():
            resolved: Any = OmegaConf.to_container(
                OmegaConf.create({**tree, "hydra": templates}), resolve=True, throw_on_missing=True
            )
        folders = resolved.pop("hydra")
        run, sweep = (
            Destination(
                Path(str(folders[kind]["dir"])).expanduser(), "${now:" in str(templates[kind])
            )
            for kind in ("run", "sweep")
        )
        return Job(run_settings(resolved), run, sweep)

    def hydra_config(self, typed: Sequence[Override]) -> DictConfig:
        """The whole of what Hydra composes, with its `hydra` node."""
        return self._compose(self._sorted(typed)[0])[0]

    def _sorted(
        self, typed: Sequence[Override]
    ) -> tuple[list[str], list[Override], list[Override]]:
        """What Hydra is to be told; then the values from files, and those that were typed."""
        from_files = self._file_choices({key for key, _ in typed})
        told: dict[str, str] = {}
        layers: tuple[list[Override], list[Override]] = [], []
        import_path = dict([*from_files, *typed]).get("env.import_path", Path.cwd())
        for overrides, values in zip((from_files, typed), layers, strict=True):
            for key, value in overrides:
                if key == "env":
                    told[key], env_id = choices.environment(value, self._folders, str(import_path))
                    values += [Override("env.id", env_id)] if env_id else []
                elif key == "preset":
                    told[key] = choices.preset(value, self._folders)
                elif key in ("algo", "net"):
                    told[key] = choices.option(key, value, self._folders)
                elif key in ("hydra.run.dir", "hydra.sweep.dir"):
                    values.append(Override(key, value))
                elif key.startswith("hydra"):
                    told[key] = written(value)
                elif "." not in key and options(key, self._folders):
                    told[f"+{key}"] = choices.option(key, value, self._folders)
                else:
                    values.append(Override(key, value))
        return [f"{key}={value}" for key, value in told.items()], *layers

    def _file_choices(self, typed_keys: set[str]) -> list[Override]:
        """A run's `config.yaml` names its algorithm and environment as `algo.name` and `env.id`."""
        overrides: list[Override] = []
        for key, value in self._from_files:
            if key == "env.id":
                key = "env"
            if key == "algo.name" and choices.find("algo", value, self._folders):
                key = "algo"
            if key == "algo._target_" and "algo" not in dict(overrides):
                overrides.append(Override("algo", "own"))
            replaced = key in typed_keys or (key == "algo._target_" and "algo" in typed_keys)
            if not replaced:
                overrides.append(Override(key, value))
        return overrides

    def _compose(self, told: list[str]) -> tuple[DictConfig, Tree]:
        if tuple(told) not in self._composed:
            with _explained():
                whole = self.loader.load_configuration(self._config_name, told, RunMode.RUN)
            tree: Any = OmegaConf.to_container(whole)
            hydra = tree["hydra"]
            tree["hydra"] = {kind: {"dir": hydra[kind]["dir"]} for kind in ("run", "sweep")}
            chosen = hydra["runtime"]["choices"]
            preset = str(chosen.get("preset")).replace("${algo}", str(chosen.get("algo")))
            preset = preset.replace("${env}", str(chosen.get("env")))
            tree["preset"] = choices.find("preset", preset, self._folders)
            if preset.endswith("_plain") and not tree["preset"]:
                raise UserError(
                    f"{chosen['algo']} has no plain preset. `drl list` shows the presets."
                )
            self._composed[tuple(told)] = whole, tree
        return self._composed[tuple(told)]


def _short_name(env_id: object) -> str:
    return re.sub(r"[^\w.-]+", "-", str(env_id).rpartition(":")[2].rpartition("/")[2])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        if isinstance(error.__cause__, UserError):
            raise error.__cause__ from None
        message = str(error).partition("Config search path")[0].partition("    reference_type")[0]
        raise UserError(" ".join(message.partition("    object_type")[0].split())) from None
