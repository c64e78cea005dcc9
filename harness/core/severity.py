"""How much a failure matters to someone who runs valid programs."""

from typing import Literal, TypeAlias, get_args

Severity: TypeAlias = Literal[
    "silent wrong result",
    "crash or hang",
    "valid call refused",
    "accuracy",
    "invalid call accepted",
]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The worst is first."""
