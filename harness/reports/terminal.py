"""What the terminal shows."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import PurePath
from textwrap import indent, wrap

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from clproof.harness.core.errors import Exit
from clproof.harness.core.text import counted, cut, one_line, printable
from clproof.harness.reports import wording
from clproof.harness.reports.model_steps import Section, sections
from clproof.harness.reports.model_verdicts import checked, device_line, is_one_check, model_line
from clproof.harness.reports.uses_table import use_rows
from clproof.harness.reports.watched import gpu_unused, watch_fields
from clproof.harness.results.baseline import absences
from clproof.harness.results.causes import Cause, causes
from clproof.harness.results.record import JUNIT_FILE, PAGE_FILE, Results, Standing
from clproof.harness.results.uses import uses

_SECONDS_BETWEEN_LINES = 15
_SECONDS_BETWEEN_TALLIES = 0.5
_CAUSES_IN_FULL = 5
_OTHERS_SHOWN = 6
_DEFECTS_SHOWN = 8
_PICTURE_ROWS = 8
_NOTES_SHOWN = 12
_MAX_HEADLINE, _WRAP, _MAX_CELL = 120, 88, 40
_NEWS = {
    "new": ("found", "red"),
    "flake": ("flake", "yellow"),
    "known": ("in the baseline", ""),
}


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        # The stream is bound now, since pytest replaces sys.stdout while it runs.
        self._console = Console(file=sys.stderr if stderr else sys.stdout, soft_wrap=True)

    def say(self, text: str = "", style: str = "") -> None:
        encoding = self._console.encoding
        shown = printable(text).encode(encoding, "backslashreplace").decode(encoding)
        self._console.print(Text(shown, style))

    def confirmed(self, name: str, detail: str, standing: Standing = "new") -> None:
        """Stays on the screen, above the bar."""
        label, style = _NEWS[standing]
        headline = cut(detail.partition("\n")[0], _MAX_HEADLINE)
        self.say(f"  {label}: {name}: {headline}", style)

    @contextmanager
    def progress(self) -> Iterator[Callable[[Results], None]]:
        last_tally = 0.0

        def update(results: Results) -> None:
            nonlocal last_tally
            # A tally goes over all tests so far.
            if time.monotonic() - last_tally >= _SECONDS_BETWEEN_TALLIES:
                last_tally = time.monotonic()
                show(len(results.tests), results.planned, f"tests, {wording.tally(results)}")

        with self.bar() as show:
            yield update

    @contextmanager
    def bar(self) -> Iterator[Callable[[int, int, str], None]]:
        """A bar on a terminal; in a log, a line now and then."""
        columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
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

        def show(done: int, total: int, text: str) -> None:
            nonlocal last_line
            bar.update(task, total=total, completed=done, description=one_line(text))
            if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                self.say(f"  {done}/{total} {text}")

        with bar:
            yield show

    def section(self, section: Section) -> None:
        self.say(f"\n{section.title}:", "bold")
        rows = [
            (list(map(one_line, row)), style)
            for row, style in [(section.columns, ""), *section.rows]
        ]
        widths = [
            min(max(map(len, own)), _MAX_CELL)
            for own in zip(*(row for row, _ in rows), strict=True)
        ]
        for (*cells, last), style in rows if section.rows else ():
            shown = (
                cell.rjust(width) if heading.startswith(" ") else _end_of(cell, width).ljust(width)
                for cell, heading, width in zip(cells, section.columns, widths, strict=False)
            )
            self.say("  ".join(["", *shown, last]).rstrip(), style)
        for text, style in section.lines:
            self.say(text and f"  {text}", style)

    def summary(self, results: Results) -> None:
        found, one_check = causes(results), is_one_check(results)
        for _, model in checked(results):
            for section in sections(model):
                self.section(section)
        if found or not one_check:
            self._uses(results, found)
        self._watched(results)
        self._new(results, [cause for cause in found if cause.standing == "new"])
        self._baseline(results, found)
        self._known(results, found)
        self._troubles(results)
        self.say()
        if not one_check:
            self._suites(results)
        status, run = results.exit_status(), results.run
        if run.engine and (places := wording.engine_tally(results.tests)):
            self.say(f"  {places}")
        seconds = f" in {results.end.seconds:.0f} s" if results.end else ""
        self.say(f"JUnit: {PurePath(run.out, JUNIT_FILE)}")
        self.say(f"Page:  {PurePath(run.out, PAGE_FILE)}")
        self.say(f"JSON:  {PurePath(run.out, results.summary)}")
        if run.baseline or results.findings():
            self.say(f"Next baseline: {PurePath(run.out, results.next_baseline)}")
        for test, model in checked(results):
            self.say()
            self.say(*device_line(results, test, model))
            self.say(*model_line(model))
        if one_check:
            return
        untested = wording.untested(wording.problems(results))
        tally, devices = wording.tally(results), wording.devices(results)
        self.say(
            f"{untested}{wording.outcome(results)}: {tally}{seconds} on {devices}",
            "bold red" if status != Exit.CLEAN else "bold yellow" if untested else "bold green",
        )

    def _uses(self, results: Results, found: Sequence[Cause]) -> None:
        for tag, own in groupby(uses(results), lambda use: use.tag):
            self.say()
            for row in use_rows(list(own), [cause for cause in found if cause.tag == tag], tag):
                self.say(*row)

    def _watched(self, results: Results) -> None:
        for number, run in enumerate(results.runs):
            if not run.watched:
                continue
            notes = [note for test in results.tests if test.run == number for note in test.notes]
            self.say("\nclproof watched:", "bold")
            fields = watch_fields(run.watched, brief=True) | {
                "Notes": "\n".join(notes[:_NOTES_SHOWN])
            }
            self.say(indent(wording.labelled(fields), "  "))
            if more := len(notes[_NOTES_SHOWN:]):
                self.say(f"  {PAGE_FILE} has {counted(more, 'more note')}.")
            if why := gpu_unused(run.watched):
                self.say("\nWhy no GPU was used:", "bold yellow")
                self.say(indent(why, "  "))

    def _new(self, results: Results, new: Sequence[Cause]) -> None:
        for number, cause in enumerate(new, 1):
            name, (finding, test) = next(iter(cause.findings.items()))
            title = f": {cut(one_line(cause.title), _MAX_HEADLINE)}"
            title *= finding.headline not in cause.title
            self.say(f"\nCause {number} of {len(new)}, {cause.severity}{title}", "bold")
            self.say(name, "bold red")
            fields = wording.finding_fields(name, finding, test, results.run_of(test))
            replay = fields.pop("Replay")
            if len(finding.wrong) > _PICTURE_ROWS:
                fields["Where"] = f"drawn in {PAGE_FILE} and in the finding's folder"
            if number > _CAUSES_IN_FULL:
                fields = {"What": finding.headline, "Verdict": finding.verdict}
            fields |= {
                "Instead": cause.workaround,
                "Also": _other_findings(results, cause),
                "Report": str(PurePath(results.run.out, wording.bug_report_of(cause))),
                "Replay": replay,
            }
            self.say(indent(wording.labelled(fields), "  "))

    def _baseline(self, results: Results, found: Sequence[Cause]) -> None:
        if flakes := [cause for cause in found if cause.standing == "flake"]:
            self.say("\nNew flakes, which do not fail a run that has a baseline:", "bold yellow")
        for cause in flakes:
            finding = cause.lead[0]
            self.say(f"  {cause.name} ({wording.repeats(finding)}): {finding.headline}")
            self._also(results, cause)
        if listed := [cause for cause in found if cause.known and cause.findings]:
            self.say("\nIn the baseline, and still there:", "bold")
        for cause in listed:
            finding = cause.lead[0]
            self.say(f"  {cause.name}" + f" ({wording.repeats(finding)})" * finding.flaky)
            self._also(results, cause)
        for tag, own in results.by_device().items():
            if absent := absences(own):
                self.say(f"\nIn the baseline, and not seen{tag.replace('@', ' on ')}:", "bold")
            for absence in absent:
                if absence.fate != "unchecked":
                    self.say(f"  {absence}", "green" if absence.fate == "fixed" else "")
            if unchecked := sum(absence.fate == "unchecked" for absence in absent):
                self.say(f"  {counted(unchecked, 'line')} that these tests do not check")

    def _also(self, results: Results, cause: Cause) -> None:
        if others := _other_findings(results, cause):
            self.say(indent(wording.labelled({"Also": others}), "    "))

    def _known(self, results: Results, found: Sequence[Cause]) -> None:
        if known := results.known():
            self.say(
                "\nKnown defects of this driver (--baseline none reports them in full):", "bold"
            )
        shown = [(cause.name, cause.defect) for cause in found if cause.defect]
        for name, defect in shown[:_DEFECTS_SHOWN]:
            self.say(f"  {wording.known_text(name, defect)}")
        if rest := Counter(defect.severity for _, defect in shown[_DEFECTS_SHOWN:]):
            counts = ", ".join(f"{severity}: {count}" for severity, count in rest.items())
            self.say(f"  and {rest.total()} more, in {PAGE_FILE} ({counts})")
        for name, (defect, _) in known.items():
            if not defect.seen:
                self.say(f"  {wording.known_text(name, defect)}", "yellow")

    def _troubles(self, results: Results) -> None:
        for cause, tests in wording.troubles(results).items():
            self.say(f"\n{cause} in {counted(len(tests), 'test')}; the first:", "bold red")
            self.say(indent(f"{tests[0].name}\n{tests[0].message}", "  "))
        for loss in results.losses:
            self.say(f"\n{wording.lost(loss)}", "bold red" if loss.absent else "yellow")
        if not results.complete:
            self.say(f"\n{wording.unfinished(results)}", "bold red")
        elif results.exit_status() == Exit.USAGE and not results.count("no-engine"):
            cause = results.tests[0].message if results.tests else "the shard is empty"
            self.say(
                f"\n{'nothing was judged' if results.run.engine else 'no test ran'}: {cause}",
                "bold red",
            )

    def _suites(self, results: Results) -> None:
        tags = results.tags()
        searched = [test for test in results.tests if not results.run_of(test).watched]
        suites = sorted({test.suite + tags[test.run] for test in searched})
        width = max([12, *map(len, suites)])
        for suite in suites:
            tests = [test for test in searched if test.suite + tags[test.run] == suite]
            statuses = [test.status for test in tests]
            counts = ", ".join(f"{statuses.count(s)} {s}" for s in sorted(set(statuses)))
            cases = counted(sum(test.cases for test in tests), "case")
            self.say(f"  {suite:<{width}} {cases:>13}   {counts}")


def _end_of(name: str, width: int) -> str:
    return name if len(name) <= width else f"...{name[3 - width :]}"


def _other_findings(results: Results, cause: Cause) -> str:
    """Those that fail the run come first."""
    _, *names = cause.findings
    names.sort(key=lambda name: results.standing(*cause.findings[name]) != "new")
    shown = ", ".join(names[:_OTHERS_SHOWN])
    lines = wrap(shown, _WRAP, break_long_words=False, break_on_hyphens=False)
    if more := len(names[_OTHERS_SHOWN:]):
        lines.append(f"and {more:,} more, in {PAGE_FILE}")
    return "\n".join(lines + [f"({cause.link})"] * bool(cause.link))
