"""The settings of a whole run."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from drlcli.algos.settings import AlgoSettings
from drlcli.base.fields import (
    Count,
    Names,
    NonNegative,
    Number,
    OneOrMany,
    Positive,
    Settings,
    Whole,
    absolute_path,
)
from drlcli.envs.settings import Entries, EnvOverrides, EnvSettings
from drlcli.go.settings import SHIPPED
from drlcli.nets.settings import NetSettings
from drlcli.runs.criterion import RETURN, Criterion, Mode
from drlcli.trackers import tracker


class EvalSettings(Settings):
    every_steps: Count | None
    """null is ten times a run, or less often where that would take over a tenth of its steps."""
    episodes: Annotated[Whole, Field(le=1_000_000)]
    """Episodes in each evaluation. 0 turns evaluation off."""
    final_episodes: Annotated[Whole, Field(le=1_000_000)]
    """Episodes for the score at the end of the run."""
    max_episode_steps: Count | None
    """Where an episode is cut if there is no time limit. null is twice the longest, or 10,000."""
    actions: Literal["auto", "greedy", "sampled"] = "greedy"
    """How a stochastic policy is scored and saved. auto samples if that is clearly better."""
    metric: Annotated[str, Field(min_length=1)] = RETURN
    """What an episode scores: its return, or this key of its last info, such as is_success."""
    mode: Mode = "max"
    """min if a lower score is better."""
    env: EnvOverrides = EnvOverrides()

    @property
    def is_on(self) -> bool:
        return bool(self.episodes or self.final_episodes)

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.metric, self.mode)

    @property
    def ground(self) -> str:
        """Two of a run's scores can be compared if this was the same for both."""
        task = self.env.model_dump(include={"id", "kwargs", "wrappers", "max_episode_steps"})
        overrides = {name: task[name] for name in task if name in self.env.overrides}
        if self.criterion == Criterion() and not overrides:
            return ""
        # Without the files' folders, since a project may be moved.
        return re.sub(r"'/[^']*/(?=[^/']*\.py:)", "'", repr((*self.criterion, overrides)))


class StopSettings(Settings):
    at_return: Number | None
    """End the run once an evaluation's score reaches this. Also written stop.at_score."""
    after_seconds: Positive | None
    """End the run after this much wall time."""


class LogSettings(Settings):
    every_steps: Count | None
    """Steps between the points of a curve. null gives 100 to 2,000 points."""
    info: Names
    """Keys of the environment's info to log, such as [is_success]."""
    to: Annotated[tuple[tracker.Name, ...], OneOrMany] = ()
    """Trackers that get the curves too, beside TensorBoard: any of [mlflow,wandb,csv]."""


class CheckpointSettings(Settings):
    every_seconds: NonNegative
    """Wall time between checkpoints, stretched where saving would take over 1% of the run."""
    every_steps: Count | None
    """Also save after this many steps, whatever it costs."""
    keep: Annotated[Count, Field(ge=2)]
    """How many checkpoints are kept. The one before the newest is the fallback."""


def _run_or_player(name: Any) -> Any:
    if not isinstance(name, str | int) or (name in SHIPPED and not Path(str(name)).exists()):
        return name
    return absolute_path(name)


class RunSettings(Settings):
    algo: SerializeAsAny[AlgoSettings]
    env: EnvSettings
    net: NetSettings
    preset: str | None
    """Tuned settings. By default those for this algorithm and environment; or none, or plain."""
    seed: Whole
    """Every random stream of the run comes from it."""
    total_steps: Count
    """Environment steps to train for. The last rollout is finished, so it may be a few more."""
    init: Annotated[str, BeforeValidator(_run_or_player)] | None
    """A run whose weights and normalisers to start from."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    """auto, cpu or cuda. auto takes a GPU for pictures and wide networks."""
    compile: Literal["auto"] | bool
    """false runs the update in plain torch, for debugging. auto is true."""
    precision: Literal["auto", "fp32", "bf16"]
    """auto computes wide layers and convolutions in bf16 where the hardware has it."""
    threads: Literal["auto"] | Annotated[Count, Field(le=1024)]
    """torch's threads. auto is one for small networks and in sweeps."""
    eval: EvalSettings
    stop: StopSettings
    log: LogSettings
    checkpoint: CheckpointSettings
    callbacks: Entries = ()
    """Classes with any of on_start, on_log, on_eval and on_end, such as [curriculum.py:Harder]."""

    @model_validator(mode="after")
    def _a_goal_needs_evaluations(self) -> Self:
        if self.stop.at_return is not None and not self.eval.episodes:
            raise ValueError("stop.at_return needs evaluations. Set eval.episodes above 0")
        return self

    @model_validator(mode="after")
    def _memory_needs_sequences(self) -> Self:
        if self.net.memory and (reason := self.algo.against_memory()):
            raise ValueError(f"net.memory={self.net.memory}: {reason}")
        return self

    @property
    def eval_env(self) -> EnvSettings:
        return self.eval.env.applied_to(self.env)

    @property
    def info_keys(self) -> tuple[str, ...]:
        """The figures that are taken from the environment's info."""
        return tuple(dict.fromkeys([*self.log.info, *self.eval.criterion.info_keys]))

    def as_written(self) -> dict[str, Any]:
        """As in `config.yaml`."""
        return self.model_dump(mode="json", by_alias=True)
