"""Faults that the user can mend. The command line prints them without a traceback."""

import difflib
import shlex
import sys
from collections.abc import Callable, Iterable

_EXTRAS_NEED = {"box2d": ", which is built with your system's swig and C++ compiler"}
if sys.version_info >= (3, 15):
    _EXTRAS_NEED["atari"] = ". If ale-py has no build for this Python, use Python 3.14"


class UserError(Exception):
    """Its message names the cause and the remedy."""


class NotFinite(UserError):
    """A NaN or an infinity turned up in training."""

    def __init__(self, what: str, remedy: str) -> None:
        super().__init__(what, remedy)
        self.what, self.remedy = what, remedy
        self.step: int | None = None

    def __str__(self) -> str:
        when = "" if self.step is None else f" at step {self.step:,}"
        return f"{self.what} is NaN or infinite{when}. {self.remedy}"


def diverged(what: str) -> NotFinite:
    return NotFinite(what, "Lower algo.lr, or scale down the environment's rewards.")


def missing_extra(purpose: str, extra: str) -> UserError:
    # With this very Python, so that pip finds drl installed and looks for it nowhere else.
    install = shlex.join([sys.executable, "-m", "pip", "install", f"drlcli[{extra}]"])
    condition = _EXTRAS_NEED.get(extra, "")
    return UserError(f"{purpose} needs the '{extra}' extra{condition}. Run: {install}")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest names; empty if none is near."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(name.lower(), by_lower, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(by_lower[match] for match in near)}?" if near else ""


listeners: list[Callable[[str], None]] = []
"""Each also hears what is said. A sweep's member, whose output goes to a file, adds one."""


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print(message, file=sys.stderr, flush=True)
    for listener in listeners:
        listener(message)
