"""Score a run's greedy policy on Gymnasium's own environment. RUN may be a policy file in the
run's folder, such as best.safetensors. env=, env.* and eval.max_episode_steps change where it is
scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from drlcli.base.errors import UserError
from drlcli.base.fields import Count, Settings, Whole
from drlcli.base.seeds import derive
from drlcli.cli import options
from drlcli.config import overrides
from drlcli.config.runs import stored_settings
from drlcli.envs.building import Blueprint
from drlcli.envs.task import Task
from drlcli.nets.compiling import Runtime
from drlcli.training.building import own_network
from drlcli.training.evaluation import Evaluator, Score
from drlcli.training.policy import model_of, read_policy
from drlcli.training.video import film

USAGE = "drl eval RUN [key=value ...]"


class Options(Settings):
    episodes: Annotated[Count, Field(le=1_000_000)] = 100
    """How many episodes to play."""
    seed: Whole = 0
    """Picks the episodes. They are never those that the run trained or was evaluated on."""
    video: Path | None = None
    """Film the first of them into this .mp4, .webm or .gif file."""


def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    path = options.one_path(paths, USAGE)
    changes = [
        word
        for word in words
        if word.lstrip("+").startswith(("env=", "env.", "eval.max_episode_steps=", "net.module="))
    ]
    chosen = options.parse(Options, (word for word in words if word not in changes))
    env_id, score = evaluate(path, chosen, changes)
    print(
        f"Score: {score.mean:,.5g} ± {score.std:,.3g} over {chosen.episodes} greedy episodes of "
        f"{env_id} (from {score.returns.min():,.5g} to {score.returns.max():,.5g}, "
        f"mean length {score.steps / chosen.episodes:,.0f})."
    )


def evaluate(path: Path, chosen: Options, changes: Sequence[str] = ()) -> tuple[str, Score]:
    """The environment that was played, and the score in it."""
    saved = read_policy(path)
    typed = overrides.single(["env.backend=gymnasium", *changes])
    settings = stored_settings(path if path.is_dir() else path.parent, typed)

    task = Task(Blueprint(settings.env))
    model = model_of(saved, own_network(settings.net.module, None))
    if task.spaces.layout() != model.spaces.layout():
        raise UserError(
            f"{settings.env.id} does not have the spaces that the policy was trained in: "
            f"{model.spaces.observations.space} and {model.spaces.actions.space}, with the same "
            "env.frame_stack, env.drop and action masks. Score it in an environment that does."
        )
    model.ready_to_train("cpu", "fp32")
    seed, cap = derive(chosen.seed, "drl eval"), settings.eval.max_episode_steps
    if chosen.video:
        filmed = film(task, model, cap, seed, chosen.video.expanduser())
        print(f"Filmed {chosen.video}: {filmed.steps:,} steps, return {filmed.mean:,.5g}.")
    return settings.env.id, Evaluator(task, model, Runtime(), cap)(chosen.episodes, seed)


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)
