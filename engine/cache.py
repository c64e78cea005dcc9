"""Where clproof keeps what it can make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    return Path(os.environ.get("CLPROOF_CACHE_DIR") or user_cache_path("clproof")).absolute()
