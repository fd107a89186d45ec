"""Values that change as a run goes on."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator


@dataclass(frozen=True)
class Linear:
    """Goes from `start` to `end` over the first `fraction` of the run, then stays."""

    start: float
    end: float
    fraction: float = 1.0

    def __call__(self, progress: float) -> float:
        done = progress / self.fraction if progress < self.fraction else 1.0
        return self.start + (self.end - self.start) * done

    @property
    def constant(self) -> bool:
        return self.start == self.end


def _parse(written: Any) -> Linear:
    if isinstance(written, Linear):
        return written
    parts = written if isinstance(written, list | tuple) else [written, written]
    try:
        schedule = Linear(*(float(str(part)) for part in parts))
    except TypeError, ValueError:
        raise ValueError(
            "should be a number, or a schedule: [start,end] or [start,end,fraction of the run]"
        ) from None
    if not all(0 <= value < float("inf") for value in (schedule.start, schedule.end)):
        raise ValueError("should be finite and at least 0")
    if not 0 < schedule.fraction <= 1:
        raise ValueError("a schedule's fraction of the run should be above 0 and at most 1")
    return schedule


def _write(schedule: Linear) -> float | list[float]:
    if schedule.constant:
        return schedule.start
    return [schedule.start, schedule.end, *([schedule.fraction] * (schedule.fraction < 1))]


Schedule = Annotated[Linear, PlainValidator(_parse), PlainSerializer(_write)]
