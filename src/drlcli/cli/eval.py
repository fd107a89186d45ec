"""Score a run's policy on Gymnasium's own environment. RUN may be a policy file in the
run's folder, such as best.safetensors. env=, env.* and eval.max_episode_steps change where it is
scored."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from drlcli.base import user_code
from drlcli.base.fields import Count, Settings, Whole
from drlcli.base.seeds import derive
from drlcli.cli import options
from drlcli.config import overrides
from drlcli.config.stored import settings_to_score
from drlcli.envs.building import EnvFactory
from drlcli.envs.task import Task
from drlcli.nets.compiling import Runtime
from drlcli.runs.policy import DETERMINISTIC, Policy, read_policy, require_same_spaces
from drlcli.training.building import own_network
from drlcli.training.evaluation import Evaluator, Score, usual_cap
from drlcli.training.video import draw_offscreen, film

USAGE = "drl eval RUN [key=value ...]"


class Options(Settings):
    episodes: Annotated[Count, Field(le=1_000_000)] = 100
    """How many episodes to play."""
    seed: Whole = 0
    """Picks the episodes. They are never those that the run trained or was evaluated on."""
    actions: Literal["auto", "greedy", "sampled"] = "auto"
    """auto acts as the run was scored."""
    video: Path | None = None
    """Film the first of them into this .mp4, .webm or .gif file."""


def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    path = options.one_path(paths, USAGE)
    changes = [
        word
        for word in words
        if word.lstrip("+").startswith(
            ("trust=", "env=", "env.", "eval.max_episode_steps=", "net.module=")
        )
    ]
    chosen = options.parse(Options, (word for word in words if word not in changes))
    env_id, score = evaluate(path, chosen, changes)
    cut = f", {score.cut} cut short" if score.cut else ""
    print(
        f"Score: {score.mean:,.5g} ± {score.std:,.3g} over {chosen.episodes} "
        f"{'sampled' if score.sampled else 'greedy'} episodes of {env_id} "
        f"(from {score.returns.min():,.5g} to {score.returns.max():,.5g}, "
        f"mean length {score.steps / chosen.episodes:,.0f}{cut})."
    )


@user_code.afresh()
def evaluate(path: Path, chosen: Options, changes: Sequence[str] = ()) -> tuple[str, Score]:
    """The environment that was played, and the score in it."""
    saved = read_policy(path)
    typed = overrides.single(["env.backend=gymnasium", *changes])
    settings = settings_to_score(path, typed)

    with ExitStack() as stack:
        if chosen.video:
            draw_offscreen()
        task = stack.enter_context(closing(Task(EnvFactory(settings.env))))
        task.require_room_for(1)
        policy = Policy(
            saved, own_network(settings.net.module, None), user_code.load(settings.algo.target)
        )
        require_same_spaces(policy.model.spaces, task.spaces, settings.env.id)
        task.adopt(policy.model.spaces)
        model = policy.model
        sampled = policy.samples(DETERMINISTIC[chosen.actions])
        seed, longest = derive(chosen.seed, "drl eval"), np.array([saved["longest_episode"]])

        def play(task: Task, episodes: int, cap: int | None) -> Score:
            evaluator = Evaluator(
                task,
                model,
                Runtime(compile=settings.compile is not False),
                seed,
                episodes,
                cap,
                longest,
            )
            stack.callback(evaluator.close)
            return evaluator(episodes, seed, sampled=sampled)

        cap = settings.eval.max_episode_steps
        if chosen.video:
            length = cap or usual_cap(longest.item())
            filmed = film(task, chosen.video.expanduser(), lambda task: play(task, 1, length))
            print(f"Filmed {chosen.video}: {filmed.steps:,} steps, return {filmed.mean:,.5g}.")
            if task.exists_once:
                stack.close()
        return settings.env.id, play(task, chosen.episodes, cap)


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)
