"""A GRU or LSTM after an encoder, and what it needs to know of earlier steps.

A carry holds the state of each memory in a model, and then the previous action.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from drlcli.base.errors import UserError
from drlcli.nets.cells import CELLS, unroll
from drlcli.nets.encoder import Encoder, Obs, OwnEncoder
from drlcli.nets.layers import Dense
from drlcli.nets.settings import NetSettings


class Sequences(NamedTuple):
    """Consecutive steps, [time, sequences, ...], which stand in a batch for its observations."""

    obs: Tensor
    action: Tensor
    first: Tensor
    """Where the state is reset, as it is at an episode's start."""
    carry: Tensor
    """What each sequence began with: [sequences, carry_size]."""
    rows: Tensor | None = None
    """The steps that are meant, counted along time and then sequences. None is all of them."""


class Past(NamedTuple):
    """The steps that lead up to a batch of observations, those included."""

    obs: Obs
    previous_action: Tensor
    carry: Tensor
    goes_on: Tensor | None
    """[time, sequences, 1]: 0 where the state is reset. None for a single step, as in acting."""
    rows: Tensor | None
    states: dict[Memory, Tensor]
    """Where each memory leaves its state after a single step."""


class Memory(nn.Module):
    """It gives the encoder's features, and beside them the cell's output."""

    def __init__(self, encoder: Encoder | OwnEncoder, net: NetSettings, actions: int) -> None:
        super().__init__()
        self.encoder, self.cell, size = encoder, CELLS[str(net.memory)], net.memory_size
        self.features, self.state_size = encoder.features + size, self.cell.states * size
        self.columns: slice | None = None
        """Where its state lies in the carry."""
        self.input = Dense(encoder.features + actions, self.cell.gates * size, None)
        self.hidden = Dense(size, self.cell.gates * size, orthogonal_gain=1.0)
        # Units begin with time scales of up to a sequence's length (Tallec and Ollivier 2018).
        with torch.no_grad():
            keep_bias = self.hidden.bias.view(-1, size)[self.cell.keep_gate]
            keep_bias.uniform_(1, net.memory_steps).log_()

    def forward(self, obs: Obs) -> Tensor:
        past, cell = getattr(obs, "past", None), self.cell
        if past is None or self.columns is None:
            raise UserError(
                "This algorithm has no memory: it uses a network apart from its model, or from the "
                "steps that came before. Leave out net.memory, or see docs/memory.md."
            )
        features = self.encoder(past.obs)
        x = self.input(torch.cat([features, past.previous_action], 1))
        state = past.carry[:, self.columns].chunk(cell.states, 1)
        weights = self.hidden.weight, self.hidden.bias
        if past.goes_on is None:
            h, *rest = cell.forward(state, (x, x.new_ones(())), weights)[: cell.states]
            past.states[self] = torch.cat([h, *rest], 1)
        else:
            x = x.unflatten(0, past.goes_on.shape[:2])
            h = unroll(cell, state, x, past.goes_on, *weights).flatten(0, 1)
        both = torch.cat([features, h], 1)
        return both if past.rows is None else both.index_select(0, past.rows)
