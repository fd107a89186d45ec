"""What the benchmarks share: the peers' environment, and running `drl`."""

import json
import subprocess
import sys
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
