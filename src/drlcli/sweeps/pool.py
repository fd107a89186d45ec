"""A pool of warm worker processes, in which one job's death costs only that job."""

import select
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from drlcli.base.errors import UserError
from drlcli.base.processes import Worker, WorkerDied, WorkerError

Job = TypeVar("Job")
_NO_JOB: Any = object()


class Done(NamedTuple, Generic[Job]):
    job: Job
    result: Any
    error: Exception | None


class _Caller:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.call = function


class Pool:
    def __init__(self, function: Callable[[Any], Any], size: int) -> None:
        self._build, self._size = lambda: _Caller(function), size
        self._idle: list[Worker] = []
        self.busy: dict[Worker, Any] = {}

    def run(self, jobs: Iterable[Job], on_wait: Callable[[], bool]) -> Iterator[Done[Job]]:
        """Yields jobs as they end. A job is taken from `jobs` only when a worker is free for it.

        `on_wait` is called several times a second; once it returns False, no more jobs start.
        """
        waiting = iter(jobs)
        while True:
            going = on_wait()
            while (
                going
                and len(self.busy) < self._size
                and (job := next(waiting, _NO_JOB)) is not _NO_JOB
            ):
                worker = self._idle.pop() if self._idle else Worker("A worker", self._build)
                worker.send("call", job)
                self.busy[worker] = job
            if not self.busy:
                return
            for worker in select.select(list(self.busy), [], [], 0.25)[0]:
                yield self._collect(worker)

    def close(self) -> None:
        for worker in (*self._idle, *self.busy):
            worker.close()
        self._idle, self.busy = [], {}

    def _collect(self, worker: Worker) -> Done[Any]:
        job = self.busy.pop(worker)
        try:
            done = Done(job, worker.receive(), None)
        except WorkerDied as error:
            worker.close()
            return Done(job, None, error)
        except (UserError, WorkerError) as error:
            done = Done(job, None, error)
        self._idle.append(worker)
        return done
