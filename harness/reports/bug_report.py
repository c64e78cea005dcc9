"""`bug-report.md`: one cause, for a tracker that strangers read."""

import re
import shlex
from collections.abc import Iterator, Mapping

from clproof.harness.core.outcome import HANG
from clproof.harness.core.text import counted, cut
from clproof.harness.reports import wording
from clproof.harness.reports.markdown import block, code, prose
from clproof.harness.reports.redaction import Redactor
from clproof.harness.repro.piglit import PIGLIT_FILE
from clproof.harness.repro.printing import SOURCE_FILE
from clproof.harness.results.causes import Cause
from clproof.harness.results.record import Finding, RunRecord
from clproof.harness.triage.kernels.writing import KERNEL_FILE

_BUILD_AND_RUN = f"cc {SOURCE_FILE} -lOpenCL -lm && ./a.out"
_VIA = {"adb": " --via adb", "ssh": " --via ssh:HOST"}
_GOT_AND_DUE = re.compile(r"(.*?); (?:allowed|due): (.*?)( \([\d,]+ of [^()]* wrong\))?")
_MAX_TITLE, _MAX_LINE, _MAX_READ, _MAX_KERNEL = 120, 300, 3000, 20_000
_MAX_KERNEL_LINES, _MAX_LINES, _MAX_OTHERS = 120, 20, 8


class BugReport:
    """`files` are those of the cause's first finding, beside which the report lies."""

    FILES = KERNEL_FILE, SOURCE_FILE, PIGLIT_FILE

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
        title = self._line(cause.title, _MAX_TITLE)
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
        expected, got, notes = _expected_and_got(finding)
        rows = [("Expected:", expected), ("Got:", got), *[("Note:", notes)] * bool(notes)]
        yield "## Expected and got"
        yield f"**Rule:** {self._prose(finding.statement)}"
        yield self._block(wording.table(rows))

    def _kernel(self) -> Iterator[str]:
        if source := self._files.get(KERNEL_FILE):
            yield "## Kernel"
            text = self._redactor.code(source.decode(errors="replace"))
            yield block(cut("\n".join(_first_lines(text, _MAX_KERNEL_LINES)), _MAX_KERNEL), "c")
        else:
            yield "## Case"
            yield self._block(self._finding.case, 2 * _MAX_LINES)
        if options := [each for each in self._finding.options if each]:
            yield f"Build options: {', '.join(map(self._code, options[:3]))}"

    def _commands(self) -> Iterator[str]:
        name, options = self._run.device.name, wording.replay_options(self._run)
        commands = [_BUILD_AND_RUN + self._arguments([name] * bool(name))]
        commands *= SOURCE_FILE in self._files
        commands += [f"cl-program-tester {PIGLIT_FILE}"] * (PIGLIT_FILE in self._files)
        via = _VIA.get(self._run.via.partition(":")[0], "")
        commands.append(f"clproof replay .{via}{self._arguments(options)}")
        yield "## To reproduce"
        yield "In the finding's folder, which goes with this report:"
        yield block("\n".join(commands), "sh")
        if label := self._finding.reproducer:
            yield f"{SOURCE_FILE}: {self._prose(label)}"

    def _evidence(self) -> Iterator[str]:
        finding = self._finding
        if finding.evidence or finding.output or finding.log:
            yield "## Evidence"
        if finding.evidence:
            rows = finding.evidence[: 2 * _MAX_LINES]
            yield "\n".join(f"- **{self._prose(a)}:** {self._prose(b)}" for a, b in rows)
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
            yield f"They are one cause, since {self._prose(self._cause.link)}"
        lines = [f"- {self._code(f.name)}: {self._code(f.headline)}" for f in others[:_MAX_OTHERS]]
        more = len(others) - len(lines)
        yield "\n".join(lines + [f"- and {more:,} more"] * bool(more))

    def _arguments(self, words: list[str]) -> str:
        return "".join(f" {shlex.quote(self._line(word))}" for word in words)

    def _code(self, text: str) -> str:
        return code(self._line(text))

    def _prose(self, text: str) -> str:
        return prose(self._line(text, 3 * _MAX_LINE))

    def _block(self, text: str, most: int = _MAX_LINES) -> str:
        return block("\n".join(map(self._line, _first_lines(text, most))))

    def _line(self, text: str, most: int = _MAX_LINE) -> str:
        # Cut after redaction, since half a name would not be known.
        return cut(self._redactor.text(text[:_MAX_READ]), most)


def _expected_and_got(finding: Finding) -> tuple[str, str, str]:
    """And the rest of the detail. Only the layout depends on how that is worded."""
    got, _, notes = finding.detail.partition("\n")
    if parts := _GOT_AND_DUE.fullmatch(got):
        return parts[2], parts[1] + (parts[3] or ""), notes
    if finding.rule == HANG.name:
        return "every call returns", got, notes
    if finding.rule.startswith("CL_"):
        return "CL_SUCCESS", got, notes
    if finding.rule.startswith("SIG"):
        return "the process lives on", got, notes
    return "what the rule says", finding.detail, ""


def _first_lines(text: str, most: int) -> list[str]:
    lines = text.splitlines()
    if len(lines) > most:
        lines[most:] = [f"... ({counted(len(lines) - most, 'more line')})"]
    return lines
