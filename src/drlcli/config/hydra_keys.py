"""Refusing those of Hydra's own keys that drl would not apply."""

from typing import Any

from drlcli.base.errors import UserError
from drlcli.runs.folder import flattened

_LOGGING = "Set up logging in your own code."
_SWEEPING = "Sweep with -m key=a,b,c, or search with `drl tune`."
_REMEDIES = {
    "hydra.job.env_set": "Set the variable in your shell.",
    "hydra.job.env_copy": "Set the variable in your shell.",
    "hydra.job.chdir": "A run stays in the working folder.",
    "hydra.mode": "To sweep, add -m.",
    "hydra.sweeper": _SWEEPING,
    "hydra/sweeper": _SWEEPING,
    "hydra.callbacks": "From Python, call drlcli.train and then your own code.",
    "hydra.sweep.subdir": "A member's folder is named by the values that vary.",
    "hydra.searchpath": "Name the folder with --config-dir.",
    "hydra.output_subdir": "A run's settings are in its config.yaml.",
    "hydra.verbose": _LOGGING,
    "hydra.job_logging.handlers": _LOGGING,
    "hydra.hydra_logging.handlers": _LOGGING,
}
_DEFAULTS = {
    "hydra.sweeper._target_": "hydra._internal.core_plugins.basic_sweeper.BasicSweeper",
    "hydra.sweep.subdir": "${hydra.job.num}",
    "hydra.output_subdir": ".hydra",
}
# Of the logging groups, only choices without handlers pass `check_composed`.
_APPLIED = (
    *("hydra/launcher", "hydra.launcher.", "hydra.job.name"),
    *("hydra/job_logging", "hydra/hydra_logging"),
)


def check_given(key: str, value: Any) -> None:
    """A key other than a folder's, that was typed or written in a settings file."""
    _check(key, value)
    if value and not key.startswith(_APPLIED):
        raise UserError(
            f"drl does not apply {key}. Of Hydra's keys it takes hydra.run.dir, hydra.sweep.dir, "
            "hydra.job.name, hydra/launcher and hydra.launcher.*."
        )


def check_composed(hydra: dict[str, Any]) -> None:
    for key, value in flattened(hydra, "hydra.").items():
        if value != _DEFAULTS.get(key):
            _check(key, value)


def _check(key: str, value: Any) -> None:
    for start, remedy in _REMEDIES.items():
        if value and key.startswith(start):
            raise UserError(f"drl does not apply {start}. {remedy}")
