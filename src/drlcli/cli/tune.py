"""Search for good settings with Optuna, on every core. It takes the settings of `drl train`: one
typed value fixes a key, and key=a,b,c searches those choices. The best trial is scored again on
fresh seeds, beside the starting settings, and written to best.yaml. `drl resume DIR` goes on with
a search, and takes trials=, seconds= and code=today."""

import json
from collections.abc import Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from drlcli.base import user_code, yaml_text
from drlcli.base.errors import UserError, missing_extra, say
from drlcli.base.fields import Count, Positive, Settings
from drlcli.base.files import write_text
from drlcli.cli import options
from drlcli.config import command_line, overrides, stored
from drlcli.config.composing import Composer
from drlcli.config.moving import project_of
from drlcli.config.overrides import Override
from drlcli.config.validation import validated
from drlcli.runs import folder as run_folder
from drlcli.runs import trust
from drlcli.runs.criterion import Criterion
from drlcli.runs.history import History
from drlcli.runs.trust import IMPORT_PATH, Claim
from drlcli.sweeps import members, pinning, planning, report
from drlcli.sweeps.comparing import compare
from drlcli.sweeps.launching import Launch
from drlcli.sweeps.results import read_runs
from drlcli.sweeps.running import run_members

if TYPE_CHECKING:
    from drlcli.sweeps.tuning import Search

USAGE = "drl tune [settings.yaml] [key=value ...]"
BEST = "best.yaml"


class Options(Settings):
    trials: Count = 50
    """How many settings to try."""
    seconds: Positive | None = None
    """Start no more trials after this long."""
    seeds: Annotated[Count, Field(le=1000)] = 2
    """Runs in each trial. Its score is the mean of their final scores."""
    fresh_seeds: Annotated[Count, Field(le=1000)] = 5
    """Runs on which the best trial is scored again."""
    prune: bool = True
    """Give up a trial whose evaluations fall behind the median of those before it."""
    space: Path | None = None
    """A YAML file that changes, adds or removes keys of the algorithm's search space."""


@user_code.afresh()
def run(arguments: Sequence[str]) -> int:
    _require_optuna()
    from drlcli.sweeps.space import search_space
    from drlcli.sweeps.tuning import Search

    command = command_line.parse(arguments)
    if command.show or command.multirun:
        raise UserError("-m and --cfg belong to `drl train`. See `drl tune --help`.")
    own = [word for word in command.words if word.partition("=")[0] in Options.model_fields]
    chosen, composer = options.parse(Options, own), Composer(command)
    swept = planning.swept_keys(word for word in command.words if word not in own)
    typed = [Override(key, values[0]) for key, values in swept if len(values) == 1]
    job = composer.job(typed)
    if not job.settings.eval.final_episodes:
        raise UserError("Trials are ranked by their final score. Set eval.final_episodes above 0.")
    start = job.settings.as_written()
    file = chosen.space and chosen.space.expanduser()
    space = search_space(start, file, swept, composer.built_on(typed))
    search = Search(start, space, **chosen.model_dump(exclude={"space"}))

    folder, numbered = job.sweep
    if not numbered:
        members.refuse_if_taken(folder)
    elif folder.name.endswith("_sweep"):
        folder = folder.with_name(f"{folder.name.removesuffix('_sweep')}_tune")
    with closing(Launch(composer, typed)) as launch:
        _require_pool(launch)
        first = planning.TryOut(members.ONLY, planning.as_member(job.settings))
        code = planning.try_out(launch.pool, [first]) | pinning.todays(search.choices())
        folder = run_folder.make(folder.absolute(), numbered)
        with run_folder.locked(folder):
            members.refuse_if_taken(folder)
            pinning.pin(folder, code, project_of(start))
            return _finish(launch, folder, launch.record(command), search)


def resume_search(
    launch: Launch, sweep: pinning.Reopened, record: dict[str, Any], changes: Sequence[Override]
) -> int:
    _require_optuna()
    from drlcli.sweeps.tuning import Search

    _require_pool(launch)
    places = [each for each in changes if each.key == IMPORT_PATH]
    changes = [each for each in changes if each not in places]
    for key, _ in changes:
        if key not in ("trials", "seconds", "fresh_seeds"):
            raise UserError(
                f"{key} cannot change in the middle of a search, though trials, seconds, "
                f"fresh_seeds and {IMPORT_PATH} can. Start another with `drl tune`."
            )
    changed = validated(Options, dict(changes)).model_dump(exclude_unset=True)
    folder, start = sweep.folder, record["search"]["start"]
    start = stored.vetted(start, folder, places, sweep.trusted).tree
    search = Search(**record["search"] | changed | {"start": start})
    trees = search.choices()
    # The user's own choices are still theirs in the place that they have taken them to.
    if not _space_claim(folder, search).known:
        beyond = (each for tree in trees for each in trust.claims(tree).values())
        known = trust.claims(trees[0]).values()
        trust.require((each for each in beyond if each not in known), folder, sweep.trusted)
    runs = sorted(each.parent for each in folder.glob(f"*/*/seed=*/{run_folder.CONFIG}"))
    if places:
        planning.revise(runs, [*places, Override(stored.TRUST, sweep.trusted)])
    sweep.follow(members.unfinished(runs))
    members.write_record(folder, record | {"search": search._asdict()})
    sweep.settle(trees)
    return _finish(launch, folder, record, search)


def _space_claim(folder: Path, search: Search) -> Claim:
    return Claim("search", History.read(folder).id, (json.dumps(search.space),))


def _require_optuna() -> None:
    if not find_spec("optuna"):
        raise missing_extra("`drl tune`", "tune")


def _require_pool(launch: Launch) -> None:
    if not launch.local:
        raise UserError(
            "`drl tune` runs on the pool of one machine, so leave hydra/launcher out. "
            "On a cluster, submit the command itself as one job with many cores."
        )


def _finish(launch: Launch, folder: Path, record: dict[str, Any], search: Search) -> int:
    from drlcli.sweeps import tuning

    members.write_record(folder, record | {"search": search._asdict()})
    _space_claim(folder, search).remember()
    for tree in search.choices():
        trust.remember(tree)
    word = run_folder.shell_word(folder)
    size = f"{report.counted(search.trials, 'trial')} of {report.counted(search.seeds, 'seed')}"
    say(f"Searching {', '.join(search.space)}: {size} -> {word}")
    study = tuning.run_search(launch.pool, folder, search)
    ranking = tuning.rank(study, folder, search.space)
    trial, drawn = ranking.best, ranking.drawn
    best = search.settings(drawn)
    write_text(folder / BEST, yaml_text.dumps(best))

    # The best trial's own score is flattered by the luck that made it the best.
    fresh = range(search.seeds, search.seeds + search.fresh_seeds)
    contenders = {f"trial_{trial.number:04d}": best, "start": search.start}
    runs = {
        run: name.replace("_", " ")
        for name, settings in contenders.items()
        for run in search.runs(folder / "fresh" / name, settings, fresh)
    }
    if left := members.unfinished(runs):
        say("Scoring the best trial, and the starting settings, on fresh seeds.")
        run_members(launch.pool, folder, left)

    counts = ", ".join(f"{count} {state}" for state, count in tuning.tally(study).items())
    cut = any(run.result.eval_episodes_cut for run in ranking.runs)
    sampled = any(run.result.eval_actions == "sampled" for run in ranking.runs)
    criterion = Criterion(best["eval"]["metric"], best["eval"]["mode"])
    score = f"{trial.value:,.5g}{'*' * cut}" + f" in {criterion}" * (criterion != Criterion())
    score += " (sampled actions)" * sampled
    print(f"Trials: {counts}. The best, number {trial.number}, scored {score} with")
    print(*(f"  {key}={overrides.written(value)}" for key, value in drawn), sep="\n")
    if cut:
        print(report.CUT)
    if ranking.outdated:
        print(
            f"Not ranked, as they ran earlier code: trials {', '.join(map(str, ranking.outdated))}"
        )
    comparison = compare(read_runs(runs), names=runs)
    print(f"\nOn fresh seeds:\n{report.as_text(comparison, more_seeds='fresh_seeds={}')}")
    print(f"\nSaved in {word}\n\nNext:\n  drl train {run_folder.shell_word(folder / BEST)}")
    if lost := tuning.lost(study):
        print(f"  drl resume {word}    # tries {report.counted(lost, 'failed trial')} again")
    print(f"  drl board {word}\n  drl resume {word} trials={2 * search.trials}")
    return 1 if lost or members.unfinished(list(runs)[: search.fresh_seeds]) else 0


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)
