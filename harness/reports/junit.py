"""`junit.xml`, in the form that Jenkins's junit-10.xsd and GitLab accept."""

from collections import defaultdict
from xml.etree import ElementTree

from junit_xml import TestCase, TestSuite

from clproof.harness.core.text import printable
from clproof.harness.reports import wording
from clproof.harness.results.baseline import absences
from clproof.harness.results.causes import Cause, causes
from clproof.harness.results.record import Finding, Results, RunRecord, TestRecord

_COUNTS = ("tests", "failures", "errors")


def render_junit(results: Results) -> bytes:
    """With devices of several models, each has its own suites, named as in `ops@Mali-G610`."""
    title = f"{wording.untested(wording.problems(results))}clproof on {wording.devices(results)}"
    root = ElementTree.Element("testsuites", name=title)
    found = causes(results)
    for tag, own in results.by_device().items():
        for name, cases in _cases_by_suite(own, tag, [c for c in found if c.tag == tag]).items():
            root.append(_suite(name + tag, cases, own))
    if cases := _cases_of_the_run(results):
        root.append(_suite("clproof", cases, results))
    for count in _COUNTS:
        root.set(count, str(sum(int(suite.attrib[count]) for suite in root)))
    for element in root.iter():
        element.attrib = {key: printable(value) for key, value in element.attrib.items()}
        element.text = element.text and printable(element.text)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _suite(name: str, cases: list[TestCase], results: Results) -> ElementTree.Element:
    for case in cases:
        case.classname = name
    suite = TestSuite(
        name,
        cases,
        hostname=", ".join(dict.fromkeys(run.host for run in results.runs)),
        timestamp=results.run.started,
        properties=_properties(results),
    ).build_xml_doc()
    # The schema has no `disabled`, and allows a time only three decimals.
    del suite.attrib["disabled"]
    suite.set("time", f"{float(suite.get('time')):.3f}")
    return suite


def _cases_by_suite(results: Results, tag: str, found: list[Cause]) -> dict[str, list[TestCase]]:
    """Each finding and each known defect is a testcase; the test that it stands for gives way.

    Those come first, in the order of their causes, and so do the suites that have any.
    """
    suites = defaultdict(list)
    findings, defects = results.findings(), results.known()
    for cause in found:
        if cause.defect:
            name = cause.name.removesuffix(tag)
            case = TestCase(f"known[{name}]", stdout=wording.known_text(name, cause.defect))
            fields = {"Rule": cause.defect.rule, "Cause": wording.cause_text(cause)}
            text = wording.labelled(fields | {"Instead": cause.workaround})
            case.add_skipped_info(f"known defect: {cause.title}", text)
            suites[defects[name][1].suite].append(case)
        for name in cause.findings:
            finding, test = findings[name.removesuffix(tag)]
            suites[test.suite].append(_finding_case(name, finding, test, results, cause))
    for test in results.worst_tests().values():
        rechecks = test.status == "passed" and test.name.startswith(f"{test.suite}/known[")
        if not (test.status == "failed" and test.findings) and not rechecks:
            suites[test.suite].append(_test_case(test, results))
    for name, (known, test) in defects.items():
        if not known.seen:
            text = wording.known_text(name, known)
            suites[test.suite].append(TestCase(f"known[{name}]", stdout=text))
    for absence in absences(results):
        if absence.fate == "fixed":
            suites[absence.suite].append(TestCase(absence.finding, stdout=str(absence)))
    return suites


def _cases_of_the_run(results: Results) -> list[TestCase]:
    cases, problems = [], wording.problems(results)
    for gpu in dict.fromkeys(problem.gpu for problem in problems if problem.gpu):
        own = [problem for problem in problems if problem.gpu == gpu]
        cases.append(TestCase(f"gpu-tested[{gpu}]"))
        cases[-1].add_skipped_info(wording.untested(own).strip(), "\n".join(map(str, own)))
    for loss in {loss.target: loss for loss in results.losses}.values():
        cases.append(TestCase(f"stayed-up[{loss.target}]"))
        if loss.absent:
            cases[-1].add_error_info(wording.lost(loss), error_type="environment")
        else:
            cases[-1].add_skipped_info(wording.lost(loss))
    if not results.complete:
        cases.append(TestCase("run-finished"))
        cases[-1].add_error_info(wording.unfinished(results), error_type="environment")
    return cases


def _test_case(test: TestRecord, results: Results) -> TestCase:
    case = TestCase(test.name.partition("/")[2], None, test.seconds, _summary(test, results))
    if test.status in ("skipped", "unsupported", "out-of-time"):
        case.add_skipped_info(test.message)
    elif test.status == "failed":
        case.add_failure_info(test.message or "failed", failure_type="undetermined")
    elif test.status == "no-device" and results.run_of(test).watched:
        case.add_error_info(*test.message.split("\n", 1), error_type="environment")
    elif test.status == "no-device":
        case.add_error_info("the device was lost", test.message, "environment")
    elif test.status == "no-engine":
        case.add_error_info("the engine cannot be used", test.message, "environment")
    elif test.status == "broken":
        case.add_error_info("clproof itself failed; this is no finding", test.message, "engine")
    return case


def _finding_case(
    folder: str, finding: Finding, test: TestRecord, results: Results, cause: Cause
) -> TestCase:
    seconds = test.seconds / len(test.findings) if test.status == "failed" else None
    case = TestCase(finding.name, None, seconds, _summary(test, results))
    headline = finding.headline
    text = wording.finding_text(folder, finding, test, results.run_of(test), cause)
    match results.standing(finding, test):
        case "known":
            case.add_skipped_info(f"known from the baseline: {headline}", text)
        case "flake":
            case.add_skipped_info(f"flake, {wording.repeats(finding)}: {headline}", text)
        case "new":
            add = case.add_error_info if finding.fatal else case.add_failure_info
            add(headline, text, finding.verdict)
    return case


def _summary(test: TestRecord, results: Results) -> str:
    if watched := results.run_of(test).watched:
        return wording.watch_summary(watched, test)
    where = f"\nran on {wording.target(results.run_of(test))}" if results.further_runs else ""
    return wording.test_summary(test) + where


def _properties(results: Results) -> dict[str, str]:
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for run in results.runs:
        for name, value in _properties_of(run).items():
            if value:
                values[name][value] = None
    return {name: ", ".join(distinct) for name, distinct in values.items()}


def _properties_of(run: RunRecord) -> dict[str, str]:
    return {
        "device": run.device.name,
        "platform": run.device.platform,
        "opencl_version": run.device.version,
        "driver_version": run.device.driver_version,
        "driver_library": run.device.library,
        "via": run.via,
        "machine": run.machine,
        "as_device": wording.imposed_limits(run),
        "clproof": run.clproof,
        "engine": run.engine.name if run.engine else "",
        "engine_version": run.engine.version if run.engine else "",
        "program": run.watched.command if run.watched else "",
        "profile": run.profile * (not run.watched),
        "seed": str(run.seed) * (not run.watched),
        "kernel_overlay": run.kernel_overlay,
        "baseline": run.baseline.file if run.baseline else "",
    }
