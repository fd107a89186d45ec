import sys

if not sys.flags.safe_path:
    # `-m` puts the working folder first, where a `signal.py` would hide Python's own.
    sys.path.append(sys.path.pop(0))

from drlcli.cli.main import console

console()
