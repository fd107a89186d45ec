"""A saved policy: the model with its spaces and normalisers, and no need of an environment."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from drlcli.base.errors import NotFinite, UserError
from drlcli.base.state import export_state
from drlcli.envs.batch import Frame, Spaces
from drlcli.nets.encoder import Obs
from drlcli.nets.model import Model
from drlcli.nets.networks import NetBuilder
from drlcli.runs import archive
from drlcli.runs.acting import Acting
from drlcli.runs.export import export_onnx
from drlcli.runs.folder import POLICY, policy_file
from drlcli.runs.models import model_of
from drlcli.runs.policy_inputs import action_rows, as_arrays, frames_of, legal_of
from drlcli.runs.recalling import Recall, flags_for, given_carry

DETERMINISTIC = {"auto": None, "greedy": True, "sampled": False}
"""For each value of `actions=`."""


def as_policy(model: Model, builder: dict[str, Any], statistics: dict[str, Any]) -> dict[str, Any]:
    """What a policy file holds. Only `init=` needs `statistics`, the normalisers' sums."""
    described = {
        "spaces": model.spaces.to_json(),
        "net": model.net.model_dump(mode="json"),
        "builder": builder,
    }
    return described | {"model": export_state(model), "statistics": statistics}


def read_policy(run: Path) -> dict[str, Any]:
    path = policy_file(run)
    saved = archive.load(path)
    if "go" in saved:
        raise UserError(f"{run} is a Go player. Use it with `drl play`, `drl gtp` or `drl match`.")
    if "builder" not in saved:
        raise UserError(f"{path} is a checkpoint. Give the run's folder, or its {POLICY}.")
    return saved


def require_same_spaces(trained: Spaces, offered: Spaces, where: str) -> None:
    if trained.layout() != offered.layout():
        seen, masks = trained.observations, "with" if trained.observations.mask_size else "without"
        raise UserError(
            f"{where} does not have the spaces that the policy was trained in: {seen.space} and "
            f"{trained.actions.space}, {masks} action masks, with env.frame_stack={seen.frames}, "
            f"env.drop=[{','.join(seen.drop)}] and env.pictures={seen.picture_rule}. "
            "Use an environment that does."
        )


class _Inputs(NamedTuple):
    rows: np.ndarray
    legal: np.ndarray | None
    carry: np.ndarray
    is_batch: bool


class Policy:
    """What `drlcli.load` returns. Each method takes one observation, or a batch along a first axis,
    and answers in kind."""

    def __init__(self, saved: dict[str, Any], net: NetBuilder | None, algo: Any = None) -> None:
        self.model = model = model_of(saved, net, algo)
        self.observation_space = model.spaces.observations.space
        self.action_space = model.spaces.actions.space
        self.sampled: bool = saved["sampled"]
        """Whether its run was scored with sampled actions, and not with greedy ones."""
        self.rng = np.random.default_rng(0)
        """Sampled actions draw from it. It is seeded, so a script repeats; replace it to vary."""
        self._acting = Acting(model)
        self._recall = Recall(model)

    def reset(self, done: ArrayLike | None = None) -> None:
        """Call when an episode starts, if the policy has a memory or `env.frame_stack`.

        After acting on a batch, `done` is true for each of its rows that starts anew.
        """
        self._recall.reset(done)

    def samples(self, deterministic: bool | None) -> bool:
        if deterministic is False and not self.model.stochastic:
            raise UserError("This policy has no distribution to sample from: it is always greedy.")
        return self.sampled if deterministic is None else not deterministic

    def act(self, obs: Any, mask: Any = None, deterministic: bool | None = None) -> Any:
        """A member of the action space, or a batch of them as a vector environment takes it.

        By default it is greedy or sampled as the run was scored.
        """
        given = self._inputs(obs, mask, needs_mask=True)
        action, next_carry = self._acted(given, deterministic)
        self._recall.note(given.rows, given.carry, next_carry)
        return action

    def step(
        self,
        obs: Any,
        carry: ArrayLike | None = None,
        first: ArrayLike | None = None,
        mask: Any = None,
        deterministic: bool | None = None,
    ) -> tuple[Any, np.ndarray]:
        """As `act`, but the caller keeps the memory: it gives the action and the next `carry`.

        `first` is true where an episode starts. With `env.frame_stack`, pass whole stacks.
        """
        given = self._inputs(obs, mask, needs_mask=True, carry=carry, is_callers=True)
        if first is not None:
            given = given._replace(carry=given.carry * ~flags_for(len(given.rows), first, "first"))
        action, next_carry = self._acted(given, deterministic)
        return action, next_carry if given.is_batch else next_carry[0]

    @torch.no_grad()
    def probabilities(
        self, obs: Any, mask: Any = None, carry: ArrayLike | None = None
    ) -> np.ndarray:
        """π(a|s), laid out as a mask is: an entry for each value of each choice."""
        if not self.model.choices:
            raise UserError(
                f"The actions in {self.action_space} are continuous, so none has a probability. "
                "act(obs, deterministic=True) gives the centre of the policy."
            )
        given = self._inputs(obs, mask, needs_mask=True, question="probabilities", carry=carry)
        found = self.model.probabilities(*self._tensors(given)).numpy()
        return found if given.is_batch else found[0]

    @torch.no_grad()
    def q(
        self, obs: Any, action: Any = None, mask: Any = None, carry: ArrayLike | None = None
    ) -> Any:
        """Q(s,a) in the environment's own rewards; or, with no action, Q(s,·) for each."""
        model = self.model
        given = self._inputs(obs, mask, needs_mask=False, question="q", carry=carry)
        if action is None:
            values = model.q(*self._tensors(given)).numpy()
            values = values if given.legal is None else np.where(given.legal, values, -np.inf)
        else:
            count = len(given.rows) if given.is_batch else None
            rows = torch.from_numpy(action_rows(model.spaces.actions, action, count))
            values = model.q(*self._tensors(given), rows).numpy()
        return self._in_rewards(values, given)

    @torch.no_grad()
    def value(self, obs: Any, mask: Any = None, carry: ArrayLike | None = None) -> Any:
        """V(s), or Q under the policy's own choice, in the environment's own rewards."""
        needs_mask = self.model.critics.kind != "state"
        given = self._inputs(obs, mask, needs_mask, question="value", carry=carry)
        return self._in_rewards(self.model.value(*self._tensors(given)).numpy(), given)

    def export(self, path: str | PathLike[str], deterministic: bool | None = None) -> None:
        """Write it as an ONNX file, as `drl export` does."""
        export_onnx(self.model, Path(path), self.samples(deterministic))

    def _acted(self, given: _Inputs, deterministic: bool | None) -> tuple[Any, np.ndarray]:
        actions = self.model.spaces.actions
        noise = self._noise(len(given.rows)) if self.samples(deterministic) else None
        outputs = self._acting(given.rows, given.carry, given.legal, noise)
        if 0 in np.isfinite(outputs).tobytes():
            raise NotFinite("The policy's action", "Look for an observation far out of its range.")
        action = actions.decode_batch(outputs) if given.is_batch else actions.decode(outputs)[0]
        return action, outputs[:, actions.width :]

    def _inputs(
        self,
        obs: Any,
        mask: Any,
        needs_mask: bool,
        question: str | None = None,
        carry: ArrayLike | None = None,
        is_callers: bool = False,
    ) -> _Inputs:
        """If the memory `is_callers`, as it is with a `carry`, the policy's own is left alone."""
        spaces, layout = self.model.spaces, self.model.spaces.observations
        (obs, axes), is_callers = as_arrays(layout, obs), is_callers or carry is not None
        stack = (layout.frames,) if layout.frames > 1 else ()
        is_batch = len(axes) == len(stack) + 1 and axes[1:] == stack
        if is_whole := bool(axes) and (is_batch or axes == stack):
            rows = frames_of(spaces, obs, axes).reshape(-1, layout.width)
        elif stack and (axes or is_callers):
            raise UserError(
                f"This policy reads a stack of {layout.frames} observations. Give it one stack, or "
                f"a batch of stacks as [batch, {layout.frames}, ...], which Gymnasium's "
                "FrameStackObservation makes. act() also takes one observation at a time."
            )
        else:
            rows = np.zeros((1, layout.frame_width), layout.dtype)
            Frame(spaces, rows[0]).write(obs)
        legal = legal_of(spaces, obs, mask, len(rows) if is_batch else None, needs_mask)
        if is_callers:
            carry = given_carry(carry, (*rows.shape[:is_batch], self.model.carry_size))
        else:
            rows, carry = self._recall.recalled(rows, not is_whole, question)
        return _Inputs(rows, legal, carry, is_batch)

    def _noise(self, rows: int) -> np.ndarray:
        actions, rng = self.model.spaces.actions, self.rng
        gumbel = rng.gumbel(size=(rows, actions.logits))
        normal = rng.standard_normal((rows, actions.continuous))
        return np.concatenate([gumbel, normal, rng.random((rows, 1))], 1, dtype=np.float32)

    def _tensors(self, given: _Inputs) -> tuple[Obs, Tensor]:
        legal = None if given.legal is None else torch.from_numpy(given.legal)
        obs = self.model.preprocess(torch.from_numpy(given.rows))._replace(legal=legal)
        carry = torch.from_numpy(given.carry)
        return self.model.after(carry, obs), carry

    def _in_rewards(self, values: np.ndarray, given: _Inputs) -> Any:
        values = values * self.model.value_scale.item()
        if given.is_batch:
            return values
        return values[0] if values.ndim > 1 else values.item()
