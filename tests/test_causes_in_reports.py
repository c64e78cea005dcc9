"""Causes and uses in summary.json, on the screen, on the page, in JUnit and in the diff."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from commanding import command, recorded
from msgspec.structs import replace

from clproof.harness.core.severity import SEVERITIES
from clproof.harness.reports.junit import render_junit
from clproof.harness.reports.page import render_page
from clproof.harness.reports.terminal import Screen
from clproof.harness.results.placing import Placing
from clproof.harness.results.record import KnownRecord
from records import SAVED, failing, name_of, passing, run_of, save

OUT = Path("clproof-results")
ALIKE = Placing(("exp",))
# By name, these are the wrong way round.
BY_SEVERITY = [name_of(op) for op in "EDCBA"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _of_each_severity():
    return [failing(op, severity=s) for op, s in zip("ABCDE", SEVERITIES[::-1], strict=True)]


def _defects(count, **fields):
    known = {f"defect-{n}": KnownRecord(f"title {n}", "rule", 1, **fields) for n in range(count)}
    return passing("Known", known=known)


def _whole_run(*tests):
    """Every use but images and fp32 lacks tests."""
    return run_of(passing("Z", uses=["fp32", "images"], judged=1), *tests, untestable={})


def _shown(results, capsys):
    Screen().summary(results)
    return capsys.readouterr().out.strip()


def _summary(name="summary.json", out=OUT):
    return json.loads(Path(out, name).read_text())


def _in_order(text, parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def test_the_summary_has_causes_and_uses():
    alike = {"placing": ALIKE, "uses": ["images"], "verdict": "driver", "severity": "accuracy"}
    recorded(failing("A", **alike), failing("B", **alike), _defects(1))
    summary = _summary()
    assert [(c["known"], c["severity"], c["findings"]) for c in summary["causes"]] == [
        (True, "silent wrong result", []),
        (False, "accuracy", [name_of("A"), name_of("B")]),
    ]
    assert (OUT / summary["causes"][1]["bug_report"]).exists()
    statuses = {use["name"]: use["status"] for use in summary["uses"]}
    assert (statuses.pop("images"), set(statuses.values())) == ("unsafe", {"untested"})


def test_a_record_of_the_first_release_gets_the_new_reports():
    shutil.copytree(SAVED, OUT)
    command("report", OUT)
    summary = _summary()
    assert (summary["format"], (OUT / summary["causes"][0]["bug_report"]).exists()) == (1, True)


@pytest.mark.parametrize("manifest", [True, False])
def test_a_users_own_summary_stays(manifest, capsys):
    recorded(failing("A"))
    if not manifest:
        (OUT / ".clproof-files").unlink()
    recorded(passing("A"))
    assert ([path.name for path in OUT.glob("summary*")], _summary()["causes"]) == (
        ["summary.json"],
        [],
    )
    (OUT / "summary.json").write_text('{"mine": 1}')
    recorded(failing("A"))
    command("report", OUT)
    assert (_summary(), len(_summary("summary.1.json")["causes"])) == ({"mine": 1}, 1)
    assert f"{OUT}/summary.1.json" in capsys.readouterr().out
    (OUT / "summary.json").unlink()
    command("report", OUT)
    assert [path.name for path in OUT.glob("summary*")] == ["summary.json"]


def test_every_report_is_ordered_by_severity(capsys):
    bad = save(run_of(*_of_each_severity()), Path("bad"))
    command("report", bad)
    assert _in_order(capsys.readouterr().out, BY_SEVERITY)
    for file in ("summary.json", "report.html", "junit.xml"):
        assert _in_order((bad / file).read_text(), BY_SEVERITY), file
    command("diff", save(run_of(*map(passing, "ABCDE")), Path("good")), bad)
    assert _in_order(capsys.readouterr().out, BY_SEVERITY)


def test_each_failure_in_junit_names_its_cause():
    results = run_of(*(failing(op, placing=ALIKE, severity="accuracy") for op in "AB"))
    cases = ElementTree.fromstring(render_junit(results)).iter("testcase")
    cause = f"Cause:   {name_of('A')} (accuracy)"
    named = {case.get("name"): cause in case.find("failure").text for case in cases}
    assert named == {name_of("A"): True, name_of("B"): True}


def test_the_screen_has_one_entry_for_a_cause_however_many_findings_and_defects(capsys):
    tests = [failing(f"Op{n}", placing=ALIKE) for n in range(200)]
    shown = _shown(run_of(*tests, _defects(50)), capsys)
    assert (shown.count("Replay:"), "and 193 more" in shown, "and 42 more" in shown) == (1, 1, 1)
    assert len(shown.splitlines()) < 50
    last = r"FAILED: 8,040 cases, 200 findings, 50 known defects, 1 cause in 1 s on .*"
    assert re.fullmatch(last, shown.splitlines()[-1])


def test_the_table_of_uses_opens_the_summary(capsys):
    results = _whole_run(_defects(2, uses=["images"], workaround="use buffers"))
    table = _shown(results, capsys).partition("\n\n")[0]
    assert re.search(r"^  fp32 +safe +1 test$", table, re.M)
    assert re.search(r"images +unsafe +title 0\n +defect-0, .*1 more cause\n.*use buffers", table)
    assert re.search(r"int8 +untested", table)


def test_a_run_of_few_tests_has_a_line_for_its_uses(capsys):
    (line,) = _shown(run_of(passing("A")), capsys).partition("\n\n")[0].splitlines()
    assert line.startswith("Uses: all untested")
    shown = _shown(run_of(_defects(1, uses=["images", "int8"], workaround="use buffers")), capsys)
    assert shown.splitlines()[1:3] == ["  images, int8: defect-0; way round: use buffers", ""]


def test_the_page_leads_from_use_to_cause_to_finding():
    alike = {"placing": ALIKE, "uses": ["fp16 storage"], "verdict": "driver"}
    results = _whole_run(*(failing(op, **alike) for op in "ABCDEF"), _defects(2, uses=["images"]))
    results.further_runs = [run_of(device={"name": "Other"}).run]
    results.tests.append(replace(failing("A", **alike), run=1))
    page = render_page(results)
    ids = re.findall(' id="([^"]*)"', page)
    links = {link.replace("%40", "@") for link in re.findall(' href="#([^"]*)"', page)}
    assert (len(ids), links - set(ids)) == (len(set(ids)), set())
    use, cause = 'id="use-fp16-storage@Other"', f"cause-{name_of('A')}"
    steps = use, f'href="#{cause}%40Other"', f'id="{cause}@Other"', f'id="{name_of("A")}@Other"'
    assert _in_order(page, steps)
