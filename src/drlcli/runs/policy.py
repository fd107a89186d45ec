"""A saved policy: the model with its spaces and normalisers, and no need of an environment."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from drlcli.base.errors import UserError
from drlcli.base.state import export_state
from drlcli.envs.batch import MASK_KEY, Frame, Spaces
from drlcli.envs.observations import Observations
from drlcli.envs.parts import leaves, nest, pick
from drlcli.nets.encoder import Obs
from drlcli.nets.model import Model, Noise
from drlcli.nets.networks import NetBuilder
from drlcli.runs import archive
from drlcli.runs.export import export_onnx
from drlcli.runs.folder import POLICY, policy_file
from drlcli.runs.models import model_of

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


class Policy:
    """What `drlcli.load` returns."""

    def __init__(self, saved: dict[str, Any], net: NetBuilder | None, algo: Any = None) -> None:
        self.model = model = model_of(saved, net, algo)
        self.observation_space = model.spaces.observations.space
        self.action_space = model.spaces.actions.space
        self.sampled: bool = saved["sampled"]
        """Whether its run was scored with sampled actions, and not with greedy ones."""
        self.rng = np.random.default_rng(0)
        """Sampled actions draw from it. It is seeded, so a script repeats; replace it to vary."""
        self._recent: np.ndarray | None = None
        self._carry = torch.zeros(1, model.carry_size)

    def reset(self) -> None:
        """Call when an episode starts, if the policy has a memory or `env.frame_stack`."""
        self._recent = None
        self._carry = torch.zeros_like(self._carry)

    def samples(self, deterministic: bool | None) -> bool:
        if deterministic is False and not self.model.stochastic:
            raise UserError("This policy has no distribution to sample from: it is always greedy.")
        return self.sampled if deterministic is None else not deterministic

    @torch.no_grad()
    def act(self, obs: Any, mask: Any = None, deterministic: bool | None = None) -> Any:
        """The action for one observation, as a member of the environment's action space.

        By default it is greedy or sampled as the run was scored.
        """
        mask, actions = self._mask(obs, mask, required=True), self.model.spaces.actions
        self._recent = self._frames(obs, mask, again=False)
        batch = self._preprocess(self._recent, mask)
        action, self._carry, _ = self.model.act(batch, self._carry, self._noise(deterministic))
        return actions.decode(action.numpy())[0]

    @torch.no_grad()
    def value(self, obs: Any, mask: Any = None) -> float:
        """V(s), or max Q(s,·), in the environment's own rewards."""
        mask = self._mask(obs, mask, required=self.model.critics.kind != "state")
        batch = self._preprocess(self._frames(obs, mask, again=True), mask)
        return (self.model.value(batch, self._carry) * self.model.value_scale).item()

    def export(self, path: str | PathLike[str], deterministic: bool | None = None) -> None:
        """Write it as an ONNX file, as `drl export` does."""
        export_onnx(self.model, Path(path), self.samples(deterministic))

    def _noise(self, deterministic: bool | None) -> Noise:
        actions, rng = self.model.spaces.actions, self.rng
        shapes = (1, actions.logits), (1, actions.continuous), (1, 1)
        if not self.samples(deterministic):
            return Noise(*map(torch.zeros, (*shapes, ())))
        draws = rng.gumbel(size=shapes[0]), rng.standard_normal(shapes[1]), rng.random(shapes[2]), 1
        return Noise(*(torch.tensor(each, dtype=torch.float32) for each in draws))

    def _mask(self, obs: Any, mask: Any, required: bool) -> Any:
        spaces = self.model.spaces
        if mask is not None or not spaces.observations.mask_size:
            return mask
        if spaces.mask_is_observed and isinstance(obs, Mapping) and MASK_KEY in obs:
            return np.reshape(obs[MASK_KEY], (-1, spaces.actions.logits))[-1]  # a stack's newest
        if required:
            raise UserError(
                "This policy was trained with action masks, and has not learned to do without. "
                f"Pass mask=info['{MASK_KEY}'], or mask=env.action_masks()."
            )
        return None

    def _frames(self, obs: Any, mask: Any, again: bool) -> np.ndarray:
        """With `again`, the observation that was last acted on is not stacked a second time."""
        spaces, layout = self.model.spaces, self.model.spaces.observations
        frames = np.zeros((layout.frames, layout.frame_width), layout.dtype)
        if stack := _unstacked(layout, obs):
            for frame, observation in zip(frames, stack, strict=True):
                Frame(spaces, frame).write(observation, mask)
            return frames
        Frame(spaces, frames[-1]).write(obs, mask)
        if again and self._recent is not None and (self._recent[-1] == frames[-1]).all():
            return self._recent
        frames[:-1] = frames[-1] if self._recent is None else self._recent[1:]
        return frames

    def _preprocess(self, frames: np.ndarray, mask: Any) -> Obs:
        obs = self.model.preprocess(torch.from_numpy(frames.reshape(1, -1)))
        if mask is None:
            return obs
        legal = self.model.spaces.actions.encode_mask(mask)
        return obs._replace(legal=torch.from_numpy(legal)[None])


def _unstacked(layout: Observations, obs: Any) -> list[Any]:
    """The single observations in `obs`, if the caller has stacked them along a first axis."""
    if layout.frames == 1:
        return []
    try:
        stacks = {part.path: np.asarray(pick(obs, part.path)) for part in layout.parts}
    except KeyError, IndexError, TypeError, ValueError:
        return []  # writing it says what is wrong
    if any(stacks[p.path].shape != (layout.frames, *(p.space.shape or ())) for p in layout.parts):
        return []
    paths = [path for path, _ in leaves(layout.space)]
    return [
        nest(layout.space, (stacks[path][index] if path in stacks else None for path in paths))
        for index in range(layout.frames)
    ]
