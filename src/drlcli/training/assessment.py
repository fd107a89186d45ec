"""What a run makes of its evaluations: greedy or sampled actions, the best policy, and the score.

Nothing is reported from the episodes by which it was chosen.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from drlcli.base.errors import UserError, say
from drlcli.base.seeds import derive
from drlcli.runs import archive
from drlcli.runs.folder import BEST_POLICY
from drlcli.runs.holding import HeldFolder
from drlcli.training.driver import Driver
from drlcli.training.scores import Score, standard_error
from drlcli.training.settings import RunSettings

_FEWEST_COMPARED, _MOST_COMPARED = 4, 128
_AT_THE_END, _ON_THE_WAY = (1 / 20, 32), (1 / 200, 8)
"""For a comparison of greedy and sampled actions: its share of a run's steps, and the episodes
that it may take beyond that share while sampling seems better but is not clearly so."""


@dataclass
class Record:
    """What the loop itself remembers across a resume."""

    seconds: float = 0.0
    logged_at: int = 0
    evaluated_at: int = 0
    evaluation_steps: int = 0
    train_return: float | None = None
    eval_return: float | None = None
    """The latest score, by `eval.metric`."""
    best_return: float | None = None
    """The score by which the best policy was chosen, which therefore flatters it."""
    ground: str = ""
    """What those two were measured on."""
    sampled: bool = False
    fresh_episodes_at: list[int] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)


def is_clearly_ahead(one: Score, other: Score, standard_errors: float = 2.0) -> bool:
    noise = math.hypot(one.standard_error, other.standard_error)
    return one.lead_over(other) > standard_errors * noise + 1e-6 * abs(other.mean)


class Assessment:
    def __init__(
        self,
        settings: RunSettings,
        driver: Driver,
        record: Record,
        folder: HeldFolder,
        on_progress: Callable[[], None],
    ) -> None:
        self._settings, self._driver, self._record = settings, driver, record
        self._folder, self._on_progress = folder, on_progress
        self.evaluate = driver.agent.evaluator()
        self._chooses = settings.eval.actions == "auto" and self.evaluate.can_sample
        if not self._chooses:
            record.sampled = settings.eval.actions == "sampled"
        self.best_score: Score | None = None
        """Of the best policy, on fresh episodes, once the run has ended."""
        self._steps_played = 0
        # The best policy may have been saved after the checkpoint.
        best = self._best_policy() if driver.steps else None
        record.best_return = best.get("chosen_by", record.best_return) if best else None
        self._criterion, ground = settings.eval.criterion, settings.eval.ground
        self._best_is_stale = best is not None and best.get("ground", "") != ground
        if record.ground != ground:
            record.ground, record.eval_return = ground, None

    def policy(self, sampled: bool) -> dict[str, Any]:
        """What a policy file holds."""
        return self._driver.agent.as_policy() | {"sampled": sampled}

    def on_the_way(self) -> Score:
        record, episodes, self._steps_played = self._record, self._settings.eval.episodes, 0
        self._measure_best_again()
        sampled = record.sampled
        score = None if self._chooses and sampled else self._play(episodes, sampled, "evaluation")
        if self._chooses and (score is None or self._lags_behind_training(score)):
            sampled = self._better_actions(*_ON_THE_WAY).sampled
        if score is None or score.sampled != sampled:
            score = self._play(episodes, sampled, "evaluation")
        self.evaluate.settle()
        self._keep_if_best(score)
        self._note(score)
        return score

    def at_the_end(self) -> Score:
        record, settings = self._record, self._settings.eval
        self._measure_best_again()
        choice = self._better_actions(*_AT_THE_END) if self._chooses else None
        sampled = choice.sampled if choice else record.sampled
        score = self._play(settings.final_episodes, sampled, "final evaluation")
        if choice is None and record.best_return is not None:
            choice = self._play(settings.episodes or settings.final_episodes, sampled, "choosing")
        best = None if self._is_best(choice or score) else self._best_policy()
        if best:
            with self._driver.agent.acting_as(best):
                fresh = self._play(settings.final_episodes, best["sampled"], "best")
        # An earlier best may have been lucky, or chosen before the environment was mended.
        if not best or is_clearly_ahead(score, fresh):
            fresh, record.best_return = score, None
            self._keep_if_best(choice or score)
        self.best_score = fresh
        self._note(score)
        return score

    def _play(self, episodes: int, sampled: bool, *stream: str | int) -> Score:
        seed = derive(self._settings.seed, *stream, self._driver.steps)
        score = self.evaluate(episodes, seed, self._on_progress, sampled).by(self._criterion)
        self._steps_played += score.steps
        return score

    def _lags_behind_training(self, greedy: Score) -> bool:
        """Training's episodes are sampled ones, and cost nothing more."""
        training, returns = self._record.train_return, greedy.returns
        return training is not None and returns.mean() + standard_error(returns) < training

    def _better_actions(self, share: float, fewest_if_open: int) -> Score:
        """The score of greedy actions, unless sampled ones are clearly ahead. The episodes double
        until that is beyond doubt, or the steps run out."""

        def both(episodes: int, played: int) -> list[Score]:
            return [self._play(episodes, each, "actions", played) for each in (False, True)]

        greedy, sampled = both(_FEWEST_COMPARED, 0)
        while (played := len(greedy.returns)) < _MOST_COMPARED:
            hinted = sampled.lead_over(greedy) > 0 or self._lags_behind_training(greedy)
            is_open = hinted and not is_clearly_ahead(sampled, greedy)
            in_reach = 2 * (greedy.steps + sampled.steps) <= share * self._settings.total_steps
            if is_clearly_ahead(sampled, greedy, standard_errors=5):
                break
            if not in_reach and not (is_open and played < fewest_if_open):
                break
            more = both(played, played)
            greedy, sampled = greedy.joined(more[0]), sampled.joined(more[1])
        return sampled if is_clearly_ahead(sampled, greedy) else greedy

    def _note(self, score: Score) -> None:
        record = self._record
        if self._chooses and score.sampled != record.sampled:
            say(
                "Sampled actions score clearly better than greedy ones, so the policy now samples."
                if score.sampled
                else "Greedy actions have caught up with sampled ones, so the policy is greedy."
            )
        record.evaluated_at, record.evaluation_steps = self._driver.steps, self._steps_played
        record.eval_return, record.sampled = score.mean, score.sampled

    def _is_best(self, score: Score) -> bool:
        best = self._record.best_return
        return best is None or self._criterion.reaches(score.mean, best)

    def _keep_if_best(self, score: Score) -> None:
        if self._is_best(score):
            self._keep(self.policy(score.sampled), score)

    def _keep(self, policy: dict[str, Any], score: Score) -> None:
        self._record.best_return = score.mean
        chosen = {"chosen_by": score.mean, "ground": self._record.ground}
        archive.save(self._folder / BEST_POLICY, policy | chosen)

    def _measure_best_again(self) -> None:
        """After a resume that has changed the metric, or where it is measured."""
        if self._best_is_stale and (best := self._best_policy()):
            episodes = self._settings.eval.episodes or self._settings.eval.final_episodes
            with self._driver.agent.acting_as(best):
                self._keep(best, self._play(episodes, best["sampled"], "best again"))
        self._best_is_stale = False

    def _best_policy(self) -> dict[str, Any] | None:
        path = self._folder / BEST_POLICY
        try:
            return archive.load(path) if path.exists() else None
        except UserError as error:
            say(f"{error} The next best policy will take its place.")
            return None
