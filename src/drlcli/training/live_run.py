"""What a callback is given: a run that is under way."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat

from drlcli.base.errors import UserError
from drlcli.envs.calls import Call, decode
from drlcli.envs.parts import shown
from drlcli.envs.process_state import ProcessState
from drlcli.runs import archive
from drlcli.runs.folder import BEST_POLICY, POLICY
from drlcli.runs.holding import HeldFolder
from drlcli.runs.policy import Policy
from drlcli.training.driver import Driver
from drlcli.training.settings import RunSettings


class Surroundings(NamedTuple):
    """What the loop lends to callbacks."""

    driver: Driver
    folder: HeldFolder
    write: Callable[[int, dict[str, float]], None]
    policy: Callable[[], dict[str, Any]]


@dataclass
class Effects:
    """What one hook has asked for."""

    process: ProcessState
    """The global generators that it draws from."""
    made_before: list[Any] = field(default_factory=list)
    """The calls of an earlier try of this hook, which the environments are not to get twice."""
    calls: list[Any] = field(default_factory=list)
    """The name and the answers of each."""
    logged: dict[str, float] = field(default_factory=dict)
    stops: bool = False


class LiveRun:
    """Use it only inside a hook."""

    def __init__(
        self,
        settings: RunSettings,
        around: Surroundings,
        load: Callable[[dict[str, Any]], Policy],
    ) -> None:
        self._settings, self._around, self._load = settings, around, load
        self._hook: Effects | None = None

    @property
    def step(self) -> int:
        """Environment steps so far."""
        return self._around.driver.steps

    @property
    def total_steps(self) -> int:
        return self._settings.total_steps

    @property
    def dir(self) -> Path:
        return self._around.folder.path

    @property
    def settings(self) -> dict[str, Any]:
        """A copy of what `config.yaml` holds."""
        return self._settings.as_written()

    @property
    def policy(self) -> Policy:
        """A copy of the policy as it is now."""
        return self._load(self._around.policy())

    def save_policy(self, name: str | PathLike[str]) -> Path:
        """Writes the policy as it is now. `name` is taken from the run's folder."""
        path = self.dir / name
        if path.suffix != ".safetensors" or path in (self.dir / POLICY, self.dir / BEST_POLICY):
            raise UserError(
                f"run.save_policy({str(name)!r}): give a new name that ends in .safetensors."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        archive.save(path, self._around.policy())
        return path

    def log(
        self,
        tag: str | Mapping[str, SupportsFloat] | None = None,
        value: SupportsFloat | None = None,
        /,
        **values: SupportsFloat,
    ) -> None:
        """Adds points at this step: `log("level", 2)`, `log({"level": 2})` or `log(level=2)`."""
        given: Any = tag if isinstance(tag, Mapping) else {} if tag is None else {tag: value}
        for name, number in {**given, **values}.items():
            try:
                if not (isinstance(name, str) and name) or isinstance(number, str):
                    raise TypeError
                self._effects.logged[name] = float(number)
            except TypeError, ValueError, RuntimeError:
                raise UserError(
                    f"run.log takes a name and one number, not {shown(name)} and {shown(number)}."
                ) from None

    def call_envs(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Calls a method of each training environment, or reads an attribute. A list of answers."""
        effects, call = self._effects, Call(name, args, kwargs).written()
        if earlier := next((each for each in effects.made_before if each[0] == name), None):
            effects.made_before.remove(earlier)
            answers = earlier[1]
        else:
            try:
                answers = self._around.driver.call_envs(call)
            finally:
                effects.process.enter()  # the environments had their own
        effects.calls.append([name, answers])
        return list(map(decode, answers))

    def stop(self) -> None:
        """Ends the run at this step, with its checkpoint and its final evaluation."""
        self._effects.stops = True

    @contextmanager
    def recording(self, effects: Effects) -> Iterator[None]:
        """For drl: a hook runs within it."""
        self._hook = effects
        try:
            with effects.process:
                yield
        finally:
            self._hook = None

    @property
    def _effects(self) -> Effects:
        if self._hook is None:
            raise UserError("`run` was used outside a hook. Use it only in on_log and the like.")
        return self._hook
