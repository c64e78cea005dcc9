"""What the terminal shows."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from textwrap import indent

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from clproof.harness import wording
from clproof.harness.errors import Exit
from clproof.harness.junit import JUNIT_FILE
from clproof.harness.record import Results
from clproof.harness.text import counted, printable

_SECONDS_BETWEEN_LINES = 15
_FINDINGS_IN_FULL = 5


class Screen:
    def __init__(self) -> None:
        # The stream is bound now, since pytest replaces sys.stdout while it runs.
        self._console = Console(file=sys.stdout, soft_wrap=True)

    def say(self, text: str = "", style: str = "") -> None:
        encoding = self._console.encoding
        shown = printable(text).encode(encoding, "backslashreplace").decode(encoding)
        self._console.print(Text(shown, style))

    @contextmanager
    def progress(self) -> Iterator[Callable[[Results], None]]:
        """A bar on a terminal; in a log, a line now and then."""
        columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
        bar = Progress(
            *columns,
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        task, last_line = bar.add_task("starting", total=None), time.monotonic()

        def update(results: Results) -> None:
            nonlocal last_line
            done, planned, tally = len(results.tests), results.run.planned, _tally(results)
            bar.update(task, total=planned, completed=done, description=f"tests, {tally}")
            if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                self.say(f"  {done}/{planned} tests, {tally}")

        with bar:
            yield update

    def summary(self, results: Results) -> None:
        self._known(results)
        self._findings(results)
        self._troubles(results)
        self.say()
        self._suites(results)
        status, run = results.exit_status(), results.run
        seconds = f" in {results.end.seconds:.0f} s" if results.end else ""
        self.say(f"JUnit: {PurePath(run.out, JUNIT_FILE)}")
        verdict = {Exit.CLEAN: "PASSED", Exit.FINDINGS: "FAILED"}.get(status, "INCOMPLETE")
        untested = wording.untested(run.problems)
        self.say(
            f"{untested}{verdict}: {_tally(results)}{seconds} on {run.device.description}",
            "bold red" if status != Exit.CLEAN else "bold yellow" if untested else "bold green",
        )

    def _known(self, results: Results) -> None:
        if known := results.known():
            self.say(
                "\nKnown defects of this driver (--baseline none reports them in full):", "bold"
            )
        for name, (defect, _) in known.items():
            self.say(f"  {wording.known_text(name, defect)}", "" if defect.seen else "yellow")

    def _findings(self, results: Results) -> None:
        for number, (finding, test) in enumerate(results.findings().values()):
            self.say(f"\n{finding.name}", "bold red")
            text = wording.finding_text(finding, test, results.run)
            if number >= _FINDINGS_IN_FULL:
                command = wording.replay_command(finding, results.run)
                text = wording.labelled({"What": wording.headline(finding), "Replay": command})
            self.say(indent(text, "  "))

    def _troubles(self, results: Results) -> None:
        causes = {"broken": "clproof itself failed", "no-device": "the device was lost"}
        for status, cause in causes.items():
            if tests := [test for test in results.tests if test.status == status]:
                self.say(f"\n{cause} in {counted(len(tests), 'test')}; the first:", "bold red")
                self.say(indent(f"{tests[0].name}\n{tests[0].message}", "  "))
        if not results.complete:
            self.say(f"\n{wording.unfinished(results)}", "bold red")
        elif results.count("skipped") == len(results.tests):
            self.say(f"\nno test ran: {results.tests[0].message}", "bold red")

    def _suites(self, results: Results) -> None:
        for suite in sorted({test.suite for test in results.tests}):
            tests = [test for test in results.tests if test.suite == suite]
            statuses = [test.status for test in tests]
            counts = ", ".join(f"{statuses.count(s)} {s}" for s in sorted(set(statuses)))
            self.say(f"  {suite:<12} {counted(sum(t.cases for t in tests), 'case'):>13}   {counts}")


def _tally(results: Results) -> str:
    cases = sum(test.cases for test in results.tests)
    tally = f"{counted(cases, 'case')}, {counted(len(results.findings()), 'finding')}"
    known = sum(defect.seen > 0 for defect, _ in results.known().values())
    return f"{tally}, {counted(known, 'known defect')}" if known else tally
