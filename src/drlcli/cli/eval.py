"""Score a run's policy, where and how the run was scored, but on Gymnasium's own environment. RUN
may be a policy file, such as best.safetensors. env=, env.*, eval.metric, eval.mode and
eval.max_episode_steps change where and how it is scored. log.info=[key] adds columns to csv=."""

from collections.abc import Sequence

from drlcli.cli import options
from drlcli.cli.summary import score_line
from drlcli.config import overrides
from drlcli.config.overrides import Override
from drlcli.config.scoring import Options, evaluate, is_a_runs_setting
from drlcli.runs.criterion import RETURN
from drlcli.training.building import Extras

USAGE = "drl eval RUN [key=value ...]"


def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    path = options.one_path(paths, USAGE)
    pairs = (word.lstrip("+").partition("=") for word in words)
    # A file's name is taken as it is, whatever commas it has.
    typed = overrides.single(
        f"{key}={text}" if is_a_runs_setting(key) else Override(key, text) for key, _, text in pairs
    )
    found = evaluate(path, typed, Extras())
    score, given = found.score, dict(typed)
    if filmed := found.filmed:
        print(f"Filmed {given['video']}: {filmed.steps:,} steps, return {filmed.mean:,.5g}.")
    cut = f", {score.cut} cut short" if score.cut else ""
    arguments = ", ".join(f"{name}={value!r}" for name, value in found.env.kwargs.items())
    env = f"{found.env.id}({arguments})" if arguments else found.env.id
    print(
        f"{score_line(score.criterion, score.mean, score.std)} over {len(found)} "
        f"{'sampled' if score.sampled else 'greedy'} episodes of {env} "
        f"(from {score.values.min():,.5g} to {score.values.max():,.5g}, "
        f"mean length {score.columns['length'].mean():,.0f}{cut})."
    )
    if found.interval:
        print(f"95% interval of the mean: {found.interval[0]:,.5g} to {found.interval[1]:,.5g}.")
    if found.metric != RETURN:
        print(f"Return: {score.returns.mean():,.5g} ± {score.returns.std():,.3g}.")
    if "csv" in given:
        print(f"Wrote {given['csv']}")


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)
