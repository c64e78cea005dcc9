"""The tests that catch most for their time, and the order in which a run takes its tests."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TypeVar

from clproof.harness.core.suites import package_folder

_T = TypeVar("_T")


@cache
def smoke_shares() -> Mapping[str, int]:
    """The smoke profile's tests, each with the most cases of one search."""
    text = (package_folder("conformance") / "smoke.toml").read_text(encoding="utf-8")
    return {name: share for table in tomllib.loads(text).values() for name, share in table.items()}


def likeliest_first(tests: Sequence[tuple[str, _T]], queues: int) -> list[_T]:
    """xdist gives each of its `queues` one stretch of the list, so each stretch starts with those
    of its own tests that the smoke profile has. Neighbours stay together, as they share builds."""
    ordered: list[_T] = []
    for left in range(queues, 0, -1):
        stretch = tests[len(ordered) :][: (len(tests) - len(ordered)) // left]
        ordered += [test for _, test in sorted(stretch, key=lambda t: t[0] not in smoke_shares())]
    return ordered
