"""The one training loop. It names no algorithm."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from drlcli.base.errors import NotFinite, diverged
from drlcli.base.seeds import derive
from drlcli.base.state import export_state
from drlcli.training import archive
from drlcli.training.checkpoints import Checkpoints
from drlcli.training.driver import Driver
from drlcli.training.evaluation import Score
from drlcli.training.events import EventWriter
from drlcli.training.folder import BEST_POLICY, POLICY
from drlcli.training.interrupts import Interrupted, StopRequest
from drlcli.training.progress import Display
from drlcli.training.settings import RunSettings

_TRAINING_TO_SAVING = 100
_SECONDS_BETWEEN_LOOKS = 0.25

type Pruner = Callable[[int, float], bool]
"""Told each evaluation's step and return, it says whether to give the run up."""


@dataclass
class Record:
    """What the loop itself remembers across a resume."""

    seconds: float = 0.0
    logged_at: int = 0
    evaluated_at: int = 0
    evaluation_steps: int = 0
    train_return: float | None = None
    eval_return: float | None = None
    best_return: float | None = None


@dataclass
class Loop:
    settings: RunSettings
    driver: Driver
    folder: Path
    events: EventWriter
    display: Display
    stop: StopRequest
    record: Record
    prune: Pruner | None = None

    def __post_init__(self) -> None:
        now, steps, total = time.monotonic(), self.driver.steps, self.settings.total_steps
        self.evaluate = self.driver.agent.evaluator()
        self._began = now - self.record.seconds
        self._logged, self._first_step = (now, steps), steps
        self._warm: tuple[float, int] | None = None
        self._save_at, self._saved_steps = now + self.settings.checkpoint.every_seconds, steps
        self._log_every = self.settings.log.every_steps or max(
            min(total // 100, 10_000), total // 2_000, 1
        )

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def findings(self) -> dict[str, Any]:
        """The loop's part of `result.json`, at any moment."""
        return {"best_eval_return": self.record.best_return}

    def run(self) -> tuple[str, Score | None]:
        """Trains to the end. Returns the setting that ended it, and the final score."""
        driver, total = self.driver, self.settings.total_steps
        try:
            while not (ended_by := self._housekeeping()):
                until, look = self._next_due(), time.monotonic() + _SECONDS_BETWEEN_LOOKS
                driver.advance(driver.steps / total)
                while driver.steps < until and time.monotonic() < look:
                    driver.advance(driver.steps / total)
            return ended_by, self._finish(scored=ended_by != "pruning")
        except NotFinite as error:
            raise self._located(error) from None
        except Interrupted:
            self._checkpoint()
            raise

    def _housekeeping(self) -> str | None:
        """Does what is due between updates. Returns the setting that ends the run, if one does."""
        settings, record, steps = self.settings, self.record, self.driver.steps
        if steps >= _next_multiple(record.logged_at, self._log_every):
            self._log()
        if steps >= settings.total_steps:
            return "total_steps"
        if steps >= self._next_evaluation():
            score = self._score(settings.eval.episodes)
            if self.prune and self.prune(steps, score.mean):
                return "pruning"
        goal, budget = settings.stop.at_return, settings.stop.after_seconds
        if goal is not None and record.eval_return is not None and record.eval_return >= goal:
            return "stop.at_return"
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
        thrifty = settings.stop.at_return is None and not self.evaluate.is_cheap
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

    def _show(self) -> None:
        record, steps, now = self.record, self.driver.steps, time.monotonic()
        returns = {"return": record.train_return, "eval": record.eval_return}
        note = "  ".join(
            f"{name} {value:,.5g}" for name, value in returns.items() if value is not None
        )
        rate = (steps - self._warm[1]) / (now - self._warm[0]) if self._warm else 0
        if not self._warm and steps > self._first_step:  # the first steps may have compiled
            self._warm = now, steps
        self.display.show(steps, note, rate)

    def _score(self, episodes: int, stream: str = "evaluation") -> Score:
        record, steps = self.record, self.driver.steps
        score = self.evaluate(episodes, derive(self.settings.seed, stream, steps), self._heed_stop)
        if steps > record.evaluated_at:
            self.events.scalars(steps, {"eval/return": score.mean})
        record.evaluated_at, record.evaluation_steps = steps, score.steps
        record.eval_return = score.mean
        if record.best_return is None or score.mean >= record.best_return:
            record.best_return = score.mean
            self._save_policy(BEST_POLICY)
        return score

    def _finish(self, scored: bool) -> Score | None:
        if self.driver.steps > self.record.logged_at:
            self._log()
        self._checkpoint()
        episodes = self.settings.eval.final_episodes
        score = self._score(episodes, "final evaluation") if episodes and scored else None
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
        Checkpoints(self.folder).save(state, steps, self.settings.checkpoint.keep)
        self._save_policy(POLICY)
        now = time.monotonic()
        pause = max(self.settings.checkpoint.every_seconds, _TRAINING_TO_SAVING * (now - began))
        self._save_at, self._saved_steps = now + pause, steps

    def _save_policy(self, name: str) -> None:
        archive.save(self.folder / name, self.driver.agent.as_policy())

    def _heed_stop(self) -> None:
        if self.stop.signal_number:
            raise Interrupted(self.folder, self.stop.signal_number)

    def _located(self, error: NotFinite) -> NotFinite:
        """NaN outputs come of a NaN loss, which is the more useful thing to name."""
        try:
            self.driver.check()
        except NotFinite as loss:
            error = loss
        error.step = error.step or self.driver.steps
        return error


def _next_multiple(after: int, every: int) -> int:
    return (after // every + 1) * every
