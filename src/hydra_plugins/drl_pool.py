"""`hydra/launcher=pool`: a warm worker on each core.

Hydra imports this for every run, so what only a sweep needs is imported where it is used.
"""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class PoolLauncher(Launcher):
    """It runs the folders that its jobs name, and spares each job Hydra's composition."""

    def __init__(self, workers: int | None) -> None:
        from drlcli.base.errors import UserError
        from drlcli.base.processes import usable_cores
        from drlcli.sweeps.pool import Pool

        if workers is not None and not (type(workers) is int and 1 <= workers <= 256):
            raise UserError(
                f"hydra.launcher.workers={workers}: should be a whole number from 1 to 256, "
                "or null for one on each core."
            )
        # Each takes three descriptors, and `select` watches only the first 1,024.
        self.pool = Pool(workers or min(usable_cores(), 256))

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._config = config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from drlcli.sweeps.running import run_members

        sweep = Path(self._config.hydra.sweep.dir)
        jobs = (dict(word.split("=", 1) for word in words) for words in job_overrides)
        folders = [sweep / job["hydra.sweep.subdir"].strip("'") for job in jobs]
        return [
            JobReturn(
                overrides=words,
                status=JobStatus.FAILED if error else JobStatus.COMPLETED,
                _return_value=error,
            )
            for words, error in zip(
                job_overrides, run_members(self.pool, sweep, folders), strict=True
            )
        ]
