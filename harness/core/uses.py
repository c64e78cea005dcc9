"""The things that an engine's author chooses between, and which of them a fault needs."""

from collections.abc import Collection, Iterable

FP32, FP16_STORAGE, FP16_ARITHMETIC, INT8 = "fp32", "fp16 storage", "fp16 arithmetic", "int8"
BUFFERS, IMAGES = "buffers", "images"
MAPPING, SUB_BUFFERS, QUEUES = "mapping", "sub-buffers", "several queues"
BINARIES, RELAXED, SUB_GROUPS = "program binaries", "relaxed maths", "sub-groups"

LAYOUTS = frozenset({BUFFERS, IMAGES})
_FEATURES = (MAPPING, SUB_BUFFERS, QUEUES, BINARIES, RELAXED, SUB_GROUPS)
USES = (FP32, FP16_STORAGE, FP16_ARITHMETIC, BUFFERS, IMAGES, INT8, *_FEATURES)
"""In the order in which they are shown."""
_PLAIN = frozenset({FP32, BUFFERS})
"""What a program has that chooses nothing."""


def in_order(uses: Collection[str]) -> list[str]:
    return [use for use in USES if use in uses]


def needed(uses: Iterable[str]) -> frozenset[str]:
    """Of a shrunk case's uses, those that its fault needs: it has the plain ones in any case."""
    own = frozenset(uses)
    return own - _PLAIN or own


def accounts_for(plainer: Collection[str], other: Collection[str]) -> bool:
    """Whether a fault that needs only `plainer` is reason enough to fail with `other`.

    A feature is added to floats and buffers. Another type or layout takes their place.
    """
    beneath = _PLAIN if set(other) & set(_FEATURES) else ()
    return bool(plainer) and set(plainer) <= {*other, *beneath}


def of_one_cause(needs: Iterable[Collection[str]]) -> list[str]:
    """From what each of its findings needs."""
    each = set(map(frozenset, needs))
    least = (own for own in each if not any(accounts_for(other, own) for other in each - {own}))
    return in_order(frozenset().union(*least))
