"""Each tracker has a process of its own, so that nothing it does can slow, change or end a run."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from multiprocessing.connection import wait
from os import PathLike
from pathlib import Path

from drlcli.base.errors import UserError, missing_extra, say
from drlcli.base.processes import Worker, close_all
from drlcli.base.serving import WorkerError
from drlcli.base.watchdog import kill_with_descendants
from drlcli.runs.folder import shell_word
from drlcli.runs.history import History
from drlcli.trackers.follower import Follower
from drlcli.trackers.tracker import LOCAL, Name

SECONDS_TO_END = 60.0
_SECONDS_IN_SILENCE = 10.0


def require_clients(names: Iterable[Name]) -> None:
    for name in set(names) - {LOCAL}:
        found = find_spec(name)
        if not (found and found.origin):  # W&B's own folder of runs would pass for a package
            raise missing_extra(f"log.to=[{name}]", name)


@contextmanager
def tracking(names: Iterable[Name], folder: PathLike[str], project: str) -> Iterator[None]:
    """The trackers follow the run's event files, and get its result at the end of the block."""
    workers: dict[Name, Worker] = {}
    try:
        for name in dict.fromkeys(names):
            run_id = History.read(Path(folder)).id
            try:
                workers[name] = Worker(name, partial(Follower, name, Path(folder), run_id, project))
                workers[name].send("start")
            except UserError as error:
                say(f"log.to: {error}")
        yield
    finally:
        try:
            with suppress(UserError):  # the folder is gone, which the run has said
                _end(workers, Path(folder))
        finally:
            close_all(workers.values())


def _end(workers: dict[Name, Worker], folder: Path) -> None:
    busy, began = dict(workers), time.monotonic()
    ending: set[Name] = set()
    faults: dict[Name, object] = {}
    is_announced = False
    try:
        while busy and (waited := time.monotonic() - began) < SECONDS_TO_END:
            if waited > _SECONDS_IN_SILENCE and not is_announced:
                is_announced = True
                say(f"Waiting for {' and '.join(busy)}, for up to {SECONDS_TO_END:.0f} s.")
            ready = wait([worker.fileno() for worker in busy.values()], 0.25)
            for name in [name for name, worker in busy.items() if worker.fileno() in ready]:
                try:
                    faults[name] = busy[name].receive()
                except (UserError, WorkerError) as error:
                    faults[name] = str(error).rstrip(".\n")
                if name in ending or faults[name]:
                    del busy[name]
                else:  # that was its answer to `start`
                    ending.add(name)
                    busy[name].send("end", folder)
    finally:
        for worker in busy.values():
            kill_with_descendants(worker.pid)
    faults |= dict.fromkeys(busy, f"no answer in {SECONDS_TO_END:.0f} s")
    for name in filter(faults.get, faults):
        upload = ", and `wandb sync` uploads what W&B's client has queued" * (name == "wandb")
        say(
            f"log.to: {name} may lack some of this run ({faults[name]}). Nothing is lost: "
            f"`drl resume {shell_word(folder)}` sends the rest{upload}."
        )
