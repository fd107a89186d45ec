"""The driver of a run that `torchrun` spreads over several processes.

Each rank is an ordinary learner with its part of the environments. Gradients and statistics are
shared where they are worked out (`base/ranks.py`), so all ranks hold the same weights. Rank 0 runs
the loop and owns the folder. The others do as it says, and write nothing.
"""

import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import torch

from drlcli.algos.catalogue import FOR_TORCHRUN
from drlcli.base import ranks, signals
from drlcli.base.errors import UserError
from drlcli.base.processes import WorkerError
from drlcli.base.state import export_state, restore_state
from drlcli.envs.batch import Spaces
from drlcli.training.learner import Learner, Recipe
from drlcli.training.reports import MeanMetrics, Report
from drlcli.training.settings import RunSettings


def shared_out(settings: RunSettings) -> RunSettings:
    """The settings for several ranks, if they can be."""
    algo, envs = settings.algo, settings.env.num_envs
    if not algo.distributes:
        raise UserError(f"{algo.name} runs in one process. With torchrun, use {FOR_TORCHRUN}.")
    if settings.device not in ("cpu", "auto"):
        raise UserError("The ranks of a distributed run use CPUs. Set device=cpu.")
    if envs % ranks.count:
        raise UserError(
            f"env.num_envs={envs} counts the environments of all ranks. "
            f"Make it a multiple of {ranks.count}."
        )
    threads = 1 if settings.threads == "auto" else settings.threads  # there is a rank on each core
    return settings.model_copy(update={"device": "cpu", "threads": threads})


class _Rank:
    def __init__(self, recipe: Recipe) -> None:
        alone = recipe.settings.env.workers == "auto"
        self.learner = Learner(recipe, recipe.settings.seed, alone)

    def adopt(self, agent: dict[str, Any]) -> None:
        restore_state(self.learner.agent, agent)

    def advance(self, progress: float) -> None:
        self.learner.advance(progress)

    def call_envs(self, call: str) -> list[Any]:
        """A rank whose environment raises must stay, for the checkpoint."""
        try:
            answers: list[str] | str = self.learner.call_envs(call)
        except Exception:
            answers = f"In rank {ranks.index}:\n{traceback.format_exc()}"
            if not ranks.index:
                ranks.to_leader(answers)
                raise
        return ranks.to_leader(answers)

    def report(self) -> list[Any]:
        return ranks.to_leader(self.learner.report(1))

    def states(self) -> list[Any]:
        return ranks.to_leader(export_state(self.learner))

    def restore(self, states: list[Any]) -> None:
        restore_state(self.learner, states[ranks.index])


_CALLS = {name: method for name, method in vars(_Rank).items() if not name.startswith("_")}


def follow(recipe_from: Callable[[dict[str, Any]], Recipe]) -> None:
    """What every rank but the first does, until that one ends."""
    signals.leave_to_parent()
    with suppress(ranks.RankLost), ranks.minding_losses():
        written, spaces = ranks.from_leader()
        recipe = recipe_from(written)
        recipe.task.adopt(Spaces.from_json(spaces))  # its own trial may have seen other data
        torch.set_num_threads(int(recipe.settings.threads))
        rank = _Rank(recipe)
        with closing(recipe), closing(rank.learner):
            while True:
                method, arguments = ranks.from_leader()
                _CALLS[method](rank, *arguments)


class Leader:
    calls_users_code = True

    def __init__(self, recipe: Recipe) -> None:
        theirs = recipe.settings.as_written()
        theirs |= {"init": None, "callbacks": []}  # these, and evaluation, are rank 0's alone
        theirs["eval"] |= {"env": {}, "episodes": 0, "final_episodes": 0}
        theirs["stop"]["at_return"] = None
        with ranks.minding_losses():
            ranks.from_leader([theirs, recipe.task.spaces.to_json()])
        self._rank = _Rank(recipe)
        self.agent = self._rank.learner.agent
        self._all("adopt", export_state(self.agent))

    @property
    def steps(self) -> int:
        return self._rank.learner.steps * ranks.count

    def advance(self, progress: float) -> None:
        self._all("advance", progress)

    def check(self) -> None:
        self._rank.learner.check()

    def drain(self) -> dict[str, float]:
        means = MeanMetrics()
        for report in self._all("report"):
            means.add(Report(*report))
        return means.drain()

    def call_envs(self, call: str) -> list[str]:
        by_rank = self._all("call_envs", call)
        for failure in (each for each in by_rank if isinstance(each, str)):
            raise WorkerError(failure)
        return [answer for answers in by_rank for answer in answers]

    def export_state(self) -> dict[str, Any]:
        own, *others = self._all("states")
        return {**own, "others": {str(index): state for index, state in enumerate(others)}}

    def restore_state(self, state: dict[str, Any]) -> None:
        others = state.pop("others")
        self._all("restore", [state, *others.values()])

    def close(self) -> None:
        self._rank.learner.close()

    def _all(self, method: str, *arguments: Any) -> Any:
        with ranks.minding_losses():
            ranks.from_leader((method, arguments))
            return getattr(self._rank, method)(*arguments)
