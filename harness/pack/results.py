"""What the runner wrote, as the record of a run."""

import zipfile
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import msgspec

from clproof.engine.support.text_files import decoded
from clproof.harness import pack
from clproof.harness.core.case import Rule, Signature, Verdict
from clproof.harness.core.errors import InputError
from clproof.harness.core.outcome import HANG, MAY_RUN_SHORT, NO_CRASH, SUCCEEDS
from clproof.harness.core.severity import severity_of
from clproof.harness.core.suites import scope_of
from clproof.harness.core.text import counted, slug
from clproof.harness.pack.index import AboutCase, AboutPack
from clproof.harness.repro.printing import DATA_FILE, SOURCE_FILE
from clproof.harness.repro.reproducer import shortened
from clproof.harness.results import record, upgrades
from clproof.harness.results.record import (
    DeviceRecord,
    EndRecord,
    Finding,
    Results,
    RunRecord,
    TestRecord,
)
from clproof.harness.saved import ARRAY_FILE, CASE_FILE

_WRONG = Rule(
    "wrong-value",
    'Each result must be one that the OpenCL specification allows (OpenCL C, "Built-in '
    'Functions" and "Relative Error as ULPs"; OpenCL API specification, "The OpenCL Runtime").',
)
_ACCEPTED = Rule(
    "not-refused",
    "A call that meets one of its error conditions must return an error (OpenCL API "
    'specification, "The OpenCL Runtime", at each call\'s errors).',
)
_LOST = Rule(
    "machine-lost",
    'No OpenCL call may take the machine down (OpenCL API specification, "Valid Usage and '
    'Undefined Behavior").',
)


class _Line(msgspec.Struct, tag_field="line"):
    pass


class _Start(_Line, tag="start"):
    format: int
    pack: AboutPack
    tests: int
    time: Annotated[int, msgspec.Meta(ge=0, le=2**35)]
    timeout: float
    host: str


class _Device(_Line, tag="device"):
    name: str
    kind: str
    platform: str
    version: str
    driver_version: str
    profile: str


class _Begun(_Line, tag="begun"):
    pass


class _Try(_Line, tag="case"):
    number: int
    test: str
    seconds: float
    outcome: Literal["passed", "skipped", "failed", "crashed", "hung", "lost", "damaged"]
    how: str = ""
    call: str = ""
    output: str = ""
    rule: str = ""
    """The first that was broken, as helpers.h names it."""
    said: str = ""
    """Why the case failed or was skipped."""
    about: AboutCase | None = None


class _End(_Line, tag="end"):
    pass


_Any: TypeAlias = _Start | _Device | _Begun | _Try | _End


def read_runner_results(path: Path) -> Results:
    start, *lines = _lines(path)
    assert isinstance(start, _Start)
    devices = [line for line in lines if isinstance(line, _Device)]
    if not devices:
        raise InputError(f"{path} holds no result: the runner found no device that it could open")
    if any(device != devices[0] for device in devices):
        raise InputError(f"{path} mixes devices or drivers: the runner was resumed on another")
    tries: dict[str, dict[int, list[_Try]]] = defaultdict(lambda: defaultdict(list))
    for line in lines:
        if isinstance(line, _Try):
            tries[line.test][line.number].append(line)
    tests = [_test(name, [*cases.values()], devices[0]) for name, cases in tries.items()]
    ended = isinstance(lines[-1], _End)
    if not ended and tests and not tests[-1].findings:
        # Some of its cases may not have run.
        tests.pop()
    end = EndRecord(sum(test.seconds for test in tests)) if ended else None
    return Results(_run(start, devices[0], path.parent), tests, end)


def packed_files(folder: Path, finding: Finding, run: RunRecord) -> dict[str, bytes]:
    """The saved case and the repro.c of a finding, if it comes from the pack in `folder`."""
    files = {}
    with (
        suppress(OSError, zipfile.BadZipFile),
        zipfile.ZipFile(folder / pack.FINDINGS_ARCHIVE) as archive,
    ):
        if finding.pack_case and run.pack.encode() == archive.comment:
            for file in (CASE_FILE, ARRAY_FILE, SOURCE_FILE, DATA_FILE):
                with suppress(KeyError):
                    files[file] = archive.read(f"{finding.pack_case}/{file}")
    return files


def _lines(path: Path) -> list[_Any]:
    """A line that a power cut left unfinished is left out."""

    class Header(msgspec.Struct):
        format: int

    try:
        first, *rest = decoded(path.read_bytes(), "replace").strip().split("\n")
        if (found := msgspec.json.decode(first, type=Header).format) > pack.RESULTS_FORMAT:
            raise InputError(
                f"{path} has format {found}, from a newer clproof; "
                f"this one reads up to {pack.RESULTS_FORMAT}"
            )
        lines: list[_Any] = [msgspec.json.decode(first, type=_Start)]
        for text in rest:
            try:
                lines.append(msgspec.convert(upgrades.runner_line(msgspec.json.decode(text)), _Any))
            except msgspec.ValidationError:
                raise
            except msgspec.DecodeError:
                continue
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not from a pack's runner: {error}") from None
    return lines


def _text(escaped: str) -> str:
    """The runner writes each byte as a character."""
    with suppress(UnicodeEncodeError):
        return escaped.encode("latin-1").decode(errors="replace").strip()
    return escaped


def _run(start: _Start, device: _Device, folder: Path) -> RunRecord:
    texts = {name: _text(text) for name, text in msgspec.structs.asdict(device).items()}
    del texts["profile"]
    described = "{name} ({kind}; {platform}, driver {driver_version})".format(**texts)
    return RunRecord(
        format=record.FORMAT,
        clproof=start.pack.clproof,
        started=datetime.fromtimestamp(start.time, UTC).isoformat(timespec="seconds"),
        host=_text(start.host),
        device=DeviceRecord(described, texts["name"], imitation=None, **texts),
        seed=start.pack.seed,
        profile="pack",
        timeout=start.timeout,
        planned=start.tests,
        out=str(folder),
        command="clproof",
        kernel_overlay=start.pack.kernel_overlay,
        id=f"{start.pack.id} {start.host} {start.time} {slug(described)}",
        known_defects=False,
        pack=start.pack.id,
    )


def _test(name: str, cases: list[list[_Try]], device: _Device) -> TestRecord:
    test = TestRecord(name, seconds=sum(each.seconds for tries in cases for each in tries))
    found: dict[str, list[Finding]] = defaultdict(list)
    for first, *again in cases:
        if first.outcome == "skipped":
            test.unsupported += 1
            note = f"not run: {_text(first.said)}"
            test.notes += [note] * (note not in test.notes)
            continue
        test.cases += 1
        test.judged += 1
        if first.about:
            finding = _finding(first, first.about, again, device)
            found[finding.name].append(finding)
    for alike in found.values():
        best = min(alike, key=lambda finding: finding.rank)
        test.findings.append(msgspec.structs.replace(best, seen=len(alike)))
    if test.findings:
        test.status = "failed"
    elif not test.cases:
        test.status, test.message = "skipped", test.notes[0]
    return test


def _finding(first: _Try, about: AboutCase, again: list[_Try], device: _Device) -> Finding:
    rule, detail = _broken(first)
    hits = sum(each.outcome == first.outcome for each in again)
    verdict: Verdict = about.verdict
    unbuilt = rule.name == "CL_BUILD_PROGRAM_FAILURE" and device.profile != "FULL_PROFILE"
    # The runner does not see how much memory is free.
    if not hits or rule in (HANG, _LOST) or unbuilt or rule.name in MAY_RUN_SHORT:
        verdict = "undetermined"
    elif rule.name == "SIGKILL":
        verdict = "environment"
    tries = len(again)
    if rule == _LOST:
        hits = tries = 2
    fatal = rule not in (_WRONG, _ACCEPTED)
    severity = severity_of(Signature(about.subject, about.variant, rule.name), fatal=fatal)
    harms = verdict == "driver" and severity != "invalid call accepted"
    return Finding(
        name=slug(scope_of(first.test), about.subject, about.variant, rule.name),
        subject=about.subject,
        variant=about.variant,
        rule=rule.name,
        statement=rule.statement,
        detail=detail,
        verdict=verdict,
        fatal=fatal,
        case=about.description,
        size=about.size,
        shrinking=f"case {first.number} of a pack; `./runner -c {first.number}` runs it",
        seen=1,
        hits=hits,
        tries=tries,
        options=about.options,
        output=_text(first.output),
        evidence=[("In fresh processes", f"fails {hits} of {counted(tries, 'time')}")],
        reproducer=f"not run; it comes from the pack's {pack.FINDINGS_ARCHIVE}",
        pack_case=first.number,
        severity=severity,
        uses=about.uses if harms else [],
    )


def _broken(tried: _Try) -> tuple[Rule, str]:
    call = f"last OpenCL call: {tried.call or 'none'}"
    match tried.outcome:
        case "hung":
            return HANG, f"no answer after {tried.seconds:.0f} s; {call}"
        case "lost":
            return _LOST, "the runner was resumed twice after it had stopped in this case"
        case "failed":
            said = shortened(_text(tried.said))
            if tried.rule.startswith("CL_"):
                return Rule(tried.rule, SUCCEEDS), said
            return _ACCEPTED if tried.rule == _ACCEPTED.name else _WRONG, said
    return Rule(tried.how, NO_CRASH), f"the process died ({tried.how}); {call}"
