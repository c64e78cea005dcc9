"""How much a failure matters to someone who runs valid programs."""

from typing import Literal, TypeAlias, get_args

from clproof.harness.core.case import Signature

Severity: TypeAlias = Literal[
    "silent wrong result",
    "crash or hang",
    "valid call refused",
    "accuracy",
    "invalid call accepted",
]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The worst is first."""

# The variants that name why a call is invalid. A test holds them against the suites' own lists.
_MISTAKES = {
    *("alignment", "empty", "flags", "formats-differ", "host-access", "misaligned", "nested"),
    *("out-of-bounds", "outside-image", "overlap", "partial-pattern", "pattern-size"),
    *("pitches-differ", "row-pitch", "slice-pitch", "wider-access", "no-user-event"),
    *("not-complete", "not-profiled", "running-status", "set-twice", "user-event"),
}
# The rules, by name, whose breach is not a wrong result.
_RULES: dict[Severity, tuple[str, ...]] = {
    # A leak ends the process, once it has run for long enough.
    "crash or hang": ("leak", "memory-grows", "run-ended"),
    "valid call refused": (
        *("below-minimum", "declined", "driver-not-found", "fell-back", "launch-failed"),
        "built-again",
    ),
    "accuracy": ("bias", "not-as-claimed", "variance"),
    "invalid call accepted": (
        *("not-refused", "bad-axis-missed", "bad-index-missed", "bad-shape-missed"),
        *("invalid-call", "null-handle", "other-context", "overlapping-maps", "released-handle"),
        *("unreadable-memory", "unset-argument", "wild-handle", "wrong-kind", "wrong-unmap"),
    ),
}


def severity_of(signature: Signature, *, fatal: bool, slight: bool = False) -> Severity:
    """`fatal` is as in `Failure`, and `slight` as in `Violation`."""
    subject, variant, rule = signature
    # The variant of a launch is the name of its kernel, which a user chose.
    if variant in _MISTAKES and subject.startswith("cl") and "Kernel" not in subject:
        return "invalid call accepted"
    if rule.startswith("CL_"):
        return "valid call refused"
    if fatal:
        return "crash or hang"
    usual: Severity = "accuracy" if slight else "silent wrong result"
    return next((severity for severity, rules in _RULES.items() if rule in rules), usual)


def worst(*severities: Severity) -> Severity:
    return min(severities, key=SEVERITIES.index)
