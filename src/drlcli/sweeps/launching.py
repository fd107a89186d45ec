"""Handing a sweep's members to a Hydra launcher: the pool, joblib, submitit or any other.

Each job is told only its folder, where its settings already lie. So a job that a scheduler starts
a second time goes on from its checkpoint.
"""

import copy
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, read_write

from drlcli.base.errors import UserError, missing_extra, say
from drlcli.base.processes import usable_cores
from drlcli.config import overrides
from drlcli.config.command_line import CommandLine
from drlcli.config.composing import Composer
from drlcli.config.overrides import Override
from drlcli.runs import trust
from drlcli.runs.folder import flattened, shell_word
from drlcli.runs.trust import Claim
from drlcli.sweeps.pinning import Reopened
from drlcli.sweeps.pool import Pool
from drlcli.sweeps.running import run_member

LAUNCHER_KEYS = ("hydra/launcher", "hydra.launcher.")
_HARMLESS = r"hydra/launcher=\w+|hydra\.launcher\.\w+=([\d.]+|-1|true|false|null)"
_EXTRAS = {"joblib": "joblib", "submitit": "slurm"}


class Launch:
    """`pool` is the launcher's own if it is `local`, and otherwise serves to try settings out."""

    def __init__(self, composer: Composer, typed: Sequence[Override]) -> None:
        named = composer.chosen("hydra/launcher", typed)
        library = str(named).partition("_")[0]
        if library in _EXTRAS and not find_spec(f"hydra_plugins.hydra_{library}_launcher"):
            raise missing_extra(f"hydra/launcher={named}", _EXTRAS[library])
        self._config = copy.deepcopy(composer.hydra_config(typed))
        self.name = self._config.hydra.runtime.choices["hydra/launcher"]
        self._entries = _entries(self._config)
        self._context = HydraContext(composer.loader, Callbacks(self._config))
        self._launcher = self._instantiate()
        own: Pool | None = getattr(self._launcher, "pool", None)
        self.local, self.pool = own is not None, own or Pool(usable_cores())

    def run(self, sweep: Path, folders: Sequence[Path]) -> None:
        """How each member ended is in its folder."""
        with read_write(self._config.hydra):
            self._config.hydra.sweep.dir = str(sweep)
        jobs = [[f"hydra.sweep.subdir='{folder.name}'", *_placing(sweep)] for folder in folders]
        if self.local:
            self._launcher.launch(jobs, initial_job_idx=0)
            return
        self.pool.close()
        try:
            self._instantiate().launch(jobs, initial_job_idx=0)  # its paths lie in `sweep`
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                "Stopped. Jobs in a scheduler's queue go on. Finish what is left with:\n"
                f"  drl resume {shell_word(sweep)}"
            ) from None
        except Exception as error:
            say(f"{self.name} stopped early: {error}")
        finally:
            if loky := sys.modules.get("joblib.externals.loky"):
                # The command would otherwise wait five minutes for its idle workers to end.
                loky.get_reusable_executor(reuse=True).shutdown()

    def record(self, command: CommandLine) -> dict[str, Any]:
        """What it takes to launch in the same way again, wherever the launcher was set up."""
        choice = Override("hydra/launcher", self.name)
        composer = Composer(command._replace(files=[], config_name="train"))
        usual = _entries(composer.hydra_config([choice]))
        own = {key: value for key, value in self._entries.items() if value != usual.get(key)}
        record = {
            "config_dir": command.config_dir and str(command.config_dir),
            "config_name": command.config_name,
            "launcher": dict([choice]) | own,
        }
        for claim in _claims(record):
            claim.remember()
        return record

    def close(self) -> None:
        self.pool.close()

    def _instantiate(self) -> Launcher:
        try:
            return Plugins.instance().instantiate_launcher(self._context, _task, self._config)
        except (HydraException, RuntimeError, ImportError) as error:
            cause = error.__cause__
            raise cause if isinstance(cause, UserError) else UserError(str(error)) from None


def _entries(config: DictConfig) -> dict[str, Any]:
    launcher: Any = OmegaConf.to_container(config.hydra.launcher, enum_to_str=True)
    return flattened(launcher, "hydra.launcher.") | {"hydra.job.name": config.hydra.job.name}


def _claims(record: dict[str, Any]) -> list[Claim]:
    """Any text may be a class to import, a shell command to run, or lead to one."""
    claims = [
        Claim(key, str(value))
        for key, value in record["launcher"].items()
        if not re.fullmatch(_HARMLESS, f"{key}={overrides.written(value)}")
    ]
    if record["config_dir"] and Path(record["config_dir"]).is_dir():
        claims.append(Claim("--config-dir", record["config_dir"], (record["config_name"],)))
    return claims


def launch_again(sweep: Reopened, record: dict[str, Any]) -> Launch:
    """The record's `config_dir` follows the project."""
    given = {key: value for key, value in sweep.changes if key.startswith(LAUNCHER_KEYS)}
    kept = {} if "hydra/launcher" in given else record["launcher"]
    if was := record["config_dir"]:
        record["config_dir"] = str(sweep.move(Path(was)))
        claim = Claim("--config-dir", was, (record["config_name"],))
        if claim.known and sweep.history.is_own:
            claim._replace(value=record["config_dir"]).remember()
    left = {key: value for key, value in kept.items() if key not in given}
    trust.require(_claims(record | {"launcher": left}), sweep.folder, sweep.trusted)
    launcher = kept | given
    command = CommandLine([], [], True, None, "train", None)
    if record["config_dir"] and Path(record["config_dir"]).is_dir():
        command = command._replace(
            config_dir=Path(record["config_dir"]), config_name=record["config_name"]
        )
    return Launch(Composer(command), [Override(*pair) for pair in launcher.items()])


def _placing(sweep: Path) -> list[str]:
    return [f"hydra.sweep.dir={overrides.written(str(sweep))}", "hydra.output_subdir=null"]


def _task(_: DictConfig) -> None:
    with _saving_before_requeue(), suppress(UserError):
        # The command has checked it, and this machine may not have the user's home folder.
        run_member(Path(HydraConfig.get().runtime.output_dir), trusted=True)


@contextmanager
def _saving_before_requeue() -> Iterator[None]:
    """submitit exits at once on SLURM's warning, so the warning is held until the run has saved."""
    requeue, warned = signal.getsignal(signal.SIGUSR2), False
    if not callable(requeue):
        yield
        return

    def stop(*_: object) -> None:
        nonlocal warned
        warned = True
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGUSR2, stop)
    try:
        yield
    except KeyboardInterrupt:
        if warned:
            requeue(signal.SIGUSR2, None)
        raise
    finally:
        signal.signal(signal.SIGUSR2, requeue)
