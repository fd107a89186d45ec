"""The `env.*` settings."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from drlcli.base.fields import Arguments, Count, Names, OneOrMany, Settings, Whole, merged
from drlcli.base.user_code import absolute, entry

EnvId = Annotated[str, AfterValidator(absolute)]
Entries = Annotated[tuple[Annotated[Arguments, BeforeValidator(entry)], ...], OneOrMany]
"""Classes of the user's, each with its arguments."""
_Slots = Annotated[Count, Field(le=65_536)]
_Backend = Literal["auto", "gymnasium"]
_Copies = Literal["auto", "together", "apart", "one"]


class EnvSettings(Settings):
    id: EnvId
    """A Gymnasium id, or path/to/file.py:Class. `env=` sets it."""
    kwargs: Arguments
    """Arguments of the environment's constructor."""
    wrappers: Entries
    """Wrappers, innermost first: a name, or {_target_: name, argument: value}."""
    num_envs: _Slots
    """Copies of the environment that step together."""
    max_episode_steps: Count | None
    """A time limit for episodes. null keeps the environment's own."""
    frame_stack: Annotated[Count, Field(le=1024)]
    """How many of the latest observations the network sees."""
    drop: Names
    """Parts of a Dict or Tuple observation to leave out, such as mission or arm.name."""
    backend: _Backend
    """auto uses the compiled version of a classic-control task where it is the same task."""
    workers: Literal["auto"] | Whole
    """Processes that step environments beside the main one. Results do not depend on it."""
    import_path: str
    """Where the run was started: the environment's working folder, and where modules are sought."""
    copies: _Copies = "auto"
    """Copies can share a process, need one each, or only one can exist. auto tries it out."""
    masks: Literal["auto", "info", "none"] = "info"
    """auto finds action masks in info, in an action_masks() method or in the observation."""
    pictures: Literal["bounded", "any"] = "any"
    """Which 3-D Boxes of numbers go to a CNN: those with the bounds of pixels, or any."""


class EnvOverrides(Settings):
    """Where evaluation's environment differs from training's. What shapes the network cannot."""

    id: EnvId | None = None
    """Another environment to evaluate in, with the same spaces. `eval.env=` sets it."""
    kwargs: Arguments = Field(default_factory=dict)
    """Laid over env.kwargs for evaluation, as in eval.env.kwargs.split=test."""
    wrappers: Entries | None = None
    """In place of env.wrappers. [] is none, and null is training's."""
    max_episode_steps: Count | None = None
    """In place of env.max_episode_steps."""
    num_envs: _Slots | None = None
    """In place of env.num_envs, which is the most copies that evaluate together."""
    backend: _Backend | None = None
    """In place of env.backend."""
    workers: Literal["auto"] | Whole | None = None
    """In place of env.workers."""
    copies: _Copies | None = None
    """In place of env.copies."""

    @property
    def overrides(self) -> dict[str, Any]:
        return {name: value for name, value in self if value not in (None, {})}

    def applied_to(self, env: EnvSettings) -> EnvSettings:
        return env.model_copy(update=self.overrides | {"kwargs": merged(env.kwargs, self.kwargs)})
