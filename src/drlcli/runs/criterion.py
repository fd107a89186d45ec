"""What a run's score is, and which way is better."""

from typing import Any, Literal, NamedTuple, Self

RETURN = "return"

Mode = Literal["max", "min"]


class Criterion(NamedTuple):
    metric: str = RETURN
    """The return, or a key of the `info` of each episode's last step."""
    mode: Mode = "max"

    @classmethod
    def of(cls, result: dict[str, Any]) -> Self:
        return cls(result.get("eval_metric", RETURN), result.get("eval_mode", "max"))

    @property
    def sign(self) -> int:
        """Times a score, it gives a number of which more is better."""
        return 1 if self.mode == "max" else -1

    @property
    def info_keys(self) -> tuple[str, ...]:
        return () if self.metric == RETURN else (self.metric,)

    def reaches(self, score: float, goal: float) -> bool:
        """Whether `score` is as good as `goal`, or better."""
        return self.sign * score >= self.sign * goal

    def __str__(self) -> str:
        return self.metric + " (less is better)" * (self.mode == "min")


def score_in(result: dict[str, Any]) -> float | None:
    """A run's final score. Release 0.1 knew only the return."""
    score: float | None = result.get("eval_score", result.get("eval_return"))
    return score
