"""Talking GTP to an engine in another process."""

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress

from drlcli.base.errors import UserError

_LONGEST_ANSWER = 2**20


class EngineFault(Exception):
    """An engine crashed, hung, refused a command or broke the rules."""


class Refusal(EngineFault):
    """It answered with an error, and can go on."""


class Engine:
    def __init__(self, name: str, command: Sequence[str], patience: float) -> None:
        """`patience` is the number of seconds that one answer may take."""
        self.name, self._patience, self._heard = name, patience, b""
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                bufsize=0,
                start_new_session=True,  # so that what a wrapper script starts can be ended too
            )
        except OSError as error:
            self._errors.close()
            raise UserError(
                f"Cannot start {command[0]}: {error.strerror}. A player is a run's folder, go9, "
                "or a GTP engine's command in quotes; give its full path if it is not on PATH."
            ) from None

    def ask(self, command: str, patience: float = 0) -> str:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):  # reading says why
            self._process.stdin.write(f"{command}\n".encode())
        seconds, pipe = max(patience, self._patience), self._process.stdout
        deadline = time.monotonic() + seconds
        while b"\n\n" not in self._heard and len(self._heard) < _LONGEST_ANSWER:
            if not select.select([pipe], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise EngineFault(f"{self.name} gave no answer to '{command}' in {seconds:g} s")
            if not (more := pipe.read(_LONGEST_ANSWER)):
                raise EngineFault(f"{self.name} ended at '{command}'{self._last_words()}")
            self._heard = (self._heard + more.replace(b"\r", b"")).lstrip()
        answer, _, self._heard = self._heard.partition(b"\n\n")
        status, text = answer[:1], answer[1:].decode(errors="replace").strip()
        if status == b"?":
            raise Refusal(f"{self.name} refused '{command}': {text[:80]!a}")
        if status != b"=":
            raise EngineFault(f"{self.name} does not speak GTP: it said {answer[:80]!r}")
        return text

    def kill(self) -> None:
        """Safe from another thread."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with self._process:
            self._errors.close()

    def _last_words(self) -> str:
        self._errors.seek(max(self._errors.seek(0, os.SEEK_END) - 400, 0))
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return f", saying {lines[-1]!a}" if lines else ""
