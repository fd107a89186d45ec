"""What a model says of rows of observations, in the environment's own units."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch

from drlcli.base.errors import UserError
from drlcli.envs.actions import Actions
from drlcli.envs.parts import dotted
from drlcli.nets.distributions import one_hot
from drlcli.nets.encoder import Obs
from drlcli.nets.model import Model, Noise

_SAMPLES = 200
_ROWS_AT_ONCE = 256


class Answers(NamedTuple):
    """Each has a row for each observation. What a model lacks has no columns."""

    value: np.ndarray
    q: np.ndarray
    probabilities: np.ndarray
    greedy: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """Action rows: the greedy one, and those a standard deviation to each side of it."""


class Control(NamedTuple):
    """One column of an action row."""

    name: str
    column: int
    offset: float
    scale: float
    bounds: tuple[float, float]
    logits: slice | None
    """Where its probabilities lie, if it is a choice."""

    def values(self, rows: np.ndarray) -> np.ndarray:
        values: np.ndarray = np.clip(self.offset + self.scale * rows[:, self.column], *self.bounds)
        return values

    @property
    def levels(self) -> range:
        return range(int(self.bounds[0]), int(self.bounds[1]) + 1)


def controls_of(actions: Actions) -> list[Control]:
    ends, found = np.cumsum([0, *actions.choices]), []
    for part in actions.parts:
        for i, column in enumerate(range(part.columns.start, part.columns.stop)):
            name = dotted((*part.path, i) if len(part.low) > 1 else part.path)
            logits = slice(*ends[column : column + 2]) if len(part.choices) else None
            bounds = part.low[i], part.high[i]
            name = name if name[:1].isalpha() else f"action {name}".strip()
            found.append(Control(name, column, part.offset[i], part.scale[i], bounds, logits))
    return found


def answers_of(model: Model, rows: np.ndarray, carry: np.ndarray | None = None) -> Answers:
    carry = np.zeros((len(rows), model.carry_size), np.float32) if carry is None else carry
    pieces = (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(rows), _ROWS_AT_ONCE))
    found = [_answers(model, rows[piece], carry[piece]) for piece in pieces]
    return Answers(*map(np.concatenate, zip(*found, strict=True)))


@torch.no_grad()
def _answers(model: Model, rows: np.ndarray, memory: np.ndarray) -> Answers:
    carry = torch.tensor(memory)
    obs = model.after(carry, model.preprocess(torch.tensor(rows)))
    actions, kind, nothing = model.spaces.actions, model.critics.kind, torch.zeros(len(rows), 0)
    value = nothing
    with suppress(UserError):  # it has none
        value = model.value(obs, carry)[:, None] * model.value_scale
    q = model.q(obs, carry) * model.value_scale if kind == "each_action" else nothing
    if kind == "each_action" and obs.legal is not None:
        q = q.masked_fill(~obs.legal, torch.nan)
    probabilities = _probabilities(model, obs, carry) if model.choices else nothing

    def off_centre(deviations: float) -> torch.Tensor:
        gumbel, uniform = torch.zeros(len(rows), actions.logits), torch.zeros(len(rows), 1)
        normal = torch.full((len(rows), actions.continuous), deviations)
        return model.act(obs, carry, Noise(gumbel, normal, uniform, torch.ones(())))[0]

    greedy = model.greedy(obs, carry)
    band = map(off_centre, (-1.0, 1.0)) if model.stochastic and actions.continuous else [greedy] * 2
    return Answers(*(each.numpy() for each in (value, q, probabilities, greedy, *band)))


def _probabilities(model: Model, obs: Obs, carry: torch.Tensor) -> torch.Tensor:
    """If the model does not give them, the shares of its sampled actions."""
    with suppress(UserError):
        return model.probabilities(obs, carry)
    rng, shapes = np.random.default_rng(0), [each.shape for each in model.no_noise(obs)]

    def sample() -> torch.Tensor:
        draws = rng.gumbel(size=shapes[0]), rng.normal(size=shapes[1]), rng.random(shapes[2]), 1
        noise = Noise(*(torch.tensor(each, dtype=torch.float32) for each in draws))
        return one_hot(model.act(obs, carry, noise)[0][:, : len(model.choices)], model.choices)

    return torch.stack([sample() for _ in range(_SAMPLES)]).mean(0)
