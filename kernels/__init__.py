"""The OpenCL C sources, one file for each family of ops."""

import os
import re
from importlib.resources import files
from pathlib import Path

OVERLAY_VARIABLE = "CLPROOF_KERNEL_DIR"
_INCLUDE = re.compile(r'^#include "(\w+)\.cl"$', re.MULTILINE)


def source(name: str) -> str:
    """The text of `name`.cl with its includes pasted in, since drivers differ in finding them.

    A file in the folder that CLPROOF_KERNEL_DIR names replaces the one that clproof ships.
    """
    overlay = os.environ.get(OVERLAY_VARIABLE)
    replaced = Path(overlay, f"{name}.cl") if overlay else None
    path = replaced if replaced and replaced.exists() else files(__name__) / f"{name}.cl"
    return _INCLUDE.sub(lambda match: source(match[1]), path.read_text(encoding="utf-8"))
