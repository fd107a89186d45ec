"""What an algorithm measures, averaged until the loop logs it."""

import math
from typing import Any

from drlcli.base.errors import diverged
from drlcli.base.state import export_state, restore_state
from drlcli.nets.update import Update


class Metrics:
    def __init__(self) -> None:
        self.updates: list[Update] = []
        self._noted: dict[str, list[float]] = {}

    def note(self, **values: float) -> None:
        """Add figures that were worked out outside an update."""
        for name, value in values.items():
            total = self._noted.setdefault(name, [0.0, 0])
            total[0] += float(value)
            total[1] += 1

    def means(self) -> dict[str, float]:
        """Raises `NotFinite` if one of them is."""
        means = {name: mean for update in self.updates for name, mean in update.means().items()}
        means |= {name: total / count for name, (total, count) in self._noted.items()}
        if broken := [name for name, mean in means.items() if not math.isfinite(mean)]:
            losses = [name for name in broken if name.endswith("loss")]
            raise diverged(f"The {' and the '.join(losses or broken[:1]).replace('_', ' ')}")
        return means

    def drain(self) -> dict[str, float]:
        means = self.means()
        self._noted.clear()
        for update in self.updates:
            update.clear()
        return means

    def export_state(self) -> dict[str, Any]:
        updates = {str(index): export_state(each) for index, each in enumerate(self.updates)}
        return {"noted": self._noted, "updates": updates}

    def restore_state(self, state: dict[str, Any]) -> None:
        self._noted = state["noted"]
        for index, update in enumerate(self.updates):
            restore_state(update, state["updates"][str(index)])
