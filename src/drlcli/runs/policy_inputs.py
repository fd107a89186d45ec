"""From what a caller gives a policy to arrays: observations, masks and actions, one or many."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Tuple

from drlcli.base.errors import UserError
from drlcli.envs.actions import Actions
from drlcli.envs.batch import MASK_KEY, Frame, Spaces
from drlcli.envs.observations import Observations, Part
from drlcli.envs.parts import leaves, nest, pick, shown

type Shape = tuple[int, ...]
_MISFIT = (KeyError, IndexError, TypeError, ValueError)


def as_arrays(layout: Observations, obs: Any) -> tuple[Any, Shape]:
    """`obs`, and the axes that it has before those of its space: a batch's, a stack's, or both.

    A list of nested observations becomes one that holds arrays, as a vector environment gives.
    What fits no shape is left as it is, since writing it says what is wrong.
    """
    space = layout.space
    try:
        if isinstance(space, Dict | Tuple) and isinstance(obs, list | np.ndarray):
            if _axes(layout, obs[0]) is None:
                return obs, ()
            read = {part.path for part in layout.parts}
            columns = (
                np.asarray([pick(each, path) for each in obs]) if path in read else None
                for path, _ in leaves(space)
            )
            obs = nest(space, columns)
    except _MISFIT:
        return obs, ()
    return obs, _axes(layout, obs) or ()


def _axes(layout: Observations, obs: Any) -> Shape | None:
    found = set()
    for part in layout.parts:
        try:
            shape, own = np.shape(pick(obs, part.path)), part.space.shape or ()
        except _MISFIT:
            return None
        before = max(len(shape) - len(own), 0)
        if shape[before:] != own:
            return None
        found.add(shape[:before])
    return found.pop() if len(found) == 1 else None


def frames_of(spaces: Spaces, obs: Any, axes: Shape) -> np.ndarray:
    """A frame for each observation along `axes`."""
    layout, count = spaces.observations, math.prod(axes)
    frames = np.zeros((count, layout.frame_width), layout.dtype)
    values = {
        part.path: np.reshape(pick(obs, part.path), (count, *(part.space.shape or ())))
        for part in layout.parts
    }
    is_written = all(_write_plain(layout, part, values[part.path], frames) for part in layout.parts)
    if not (is_written and np.isfinite(layout.floats_of(frames)).all()):
        paths = [path for path, _ in leaves(layout.space)]
        for index, frame in enumerate(frames):  # which converts what is odd, or says what is wrong
            parts = (values[path][index] if path in values else None for path in paths)
            Frame(spaces, frame).write(nest(layout.space, parts))
    return frames


def _write_plain(layout: Observations, part: Part, values: np.ndarray, frames: np.ndarray) -> bool:
    """Writes a whole batch of the part at once, if its type and range need no closer look."""
    values = values.reshape(len(values), math.prod(values.shape[1:]))
    if part.kind == "byte_picture":
        if is_plain := values.dtype in (np.uint8, np.bool_):
            frames[:, 4 * layout.floats :][:, part.columns] = values
        return is_plain
    if values.dtype.kind not in ("iub" if part.is_whole else "iubf"):
        return False
    slots = layout.floats_of(frames)[:, part.columns]
    if part.choices:
        sizes, firsts = np.transpose(part.choices)
        chosen = values.astype(np.int64) - firsts
        if is_plain := bool(((chosen >= 0) & (chosen < sizes)).all()):
            np.put_along_axis(slots, chosen + np.cumsum(sizes) - sizes, 1, axis=1)
        return is_plain
    origin = layout.origin_of(part)
    slots[...] = values if origin is None else values - origin
    return True


def legal_of(
    spaces: Spaces, obs: Any, mask: Any, rows: int | None, required: bool
) -> np.ndarray | None:
    """[rows, logits], from `mask` or else from the observation. `rows` is None for just one."""
    actions = spaces.actions
    if mask is None:
        if not spaces.observations.mask_size:
            return None
        if spaces.mask_is_observed and isinstance(obs, Mapping) and MASK_KEY in obs:
            stacks = np.reshape(obs[MASK_KEY], (1 if rows is None else rows, -1, actions.logits))
            return _masks(actions, stacks[:, -1], len(stacks))
        if required:
            raise UserError(
                "This policy was trained with action masks, and has not learned to do without. "
                f"Pass mask=info['{MASK_KEY}'], or mask=env.action_masks()."
            )
        return None
    if rows is None:
        return _masks(actions, mask[None] if isinstance(mask, np.ndarray) else [mask], 1)
    return _masks(actions, mask, rows)


def _masks(actions: Actions, masks: Any, rows: int) -> np.ndarray:
    is_table = isinstance(masks, np.ndarray) and masks.dtype.kind in "iubf"
    if is_table and masks.shape == (rows, actions.logits) and actions.single_choice:
        legal: np.ndarray = masks != 0
        if legal.any(1).all():
            return legal
    is_list = isinstance(masks, list | tuple) or np.ndim(masks) > 0
    if not is_list or len(masks) != rows:
        raise UserError(f"mask= needs a mask for each of {rows} observations, not {shown(masks)}.")
    return np.array([*map(actions.encode_mask, masks)], bool).reshape(rows, actions.logits)


def action_rows(actions: Actions, action: Any, rows: int | None) -> np.ndarray:
    """The rows that `actions.decode` would turn into these actions."""
    batch = () if rows is None else (rows,)
    encoded = np.zeros((math.prod(batch), actions.width), np.float32)
    try:
        for part in actions.parts:
            values = np.asarray(pick(action, part.path), np.float64)
            if values.shape != (*batch, *(part.space.shape or ())):
                raise ValueError
            values = values.reshape(len(encoded), len(part.low))
            is_inside = (part.low <= values) & (values <= part.high)
            if not is_inside.all() or (part.whole and (values != values.round()).any()):
                raise ValueError
            encoded[:, part.columns] = (values - part.offset) / np.where(part.scale, part.scale, 1)
    except _MISFIT:
        what = "a member" if rows is None else f"a batch of {rows} members"
        raise UserError(f"The action {shown(action)} is not {what} of {actions.space}.") from None
    return encoded
