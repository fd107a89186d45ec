"""The residual network that looks at a position, and the set of them that makes a player."""

import copy
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from drlcli.base.errors import UserError, diverged
from drlcli.base.state import export_state, restore_state
from drlcli.go.board import RECENT
from drlcli.go.features import LIBERTY_PLANES, PLANES
from drlcli.nets.compiling import Runtime

type Role = Literal["prior", "reinforced", "value"]
ROLES: tuple[Role, ...] = ("prior", "reinforced", "value")
_VALUE_WIDTH = 64
_BATCH_STEP = 8
"""Batches are padded to a multiple of this, as each new size takes milliseconds to set up."""


class NetOutput(NamedTuple):
    """All for the player to move."""

    logits: Tensor
    win_logit: Tensor
    owner_logits: Tensor
    """Whose each point will be. Learning this teaches the value far sooner (Wu 2019)."""

    @property
    def value(self) -> Tensor:
        """The expected result: 2·sigmoid − 1."""
        return (self.win_logit / 2).tanh()


class Network(nn.Module):
    """It fits any size of board."""

    def __init__(self, blocks: int, width: int, liberties: bool) -> None:
        super().__init__()
        self.liberties = liberties
        self.stem = nn.Conv2d(PLANES + 1 + 2 * LIBERTY_PLANES * liberties, width, 3, padding=1)
        self.inner = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(blocks))
        self.outer = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(blocks))
        self.points, self.passing = nn.Linear(width, 2), nn.Linear(width, 1)
        self.value_head = nn.Sequential(
            nn.Linear(width + 1, _VALUE_WIDTH),
            nn.LayerNorm(_VALUE_WIDTH),  # without it the head can settle on a constant
            nn.ReLU(),
            nn.Linear(_VALUE_WIDTH, 1),
        )
        for name, weight in self.named_parameters():
            if name.startswith("outer"):  # each block starts as the identity, and needs no norm
                nn.init.zeros_(weight)
            elif weight.ndim == 4:
                nn.init.kaiming_normal_(weight)
        self.low_precision = False

    def forward(self, planes: Tensor) -> NetOutput:
        with torch.autocast(planes.device.type, torch.bfloat16, self.low_precision, False):
            x = _from_the_mover(planes, self.liberties).permute(0, 3, 1, 2)
            x = self.stem(x.to(self.stem.weight.dtype))
            for inner, outer in zip(self.inner, self.outer, strict=True):
                x = x + outer(inner(x.relu()).relu())
        x = x.permute(0, 2, 3, 1).flatten(1, 2).float()
        x = rms_norm(x, x.shape[2:], eps=1e-5).relu()
        moves, owner = self.points(x).unbind(2)
        whole, lead = x.mean(1), 4 * (owner / 2).tanh().mean(1, keepdim=True)
        win_logit = self.value_head(torch.cat([whole, lead], 1)).squeeze(1)
        return NetOutput(torch.cat([moves, self.passing(whole)], 1), win_logit, owner)


def _from_the_mover(planes: Tensor, liberties: bool) -> Tensor:
    """The mover's stones first, so that what is learned as Black holds as White. The plane of ones
    shows the edge."""
    black, white, turn, few = planes.split([RECENT, RECENT, 1, LIBERTY_PLANES], 3)
    swap = (black ^ white) * (1 - turn)
    mine, theirs = black ^ swap, white ^ swap
    hints = [few * mine[..., :1], few * theirs[..., :1]] if liberties else []
    return torch.cat([mine, theirs, turn, torch.ones_like(turn), *hints], 3)


class NetEvaluator:
    """A `leaves.Evaluator`, on copies of networks as they are now."""

    def __init__(self, policy: Network, value: Network | None, runtime: Runtime) -> None:
        """With no `value` network, the policy's own value head is used."""
        self._device, self._networks = runtime.device, []
        for network in [policy] if value in (None, policy) else [policy, value]:
            assert network is not None
            frozen = copy.deepcopy(network).requires_grad_(False)
            frozen.low_precision = False
            kind = torch.bfloat16 if runtime.precision == "bf16" else torch.float32
            for layers in (frozen.stem, frozen.inner, frozen.outer):
                layers.to(runtime.device, kind, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self._networks.append(frozen)

    @torch.inference_mode()
    def __call__(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(planes)
        rows = count if count == 1 else count + -count % _BATCH_STEP
        batch = torch.from_numpy(np.resize(planes, (rows, *planes.shape[1:]))).to(self._device)
        outputs = [network.forward(batch) for network in self._networks]
        logits, value = outputs[0].logits.cpu().numpy(), outputs[-1].value.cpu().numpy()
        if not np.isfinite(value).all():
            raise diverged("The network's output")
        return logits[:count], value[:count]


class Networks(nn.Module):
    """AlphaGo's three. One that has not been trained stands for the one before it."""

    def __init__(self, blocks: int, width: int, liberties: bool) -> None:
        super().__init__()
        self.shape = blocks, width, liberties
        self.each = nn.ModuleDict({role: Network(*self.shape) for role in ROLES})
        self.register_buffer("trained", torch.tensor([True, False, False]))

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Networks:
        with torch.random.fork_rng(devices=[]):
            networks = cls(*saved["shape"])
        networks.load(saved)
        return networks

    def __getitem__(self, role: Role) -> Network:
        trained = [each for each in self._trained() if ROLES.index(each) <= ROLES.index(role)]
        return self.own(trained[-1])

    @property
    def playing(self) -> Network:
        """The most trained policy."""
        return self["reinforced"]

    def own(self, role: Role) -> Network:
        network = self.each[role]
        assert isinstance(network, Network)
        return network

    def begin_training(self, role: Role) -> None:
        self.own(role).load_state_dict(self[role].state_dict())
        self.get_buffer("trained")[ROLES.index(role)] = True
        if role == "prior":  # the others came from a prior that is about to be replaced
            self.keep_only_prior()

    def keep_only_prior(self) -> None:
        self.get_buffer("trained")[1:] = False

    def set_precision(self, precision: str) -> None:
        for role in ROLES:
            self.own(role).low_precision = precision == "bf16"

    def as_saved(self) -> dict[str, Any]:
        weights = {role: export_state(self.own(role)) for role in self._trained()}
        return {"shape": list(self.shape), "networks": weights}

    def load(self, saved: dict[str, Any]) -> None:
        if tuple(saved["shape"]) != self.shape:
            blocks, width, liberties = saved["shape"]
            hidden = ",".join([str(width)] * blocks)
            raise UserError(
                f"init= has another network. Add net.hidden=[{hidden}] "
                f"algo.liberty_planes={str(liberties).lower()}."
            )
        self.keep_only_prior()
        for role, weights in saved["networks"].items():
            restore_state(self.own(role), weights)
            self.get_buffer("trained")[ROLES.index(role)] = True

    def _trained(self) -> list[Role]:
        return [
            role for role, on in zip(ROLES, self.get_buffer("trained").tolist(), strict=True) if on
        ]
