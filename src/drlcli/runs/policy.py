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
        self._last: _Inputs | None = None
        self._carry: np.ndarray | None = None
        """What `act` was last given, and what the model remembered afterwards."""

    def reset(self, done: ArrayLike | None = None) -> None:
        """Call when an episode starts, if the policy has a memory or `env.frame_stack`.

        After acting on a batch, `done` says which of its rows start anew.
        """
        if done is None or np.all(done):
            self._last = self._carry = None
        elif np.any(done) and self._last and self._carry is not None:
            if np.shape(done) != self._carry.shape[:1]:
                raise UserError(f"done= needs an entry for each of the {len(self._carry)} rows.")
            kept = ~np.asarray(done, bool)[:, None]
            self._carry = self._carry * kept
            self._last = self._last._replace(carry=self._last.carry * kept)

    def samples(self, deterministic: bool | None) -> bool:
        if deterministic is False and not self.model.stochastic:
            raise UserError("This policy has no distribution to sample from: it is always greedy.")
        return self.sampled if deterministic is None else not deterministic

    def act(self, obs: Any, mask: Any = None, deterministic: bool | None = None) -> Any:
        """A member of the action space, or a batch of them as a vector environment takes it.

        By default it is greedy or sampled as the run was scored.
        """
        given = self._inputs(obs, mask, needs_mask=True, acts=True)
        action, self._carry = self._acted(given, deterministic)
        self._last = given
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
        given = self._inputs(obs, mask, needs_mask=True, keeps=False)
        batch, starts = given.rows.shape[: given.is_batch], np.asarray(first, bool)
        shape = *batch, self.model.carry_size
        carry = np.zeros(shape, np.float32) if carry is None else np.asarray(carry, np.float32)
        if carry.shape != shape or starts.shape not in ((), batch):
            raise UserError(
                f"For these observations, carry= needs the shape {list(shape)} and first= the "
                f"shape {list(batch)}. Pass the carry that step() last gave, or None to begin."
            )
        carry = np.where(starts[..., None], np.float32(0), carry)
        given = given._replace(carry=carry.reshape(len(given.rows), shape[-1]))
        action, next_carry = self._acted(given, deterministic)
        return action, next_carry.reshape(shape)

    @torch.no_grad()
    def probabilities(self, obs: Any, mask: Any = None) -> np.ndarray:
        """π(a|s), laid out as a mask is: an entry for each value of each choice."""
        if not self.model.choices:
            raise UserError(
                f"The actions in {self.action_space} are continuous, so none has a probability. "
                "act(obs, deterministic=True) gives the centre of the policy."
            )
        given = self._inputs(obs, mask, needs_mask=True)
        found = self.model.probabilities(*self._tensors(given)).numpy()
        return found if given.is_batch else found[0]

    @torch.no_grad()
    def q(self, obs: Any, action: Any = None, mask: Any = None) -> Any:
        """Q(s,a) in the environment's own rewards; or, with no action, Q(s,·) for each."""
        model, given = self.model, self._inputs(obs, mask, needs_mask=False)
        if action is None:
            values = model.q(*self._tensors(given)).numpy()
            values = values if given.legal is None else np.where(given.legal, values, -np.inf)
        else:
            count = len(given.rows) if given.is_batch else None
            rows = torch.from_numpy(action_rows(model.spaces.actions, action, count))
            values = model.q(*self._tensors(given), rows).numpy()
        return self._in_rewards(values, given)

    @torch.no_grad()
    def value(self, obs: Any, mask: Any = None) -> Any:
        """V(s), or Q under the policy's own choice, in the environment's own rewards."""
        given = self._inputs(obs, mask, needs_mask=self.model.critics.kind != "state")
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
        self, obs: Any, mask: Any, needs_mask: bool, acts: bool = False, keeps: bool = True
    ) -> _Inputs:
        """`keeps` is whether the policy's own memory and stack of frames are used."""
        spaces, layout = self.model.spaces, self.model.spaces.observations
        obs, axes = as_arrays(layout, obs)
        stack = (layout.frames,) if layout.frames > 1 else ()
        is_batch = len(axes) == len(stack) + 1 and axes[1:] == stack
        if axes and (is_batch or axes == stack):
            rows = frames_of(spaces, obs, axes).reshape(-1, layout.width)
        elif stack and (axes or not keeps):
            raise UserError(
                f"This policy reads a stack of {layout.frames} observations. Give act() one at a "
                f"time, or give one stack, or a batch of stacks as [batch, {layout.frames}, ...], "
                "which Gymnasium's FrameStackObservation makes."
            )
        else:
            rows = self._stacked(obs, acts)
        legal = legal_of(spaces, obs, mask, len(rows) if is_batch else None, needs_mask)
        return _Inputs(rows, legal, self._carry_for(rows, acts) if keeps else rows[:, :0], is_batch)

    def _stacked(self, obs: Any, acts: bool) -> np.ndarray:
        """A row of `obs` and those before it. Asked of the last one, it does not stack it twice."""
        spaces, layout = self.model.spaces, self.model.spaces.observations
        row, newest = np.zeros((1, layout.width), layout.dtype), -layout.frame_width
        Frame(spaces, row[0, newest:]).write(obs)
        if layout.frames > 1:
            last = self._last.rows if self._last and not self._last.is_batch else None
            if last is None:
                return np.tile(row[:, newest:], layout.frames)
            if not acts and np.array_equal(last[:, newest:], row[:, newest:]):
                return last
            row[:, :newest] = last[:, layout.frame_width :]
        return row

    def _carry_for(self, rows: np.ndarray, acts: bool) -> np.ndarray:
        if not self.model.carry_size or self._carry is None or self._last is None:
            return np.zeros((len(rows), self.model.carry_size), np.float32)
        if len(rows) != len(self._carry):
            raise UserError(
                f"This policy has a memory for each of the {len(self._carry)} rows that it last "
                f"acted on, and is now given {len(rows)}. Call reset() first."
            )
        is_about_the_last = not acts and np.array_equal(rows, self._last.rows)
        return self._last.carry if is_about_the_last else self._carry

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
