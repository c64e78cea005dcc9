"""From what was seen of a program to its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from clproof.engine.devices.device import Listing
from clproof.engine.opencl.capture.process import Process
from clproof.harness.core.case import Signature
from clproof.harness.core.settings import PROFILES, triage_seconds
from clproof.harness.core.text import slug
from clproof.harness.results.record import Finding
from clproof.harness.triage.deep.found import Found
from clproof.harness.triage.deep.inquiry import budget, judge_kernels
from clproof.harness.triage.deep.witnesses import Clock
from clproof.harness.triage.watched.breaches import Breaches
from clproof.harness.triage.watched.conclusion import Concluded, caller_of
from clproof.harness.triage.watched.crashes import Crashed
from clproof.harness.triage.watched.kernels import of_found, reduced_kernel
from clproof.harness.triage.watched.replays import Means
from clproof.harness.validation.result import Validation
from clproof.harness.validation.rules import WRONG_BYTES

_SCOPE = "watch"


@dataclass
class Gathered:
    """What goes into one test's record, and the files of its findings by their names."""

    findings: list[Finding] = field(default_factory=list)
    files: dict[str, dict[str, bytes]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    judged: int = 0
    unjudged: int = 0


def findings(
    watched: Sequence[tuple[Process, Validation]],
    device: Listing | None,
    timeout: float,
    *,
    deep: bool,
) -> tuple[Gathered, Gathered]:
    """Those of the calls and of crashes, and those of the kernels.

    A process has crashed if it has a `crash` and has not `exited`. `device` is None if clproof
    cannot open the one that the program used.
    """
    means = Means(device, timeout, PROFILES["quick"].shrink_seconds)
    kernels = Gathered()
    of_calls, of_kernels = _of_calls(watched, means), dict[Signature, Concluded]()
    launching = [each for each in watched if deep and each[1].launches]
    clock = Clock(budget() if deep else 0)
    for done, (process, validation) in enumerate(launching):
        seconds = clock.left / (len(launching) - done)
        _judge_kernels(process, validation, means, seconds, kernels, of_calls, of_kernels)
    return _written(Gathered(), of_calls, means), _written(kernels, of_kernels, means)


def _of_calls(
    watched: Sequence[tuple[Process, Validation]], means: Means
) -> dict[Signature, Concluded]:
    """One for each signature, since a name must not depend on where a caller lies in its file."""
    found: dict[Signature, Concluded] = {}
    crashes: dict[Signature, Signature] = {}
    for process, validation in watched:
        steps = process.trace.steps
        breaches = Breaches(steps, validation, means)
        for breach in validation.breaches:
            if first := found.get(breach.signature):
                first.recurs(breach.count, caller_of(steps[breach.place]))
            else:
                found[breach.signature] = breaches.conclude(breach)
        if not process.crash or process.exited:
            continue
        crashed = Crashed(process, process.crash, validation, means)
        if crashed.signature in crashes and not validation.breaches:
            found[crashes[crashed.signature]].seen += 1
        elif isinstance(cause := crashed.conclude(), Concluded):
            crashes[crashed.signature] = found.setdefault(cause.signature, cause).signature
        elif not (explaining := found[cause.signature]).fatal:
            explaining.detail += f"\nThe program then {crashed.said}."
            explaining.fatal = True
    return found


def _judge_kernels(
    process: Process,
    validation: Validation,
    means: Means,
    seconds: float,
    test: Gathered,
    of_calls: dict[Signature, Concluded],
    found: dict[Signature, Concluded],
) -> None:
    if not means.device:
        test.unjudged += len(validation.launches)
        test.notes = ["no kernel was replayed, since clproof cannot open the program's device"]
        return
    steps = process.trace.steps
    judged = judge_kernels(steps, validation, means.device, seconds)
    test.judged += judged.judged
    test.unjudged += judged.unjudged
    test.notes += [note for note in judged.notes if note not in test.notes]
    for each in judged.found:
        if first := found.get(each.signature):
            first.recurs(each.seen, caller_of(steps[each.place]))
        elif _is_news(each, of_calls):
            found[each.signature] = of_found(each, steps, means)


def _is_news(found: Found, of_calls: dict[Signature, Concluded]) -> bool:
    """Of two findings of wrong bytes, the one with a verdict stays."""
    if found.signature.rule != WRONG_BYTES.name:
        return found.signature not in of_calls
    alike = [signature for signature in of_calls if signature.rule == WRONG_BYTES.name]
    if any(of_calls[signature].verdict == "driver" for signature in alike):
        return False
    for signature in alike:
        del of_calls[signature]
    return True


def _written(test: Gathered, found: Mapping[Signature, Concluded], means: Means) -> Gathered:
    for signature, concluded in found.items():
        name = slug(_SCOPE, *signature)
        finding, files = concluded.finding(name, means.device, means.timeout)
        if (cut := reduced_kernel(concluded, name, triage_seconds(PROFILES["quick"]))).rows:
            *tried, verdict = finding.evidence
            finding = replace(finding, evidence=[*tried, *cut.rows, verdict], placing=cut.placing)
        test.files[name] = cut.over(files)
        test.findings.append(finding)
    return test
