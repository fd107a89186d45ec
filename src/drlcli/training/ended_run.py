"""What `drlcli.train` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drlcli.nets.networks import NetBuilder
from drlcli.runs.criterion import score_in
from drlcli.runs.events import read_curves
from drlcli.runs.folder import read_config
from drlcli.runs.policy import Policy, read_policy
from drlcli.training.building import Extras


class Curve(NamedTuple):
    steps: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Run:
    """A run's folder. `result` is its `result.json`."""

    dir: Path
    result: dict[str, Any] = field(repr=False)
    eval_return: float | None
    net: NetBuilder | None = field(default=None, repr=False)
    algo: type | None = field(default=None, repr=False)
    given: Extras = field(default_factory=Extras, repr=False, compare=False)
    """The objects that it was passed, which `resume` and `evaluate` then need not be."""

    @property
    def eval_score(self) -> float | None:
        """The final score, by `eval.metric`."""
        return score_in(self.result)

    @property
    def settings(self) -> dict[str, Any]:
        """What its `config.yaml` holds."""
        return read_config(self.dir)

    @property
    def curves(self) -> dict[str, Curve]:
        """By their TensorBoard tags. They are read anew each time."""
        return {
            tag: Curve(np.array([p.step for p in points]), np.array([p.value for p in points]))
            for tag, points in read_curves(self.dir).items()
        }

    @property
    def policy(self) -> Policy:
        return Policy(read_policy(self.dir), self.net, self.algo)

    @property
    def extension(self) -> str:
        """The override with which `drl resume` would train on."""
        ended_by, steps = self.result["ended_by"], self.result["steps"]
        if ended_by == "callback":
            steps = max(steps, self.settings["total_steps"])
        return f"{ended_by}=null" if ended_by.startswith("stop.") else f"total_steps={2 * steps}"

    def __fspath__(self) -> str:
        return str(self.dir)
