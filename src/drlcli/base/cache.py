"""Where compiled code is kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir(kind: str) -> Path:
    folder = Path(os.environ.get("DRL_CACHE_DIR") or user_cache_path("drl")).absolute() / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder
