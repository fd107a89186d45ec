"""What the loop asks of a source of batches."""

from collections.abc import Iterable
from typing import Any, Protocol

from drlcli.experience.collector import Collector


class Source(Protocol):
    @property
    def steps(self) -> int:
        """The run's clock: `total_steps`, schedules and curves all go by it."""

    def next_round(self, progress: float) -> Iterable[Any]:
        """Gather some more experience, and hand over the batches that are now due, if any.

        `progress` is the fraction of the run that is done. A batch may be overwritten by the next.
        """


class Collecting:
    """A source that collects `length` steps at a time. Its clock is the environments' steps."""

    saved: tuple[str, ...] = ()

    def __init__(self, collector: Collector, length: int, remedy: str = "env.num_envs") -> None:
        self.collector, self.latest = collector, collector.allocate(length, remedy)

    @property
    def steps(self) -> int:
        return self.collector.steps
