"""Code that depends on its process: on its files, its collector, its signals and its children."""

import atexit
import ctypes
import gc
import os
import subprocess
import time
from pathlib import Path


def wait_for_files(pattern, count=1):
    while len(list(Path().glob(pattern))) < count:
        time.sleep(0.01)


class Simulator:
    """Owns a child process, and ends it with SIGTERM."""

    def __init__(self, company=1):
        self.company, self.child = company, subprocess.Popen(["sleep", "600"])
        Path(f"{self.child.pid}.child").touch()

    def child_pid(self):
        return self.child.pid

    def hang(self, holding_the_gil=False):
        Path("hung").touch()
        (ctypes.PyDLL(None).sleep if holding_the_gil else time.sleep)(600)

    def close(self):
        Path(f"{self.child.pid}.closing").touch()
        wait_for_files("*.closing", self.company)
        self.child.terminate()
        Path(f"{self.child.pid}.closed").write_text(str(self.child.wait()))


def make():
    """An environment that never closes its logs. One is in Python's buffer, and one in C's."""
    from troubled_envs import Walk

    class Untidy(Walk):
        def __init__(self):
            self.simulator, self.itself = Simulator(), self
            name = self.simulator.child.pid
            self.log = Path(f"{name}.log").open("w")  # noqa: SIM115
            self.log.write(f"{os.getpid()} {gc.isenabled()} {gc.get_threshold()}")
            libc = ctypes.CDLL(None)
            libc.fopen.restype = ctypes.c_void_p
            libc.fputs(b"native", ctypes.c_void_p(libc.fopen(f"{name}.native".encode(), b"w")))
            atexit.register(Path(f"{name}.atexit").touch)
            LOGS.append(self.log)

        def close(self):
            self.simulator.close()

    return Untidy()


LOGS = []
