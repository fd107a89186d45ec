"""What the benchmarks share: the peers' environment, and running `drl`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

HERE = Path(__file__).absolute().parent
DRL = [sys.executable, "-m", "drlcli"]


def peer_command(script, *arguments):
    """Installs the peers on first use, apart from drl, since their versions clash with its own."""
    folder, requirements = HERE / ".peers", HERE / "peers" / "requirements.txt"
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != requirements.read_text():
        venv.create(folder, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, "-r", requirements], check=True)
        subprocess.run([*install, "--no-deps", "rl_zoo3==2.9.2"], check=True)  # only its settings
        stamp.write_text(requirements.read_text())
    return [python, HERE / "peers" / script, *map(str, arguments)]


def output_of(command):
    ran = subprocess.run(command, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(ran.stderr)
    return ran.stdout


def timed(command, cache, exits_with=0, variables=None):
    """Seconds and the peak memory of the largest process in MB, and then the output.

    It runs in the folder `cache`, which holds all that any tool compiles.
    """
    caches = ("DRL_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
    env = os.environ | dict.fromkeys(caches, str(cache)) | (variables or {})
    env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    # Some machines hold OpenBLAS to an old kernel, which would slow the peers.
    env = {name: value for name, value in env.items() if not name.startswith("OPENBLAS_")}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors, env=env, cwd=cache
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        out.seek(0), errors.seek(0)
        if os.waitstatus_to_exitcode(status) != exits_with:
            sys.exit(errors.read())
        return {"seconds": seconds, "memory": usage.ru_maxrss / 1024}, out.read()


def last_json(text):
    return json.loads(text.strip().splitlines()[-1])


def cached(path, compute):
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def sweep(folder, *settings):
    """Runs a sweep, or finishes it if `folder` holds it. Returns its members' folders."""
    if folder.exists():
        output_of([*DRL, "resume", folder])
    else:
        output_of([*DRL, "train", "-m", *settings, f"hydra.sweep.dir={folder}"])
    return sorted(path.parent for path in folder.glob("*/result.json"))


def result_of(run):
    return json.loads((run / "result.json").read_text())


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
