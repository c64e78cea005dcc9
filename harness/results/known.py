"""Known defects of drivers: one folder each, with `defect.toml` and the smallest case."""

import tomllib
from fnmatch import fnmatchcase
from functools import cache
from itertools import product
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import msgspec

from clproof.engine.devices.device import Device
from clproof.harness.core.case import Fact, Facts, Place, Signature
from clproof.harness.core.errors import HarnessError
from clproof.harness.core.outcome import HANG, Suspect
from clproof.harness.core.severity import Severity, severity_of, worst
from clproof.harness.core.suites import package_folder
from clproof.harness.core.uses import USES

if TYPE_CHECKING:
    from clproof.harness.results.record import DeviceRecord

Effect: TypeAlias = Literal["wrong-result", "crash", "refusal", "missing-check"]
"""The worst that a defect does to a valid program; a hang counts as a crash. A defect that only an
invalid call meets is a missing check, whatever follows."""
_SEVERITIES: dict[Effect, Severity] = {
    "wrong-result": "silent wrong result",
    "crash": "crash or hang",
    "refusal": "valid call refused",
    "missing-check": "invalid call accepted",
}


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Range(_Table, frozen=True):
    least: float = -inf
    most: float = inf


class DriverName(_Table, frozen=True):
    """`device` may hold `*`, as a CPU driver puts the processor's name there. The rest is exact."""

    platform: str
    device: str
    versions: list[str]


class Match(_Table, frozen=True, kw_only=True):
    """A failure's signature, and a predicate on its facts: a value, a list of them, or a range.

    A match may leave out `subject` and `variant` only if it has a predicate and a trigger.
    `without` names a trigger. The failure must then also vanish once that is taken out of its case.
    `also_without` names a second thing that the defect needs. A case that is excused is run without
    that too, which shows a new fault that shares only the first trigger.
    """

    subject: str | list[str] | None = None
    variant: str | list[str] | None = None
    rule: str | list[str]
    when: dict[str, Fact | list[Fact] | Range]
    without: str = ""
    also_without: str = ""

    def __post_init__(self) -> None:
        if None in (self.subject, self.variant) and not (self.when and self.without):
            raise ValueError("a match without `subject` or `variant` needs `when` and `without`")

    def covers(self, place: Place, facts: Facts) -> bool:
        return (
            (self.subject is None or _holds(self.subject, place[0]))
            and (self.variant is None or _holds(self.variant, place[1]))
            and all(name in facts and _holds(test, facts[name]) for name, test in self.when.items())
        )


class Defect(_Table, frozen=True):
    format: Literal[1]
    name: str
    suite: str
    title: str
    rule: str
    """What the specification requires, and where it says so."""
    smallest: str
    """The saved case in a sentence: what is done, what is due, and what happens."""
    drivers: list[DriverName]
    matches: Annotated[list[Match], msgspec.Meta(min_length=1)]
    effect: Effect | None = None
    corrupts: bool = False
    """Whether it writes into other memory of the process, so that any later case may fail."""
    rare: bool = False
    """Whether it is a race that its saved case seldom meets, so that a pass shows no fix."""
    accuracy: bool = False
    """Whether its wrong results are all slight, as `reference.oracle.is_slight` has it."""
    uses: list[str] | None = None
    """Those that it makes unsafe, if they are not just those that its saved case needs."""
    workaround: str = ""

    def __post_init__(self) -> None:
        if unknown := set(self.uses or ()) - set(USES):
            raise ValueError(f"{min(unknown)!r} is none of the uses: {', '.join(USES)}")
        if self.accuracy and self.effect != "wrong-result":
            raise ValueError("`accuracy` needs the effect wrong-result")

    @property
    def severity(self) -> Severity:
        """A defect of accuracy may also refuse a call, which is worse."""
        return _SEVERITIES[self.effect] if self.effect and not self.accuracy else self.as_matched

    @property
    def as_matched(self) -> Severity:
        """The worst severity of the failures that it explains."""
        signatures = (
            Signature(*each)
            for match in self.matches
            for each in product(*map(_listed, (match.subject, match.variant, match.rule)))
        )
        return worst(
            *(
                severity_of(
                    each, fatal=each.rule.startswith(("SIG", HANG.name)), slight=self.accuracy
                )
                for each in signatures
            )
        )

    @property
    def folder(self) -> Path:
        return _root() / self.name

    def applies_to(self, device: "Device | DeviceRecord") -> bool:
        return any(
            driver.platform == device.platform
            and fnmatchcase(device.name, driver.device)
            and device.driver_version in driver.versions
            for driver in self.drivers
        )

    def covers(self, place: Place, facts: Facts) -> bool:
        return any(match.covers(place, facts) for match in self.matches)

    def suspects(self, signature: Signature, facts: Facts) -> list[Suspect]:
        return [
            Suspect(self.name, match.without, match.also_without)
            for match in self.matches
            if _holds(match.rule, signature.rule) and match.covers(signature[:2], facts)
        ]


def _holds(test: Fact | list[Fact] | list[str] | Range, fact: Fact) -> bool:
    if isinstance(test, Range):
        return not isinstance(fact, str) and test.least <= fact <= test.most
    return fact in test if isinstance(test, list) else fact == test


def _listed(names: str | list[str] | None) -> list[str]:
    return names if isinstance(names, list) else [names or ""]


def _root() -> Path:
    return package_folder("conformance") / "known"


@cache
def known_defects() -> tuple[Defect, ...]:
    return tuple(map(_read, sorted(_root().glob("*/defect.toml"))))


def _read(path: Path) -> Defect:
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8"))
        return msgspec.convert({**fields, "name": path.parent.name}, Defect)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise HarnessError(f"{path}: {error}") from None
