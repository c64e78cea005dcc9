"""The causes of a run: its findings, grouped by the evidence of triage, and known defects."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TypeAlias

from clproof.engine.opencl.calls import CALLS
from clproof.harness.core.case import Verdict
from clproof.harness.core.severity import SEVERITIES, Severity, worst
from clproof.harness.core.uses import LAYOUTS, of_one_cause
from clproof.harness.results.placing import grouped
from clproof.harness.results.record import Finding, KnownRecord, Results, Standing, TestRecord

Found: TypeAlias = tuple[Finding, TestRecord]


@dataclass(frozen=True)
class Cause:
    """It is a known `defect`, or has `findings`. Of those, the first is the one to read."""

    name: str
    """Of the defect or the first finding, with the device's tag."""
    tag: str
    title: str
    severity: Severity
    standing: Standing
    verdict: Verdict
    uses: tuple[str, ...] = ()
    """Those that it makes unsafe."""
    workaround: str = ""
    findings: dict[str, Found] = field(default_factory=dict)
    defect: KnownRecord | None = None
    link: str = ""
    """What its findings have in common, if there are several."""

    @property
    def known(self) -> bool:
        return self.standing == "known"

    @property
    def lead(self) -> Found:
        return next(iter(self.findings.values()))


def causes(results: Results) -> list[Cause]:
    """The most severe are first."""
    tags, of_devices = results.tags(), defaultdict[str, dict[str, Found]](dict)
    all_met = defaultdict[str, dict[str, list[Finding]]](dict)
    for test in results.tests:
        for finding in test.findings:
            all_met[tags[test.run]].setdefault(finding.name, []).append(finding)
    for name, (finding, test) in results.findings().items():
        of_devices[tags[test.run]][name] = finding, test
    found = [
        _of_findings(results, tag, culprit, {name: own[name] for name in names}, all_met[tag])
        for tag, own in of_devices.items()
        for culprit, names in grouped({name: f.placing for name, (f, _) in own.items()})
    ]
    found += [
        Cause(
            name,
            tags[test.run],
            k.title,
            k.severity,
            "known",
            "driver",
            tuple(k.uses),
            k.workaround,
            defect=k,
        )
        for name, (k, test) in results.known().items()
        if k.seen
    ]
    return sorted(found, key=lambda c: (SEVERITIES.index(c.severity), c.known, c.name))


def _of_findings(
    results: Results, tag: str, culprit: str, group: dict[str, Found], met: dict[str, list[Finding]]
) -> Cause:
    findings = dict(sorted(group.items(), key=lambda item: _worth_reading(item[1][0])))
    name, (lead, _) = next(iter(findings.items()))
    own = [finding for finding, _ in findings.values()]
    bare = next((finding for finding in own if finding.placing.traits is not None), lead)
    standings = {results.standing(*found) for found in findings.values()}
    order: tuple[Standing, ...] = ("new", "flake", "known")
    # The one that stands for a name was triaged in depth, and may need more than a smaller one.
    namesakes = [
        other
        for finding in own
        for other in met[finding.name]
        if culprit and other.uses and other.placing.culprits == finding.placing.culprits
    ]
    return Cause(
        name,
        tag,
        _title(bare, culprit),
        worst(*(finding.severity for finding in own)),
        min(standings, key=order.index),
        lead.verdict,
        tuple(of_one_cause(_needs([*own, *namesakes], culprit))),
        next((finding.workaround for finding in own if finding.workaround), ""),
        findings,
        link=f"each comes down to {culprit}" * (len(findings) > 1),
    )


def _needs(findings: list[Finding], culprit: str) -> list[set[str]]:
    """The bare call tells best what a fault needs. An op adds only its precision to a built-in."""
    bare = [set(each.uses) for each in findings if each.placing.traits is not None and each.uses]
    if bare and culprit in CALLS:
        return bare
    idle = LAYOUTS if bare and not any(uses & LAYOUTS for uses in bare) else set()
    return [set(each.uses) - idle for each in findings]


def _worth_reading(finding: Finding) -> tuple[object, ...]:
    """Best is a settled finding that is the bare call, and was triaged in depth."""
    unsettled = finding.verdict == "undetermined"
    return unsettled, finding.brief, finding.placing.traits is None, finding.rank


def _title(lead: Finding, culprit: str) -> str:
    if culprit and not culprit.startswith((lead.subject, "kernel ", "the check ")):
        return f"{lead.subject}, through {culprit}: {lead.headline}"
    return lead.headline if lead.subject in lead.headline else f"{lead.subject}: {lead.headline}"
