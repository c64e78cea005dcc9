"""Where clproof keeps what it can make again."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    return Path(os.environ.get("CLPROOF_CACHE_DIR") or user_cache_path("clproof")).absolute()


def writable_folder(*names: str) -> Path:
    """A folder in the cache or, if that cannot be written, one that goes when the process ends."""
    with suppress(OSError):
        (folder := cache_dir().joinpath(*names)).mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    folder = Path(tempfile.mkdtemp(prefix="clproof-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
