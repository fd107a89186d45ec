"""What the loop asks of a source of batches."""

from collections.abc import Iterable
from typing import Any, Protocol


class Source(Protocol):
    def next_round(self, progress: float) -> Iterable[Any]:
        """Gather some more experience, and hand over the batches that are now due, if any.

        `progress` is the fraction of the run that is done. A batch may be overwritten by the next.
        """
