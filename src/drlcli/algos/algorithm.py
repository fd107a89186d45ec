"""What every algorithm is given, and what it has to provide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from torch import Tensor

from drlcli.algos.settings import AlgoSettings
from drlcli.base.errors import UserError
from drlcli.experience.collector import Collector
from drlcli.experience.source import Source
from drlcli.nets.compiling import Runtime
from drlcli.nets.dials import Dials
from drlcli.nets.metrics import Metrics
from drlcli.nets.model import Model
from drlcli.nets.networks import NetSpec
from drlcli.nets.optimizer import Optimizer, Weights
from drlcli.nets.update import StepFunction, Update


@dataclass
class Tools:
    settings: AlgoSettings
    runtime: Runtime
    seed: int

    def __post_init__(self) -> None:
        self.metrics = Metrics()
        self.dials = Dials(self.settings.dial_values(), self.runtime.device)
        self.rng = np.random.default_rng(self.seed)
        self.optimizers: list[Optimizer] = []

    def optimizer(self, parameters: Iterable[Tensor]) -> Optimizer:
        """Of the kind in `algo.optimizer`, for `descend`."""
        parameters = list(parameters)
        if any(set(parameters) & set(each.weights.parameters) for each in self.optimizers):
            raise UserError(
                "A parameter was given to two optimisers. Give the shared layers an optimiser of "
                "their own, and pass it to each descend() that should move them."
            )
        limit = None if self.settings.max_grad_norm is None else self.dials.max_grad_norm
        self.optimizers.append(Optimizer(Weights(parameters), self.settings.optimizer, limit))
        return self.optimizers[-1]

    def update(self, step: StepFunction) -> Update:
        """`step`, callable on numpy batches, and compiled if the run is."""
        self.metrics.updates.append(Update(step, self.runtime))
        return self.metrics.updates[-1]


@dataclass
class Setup(Tools):
    spec: NetSpec
    on_model: Callable[[Model, dict[str, Any]], None] = lambda model, options: None
    """Told of the model and its options as soon as it is built."""

    def model[Built: Model](self, kind: type[Built], **options: Any) -> Built:
        """`kind(spec, **options)`, on the run's device, with the weights of `init=` if given."""
        model = kind(self.spec, **options).on(self.runtime.device, self.runtime.precision)
        self.on_model(model, options)
        return model


class Algorithm(Protocol):
    """Built as `Algorithm(settings, setup)`. A checkpoint holds all that its attributes do."""

    Settings: ClassVar[type[AlgoSettings]]
    model: Model

    def source(self, collector: Collector) -> Source: ...

    def learn(self, batch: Any, steps: int) -> None:
        """`steps` is the time on the source's clock."""
