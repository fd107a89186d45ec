"""A pool of warm worker processes, in which one job's death costs only that job."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import wait
from typing import Any, NamedTuple, Protocol

from drlcli.base.errors import UserError
from drlcli.base.processes import Worker, WorkerDied, WorkerError, close_all
from drlcli.sweeps.forking import ForkedWorker, can_fork


class Work(Protocol):
    def __call__(self) -> Any: ...


class Done[Job: Work](NamedTuple):
    job: Job
    result: Any
    error: Exception | None


class _Caller:
    def call(self, job: Work) -> Any:
        return job()


class Pool:
    """A job is anything that can be pickled and called. Workers start when they are needed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._idle: list[Worker] = []
        self.busy: dict[Worker, Any] = {}

    def run[Job: Work](
        self, jobs: Iterable[Job], on_wait: Callable[[], bool] = lambda: True
    ) -> Iterator[Done[Job]]:
        """Yields jobs as they end. A job is taken from `jobs` only when a worker is free for it.

        `on_wait` is called several times a second. Once it returns False, no more jobs start, and
        the runs under way are asked to save and stop.
        """
        waiting = iter(jobs)
        while True:
            going = on_wait()
            while going and len(self.busy) < self.size and (job := next(waiting, None)) is not None:
                worker = self._idle.pop() if self._idle else self._new_worker()
                worker.send("call", job)
                self.busy[worker] = job
            if not self.busy:
                return
            if not going:  # again each time, since a run heeds it only once it has been built
                for worker in self.busy:
                    os.kill(worker.pid, signal.SIGTERM)
            busy: list[Any] = list(self.busy)
            ready: list[Any] = wait(busy, 0.25)
            for worker in ready:
                yield self._collect(worker)

    def close(self) -> None:
        workers, self._idle, self.busy = (*self._idle, *self.busy), [], {}
        close_all(workers)

    def _new_worker(self) -> Worker:
        return (ForkedWorker if can_fork() else Worker)("A worker", _Caller)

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
