"""`junit.xml`, in the form that Jenkins's junit-10.xsd and GitLab accept."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from junit_xml import TestCase, TestSuite

from clproof.harness import wording
from clproof.harness.record import Finding, Results, RunRecord, TestRecord
from clproof.harness.text import printable

JUNIT_FILE = "junit.xml"
_COUNTS = ("tests", "failures", "errors")


def write_junit(results: Results, path: Path) -> None:
    title = f"{wording.untested(results.run.problems)}clproof on {results.run.device.description}"
    root = ElementTree.Element("testsuites", name=title)
    for name, cases in sorted(_cases_by_suite(results).items()):
        suite = TestSuite(
            name,
            cases,
            hostname=results.run.host,
            timestamp=results.run.started,
            properties=_properties(results.run),
        ).build_xml_doc()
        # The schema has no `disabled`, and allows a time only three decimals.
        del suite.attrib["disabled"]
        suite.set("time", f"{float(suite.get('time')):.3f}")
        root.append(suite)
    for count in _COUNTS:
        root.set(count, str(sum(int(suite.attrib[count]) for suite in root)))
    for element in root.iter():
        element.attrib = {key: printable(value) for key, value in element.attrib.items()}
        element.text = element.text and printable(element.text)
    ElementTree.indent(root)
    partial = path.with_suffix(".partial")
    ElementTree.ElementTree(root).write(partial, encoding="utf-8", xml_declaration=True)
    partial.replace(path)


def _cases_by_suite(results: Results) -> dict[str, list[TestCase]]:
    """Each finding and each known defect is a testcase; the test that it stands for gives way."""
    suites = defaultdict(list)
    for test in sorted(results.tests, key=lambda test: test.name):
        rechecks = test.status == "passed" and test.name.startswith(f"{test.suite}/known[")
        if test.status != "failed" and not rechecks:
            suites[test.suite].append(_test_case(test))
    for name, (known, test) in results.known().items():
        case = TestCase(f"known[{name}]", test.suite, stdout=wording.known_text(name, known))
        if known.seen:
            case.add_skipped_info(f"known defect: {known.title}", known.rule)
        suites[test.suite].append(case)
    for finding, test in results.findings().values():
        suites[test.suite].append(_finding_case(finding, test, results.run))
    for gpu in dict.fromkeys(problem.gpu for problem in results.run.problems if problem.gpu):
        problems = [problem for problem in results.run.problems if problem.gpu == gpu]
        case = TestCase(f"gpu-tested[{gpu}]", "clproof")
        case.add_skipped_info(wording.untested(problems).strip(), "\n".join(map(str, problems)))
        suites["clproof"].append(case)
    if not results.complete:
        case = TestCase("run-finished", "clproof")
        case.add_error_info(wording.unfinished(results), error_type="environment")
        suites["clproof"].append(case)
    return suites


def _test_case(test: TestRecord) -> TestCase:
    name = test.name.partition("/")[2]
    case = TestCase(name, test.suite, test.seconds, wording.test_summary(test))
    if test.status == "skipped":
        case.add_skipped_info(test.message)
    elif test.status == "no-device":
        case.add_error_info("the device was lost", test.message, "environment")
    elif test.status == "broken":
        case.add_error_info("clproof itself failed; this is no finding", test.message, "engine")
    return case


def _finding_case(finding: Finding, test: TestRecord, run: RunRecord) -> TestCase:
    seconds = test.seconds / len(test.findings) if test.status == "failed" else None
    case = TestCase(finding.name, test.suite, seconds, wording.test_summary(test))
    add = case.add_error_info if finding.fatal else case.add_failure_info
    add(wording.headline(finding), wording.finding_text(finding, test, run), finding.verdict)
    return case


def _properties(run: RunRecord) -> dict[str, str]:
    properties = {
        "device": run.device.name,
        "platform": run.device.platform,
        "opencl_version": run.device.version,
        "driver_version": run.device.driver_version,
        "driver_library": run.device.library,
        "as_device": wording.imitated(run),
        "clproof": run.clproof,
        "profile": run.profile,
        "seed": str(run.seed),
        "kernel_overlay": run.kernel_overlay,
    }
    return {name: value for name, value in properties.items() if value}
