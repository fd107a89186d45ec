"""Scoring a saved policy, for `drl eval` and `drlcli.evaluate`."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from drlcli.base import user_code
from drlcli.base.csv_text import csv_text
from drlcli.base.errors import UserError, say
from drlcli.base.fields import Count, Settings, Whole, file_to_write
from drlcli.base.files import write_text
from drlcli.base.seeds import derive
from drlcli.config import command_line
from drlcli.config.overrides import Override
from drlcli.config.stored import TRUST, algorithm_of, settings_to_score, split_trust
from drlcli.config.validation import validated
from drlcli.envs.building import FACTORY_ID, EnvFactory
from drlcli.envs.settings import EnvSettings
from drlcli.envs.task import Task
from drlcli.nets.compiling import Runtime
from drlcli.runs.folder import CONFIG, run_of
from drlcli.runs.naming import PYTHON_NET
from drlcli.runs.policy import DETERMINISTIC, Policy, read_policy, require_same_spaces
from drlcli.training.building import Extras, own_network
from drlcli.training.evaluation import Evaluator, usual_cap
from drlcli.training.scores import Score
from drlcli.training.settings import RunSettings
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

    def __init__(self, env: EnvSettings, score: Score, filmed: Score | None) -> None:
        super().__init__(score.rows())
        self.env, self.score, self.filmed = env, score, filmed
        self.metric, self.mean, self.std = score.criterion.metric, score.mean, score.std
        self.interval = score.interval()
        """Where the mean lies, with 95% confidence. None after one episode."""


def is_a_runs_setting(key: str) -> bool:
    """And not one of `Options`."""
    return key in _SETTINGS or key.startswith(("env.", "eval.env."))


class Opened(NamedTuple):
    settings: RunSettings
    """Its `env` is the one to play in."""
    task: Task
    policy: Policy
    longest_episode: int


def opened(stack: ExitStack, path: Path, changes: Sequence[Override], extras: Extras) -> Opened:
    """A run's policy, and the environment that it is scored in. Call it in `user_code.afresh`."""
    saved, changes = read_policy(path), [Override("env.backend", "gymnasium"), *changes]
    if path.is_dir() or (run_of(path) / CONFIG).exists():
        settings = settings_to_score(path, changes)
        target: str | None = settings.algo.target
    else:
        settings, target = _of_a_lone_policy(path, saved, changes, extras)
    factory = EnvFactory(settings.env, extras.env if settings.env.id == FACTORY_ID else None)
    task = stack.enter_context(closing(Task(factory, metrics=settings.eval.criterion.info_keys)))
    task.require_room_for(1)
    net = own_network(settings.net.module, extras.net)
    policy = Policy(saved, net, target and user_code.load(target))
    require_same_spaces(policy.model.spaces, task.spaces, settings.env.id)
    task.adopt(policy.model.spaces)
    return Opened(settings, task, policy, saved["longest_episode"])


def _of_a_lone_policy(
    path: Path, saved: dict[str, Any], changes: Sequence[Override], extras: Extras
) -> tuple[RunSettings, str | None]:
    """The settings, and the algorithm if the model is not a built-in one."""
    from drlcli.config.composing import Composer, hydra_left_alone

    trusted, typed = split_trust(changes)
    if "env" not in dict(typed):
        raise UserError(f"{path} is not in a run's folder, so say where to play it: env=NAME.")
    typed += [Override("net.module", PYTHON_NET)] * bool(extras.net)
    with hydra_left_alone():
        composer = Composer(command_line.parse([])._replace(trusted=trusted))
        settings = composer.job([Override("init", str(path)), *typed]).settings
    settings = settings.model_copy(update={"env": settings.eval_env})
    return settings, algorithm_of(path, saved["builder"], trusted)


@user_code.afresh()
def evaluate(path: Path, typed: Sequence[Override], extras: Extras) -> Evaluation:
    if "deterministic" in dict(typed):
        raise UserError("There is no deterministic= here. Use actions=greedy or actions=sampled.")
    changes = [each for each in typed if is_a_runs_setting(each.key)]
    chosen = validated(Options, {k: v for k, v in typed if not is_a_runs_setting(k)}, "", _SETTINGS)
    with ExitStack() as stack:
        if chosen.video:
            stack.enter_context(drawing_offscreen())
        settings, task, policy, longest_episode = opened(stack, path, changes, extras)
        model, runtime = policy.model, Runtime(compile=settings.compile is not False)
        sampled = policy.samples(DETERMINISTIC[chosen.actions])
        seed, longest = derive(chosen.seed, "drl eval"), np.array([longest_episode])

        def play(task: Task, episodes: int, cap: int | None) -> Score:
            keys = settings.info_keys
            evaluator = Evaluator(task, model, runtime, seed, episodes, cap, longest, keys)
            stack.callback(evaluator.close)
            return evaluator(episodes, seed, sampled=sampled)

        cap, filmed = settings.eval.max_episode_steps, None
        if chosen.video:
            length = cap or usual_cap(longest_episode)
            filmed = film(task, chosen.video.expanduser(), lambda task: play(task, 1, length))
            if task.exists_once:
                stack.close()
        score = play(task, chosen.episodes, cap).by(settings.eval.criterion)
    for key in (key for key, figures in score.info.items() if np.isnan(figures).all()):
        say(f"No episode ended with {key!r} in its info, so that column is empty.")
    found = Evaluation(settings.env, score, filmed)
    if chosen.csv:
        rows = ([None if math.isnan(cell) else cell for cell in row.values()] for row in found)
        write_text(chosen.csv, csv_text([list(found[0]), *rows]))
    return found
