"""Put the reports of a run into its folder."""

from clproof.harness.core.text import printable
from clproof.harness.reports import wording
from clproof.harness.reports.bug_report import BugReport
from clproof.harness.reports.junit import render_junit
from clproof.harness.reports.page import render_page
from clproof.harness.reports.redaction import Redactor
from clproof.harness.reports.summary import render_summary
from clproof.harness.results.causes import Cause, causes
from clproof.harness.results.folder import Folder, finding_files
from clproof.harness.results.record import (
    JUNIT_FILE,
    PAGE_FILE,
    Finding,
    Results,
    RunRecord,
    TestRecord,
)


def describe(
    folder: Folder,
    name: str,
    finding: Finding,
    test: TestRecord,
    run: RunRecord,
    cause: Cause | None = None,
) -> None:
    """A finding's `cause` is certain only when the run has ended."""
    text = wording.finding_text(name, finding, test, run, cause)
    folder.describe(name, finding, printable(text))


def write_reports(folder: Folder, results: Results) -> None:
    bug_reports, redactor = {}, Redactor(results)
    for cause in causes(results):
        for name, (finding, test) in cause.findings.items():
            describe(folder, name, finding, test, results.run_of(test), cause)
        if place := wording.reported_in(cause):
            files = finding_files(folder.path, place, only=BugReport.FILES)
            run = results.run_of(cause.lead[1])
            bug_reports[place] = str(BugReport(cause, run, files, redactor))
    folder.write_bug_reports(bug_reports)
    folder.write_reports(
        results,
        lambda: {
            results.summary: render_summary(results),
            JUNIT_FILE: render_junit(results),
            PAGE_FILE: render_page(results).encode(),
        },
    )
