"""`bug-report.md`: one cause, for a tracker that strangers read."""

import re
import shlex
from collections.abc import Iterator, Mapping

from clproof.harness.core.outcome import HANG
from clproof.harness.core.text import counted, one_line
from clproof.harness.reports import wording
from clproof.harness.reports.markdown import block, code, prose
from clproof.harness.reports.redaction import Redactor
from clproof.harness.repro.printing import SOURCE_FILE
from clproof.harness.results.causes import Cause
from clproof.harness.results.record import Finding, RunRecord

_KERNEL_FILE = "kernel.cl"
_BUILD_AND_RUN = f"cc {SOURCE_FILE} -lOpenCL -lm && ./a.out"
_GOT_AND_DUE = re.compile(r"(.*?); (?:allowed|due): (.*?)( \([\d,]+ of [^()]* wrong\))?")
_MAX_TITLE, _MAX_LINE = 120, 300
_MAX_KERNEL_LINES, _MAX_LINES, _MAX_OTHERS = 120, 20, 8


class BugReport:
    """`files` are those of the cause's first finding, beside which the report lies."""

    FILES = _KERNEL_FILE, SOURCE_FILE

    def __init__(
        self, cause: Cause, run: RunRecord, files: Mapping[str, bytes], redactor: Redactor
    ) -> None:
        self._cause, self._finding, self._run = cause, cause.lead[0], run
        self._files, self._redactor = files, redactor

    def __str__(self) -> str:
        parts = self._head(), self._rule(), self._kernel(), self._commands(), self._evidence()
        paragraphs = [text for part in (*parts, self._others()) for text in part]
        source = f"Found by clproof {prose(self._run.clproof)} as {self._code(self._finding.name)}."
        return "\n\n".join([*paragraphs, source]) + "\n"

    def _head(self) -> Iterator[str]:
        cause, run, device = self._cause, self._run, self._run.device
        title = _cut(one_line(self._redactor.text(cause.title)), _MAX_TITLE)
        yield f"# {cause.severity.capitalize()}: {prose(title)}"
        verdict = wording.verdict(cause.verdict, run)
        facts = {
            "Device": self._code(device.name),
            "Driver": ", ".join(
                map(
                    self._code,
                    filter(None, (device.driver_version, device.platform, device.version)),
                )
            ),
            "Machine": self._code(run.machine),
            "Limits": self._prose(wording.imposed_limits(run)),
            "Engine": self._code(str(run.engine or "")),
            "Kernels": "some of clproof's were replaced by the user's" * bool(run.kernel_overlay),
            "Severity": cause.severity,
            "Verdict": f"{cause.verdict}: {self._prose(verdict)}",
            "Fails": wording.repeats(self._finding) * bool(self._finding.tries),
            "Way round": self._prose(cause.workaround),
        }
        yield "\n".join(f"- **{label}:** {text}" for label, text in facts.items() if text)

    def _rule(self) -> Iterator[str]:
        finding = self._finding
        expected, got = _expected_and_got(finding)
        yield "## Expected and got"
        yield f"**Rule:** {self._prose(finding.statement)}"
        yield self._block(wording.table([("Expected:", expected), ("Got:", got)]))

    def _kernel(self) -> Iterator[str]:
        if source := self._files.get(_KERNEL_FILE):
            yield "## Kernel"
            text = self._redactor.code(source.decode(errors="replace"))
            yield block(_first_lines(text, _MAX_KERNEL_LINES), "c")
        else:
            yield "## Case"
            yield self._block(self._finding.case, 2 * _MAX_LINES)
        if options := [each for each in self._finding.options if each]:
            yield f"Build options: {', '.join(map(self._code, options[:3]))}"

    def _commands(self) -> Iterator[str]:
        device = self._run.device
        commands = [_BUILD_AND_RUN + f" {shlex.quote(device.name)}" * bool(device.name)]
        commands *= SOURCE_FILE in self._files
        commands.append(
            f"clproof {shlex.join(['replay', '.', *wording.replay_options(self._run)])}"
        )
        yield "## To reproduce"
        yield "In the finding's folder, which goes with this report:"
        yield block(self._redactor.text("\n".join(commands)), "sh")
        if label := self._finding.reproducer:
            yield f"{SOURCE_FILE}: {self._prose(label)}"

    def _evidence(self) -> Iterator[str]:
        finding = self._finding
        if finding.evidence or finding.output or finding.log:
            yield "## Evidence"
        if finding.evidence:
            rows = [(self._redactor.text(tried), result) for tried, result in finding.evidence]
            yield self._block(wording.table(rows), 2 * _MAX_LINES)
        for label, text in ("Printed:", finding.output), ("The machine's log:", finding.log):
            if text:
                yield label
                yield self._block(text)

    def _others(self) -> Iterator[str]:
        _, *others = (finding for finding, _ in self._cause.findings.values())
        if not others:
            return
        yield f"## {counted(len(others), 'more finding')} of this cause"
        if self._cause.link:
            yield f"In common: {self._prose(self._cause.link)}"
        lines = [f"- {self._code(f.name)}: {self._code(f.headline)}" for f in others[:_MAX_OTHERS]]
        more = len(others) - len(lines)
        yield "\n".join(lines + [f"- and {more:,} more"] * bool(more))

    def _code(self, text: str) -> str:
        return code(_cut(self._redactor.text(text), _MAX_LINE))

    def _prose(self, text: str) -> str:
        return prose(self._redactor.text(text))

    def _block(self, text: str, most: int = _MAX_LINES) -> str:
        lines = self._redactor.text(text).splitlines()
        return block(_first_lines("\n".join(_cut(line, _MAX_LINE) for line in lines), most))


def _expected_and_got(finding: Finding) -> tuple[str, str]:
    first, *rest = finding.detail.splitlines() or [""]
    if parts := _GOT_AND_DUE.fullmatch(first):
        return parts[2], "\n".join([parts[1] + (parts[3] or ""), *rest])
    if finding.rule == HANG.name:
        return "every call returns", finding.detail
    if finding.rule.startswith("CL_"):
        return "CL_SUCCESS", finding.detail
    if finding.rule.startswith("SIG"):
        return "the process lives on", finding.detail
    return "what the rule says", finding.detail


def _cut(line: str, most: int) -> str:
    return line if len(line) <= most else f"{line[: most - 3]}..."


def _first_lines(text: str, most: int) -> str:
    lines = text.splitlines()
    if len(lines) > most:
        lines[most:] = [f"... ({counted(len(lines) - most, 'more line')})"]
    return "\n".join(lines)
