"""Stopping a run at a chosen step, and comparing what is left with an unbroken run."""

import json
import signal
import time
from pathlib import Path

import pytest
from support import curves, same_weights

from drlcli.config.runs import start_run
from drlcli.runs import archive
from drlcli.training.building import Extras
from drlcli.training.interrupts import Interrupted

_ASIDE = ("versions", "changes", "settings")


class Crash(Exception):
    pass


def crash(*_, **__):
    raise Crash


def terminate():
    signal.raise_signal(signal.SIGTERM)


def stopped(folder, arguments, at, how=terminate, **objects):
    """A run that `how` stopped at its first evaluation from step `at` on."""

    def after_evaluation(steps, _):
        return steps >= at and how()

    with pytest.raises((Crash, Interrupted)):
        start_run(
            [*arguments, f"hydra.run.dir={folder}"], Extras(prune=after_evaluation, **objects)
        )
    return Path(folder)


def result(folder):
    """But for what depends on the clock, or on what else the process has imported."""
    whole = json.loads(Path(folder, "result.json").read_text())
    return {key: whole[key] for key in whole if "second" not in key and key not in _ASIDE}


def checkpoints(folder):
    return sorted(Path(folder, "checkpoints").glob("step_*.safetensors"))


def newest_state(folder):
    return archive.load(checkpoints(folder)[-1])


def assert_same_run(one, other):
    one, other = Path(one), Path(other)
    assert result(one) == result(other)
    assert curves(one) == curves(other)
    assert same_weights(one, other)
    assert same_weights(one / "best.safetensors", other / "best.safetensors")


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def is_running(pid):
    """An orphan that has ended stays a zombie where nothing reaps it, as in some containers."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def announced():
    """The processes that have stepped an `Announcing` environment."""
    return [int(path.stem) for path in Path().glob("*.pid")]
