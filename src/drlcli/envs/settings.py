"""The `env.*` settings."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from drlcli.base.fields import Arguments, Count, Names, OneOrMany, Settings, Whole
from drlcli.base.user_code import absolute


def _wrapper(written: Any) -> dict[str, Any]:
    entry = {"_target_": written} if isinstance(written, str) else written
    if not isinstance(entry, dict) or not isinstance(entry.get("_target_"), str):
        raise ValueError("should be a name, or {_target_: name, argument: value, ...}")
    return {**entry, "_target_": absolute(entry["_target_"])}


class EnvSettings(Settings):
    id: Annotated[str, AfterValidator(absolute)]
    """A Gymnasium id, or path/to/file.py:Class. `env=` sets it."""
    kwargs: Arguments
    """Arguments of the environment's constructor."""
    wrappers: Annotated[tuple[Annotated[Arguments, BeforeValidator(_wrapper)], ...], OneOrMany]
    """Wrappers, innermost first: a name, or {_target_: name, argument: value}."""
    num_envs: Annotated[Count, Field(le=65_536)]
    """Copies of the environment that step together."""
    max_episode_steps: Count | None
    """A time limit for episodes. null keeps the environment's own."""
    frame_stack: Annotated[Count, Field(le=1024)]
    """How many of the latest observations the network sees."""
    drop: Names
    """Parts of a Dict or Tuple observation to leave out, such as mission or arm.name."""
    backend: Literal["auto", "gymnasium"]
    """auto uses the compiled version of a classic-control task where it is the same task."""
    workers: Literal["auto"] | Whole
    """Processes that step environments beside the main one. Results do not depend on it."""
    import_path: str
    """Where the run was started: the environment's working folder, and where modules are sought."""
    copies: Literal["auto", "together", "apart", "one"] = "auto"
    """Copies can share a process, need one each, or only one can exist. auto tries it out."""
    masks: Literal["auto", "info", "none"] = "info"
    """auto finds action masks in info, in an action_masks() method or in the observation."""
    pictures: Literal["bounded", "any"] = "any"
    """Which 3-D Boxes of numbers go to a CNN: those with the bounds of pixels, or any."""
