"""The `net.*` settings."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from drlcli.base.fields import Arguments, Count, OneOrMany, Positive, Settings
from drlcli.base.user_code import absolute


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
