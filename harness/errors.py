"""How a command can end."""

from enum import IntEnum


class Exit(IntEnum):
    CLEAN = 0
    FINDINGS = 1
    USAGE = 2
    NO_DEVICE = 3
    OWN_FAILURE = 4
    INTERRUPTED = 130


class InputError(ValueError):
    """An option or a file that the user gave cannot be used."""


class HarnessError(RuntimeError):
    """clproof itself went wrong. This is never a finding."""
