"""A model, set up to act in a batch of environments."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from drlcli.base import global_generators
from drlcli.base.kernels import kernel
from drlcli.base.seeds import streams, uniform
from drlcli.base.state import State
from drlcli.jit.compiled import Compiled
from drlcli.nets.checking import checked
from drlcli.nets.columns import record_of
from drlcli.nets.compiling import Runtime
from drlcli.nets.mirror import Mirror
from drlcli.nets.model import Model, Noise

AT_RANDOM = math.inf
"""The `explore` with which every action is uniformly random, as in a warm-up."""


class ActorArrays(NamedTuple):
    """What acting reads and writes, with a row for each environment."""

    obs: np.ndarray
    carry: np.ndarray
    noise: np.ndarray
    """Gumbel for each logit, normal for each continuous dimension, then a uniform number."""
    explore: np.ndarray
    outputs: np.ndarray
    """The action, and then the extras, which begin with the carry and the next carry."""
    logits: int
    hold: float
    """The mean number of steps for which a draw of noise is kept."""
    streams: np.ndarray


@kernel
def _draw_noise(arrays: ActorArrays, env: int) -> None:
    for i in range(arrays.noise.shape[1] - 1):
        exponential = -math.log(uniform(arrays.streams, env) + 2.0**-54)
        if i < arrays.logits:
            arrays.noise[env, i] = -math.log(exponential + 1e-300)
        else:  # Box and Muller
            angle = 2 * math.pi * uniform(arrays.streams, env)
            arrays.noise[env, i] = math.sqrt(2 * exponential) * math.cos(angle)
    arrays.noise[env, -1] = uniform(arrays.streams, env)


@kernel
def prepare(arrays: ActorArrays, obs: np.ndarray) -> None:
    """Sets the inputs of the next step."""
    for env in range(len(obs)):
        for i in range(obs.shape[1]):
            arrays.obs[env, i] = obs[env, i]
        if arrays.explore[0] and (
            arrays.hold <= 1 or uniform(arrays.streams, env) * arrays.hold < 1
        ):
            _draw_noise(arrays, env)


class Actor:
    """After `prepare`, calling it fills `arrays.outputs`."""

    def __init__(
        self,
        model: Model,
        runtime: Runtime,
        envs: int,
        seed: int = 0,
        hold: float = 1.0,
        first: int = 0,
        keeps_extras: bool = True,
    ) -> None:
        """`first` is the index of its first environment among those of all ranks."""
        self.model, self._keeps_extras, self._first = model, keeps_extras, first
        layout, actions = model.spaces.observations, model.spaces.actions

        def mirror(width: int, dtype: type[np.generic] | np.dtype = np.float32) -> Mirror:
            return Mirror(torch.from_numpy(np.zeros((envs, width), dtype)).to(runtime.device))

        self._obs, self._carry = mirror(layout.width, layout.dtype), mirror(model.carry_size)
        self._noise = mirror(actions.logits + actions.continuous + 1, np.float64)
        self._explore = Mirror(torch.zeros(1, device=runtime.device))
        with global_generators.torchs_kept():
            self.record = record_of(self._act()[1])
        """The names and shapes of the extras."""
        self._outputs = mirror(actions.width + self.record.itemsize // 4)
        self._inputs = self._obs, self._carry, self._noise, self._explore
        self.carry, self.noise = self._carry.array, self._noise.array
        self.streams = np.zeros(envs, np.uint64)
        self.arrays = ActorArrays(
            self._obs.array,
            self.carry,
            self.noise,
            self._explore.array,
            self._outputs.array,
            actions.logits,
            float(hold),
            self.streams,
        )
        self.compiled = Compiled(self._step, runtime.device, "policy", eager=not runtime.compile)
        self._is_remote, self._compiles = runtime.device != "cpu", runtime.compile
        self.reset(seed)

    def reset(self, seed: int) -> None:
        self.streams[:] = streams(seed, self._first + len(self.streams))[self._first :]
        self.carry[:] = 0
        if self.arrays.hold > 1:
            for env in range(len(self.streams)):
                _draw_noise(self.arrays, env)

    def export_state(self) -> State:
        """A resumed run must know if acting has proved not to compile, to have the same bits."""
        state: State = {"streams": self.streams, "noise": self.noise, "carry": self.carry}
        return state | {"gave_up": self.compiled.eager and self._compiles}

    def restore_state(self, state: State) -> None:
        for name in ("streams", "noise", "carry"):
            getattr(self, name)[:] = state[name]
        self.compiled.eager |= state["gave_up"]

    def __call__(self) -> None:
        if not self._is_remote:
            self.compiled()
            return
        for each in self._inputs:
            each.push()
        self.compiled()
        self._outputs.pull()

    def _step(self) -> None:
        action, extras = self._act()
        columns = (each.reshape(len(action), -1) for each in extras.values() if each.numel())
        self._outputs.tensor.copy_(torch.cat([action, *columns], 1))

    @torch.no_grad()
    def _act(self) -> tuple[Tensor, dict[str, Tensor]]:
        model, carry, explore = self.model, self._carry.tensor, self._explore.tensor[0]
        actions, at_random = model.spaces.actions, explore == AT_RANDOM
        gumbel, normal, coin = self._noise.tensor.float().split(
            [actions.logits, actions.continuous, 1], 1
        )
        noise = Noise(gumbel, normal, coin, scale=torch.where(at_random, 0.0, explore))
        obs = model.after(carry, model.preprocess(self._obs.tensor))
        action, next_carry, extras = checked(model.act(obs, carry, noise), model, len(carry))
        action = torch.where(at_random, model.random_action(obs, noise), action)
        next_carry = model.next_carry(next_carry, obs, action)
        return action, {"carry": carry, "next_carry": next_carry} | (
            extras if self._keeps_extras else {}
        )
