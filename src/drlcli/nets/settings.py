"""The `net.*` settings."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from drlcli.base.fields import Arguments, Count, OneOrMany, Positive, Settings, Whole
from drlcli.base.user_code import absolute

_NoneIsNull = BeforeValidator(lambda value: None if value == "none" else value)


class NetSettings(Settings):
    hidden: Annotated[tuple[Count, ...], Field(max_length=100), OneOrMany]
    """Widths of the hidden layers, after the CNN or your own module. [] is a linear model."""
    activation: Literal["tanh", "relu"]
    """Between the hidden layers."""
    initial_std: Positive
    """A Gaussian policy's first standard deviation, in halves of each action's range."""
    normalize_obs: bool
    """Standardise Box observations by their running mean and variance, saved with the policy."""
    module: Annotated[str, AfterValidator(absolute)] | None
    """Your own nn.Module, as path/to/file.py:Class, which turns observations into features."""
    kwargs: Arguments
    """Arguments of that module, after the observation's shape."""
    share_encoder: bool = True
    """false gives a policy gradient's V(s) its own CNN, module and memory, not the policy's."""
    memory: Annotated[Literal["gru", "lstm"] | None, _NoneIsNull] = None
    """A recurrent cell before the hidden layers, which also sees the previous action."""
    memory_size: Annotated[Count, Field(le=2**14)] = 128
    """The width of that cell."""
    memory_steps: Annotated[Count, Field(le=2**16)] = 64
    """The most consecutive steps that it learns from as one sequence."""
    burn_in: Annotated[Whole, Field(le=2**16)] = 16
    """Steps that are replayed before each sequence from a replay buffer, to freshen its state."""
