"""Draw what a run has learned, as one picture: its curves, maps of value and policy, and an episode
with the value and the action probabilities at each step. RUN may be a policy file, or go9. env=
and env.* change where it plays, as for `drl eval`."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, field_validator

from drlcli.base import user_code
from drlcli.base.errors import UserError
from drlcli.base.fields import Count, Settings, Whole, file_to_write
from drlcli.base.seeds import derive
from drlcli.cli import options
from drlcli.go.settings import SHIPPED
from drlcli.runs import archive
from drlcli.runs.folder import CONFIG, policy_file, read_config, run_of, shell_word

if TYPE_CHECKING:
    from drlcli.config.overrides import Override
    from drlcli.pictures.style import Section

USAGE = "drl show RUN [out=what.png] [key=value ...]"
DEFAULT_NAME, _LONGEST_NAME = "learned.png", 70


class Options(Settings):
    out: Path | None = None
    """A .png, .svg or .pdf file. By default learned.png, in the run's folder."""
    x: str | None = None
    """A dimension of the observation for the maps, such as 2 or position.0."""
    y: str | None = None
    """The other. By default they are the two that matter most to the policy."""
    columns: Count | None = None
    """The width of a grid whose cells a Discrete observation numbers. By default it is found."""
    steps: Annotated[Count, Field(le=100_000)] = 1000
    """The most steps of the episode."""
    seed: Whole = 0
    """Picks the episode."""
    actions: Literal["auto", "greedy", "sampled"] = "auto"
    """auto acts as the run was scored."""

    @field_validator("out")
    @classmethod
    def _can_be_written(cls, path: Path | None) -> Path | None:
        return path and file_to_write(path, ".png", ".svg", ".pdf").absolute()


def run(arguments: Sequence[str]) -> None:
    from drlcli.config import overrides
    from drlcli.config.scoring import is_a_runs_setting
    from drlcli.pictures.board import go_sections
    from drlcli.pictures.curves import curves_section
    from drlcli.pictures.figure import save

    paths, words = options.split(arguments)
    path = options.one_path(paths, USAGE)
    changes = [word for word in words if is_a_runs_setting(word.lstrip("+").partition("=")[0])]
    chosen = options.parse(Options, (word for word in words if word not in changes))
    is_shipped = not path.exists() and str(path) in SHIPPED
    file = SHIPPED[str(path)] if is_shipped else policy_file(path)
    saved, folder = archive.load(file), run_of(file)
    out = chosen.out or (Path.cwd() if is_shipped else folder) / DEFAULT_NAME

    if "go" in saved:
        if idle := changes or sorted(chosen.model_fields_set - {"out", "seed"}):
            raise UserError(f"{idle[0]} does not apply to a Go player. Give only out= and seed=.")
        what, sections = f"Go{saved['go']['size']}", go_sections(saved, chosen.seed)
    else:
        what, sections = _played(path, chosen, overrides.single(changes))
    name = folder.name if path.is_dir() else path.name
    save(f"{what}: {name[:_LONGEST_NAME]}", [*curves_section(folder), *sections], out)
    print(f"Wrote {shell_word(out)}")


@user_code.afresh()
def _played(path: Path, chosen: Options, changes: Sequence[Override]) -> tuple[str, list[Section]]:
    from drlcli.config.scoring import opened
    from drlcli.pictures.episode import EpisodePicture
    from drlcli.pictures.figure import maps_of
    from drlcli.pictures.playing import Playing
    from drlcli.runs.policy import DETERMINISTIC
    from drlcli.training.building import Extras

    with ExitStack() as stack:
        settings, task, policy, _ = opened(stack, path, changes, Extras())
        model, sampled = policy.model, policy.samples(DETERMINISTIC[chosen.actions])
        seed = derive(chosen.seed, "drl show")
        envs = stack.enter_context(closing(task.open(1, seed, alone=True)))
        playing = Playing(envs, model, sampled, seed)
        episode = playing.episode(chosen.steps)
        maps = maps_of(model, playing, episode, (chosen.x, chosen.y), chosen.columns)

    # A policy file alone does not say how it was trained.
    algo = settings.algo if (run_of(path) / CONFIG).exists() else None
    picture = EpisodePicture(model, episode, algo, maps.arrows if maps else [])
    sections = [maps.section()] if maps else []
    sections += picture.sections(sampled, maps.axes if maps else [])
    env = settings.env.id.rpartition(":")[2]
    if not algo:
        return env, sections
    trained_in = str(read_config(run_of(path))["env"]["id"]).rpartition(":")[2]
    return f"{algo.name} on {trained_in}" + f", playing {env}" * (env != trained_in), sections


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)
