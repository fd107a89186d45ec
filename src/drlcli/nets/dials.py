"""Hyperparameters as tensors, so that changing one never changes the compiled update."""

from collections.abc import Mapping

import torch
from torch import Tensor

from drlcli.maths.schedules import Linear
from drlcli.nets.mirror import Mirror


class Dials:
    """`dials.gamma` is the current value of `algo.gamma`, and so for each real-valued setting."""

    def __init__(self, values: Mapping[str, object], device: str) -> None:
        schedules = {
            name: value if isinstance(value, Linear) else Linear(value, value)
            for name, value in values.items()
            if isinstance(value, Linear | float)
        }
        self._values = Mirror(
            torch.tensor([each.start for each in schedules.values()], device=device)
        )
        self._moving = [
            (index, name, schedule)
            for index, (name, schedule) in enumerate(schedules.items())
            if not schedule.constant
        ]
        self.progress = 0.0
        vars(self).update(zip(schedules, self._values.tensor, strict=True))

    def __getattr__(self, name: str) -> Tensor:
        raise AttributeError(f"algo.{name} is not a real-valued setting or a schedule")

    def turn_to(self, progress: float) -> None:
        """`progress` is the fraction of the run that is done."""
        self.progress = progress
        if self._moving:
            for index, _, schedule in self._moving:
                self._values.array[index] = schedule(progress)
            self._values.push()

    def scheduled(self) -> dict[str, float]:
        return {name: schedule(self.progress) for _, name, schedule in self._moving}
