"""Searching with Optuna. Each trial is a pool's job, and each of its seeds an ordinary run."""

import functools
import itertools
import math
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, closing
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import optuna
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL, NullPool

from drlcli.base import user_code
from drlcli.base.errors import UserError, say
from drlcli.base.seeds import derive
from drlcli.config import stored
from drlcli.config.moving import project_of
from drlcli.config.overrides import Override
from drlcli.config.settings_tree import Tree, algo_settings_class, overridden, run_settings
from drlcli.runs.criterion import Mode, score_in
from drlcli.runs.folder import CONFIG, read_result, shell_word
from drlcli.sweeps import members, pinning
from drlcli.sweeps.planning import as_member
from drlcli.sweeps.pool import Pool
from drlcli.sweeps.results import Scored, read_runs
from drlcli.sweeps.running import Diverged, note_failure, run_member
from drlcli.sweeps.space import Space, draw
from drlcli.training.interrupts import Interrupted, stop_requests
from drlcli.training.progress import open_display

_STUDY = "search"
_MAY_NAME_CODE = ("env.", "eval.env", "net.module", "net.kwargs", "callbacks")
_STAGES, _STAGES_SPARED = 10, 3
"""Trials are compared at each tenth of a run, but not in the first few."""


class Search(NamedTuple):
    """All that `sweep.json` keeps of a search."""

    start: Tree
    space: Space
    trials: int
    seeds: int
    fresh_seeds: int
    prune: bool
    seconds: float | None

    def settings(self, drawn: list[Override]) -> Tree:
        """A choice may name a file by its path from the project. `drawn` comes from `study.db`."""
        stored.search_project(self.start)
        project = project_of(self.start)
        with chdir(project if project.is_dir() else "."):
            # A stranger's choices must name no tracker.
            tree = overridden(self.start, drawn) | {"log": self.start["log"]}
            return run_settings(tree, algo_settings_class(self.start)).as_written()

    def choices(self) -> list[Tree]:
        """The starting settings, and those with each choice that can lead to other code."""
        keys = (key for key in self.space if key.startswith(_MAY_NAME_CODE))
        listed = {key: self.space[key] for key in keys if isinstance(self.space[key], list)}
        drawn = [[Override(key, value)] for key in listed for value in listed[key]]
        return [self.settings(each) for each in ([], *drawn)]

    def runs(self, folder: Path, settings: Tree, offsets: range) -> list[Path]:
        """Writes those that are not there yet. Seeds count on from the one that was given."""
        runs = {folder / f"seed={self.start['seed'] + n}": self.start["seed"] + n for n in offsets}
        for run, seed in runs.items():
            if not (run / CONFIG).exists():
                seeded = run_settings(settings | {"seed": seed}, algo_settings_class(self.start))
                members.write_member(run, as_member(seeded))
        return list(runs)


@functools.lru_cache(maxsize=1)
def _storage(folder: Path) -> optuna.storages.RDBStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    url = URL.create("sqlite", database=str(folder / "study.db")).render_as_string()
    # No connection is kept open, as one must not be carried into a forked worker.
    options = {"poolclass": NullPool, "connect_args": {"timeout": 120}}
    return optuna.storages.RDBStorage(url, engine_kwargs=options)


def open_study(folder: Path, mode: Mode = "max") -> optuna.Study:
    """One that exists keeps the direction that it was made with."""
    return optuna.create_study(
        storage=_storage(folder),
        study_name=_STUDY,
        direction="maximize" if mode == "max" else "minimize",
        pruner=optuna.pruners.MedianPruner(n_warmup_steps=_STAGES_SPARED),
        load_if_exists=True,
    )


def _running_trial(study: optuna.Study, folder: Path, number: int) -> optuna.Trial:
    storage = _storage(folder)
    study_id = storage.get_study_id_from_name(_STUDY)
    return optuna.Trial(study, storage.get_trial_id_from_study_id_trial_number(study_id, number))


class Outcome(NamedTuple):
    state: TrialState
    score: float | None = None
    error: str | None = None
    """Why its settings cannot work. It is stored as pruned, so that the sampler keeps away."""


def _home(folder: Path, number: int) -> Path:
    return folder / "trials" / f"{number:04d}"


class TrialJob(NamedTuple):
    folder: Path
    search: Search
    number: int
    drawn: list[Override]

    @property
    def home(self) -> Path:
        return _home(self.folder, self.number)

    def __call__(self) -> Outcome:
        with user_code.afresh(pinning.pinned(self.folder).sources):
            return self._run()

    def _run(self) -> Outcome:
        trial = _running_trial(open_study(self.folder), self.folder, self.number)
        try:
            settings, scores = self.search.settings(self.drawn), []
        except UserError as error:  # each value is sound, but not these together
            return Outcome(TrialState.PRUNED, error=str(error))
        for index in range(self.search.seeds):
            (run,) = self.search.runs(self.home, settings, range(index, index + 1))
            prune = functools.partial(_is_behind, trial, index, settings["total_steps"])
            try:
                if members.unfinished([run]):
                    run_member(run, prune if self.search.prune else None)
            except KeyboardInterrupt:
                return Outcome(TrialState.RUNNING)
            except Diverged as error:
                return Outcome(TrialState.PRUNED, error=str(error))
            result = read_result(run)
            if result["ended_by"] == "pruning":
                return Outcome(TrialState.PRUNED)
            scores.append(score_in(result) or 0.0)
        return Outcome(TrialState.COMPLETE, fmean(scores))


def _is_behind(trial: optuna.Trial, index: int, total: int, steps: int, score: float) -> bool:
    with warnings.catch_warnings(action="ignore"):  # of two reports in a stage, the first holds
        trial.report(score, index * _STAGES + math.floor(_STAGES * steps / total))
    return trial.should_prune()


def run_search(pool: Pool, folder: Path, search: Search) -> optuna.Study:
    """Runs the trials that are still to do, first those that were cut short or lost.

    A trial that fails, other than through its settings, stays running in the study. It is tried
    once more at the end, and again by each resume.
    """
    study, began = open_study(folder, search.start["eval"].get("mode", "max")), time.monotonic()
    deadline = began + (search.seconds or math.inf)
    ended = len(study.get_trials(False, (TrialState.COMPLETE, TrialState.PRUNED)))
    before, note = ended, _standing(study)
    with stop_requests() as stop, closing(open_display(search.trials, "trials")) as display:

        def on_wait() -> bool:
            spent = time.monotonic() - began
            if search.seconds:  # which may end it long before the last trial
                display.show(ended, f"{note}  {spent:.0f}/{search.seconds:.0f} s", 0)
            else:
                display.show(ended, note, (ended - before) / spent)
            return not stop.signal_number

        for _ in range(2):
            for job, outcome, error in pool.run(_jobs(study, folder, search, deadline), on_wait):
                if error:
                    for run in members.unfinished(job.home.glob("seed=*")):
                        note_failure(run, error)
                    outcome = Outcome(TrialState.RUNNING, error=str(error))
                if outcome.error:
                    say(f"Trial {job.number} failed: {outcome.error}")
                    _running_trial(study, folder, job.number).set_user_attr("error", outcome.error)
                if outcome.state != TrialState.RUNNING:
                    study.tell(job.number, outcome.score, outcome.state)
                    ended += 1
                note = _standing(study)
    if stop.signal_number:
        raise Interrupted(folder, stop.signal_number)
    return study


def _jobs(study: optuna.Study, folder: Path, search: Search, deadline: float) -> Iterator[TrialJob]:
    trials = study.get_trials(deepcopy=False)
    cut_short = [each.number for each in trials if each.state == TrialState.RUNNING]
    new = itertools.takewhile(
        lambda _: time.monotonic() < deadline, range(len(trials), search.trials)
    )
    for number in itertools.chain(cut_short, new):
        # A sampler for each trial, or a resumed search would draw its first trials again.
        seed = derive(search.start["seed"], "trial", number) % 2**32
        study.sampler = optuna.samplers.TPESampler(seed=seed)
        trial = _running_trial(study, folder, number) if number in cut_short else study.ask()
        if trial.user_attrs.get("error"):
            trial.set_user_attr("error", None)
        yield TrialJob(folder, search, number, draw(trial, search.space, search.start))


def lost(study: optuna.Study) -> int:
    """How many trials a resume would try again."""
    return len(study.get_trials(False, [TrialState.RUNNING]))


def tally(study: optuna.Study) -> Counter[str]:
    return Counter(
        "failed" if trial.user_attrs.get("error") else trial.state.name.lower()
        for trial in study.get_trials(deepcopy=False)
    )


def _standing(study: optuna.Study) -> str:
    counts = tally(study)
    best = [f"best {study.best_value:,.5g}"] if counts["complete"] else []
    others = [f"{counts[state]} {state}" for state in ("pruned", "failed") if counts[state]]
    return ", ".join(best + others)


class Ranking(NamedTuple):
    best: FrozenTrial
    runs: list[Scored]
    """The best trial's."""
    outdated: list[int]
    """Trials that were not ranked, since they ran other code than later ones."""

    @property
    def drawn(self) -> list[Override]:
        return [Override(*pair) for pair in self.best.user_attrs["settings"]]


def rank(study: optuna.Study, folder: Path, space: Space) -> Ranking:
    """Of equal scores, the one that was ahead on the way wins."""
    ranked: list[tuple[FrozenTrial, list[Scored]]] = []
    outdated: list[int] = []
    latest: dict[str, str | None] = {}
    for trial in reversed(study.get_trials(False, [TrialState.COMPLETE])):
        found = read_runs(_home(folder, trial.number).glob("seed=*"))
        runs = [run for run in found if isinstance(run, Scored)]
        codes = {run.result.code for run in runs}
        edited = any(
            each.key == "code" and each.step for run in runs for each in run.result.changes
        )
        # A choice, as of a wrapper, may bring in other files.
        choices = repr([trial.params.get(key) for key in space if isinstance(space[key], list)])
        if edited or len(codes) > 1 or any(latest.setdefault(choices, c) != c for c in codes):
            outdated.insert(0, trial.number)
        else:
            ranked.insert(0, (trial, runs))
    if not ranked and outdated:
        raise UserError("The code was edited during each trial. Resume with more trials=.")
    if not ranked:
        then = f"run `drl resume {shell_word(folder)}`, with code=today if it was your code"
        then = then if lost(study) else "start a new search"
        raise UserError(
            f"No trial came to its end. Each run's {members.LOG} says why. Mend that, and {then}."
        )
    best, runs = (max if study.direction == optuna.study.StudyDirection.MAXIMIZE else min)(
        ranked, key=lambda each: (each[0].value, fmean(each[0].intermediate_values.values() or [0]))
    )
    return Ranking(best, runs, outdated)
