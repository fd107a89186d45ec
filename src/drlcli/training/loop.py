"""The one training loop. It names no algorithm."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from typing import Any

from drlcli.base import ranks
from drlcli.base.errors import NotFinite, diverged, say
from drlcli.base.state import export_state
from drlcli.envs.answers import MissingMetric
from drlcli.envs.env_copy import is_from_environment
from drlcli.jit.compiled import checked_once
from drlcli.runs import archive
from drlcli.runs.checkpoints import Checkpoints
from drlcli.runs.criterion import RETURN
from drlcli.runs.events import EventWriter
from drlcli.runs.folder import POLICY, flattened, settings_checksum, shell_word
from drlcli.runs.holding import HeldFolder
from drlcli.runs.naming import PYTHON_CALLBACK
from drlcli.training.assessment import Assessment, Record
from drlcli.training.callbacks import Callbacks
from drlcli.training.driver import Driver
from drlcli.training.interrupts import Interrupted, StopRequest
from drlcli.training.live_run import Surroundings
from drlcli.training.progress import Display
from drlcli.training.scores import Score
from drlcli.training.settings import RunSettings

_TRAINING_TO_SAVING = 100
_SECONDS_BETWEEN_LOOKS = 0.25

type Pruner = Callable[[int, float], bool]
"""Told each evaluation's step and score, it says whether to give the run up."""


@dataclass
class Loop:
    settings: RunSettings
    driver: Driver
    folder: HeldFolder
    events: EventWriter
    display: Display
    stop: StopRequest
    record: Record
    callbacks: Callbacks
    prune: Pruner | None = None

    def __post_init__(self) -> None:
        now, steps, total = time.monotonic(), self.driver.steps, self.settings.total_steps
        self.assessment = Assessment(
            self.settings, self.driver, self.record, self.folder, self._heed_stop
        )
        self._began = now - self.record.seconds
        self._logged, self._first_step = (now, steps), steps
        self._warm: tuple[float, int] | None = None
        self._save_at, self._saved_steps = now + self.settings.checkpoint.every_seconds, steps
        self._log_every = self.settings.log.every_steps or max(
            min(total // 100, 10_000), total // 2_000, 1
        )
        inputs = filter(
            None, [*self.record.inputs, *self.driver.agent.inputs, *self.callbacks.inputs]
        )
        self.record.inputs = list(dict.fromkeys(inputs))
        self._is_exact = True
        self._note_fresh_episodes(self.driver.agent.interrupted)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def findings(self) -> dict[str, Any]:
        """The loop's part of `result.json`, at any moment."""
        best, criterion = self.assessment.best_score, self.settings.eval.criterion
        return {
            "eval_metric": criterion.metric,
            "eval_mode": criterion.mode,
            "best_eval_score": best and best.mean,
            "best_eval_return": best and float(best.returns.mean()),
            "fresh_episodes_at": self.record.fresh_episodes_at,
            "inputs": self.record.inputs,
            "settings": settings_checksum(flattened(self.settings.as_written())),
            **self.driver.agent.findings,
        }

    def run(self) -> tuple[str, Score | None]:
        """Trains to the end. Returns the setting that ended it, and the final score."""
        driver, total = self.driver, self.settings.total_steps
        try:
            with self._saved_if_it_fails():
                self.callbacks.start(self._surroundings())
            while not (ended_by := self._housekeeping()):
                until, look = self._next_due(), time.monotonic() + _SECONDS_BETWEEN_LOOKS
                with nullcontext() if driver.calls_users_code else checked_once():
                    driver.advance(driver.steps / total)
                    while (steps := driver.steps) < until and time.monotonic() < look:
                        driver.advance(steps / total)
            return ended_by, self._finish(scored=ended_by != "pruning")
        except NotFinite as error:
            raise self._located(error) from None
        except Interrupted, MissingMetric:
            self._checkpoint()
            raise
        except Exception as error:
            # Ctrl-C also reaches a simulator's own process. What was learned is whole all the same.
            if not (self.stop.signal_number and is_from_environment(error) and ranks.count == 1):
                raise
            self._checkpoint()
            raise Interrupted(self.folder.path, self.stop.signal_number) from error

    def _surroundings(self) -> Surroundings:
        def policy() -> dict[str, Any]:
            return self.assessment.policy(self.record.sampled)

        return Surroundings(self.driver, self.folder, self.events.scalars, policy)

    def _housekeeping(self) -> str | None:
        """Does what is due between updates. Returns the setting that ends the run, if one does."""
        settings, record, steps = self.settings, self.record, self.driver.steps
        if steps >= _next_multiple(record.logged_at, self._log_every):
            self._log()
        if steps >= settings.total_steps:
            return "total_steps"
        if steps >= self._next_evaluation():
            score = self._evaluate()
            if self.prune and self.prune(steps, score.mean):
                return "pruning"
        goal, budget, latest = (
            settings.stop.at_return,
            settings.stop.after_seconds,
            record.eval_return,
        )
        if (
            goal is not None
            and latest is not None
            and settings.eval.criterion.reaches(latest, goal)
        ):
            return "stop.at_return"
        if self.callbacks.have_stopped_it:
            return "callback"
        if budget is not None and self.seconds >= budget:
            return "stop.after_seconds"
        self._heed_stop()
        if steps > self._saved_steps and (
            time.monotonic() >= self._save_at or steps >= self._next_save()
        ):
            self._checkpoint()
        self._show()
        return None

    def _next_due(self) -> float:
        next_log = _next_multiple(self.record.logged_at, self._log_every)
        return min(self.settings.total_steps, next_log, self._next_evaluation(), self._next_save())

    def _next_save(self) -> float:
        every = self.settings.checkpoint.every_steps
        return _next_multiple(self._saved_steps, every) if every else math.inf

    def _next_evaluation(self) -> float:
        settings, record = self.settings, self.record
        if not settings.eval.episodes:
            return math.inf
        if settings.eval.every_steps:
            return _next_multiple(record.evaluated_at, settings.eval.every_steps)
        tenth = math.ceil(settings.total_steps / 10)
        # A run that waits for a return is told of it promptly, whatever that costs.
        thrifty = settings.stop.at_return is None and not self.assessment.evaluate.is_cheap
        rest = 10 * record.evaluation_steps if thrifty else 0
        return _next_multiple(record.evaluated_at + rest, tenth)

    def _log(self) -> None:
        now, steps, curves = time.monotonic(), self.driver.steps, self.driver.drain()
        then, steps_then = self._logged
        if steps > steps_then:
            curves["time/steps_per_second"] = (steps - steps_then) / (now - then)
        self.events.scalars(steps, curves)
        self._logged, self.record.logged_at = (now, steps), steps
        self.record.train_return = curves.get("train/return", self.record.train_return)
        with self._saved_if_it_fails():
            self.callbacks.tell("on_log", curves)

    def _show(self) -> None:
        record, steps, now = self.record, self.driver.steps, time.monotonic()
        note = "" if record.train_return is None else f"return {record.train_return:,.5g}  "
        if record.eval_return is not None:
            metric = self.settings.eval.metric
            name = "eval" if metric == RETURN else metric
            note += f"{name} {record.eval_return:,.5g} at {record.evaluated_at:,}"
        rate = (steps - self._warm[1]) / (now - self._warm[0]) if self._warm else 0
        if not self._warm and steps > self._first_step:  # the first steps may have compiled
            self._warm = now, steps
        self.display.show(steps, note.rstrip(), rate)

    def _evaluate(self, final: bool = False) -> Score:
        steps, is_new = self.driver.steps, self.driver.steps > self.record.evaluated_at
        sampled = self.record.sampled
        score = self.assessment.at_the_end() if final else self.assessment.on_the_way()
        metrics = _curves_of(score, *["eval/"] * is_new, *["eval/final_"] * final)
        self.events.scalars(steps, metrics)
        self._note_fresh_episodes(self.assessment.evaluate.interrupted)
        if final and self.record.sampled != sampled:
            self._save_policy()
        if is_new:
            # The last checkpoint is from before the final evaluation, so that the run can go on.
            with nullcontext() if final else self._saved_if_it_fails():
                self.callbacks.tell("on_eval", metrics)
        return score

    @contextmanager
    def _saved_if_it_fails(self) -> Iterator[None]:
        """A callback runs between updates, where all is whole."""
        try:
            yield
        except Exception as error:
            if not self.driver.steps:
                raise
            try:
                self._checkpoint()
            except Exception as second:
                error.add_note(f"The run could not be saved afterwards: {second}")
            else:
                command = f"drl resume {shell_word(self.folder.path)}"
                if PYTHON_CALLBACK in str(self.settings.callbacks):
                    command = f"drlcli.resume({str(self.folder.path)!r}, callbacks=[...])"
                say(f"A callback failed. The run is saved. Go on with:\n  {command}")
            raise

    def _note_fresh_episodes(self, cause: str) -> None:
        if cause and self._is_exact:
            self._is_exact = False
            self.record.fresh_episodes_at.append(self._first_step)
            say(
                f"The environment cannot be restored exactly: {cause}. "
                "Training goes on as it was, but on fresh episodes of a new environment, without "
                "what the old one carried from episode to episode."
            )

    def _finish(self, scored: bool) -> Score | None:
        if self.driver.steps > self.record.logged_at:
            self._log()
        self._checkpoint()
        score = self._evaluate(final=True) if self.settings.eval.final_episodes and scored else None
        self.callbacks.tell("on_end", _curves_of(score, "eval/", "eval/final_") if score else {})
        self._show()
        return score

    def _checkpoint(self) -> None:
        began, steps = time.monotonic(), self.driver.steps
        self.driver.check()
        if not all(each.isfinite().all() for each in self.driver.agent.model.parameters()):
            raise diverged("A weight")
        self.record.seconds = self.seconds
        state: dict[str, Any] = {
            "steps": steps,
            "settings": self.settings.as_written(),
            "driver": export_state(self.driver),
            "record": asdict(self.record),
            "events": self.events.position(),
        }
        if self.settings.callbacks:
            state["callbacks"] = self.callbacks.export_state()
        Checkpoints(self.folder.path).save(state, steps, self.settings.checkpoint.keep)
        self._save_policy()
        now = time.monotonic()
        pause = max(self.settings.checkpoint.every_seconds, _TRAINING_TO_SAVING * (now - began))
        self._save_at, self._saved_steps = now + pause, steps

    def _save_policy(self) -> None:
        archive.save(self.folder / POLICY, self.assessment.policy(self.record.sampled))

    def _heed_stop(self) -> None:
        if self.stop.signal_number:
            raise Interrupted(self.folder.path, self.stop.signal_number)

    def _located(self, error: NotFinite) -> NotFinite:
        """NaN outputs come of a NaN loss, which is the more useful thing to name."""
        try:
            self.driver.check()
        except NotFinite as loss:
            error = loss
        error.step = error.step or self.driver.steps
        return error


def _curves_of(score: Score, *prefixes: str) -> dict[str, float]:
    return {prefix + key: mean for prefix in prefixes for key, mean in score.means().items()}


def _next_multiple(after: int, every: int) -> int:
    return (after // every + 1) * every
