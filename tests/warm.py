"""Processes that start in a moment, as forks of an interpreter that has only imported drl.

A new interpreter takes seconds to import torch. What depends on how one starts or ends, or on what
it has imported, is tested with `support.drl` and the `cold_workers` fixture.
"""

import gc
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from multiprocessing.reduction import DupFd
from pathlib import Path

from drlcli.base.serving import serve

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        "pytest",
        "optuna",
        "drlcli.config.composing",
        "drlcli.config.runs",
        "drlcli.sweeps.running",
        "drlcli.training.asynchronous",
        __name__,
    ]
)


class _Descriptor(int):
    """Arrives in the fork as its own descriptor of the same file."""

    def __reduce__(self):
        return _detach, (DupFd(int(self)),)


def _detach(passed):
    return passed.detach()


def _begin(function, arguments, outputs, environment, blocked):
    gc.freeze()
    for number, descriptor in enumerate(outputs, 1):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    function(*arguments)


class Fork:
    """`function(*arguments)` in a process, with as much of `subprocess.Popen` as is used."""

    def __init__(self, function, arguments, outputs=(1, 2), variables=()):
        inherited = os.environ | dict(variables), signal.pthread_sigmask(signal.SIG_BLOCK, [])
        given = function, arguments, [*map(_Descriptor, outputs)], *inherited
        self._process = _SERVER.Process(target=_begin, args=given)
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self):
        self._process.join()
        return self.poll()


def start_worker(_, pipes):
    """Stands in for `Worker._start`."""
    return Fork(serve, [*map(_Descriptor, pipes)])


def _command(*arguments):
    os.setsid()
    sys.argv[1:] = arguments
    sys.path.insert(0, str(Path.cwd()))  # as `python -m` does
    runpy.run_module("drlcli", run_name="__main__")


@contextmanager
def started(*arguments, stdout=1, **variables):
    """The command, in a process group of its own. Its `stderr` ends when its workers have too."""
    reading, writing = os.pipe()
    process = Fork(_command, [*map(str, arguments)], (stdout, writing), variables)
    os.close(writing)
    with os.fdopen(reading) as process.stderr:
        try:
            yield process
        finally:
            process.kill()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def drl(*arguments):
    """Runs the command to its end."""
    with tempfile.TemporaryFile("w+") as out, started(*arguments, stdout=out.fileno()) as process:
        said, status = process.stderr.read(), process.wait()
        out.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), said)
