"""Filming an episode of a policy, with no display."""

import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from drlcli.base.errors import UserError, missing_extra
from drlcli.base.files import replacing
from drlcli.envs.building import is_atari
from drlcli.envs.task import Task
from drlcli.training.scores import Score

_FORMATS = {
    ".mp4": ("libx264", "yuv420p"),
    ".webm": ("libvpx-vp9", "yuv420p"),
    ".gif": ("gif", "rgb8"),
}
_LEAST_SIDE = 320
"""Smaller pictures are enlarged, or a player would blur them."""


@contextmanager
def drawing_offscreen() -> Iterator[None]:
    """Enter it before the environment is imported. What the user has chosen holds."""
    # Some draw nothing under SDL's "dummy" driver.
    wanted = {"SDL_VIDEODRIVER": "offscreen", "SDL_AUDIODRIVER": "dummy"}
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        wanted["MUJOCO_GL"] = "egl"
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def film(task: Task, path: Path, play: Callable[[Task], Score]) -> Score:
    """Films the first episode that `play` plays of the task that it is given."""
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"video={path}: end the name with one of {', '.join(_FORMATS)}.")

    with replacing(path) as partial, ExitStack() as encoders:
        partial.touch()  # a folder that is missing is found before the episode is played

        def open_encoder(shape: tuple[int, ...], rate: float) -> Generator[None, Any]:
            return encoders.enter_context(closing(_encoder(partial, path.suffix, shape, rate)))

        return play(task.filmed(lambda env: _Camera(env, open_encoder)))


class _Camera(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Films the first episode, from its first state to its last."""

    def __init__(self, env: gymnasium.Env, open_encoder: Callable[..., Any]) -> None:
        super().__init__(env)
        self._open_encoder, self._over = open_encoder, False
        self._encoder: Any = None

    def reset(self, **arguments: Any) -> Any:
        answer = self.env.reset(**arguments)
        self._over |= self._encoder is not None
        self._shoot()
        return answer

    def step(self, action: Any) -> Any:
        answer = self.env.step(action)
        self._shoot()
        self._over = answer[2] or answer[3]
        return answer

    def _shoot(self) -> None:
        if self._over:
            return
        picture = _rendered(self.env)
        if self._encoder is None:
            # Atari states the rate of its frames, but a step is four of them.
            rate = 15 if is_atari(self.env) else self.env.metadata.get("render_fps") or 30
            self._encoder = self._open_encoder(picture.shape, rate)
        self._encoder.send(picture)


def _rendered(env: gymnasium.Env) -> np.ndarray:
    try:
        picture: Any = env.render()
    except NotImplementedError:
        picture = None
    except gymnasium.error.DependencyNotInstalled:
        raise missing_extra("video=", "video") from None
    except (ImportError, AttributeError, RuntimeError) as error:
        if not hasattr(env.unwrapped, "mujoco_renderer"):
            raise
        raise UserError(
            f"MuJoCo cannot draw here: {error}. Install EGL (on Debian, libegl1 and libegl-mesa0), "
            "or install libosmesa6 and set MUJOCO_GL=osmesa."
        ) from None
    if not (isinstance(picture, np.ndarray) and picture.ndim == 3 and picture.shape[2] == 3):
        raise UserError(
            "The environment draws no picture. For video=, its render() must return a "
            "[height, width, 3] array; a constructor that takes render_mode is given 'rgb_array'."
        )
    if picture.dtype.kind == "f" and picture.max() <= 1:
        picture = picture * 255
    zoom = max(1, _LEAST_SIDE // max(picture.shape))
    picture = picture.astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1)
    # Video keeps colour for squares of four pixels, so both sides must be even.
    return np.pad(picture, [(0, len(picture) % 2), (0, picture.shape[1] % 2), (0, 0)], "edge")


def _encoder(path: Path, suffix: str, shape: tuple[int, ...], rate: float) -> Generator[None, Any]:
    try:
        import imageio_ffmpeg
    except ModuleNotFoundError:
        raise missing_extra("video=", "video") from None
    codec, pixels = _FORMATS[suffix.lower()]
    encoder: Generator[None, Any] = imageio_ffmpeg.write_frames(
        str(path.absolute()),
        (shape[1], shape[0]),
        pix_fmt_out=pixels,
        fps=rate,
        codec=codec,
        macro_block_size=1,
        ffmpeg_log_level="error",
        output_params=["-f", suffix.lower()[1:]],
    )
    next(encoder)
    return encoder
