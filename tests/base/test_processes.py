"""The user's code finds its process as under plain Python, and nothing is left behind."""

import functools
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import process_envs
import pytest
from process_envs import Simulator
from stopping import is_running, wait_for
from support import drl, small

from drlcli.base import serving, signals
from drlcli.base.processes import Worker, WorkerError, close_all
from drlcli.training.interrupts import stop_requests

pytestmark = pytest.mark.usefixtures("cold_workers")
TESTS = str(Path(__file__).parents[1])


def script(text, **options):
    text = f"import sys; sys.path.append({TESTS!r})\n{text}"
    return subprocess.Popen([sys.executable, "-c", text], text=True, **options)


def children():
    return [int(path.stem) for path in Path().glob("*.child")]


@pytest.mark.parametrize("how", [["env.workers=1"], ["-m", "seed=1,2"]])
def test_files_atexit_the_collector_and_children_are_as_under_plain_python(how):
    Path("signal.py").write_text("raise ImportError('not the standard one')")
    ran = drl("train", *small("ppo", f"env={process_envs.__file__}:make"), *how)
    assert ran.returncode == 0, ran.stderr
    processes = set()
    for child in children():
        process, collector = Path(f"{child}.log").read_text().split(" ", 1)
        processes.add(process)
        assert collector == f"True {gc.get_threshold()}"
        assert Path(f"{child}.native").read_text() == "native"
        assert Path(f"{child}.atexit").exists()
        assert Path(f"{child}.closed").read_text() == str(-signal.SIGTERM)
    assert len(processes) >= min(2, os.process_cpu_count())


def test_a_forked_worker_leaves_its_parents_things_alone():
    code = """
import os, tempfile
from drlcli.sweeps.forking import ForkedWorker
with tempfile.TemporaryDirectory() as folder, open("once", "w") as file:
    file.write("once")
    worker = ForkedWorker("It", list)
    worker.send("copy"); worker.receive(); worker.close()
    sys.exit(not os.path.isdir(folder))
"""
    assert script(code).wait() == 0
    assert Path("once").read_text() == "once"


def test_workers_close_side_by_side():
    workers = [Worker("It", functools.partial(Simulator, company=3)) for _ in range(3)]
    for worker in workers:
        worker.send("child_pid")
    started = [worker.receive() for worker in workers]
    close_all(workers)  # each waits until all have begun to close
    assert all(Path(f"{child}.closed").exists() for child in started)


def test_a_worker_closes_when_its_parent_is_killed_even_in_a_call():
    code = """
from drlcli.base.processes import Worker
from process_envs import Simulator
worker = Worker("It", Simulator); worker.send("hang"); worker.receive()
"""
    with script(code) as parent:
        wait_for(Path("hung").exists)
        parent.kill()
    wait_for(Path(f"{children()[0]}.closed").exists)


@pytest.mark.parametrize("holding_the_gil", [False, True])
def test_after_a_second_signal_a_hung_worker_shows_where_and_ends(
    monkeypatch, capfd, holding_the_gil
):
    worker = Worker("It", Simulator)
    worker.send("hang", holding_the_gil)
    wait_for(Path("hung").exists)
    monkeypatch.setattr(signals, "hurried", True)
    worker.close()
    assert "in hang" in capfd.readouterr().err
    wait_for(lambda: not any(map(is_running, [worker.pid, *children()])))


def test_sys_exit_in_a_worker_is_an_error_with_a_traceback():
    worker = Worker("It", sys.exit)
    worker.send("anything")
    with pytest.raises(WorkerError, match="SystemExit"):
        worker.receive()
    worker.close()


@pytest.mark.skipif(sys.platform != "linux", reason="children are found in /proc")
def test_a_second_signal_ends_native_code_that_holds_the_gil():
    code = """
import ctypes
from drlcli.base import signals, watchdog
from process_envs import Simulator
signals.show_where_on_request(); watchdog.start(signals.SHOW, 0, 0.1)
def deadlock():
    lock, libc = ctypes.create_string_buffer(64), ctypes.PyDLL(None)
    libc.pthread_mutex_lock(lock); libc.creat(b"hung", 0o600); libc.pthread_mutex_lock(lock)
with signals.handled_by(signals.Request()):
    Simulator(); deadlock()
"""
    with script(code, stderr=subprocess.PIPE) as process:
        wait_for(Path("hung").exists)
        wait_for(lambda: process.terminate() or process.poll() is not None)
        assert "in deadlock" in process.stderr.read()
    wait_for(lambda: not is_running(children()[0]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_run_can_be_terminated():
    with stop_requests():
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
        child.start()
        child.terminate()
        child.join()
    assert child.exitcode == -signal.SIGTERM


BREAKING = """
from drlcli.cli import main
def command(*_):
    print("a line", flush=True)
    raise BrokenPipeError("the simulator has gone")
main.main = command; main.console()
"""


def test_a_broken_pipe_is_a_failure_unless_it_is_the_commands_own_output():
    with tempfile.TemporaryFile() as log:
        process = script(BREAKING, stdout=log, stderr=subprocess.PIPE)
        assert "BrokenPipeError: the simulator has gone" in process.communicate()[1]
        assert process.returncode == 1
    unread, output = os.pipe()
    os.close(unread)
    process = script(BREAKING, stdout=output, stderr=subprocess.PIPE)
    os.close(output)
    assert process.communicate()[1] == ""


@pytest.mark.parametrize(("seconds_away", "yields"), [(6e-5, [17, 17]), (3e-3, [1, 0])])
def test_a_wait_stays_awake_only_on_a_core_of_its_own(monkeypatch, seconds_away, yields):
    away, counted = [], []
    monkeypatch.setattr(serving, "time", SimpleNamespace(perf_counter=lambda: sum(away)))
    monkeypatch.setattr(os, "sched_yield", lambda: away.append(seconds_away))
    reading, writing = os.pipe()
    inbox = serving.Inbox(reading)
    with inbox.pipe, os.fdopen(writing, "wb", buffering=0) as sender:
        sender.write(pickle.dumps("early") + pickle.dumps("one") + pickle.dumps("two"))
        assert inbox.take() == "early" and not away  # the rest is now buffered, so the pipe is bare
        for message in ("one", "two"):
            assert inbox.take() == message
            counted.append(len(away) - sum(counted))
    assert counted == yields
