"""The board of a run, and how a player plays. Importing this does not import torch."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from drlcli.base.fields import Count, Fraction, NonNegative, Number, Positive, Settings, Whole

SHIPPED = {"go9": Path(__file__).with_name("go9.safetensors")}
Size = Annotated[Count, Field(ge=2, le=25)]
Komi = Annotated[Number, Field(ge=-1000, le=1000)]


def board_size(env_id: str) -> int | None:
    """9 for Go9, and None for an environment that is not Go."""
    found = re.fullmatch(r"go([0-9]{1,3})", env_id, re.IGNORECASE)
    return int(found[1]) if found else None


class Style(Settings):
    seconds: Annotated[Positive, Field(le=86_400)] | None = None
    """The most time for a move. It is 1, unless simulations= is given."""
    simulations: Annotated[Whole, Field(le=100_000_000)] | None = None
    """The most simulations for a move. 0 plays the policy network's move, with no search."""
    mixing: Fraction | None = None
    """λ: a leaf is worth (1 − λ)v + λr, where r is a playout's result. By default, the run's."""
    exploration: NonNegative = 1.5
    """c, the weight of the prior against the mean value."""
    policy: Literal["prior", "reinforced"] = "prior"
    """Which of AlphaGo's policy networks proposes the moves. The prior is the cloned one."""
    replies: Literal["searched", "sampled"] = "searched"
    """Whether the opponent's replies are searched, or drawn from the policy network."""
    opening: Whole = 4
    """Up to this move of the game, moves are drawn by their visits, so that games differ."""
    seed: Whole = 0
    """With simulations=, the same seed and the same replies give the same game."""
    threads: Annotated[Count, Field(le=1024)] = 1
    """torch's threads."""
