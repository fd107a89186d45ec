"""A loaded model's `act`, in native code, for any number of rows."""

import threading
from collections.abc import Sequence

import numpy as np
import torch

from drlcli.jit.compiled import Compiled
from drlcli.nets.model import Model, Noise

_MOST_ROWS = 256
"""A larger batch is taken in pieces. A smaller one is padded a little, so that few are built."""


def _padded(count: int) -> int:
    """To a power of two, or from 32 up to a multiple of an eighth of one."""
    power = 1 << (count - 1).bit_length()
    return power if power <= 32 else count + -count % (power // 8)


class Acting:
    """Each size of piece is compiled when it is first met, and never mid-way through a script, so
    the same input always gives the same bits."""

    def __init__(self, model: Model) -> None:
        self._model, self._lock = model, threading.Lock()
        self._pieces: dict[tuple[int, bool, bool], _Piece] = {}

    def __reduce__(self) -> tuple[type[Acting], tuple[Model]]:
        return Acting, (self._model,)

    def __call__(
        self, obs: np.ndarray, carry: np.ndarray, legal: np.ndarray | None, noise: np.ndarray | None
    ) -> np.ndarray:
        """Each row's action, and then its next carry. With no noise it is greedy."""
        model, inputs = self._model, [each for each in (legal, noise) if each is not None]
        inputs = [obs, carry, *inputs]
        outputs = np.empty((len(obs), model.spaces.actions.width + model.carry_size), np.float32)
        with self._lock:
            for start in range(0, len(obs), _MOST_ROWS):
                count = min(len(obs) - start, _MOST_ROWS)
                piece = self._piece(count, inputs, legal is not None, noise is not None)
                for slot, given in zip(piece.inputs, inputs, strict=True):
                    slot[:count] = given[start : start + count]
                piece.run()
                outputs[start : start + count] = piece.outputs[:count]
        return outputs

    def _piece(self, count: int, like: Sequence[np.ndarray], masked: bool, noisy: bool) -> _Piece:
        # Convolutions are torch's in any case, and cost too much to be spent on padding.
        has_pictures = bool(self._model.spaces.observations.pictures)
        rows = count if has_pictures else _padded(count)
        key = rows, masked, noisy
        if key in self._pieces:
            return self._pieces[key]
        piece = _Piece(self._model, like, *key, eager=has_pictures and rows > 1)
        if not piece.run.eager:
            self._pieces[key] = piece
        return piece


class _Piece:
    def __init__(
        self,
        model: Model,
        like: Sequence[np.ndarray],
        rows: int,
        masked: bool,
        noisy: bool,
        eager: bool,
    ) -> None:
        self._model, self._masked, self._noisy = model, masked, noisy
        self.inputs = [np.zeros((rows, each.shape[1]), each.dtype) for each in like]
        self.outputs = np.zeros((rows, model.spaces.actions.width + model.carry_size), np.float32)
        with torch.inference_mode(False):  # or they could be used nowhere else
            self._tensors = [*map(torch.from_numpy, (self.outputs, *self.inputs))]
        self.run = Compiled(self._step, name="policy", eager=eager)

    @torch.no_grad()
    def _step(self) -> None:
        model, (outputs, rows, carry, *rest) = self._model, self._tensors
        obs = model.preprocess(rows)._replace(legal=rest[0] if self._masked else None)
        obs = model.after(carry, obs)
        widths = [model.spaces.actions.logits, model.spaces.actions.continuous, 1]
        draws = rest[-1] if self._noisy else outputs.new_zeros(len(rows), sum(widths))
        gumbel, normal, uniform = draws.split(widths, 1)
        noise = Noise(gumbel, normal, uniform, scale=outputs.new_full((), float(self._noisy)))
        action, carry, _ = model.act(obs, carry, noise)
        outputs.copy_(torch.cat([action, model.next_carry(carry, obs, action)], 1))
