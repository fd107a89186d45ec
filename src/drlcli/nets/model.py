"""The one module that acts, learns and is saved. Each algorithm derives its own."""

import copy
import math
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from drlcli.base.errors import UserError
from drlcli.base.state import export_state
from drlcli.nets.attributes import PREFIX, attributes_of, set_attributes
from drlcli.nets.distributions import best_of, masked, one_hot
from drlcli.nets.encoder import Obs, Preprocessor
from drlcli.nets.layers import use_bf16
from drlcli.nets.memory import Memory, Past, Sequences
from drlcli.nets.networks import Critics, NetSpec


class Noise(NamedTuple):
    """All the chance in one step of acting, with a row for each environment."""

    gumbel: Tensor
    """For each logit."""
    normal: Tensor
    """For each continuous dimension."""
    uniform: Tensor
    """One number in [0, 1)."""
    scale: Tensor
    """How much to explore, be that ε or σ. 0 asks for the greedy action, and 1 for a sample."""


type Acted = tuple[Tensor, Tensor, dict[str, Tensor]]


class Model(nn.Module):
    stochastic: ClassVar[bool] = False
    """Whether acting with a scale of 1 samples from a policy that is fit to be deployed."""
    carry_size = 0
    """How many numbers it remembers from step to step. They are 0 when an episode starts."""
    value_scale: Tensor
    """What its values are to be multiplied by, to be in the environment's rewards."""

    def __init__(self, spec: NetSpec) -> None:
        super().__init__()
        self.spaces, self.net = spec.spaces, spec.settings
        self.choices: tuple[int, ...] = tuple(spec.spaces.actions.choices.tolist())
        self.preprocessor = Preprocessor(spec.spaces.observations, spec.settings.normalize_obs)
        self.critics = Critics([], "none")
        self.register_buffer("value_scale", torch.ones(()))
        self._targets: list[Model] = []
        self._memories: list[Memory] = []
        self._as_built: dict[str, np.ndarray] = {}

    def act(self, obs: Obs, carry: Tensor, noise: Noise) -> Acted:
        """The action rows, the next carry, and whatever else is to be stored with each step.

        An action row holds the index of each choice, then the continuous values, scaled to ±1.
        """
        raise UserError(f"{type(self).__name__} needs a method act(obs, carry, noise).")

    def preprocess(self, rows: Tensor | Sequences) -> Obs:
        if isinstance(rows, Sequences):
            return self._of_sequences(rows)
        return self.preprocessor.forward(rows)

    def after(self, carry: Tensor, obs: Obs) -> Obs:
        """`obs` as the step that follows `carry`, which is how `net.memory` needs it to act."""
        if not self._memories:
            return obs
        return obs._replace(past=Past(obs, self._previous_action(carry), carry, None, None, {}))

    def next_carry(self, carry: Tensor, obs: Obs, action: Tensor) -> Tensor:
        """What is remembered once `action` is taken. `carry` is the one that `act` returned."""
        if obs.past is None:
            return carry
        for memory in self._memories:
            if memory not in obs.past.states:  # as a critic's, which acting does not need
                memory(obs)
        states = (obs.past.states[memory] for memory in self._memories)
        return torch.cat([*states, one_hot(action, self.choices)], 1)

    def _previous_action(self, carry: Tensor) -> Tensor:
        return carry[:, sum(memory.state_size for memory in self._memories) :]

    def _of_sequences(self, sequences: Sequences) -> Obs:
        steps, action, first, carry, rows = sequences
        steps, goes_on = steps.flatten(0, 1), (~first).float().contiguous().unsqueeze(2)
        taken = one_hot(action[:-1].flatten(0, 1), self.choices)
        previous = torch.cat([self._previous_action(carry), taken]) * goes_on.flatten(0, 1)
        past = Past(self.preprocessor.forward(steps), previous, carry, goes_on, rows, {})
        obs = past.obs if rows is None else self.preprocessor.forward(steps.index_select(0, rows))
        return obs._replace(past=past)

    def _lay_out_carry(self) -> None:
        self._memories, start = [each for each in self.modules() if isinstance(each, Memory)], 0
        if not self._memories or self.carry_size:
            raise UserError(
                f"{type(self).__name__} cannot take net.memory: it has a carry of its own, or no "
                "network from spec.encoder(), spec.network() or spec.critics(). Leave it out."
            )
        for memory in self._memories:
            memory.columns = slice(start, start + memory.state_size)
            start += memory.state_size
        self.carry_size = start + self.spaces.actions.logits + self.spaces.actions.continuous

    def no_noise(self, obs: Obs) -> Noise:
        actions, rows = self.spaces.actions, obs.vector.shape[0]
        shapes = (rows, actions.logits), (rows, actions.continuous), (rows, 1), ()
        return Noise(*map(obs.vector.new_zeros, shapes))

    def greedy(self, obs: Obs, carry: Tensor) -> Tensor:
        return self.act(obs, carry, self.no_noise(obs))[0]

    def random_action(self, obs: Obs, noise: Noise) -> Tensor:
        """Even over the legal choices, and over each continuous range."""
        choices = masked(noise.gumbel, obs.legal).split(self.choices, 1) if self.choices else ()
        return torch.cat([*map(best_of, choices), torch.erf(noise.normal / math.sqrt(2))], 1)

    def probabilities(self, obs: Obs, carry: Tensor) -> Tensor:
        """π(a|s) for each value of each choice. A stochastic model says so itself."""
        if self.stochastic:
            raise UserError(
                f"{type(self).__name__} samples its actions, but does not say how likely each is. "
                "Give it a method probabilities(obs, carry)."
            )
        chosen = self.greedy(obs, carry)[:, : len(self.choices)]
        return one_hot(chosen, self.choices)

    def q(self, obs: Obs, carry: Tensor, action: Tensor | None = None) -> Tensor:
        """The least critic's q(s,a), or with no action its Q(s,·)."""
        if self.critics.kind == "each_action":
            values = self.critics(obs).amin(0)
            return values if action is None else values.gather(1, action.long()).squeeze(1)
        if self.critics.kind != "action":
            raise UserError(
                "This policy has no action values, only a value for each state or none."
            )
        if action is None:
            raise UserError("This policy's critic takes the action as an input. Pass one.")
        return self.critics(obs, one_hot(action, self.choices)).amin(0)

    def value(self, obs: Obs, carry: Tensor) -> Tensor:
        """The estimate of the return from here."""
        match self.critics.kind:
            case "none":
                raise UserError("This policy was trained without a critic, so it has no values.")
            case "state":
                return self.critics(obs).amin(0)
            case "each_action":
                return (self.probabilities(obs, carry) * self.q(obs, carry)).sum(1)
        return self.q(obs, carry, self.greedy(obs, carry))

    def on(self, device: str, precision: str) -> Self:
        # Dropout and batch statistics would make what learns differ from what acts.
        self.to(device).eval()
        if self.net.memory and not self._memories:
            self._lay_out_carry()
        if precision == "bf16":
            use_bf16(self)
        self._as_built = attributes_of(self)
        return self

    def export_state(self) -> dict[str, np.ndarray]:
        """Its weights and buffers, and any plain attributes that have changed."""
        state = {name: export_state(tensor) for name, tensor in self.state_dict().items()}
        return state | {
            name: value
            for name, value in attributes_of(self).items()
            if name not in self._as_built or not np.array_equal(value, self._as_built[name])
        }

    def restore_state(self, state: dict[str, np.ndarray]) -> None:
        changed = {name: value for name, value in state.items() if name.startswith(PREFIX)}
        self.load_state_dict({k: torch.from_numpy(state[k]) for k in state.keys() - changed.keys()})
        set_attributes(self, copy.deepcopy(self._as_built) | changed)

    def multiply_values(self, factor: float) -> None:
        """Multiplies what the critics give, and their target copies too."""
        for model in (self, *self._targets):
            model.critics.multiply(factor)

    def target_copy(self) -> Self:
        """A copy with weights of its own, which reads observations as this one does."""
        shared = self.preprocessor, self.spaces, self.spaces.observations
        twin = copy.deepcopy(self, {id(each): each for each in shared} | {id(self._targets): []})
        self._targets.append(twin)
        return twin
