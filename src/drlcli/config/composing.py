"""Composing a run's settings with Hydra.

Hydra puts the YAML files together, once for each choice of files. Typed values are then laid over
the result, which is some ten times as quick for each job of a sweep, and lets validation explain a
wrong key.
"""

import copy
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from drlcli.base.errors import UserError
from drlcli.base.fields import absolute_path
from drlcli.config import choices, hydra_keys, overrides, run_files, stored, user_files
from drlcli.config.catalogue import CONFIGS, options
from drlcli.config.command_line import CommandLine
from drlcli.config.inheriting import Inheritance
from drlcli.config.lineage import lineage
from drlcli.config.overrides import FOLDERS, Override, written
from drlcli.config.settings_tree import Tree, drop_newer_settings, meant, overridden, run_settings
from drlcli.envs import registry
from drlcli.runs.folder import flattened
from drlcli.runs.naming import group
from drlcli.training.settings import RunSettings

_composed_of_built_in_files: dict[tuple[str, ...], Tree] = {}
"""They never change, and Hydra takes a tenth of a second: much of a short run from Python."""


class Destination(NamedTuple):
    folder: Path
    numbered: bool
    """Whether it is named by the time, and so takes a number if another has the name."""


class Job(NamedTuple):
    settings: RunSettings
    run: Destination
    sweep: Destination


class Composer:
    def __init__(self, command: CommandLine, more: Sequence[Override] = ()) -> None:
        """`more` was given beside the command's words."""
        self._config_name, self._folders = command.config_name, [CONFIGS]
        version.setbase("1.3")
        setup_globals()
        OmegaConf.register_new_resolver("drl.cwd", lambda: str(Path.cwd()), replace=True)
        OmegaConf.register_new_resolver("drl.short_name", _short_name, replace=True)
        search_path = create_config_search_path(str(CONFIGS))
        if command.config_dir:
            choices.refuse_shadowing(command.config_dir)
            run_files.check_config_dir(command.config_dir, command.trusted)
            SourcesRegistry.instance().register(user_files.UserSource)
            schema = SearchPathQuery(provider="schema")  # which Hydra needs to come last
            search_path.prepend("command-line", f"user://{command.config_dir}", anchor=schema)
            self._folders.append(command.config_dir)
        self.loader = ConfigLoaderImpl(search_path)
        swept = map(overrides.parse, command.words if command.files else ())
        typed = [Override(key, value) for key, values in swept for value in values[:1]] + [*more]
        vet = functools.partial(run_files.vetted, typed=typed, trusted=command.trusted)
        self._files = [user_files.entries(path, vet) for path in command.files]
        self._trusted, self._inheritance = command.trusted, functools.lru_cache(1)(Inheritance)
        is_built_in = not command.config_dir and self._config_name == "train"
        self._composed = _composed_of_built_in_files if is_built_in else {}

    def job(self, typed: Sequence[Override]) -> Job:
        told, layers = self._sorted(typed)
        composed = self._compose(told)
        tree = functools.reduce(overridden, layers, composed)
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
        if "import_path" in (env := group(resolved, "env")):
            env["import_path"] = absolute_path(env["import_path"])
        stored.search_project(resolved)
        if isinstance(name := (other := group(resolved, "eval.env")).get("id"), str):
            other["id"] = registry.resolve(name, str(env.get("import_path")))
            stored.search_project(resolved)
        if resolved.get("init") is not None:
            given = [*itertools.chain(*self._layers(typed))]
            inheritance = self._inheritance(str(resolved["init"]))
            resolved = inheritance.applied(resolved, given, self._trusted)
        if any(map(user_files.is_a_runs, self._files)):  # it may be from an earlier version
            keys = (meant(key, tree).split(".")[:2] for key, _ in itertools.chain(*layers))
            drop_newer_settings(resolved, {".".join(key) for key in keys})
        settings = run_settings(resolved)
        if settings.net.memory and not settings.preset and "preset" not in self._given(typed):
            return self.job([*typed, Override("preset", "memory")])
        named = choices.find("algo", settings.algo.name, [CONFIGS])
        if named and named != str(composed["algo"].get("name")).lower():
            raise UserError(f"algo.name is only a label. To train {named}, write algo={named}.")
        return Job(settings, run, sweep)

    def hydra_config(self, typed: Sequence[Override]) -> DictConfig:
        """The whole of what Hydra composes, with its `hydra` node."""
        self._compose(told := self._sorted(typed)[0])  # which checks it
        return self._load(told)

    def chosen(self, key: str, typed: Sequence[Override]) -> Any:
        """What was typed for a key, or else written in a settings file."""
        return self._given(typed).get(key)

    def _given(self, typed: Sequence[Override]) -> dict[str, Any]:
        return dict(itertools.chain(*self._layers(typed)))

    def _layers(self, typed: Sequence[Override]) -> list[list[Override]]:
        return [*user_files.beneath(typed, self._files, self._folders), list(typed)]

    def _sorted(self, typed: Sequence[Override]) -> tuple[list[str], list[list[Override]]]:
        """What Hydra is to be told; and the values to lay over its answer: files', then typed."""
        layers = self._layers(typed)
        import_path = str(dict(itertools.chain(*layers)).get("env.import_path", Path.cwd()))
        told: dict[str, str] = {}
        values: list[list[Override]] = [[] for _ in layers]
        for layer, kept in zip(layers, values, strict=True):
            for key, value in layer:
                if key == "env":
                    told[key], env_id = choices.environment(value, self._folders, import_path)
                    kept[:] = [each for each in kept if each.key != "env.id"]  # the last one wins
                    kept += [Override("env.id", env_id)] if env_id else []
                elif key == "preset":
                    told[key] = choices.preset(value, self._folders)
                elif key in ("algo", "net"):
                    told[key] = choices.option(key, value, self._folders)
                elif key.startswith("hydra") and key not in FOLDERS:
                    hydra_keys.check_given(key, value)
                    # So deep a key is an entry of a mapping, such as one of a launcher's.
                    told["++" * (key.count(".") > 2) + key] = written(value)
                elif key.isidentifier() and options(key, self._folders):
                    told[f"+{key}"] = choices.option(key, value, self._folders)
                else:
                    kept.append(Override(key, value))
        return [f"{key}={value}" for key, value in told.items()], values

    def built_on(self, typed: Sequence[Override]) -> str:
        """The built-in algorithm that the chosen one is, or else builds on."""
        algo = self.hydra_config(typed).hydra.runtime.choices.get("algo")
        return lineage(str(algo), self._folders).names[-1]

    def _load(self, told: list[str]) -> DictConfig:
        with _explained():
            return self.loader.load_configuration(self._config_name, told, RunMode.RUN)

    def _compose(self, told: list[str]) -> Tree:
        if tuple(told) not in self._composed:
            self._composed[tuple(told)] = self._with_preset(told)
        return self._composed[tuple(told)]

    def _with_preset(self, told: list[str]) -> Tree:
        tree, chosen = self._tree_and_choices(told)
        algo, env = str(chosen.get("algo")), str(chosen.get("env"))
        if "algo" in group(tree, "algo"):
            raise UserError(
                f"algo/{algo}.yaml has its settings under `algo:`, so its first line must be "
                "`# @package _global_`."
            )
        wanted = str(chosen.get("preset")).replace("${algo}", algo).replace("${env}", env)
        names, own_keys = lineage(algo, self._folders)
        candidates = [wanted.replace(f"{algo}_", f"{name}_", 1) for name in names]
        own, *inherited = (choices.find("preset", each, self._folders) for each in candidates)
        preset = own or next(filter(None, inherited), None)
        if preset and not own:  # what the algorithm's own file sets still holds
            kept = [Override(*each) for each in flattened(tree).items() if each[0] in own_keys]
            others = (word for word in told if not word.startswith("preset="))
            tree = overridden(self._tree_and_choices([*others, f"preset={preset}"])[0], kept)
        if wanted.endswith("_plain") and not preset:
            raise UserError(f"{algo} has no plain preset. `drl list` shows the presets.")
        return tree | {"preset": preset}

    def _tree_and_choices(self, told: list[str]) -> tuple[Tree, dict[str, Any]]:
        tree: Any = OmegaConf.to_container(self._load(told))
        hydra = tree["hydra"]
        hydra_keys.check_composed(hydra)
        tree["hydra"] = {kind: {"dir": hydra[kind]["dir"]} for kind in ("run", "sweep")}
        return tree, hydra["runtime"]["choices"]


@contextmanager
def hydra_left_alone() -> Iterator[None]:
    """For a caller that uses Hydra itself, at another `version_base`."""
    theirs = version.VersionBase.instance()
    version.VersionBase.set_instance(copy.copy(theirs))
    try:
        yield
    finally:
        version.VersionBase.set_instance(theirs)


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
