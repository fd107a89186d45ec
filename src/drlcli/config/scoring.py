"""Scoring a saved policy, for `drl eval` and `drlcli.evaluate`."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from drlcli.base import user_code
from drlcli.base.csv_text import csv_text
from drlcli.base.fields import Count, Settings, Whole, file_to_write
from drlcli.base.files import write_text
from drlcli.base.seeds import derive
from drlcli.config.overrides import Override
from drlcli.config.stored import TRUST, settings_to_score
from drlcli.config.validation import validated
from drlcli.envs.building import FACTORY_ID, EnvFactory
from drlcli.envs.task import Task
from drlcli.nets.compiling import Runtime
from drlcli.runs.policy import DETERMINISTIC, Policy, read_policy, require_same_spaces
from drlcli.training.building import Extras, own_network
from drlcli.training.evaluation import Evaluator, usual_cap
from drlcli.training.scores import Score
from drlcli.training.video import drawing_offscreen, film

_SETTINGS: tuple[str, ...] = (TRUST, "env", "net.module", "log.info")
_SETTINGS += ("eval.env", "eval.metric", "eval.mode", "eval.max_episode_steps")


class Options(Settings):
    episodes: Annotated[Count, Field(le=1_000_000)] = 100
    """How many episodes to play."""
    seed: Whole = 0
    """Picks the episodes. They are never those that the run trained or was evaluated on."""
    actions: Literal["auto", "greedy", "sampled"] = "auto"
    """auto acts as the run was scored."""
    video: Path | None = None
    """Film the first of them into this .mp4, .webm or .gif file."""
    csv: Path | None = None
    """Write a row for each episode into this .csv file."""

    @field_validator("csv")
    @classmethod
    def _can_be_written(cls, path: Path | None) -> Path | None:
        return path and file_to_write(path, ".csv")


class Evaluation(list[dict[str, Any]]):
    """A row for each episode, as `pandas.DataFrame` takes them."""

    def __init__(self, env_id: str, score: Score, filmed: Score | None) -> None:
        super().__init__(score.rows())
        self.env_id, self.score, self.filmed = env_id, score, filmed
        self.metric, self.mean, self.std = score.criterion.metric, score.mean, score.std
        self.interval = score.interval()
        """Where the mean lies, with 95% confidence. None after one episode."""


def is_a_runs_setting(key: str) -> bool:
    """And not one of `Options`."""
    return key in _SETTINGS or key.startswith(("env.", "eval.env."))


@user_code.afresh()
def evaluate(path: Path, typed: Sequence[Override], extras: Extras) -> Evaluation:
    changes = [each for each in typed if is_a_runs_setting(each.key)]
    chosen = validated(Options, {k: v for k, v in typed if not is_a_runs_setting(k)}, "", _SETTINGS)
    saved = read_policy(path)
    settings = settings_to_score(path, [Override("env.backend", "gymnasium"), *changes])
    criterion = settings.eval.criterion

    with ExitStack() as stack:
        if chosen.video:
            stack.enter_context(drawing_offscreen())
        factory = EnvFactory(settings.env, extras.env if settings.env.id == FACTORY_ID else None)
        task = stack.enter_context(closing(Task(factory, metrics=criterion.info_keys)))
        task.require_room_for(1)
        net = own_network(settings.net.module, extras.net)
        policy = Policy(saved, net, user_code.load(settings.algo.target))
        require_same_spaces(policy.model.spaces, task.spaces, settings.env.id)
        task.adopt(policy.model.spaces)
        model, runtime = policy.model, Runtime(compile=settings.compile is not False)
        sampled = policy.samples(DETERMINISTIC[chosen.actions])
        seed, longest = derive(chosen.seed, "drl eval"), np.array([saved["longest_episode"]])

        def play(task: Task, episodes: int, cap: int | None) -> Score:
            keys = settings.info_keys
            evaluator = Evaluator(task, model, runtime, seed, episodes, cap, longest, keys)
            stack.callback(evaluator.close)
            return evaluator(episodes, seed, sampled=sampled)

        cap, filmed = settings.eval.max_episode_steps, None
        if chosen.video:
            length = cap or usual_cap(longest.item())
            filmed = film(task, chosen.video.expanduser(), lambda task: play(task, 1, length))
            if task.exists_once:
                stack.close()
        found = Evaluation(settings.env.id, play(task, chosen.episodes, cap).by(criterion), filmed)
    if chosen.csv:
        rows = ([None if math.isnan(cell) else cell for cell in row.values()] for row in found)
        write_text(chosen.csv, csv_text([list(found[0]), *rows]))
    return found
