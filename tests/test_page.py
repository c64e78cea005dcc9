"""report.html, and users' and drivers' text in every file of a report."""

import re
import subprocess
from html.parser import HTMLParser

from msgspec.structs import replace

from clproof.harness.core.text import slug
from clproof.harness.reports.page import op_map, render_page
from clproof.harness.results.baseline import read_baseline
from clproof.harness.results.record import (
    FINGERPRINT_TEST,
    Drift,
    KnownRecord,
    LossRecord,
    TestRecord,
)
from clproof.harness.tasks.report import report
from records import failing, name_of, passing, run_of, save
from support import junit_schema, need

HOSTILE = "\x1b[2J\x00\u202e*/ --> ]]>\"'></title></pre><script>alert(1)</script>{{ 7 }},=1 ../../é"
SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\x00", r"\x00").replace("\u202e", r"\u202e")
EVIDENCE = [("without optimisation", "passes"), ("under Oclgrind", "clean")]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def of_class(self, name):
        return [attributes for _, attributes in self.elements if attributes.get("class") == name]

    def shape(self):
        return [(tag, sorted(attributes)) for tag, attributes in self.elements]


def _saying(text, folder):
    """A report on two devices, with `text` wherever a driver or a user has a say."""
    finding = failing(
        "A",
        name=slug("ops", text, "wrong-value"),
        **dict.fromkeys(("detail", "case", "output", "reproducer"), text),
        options=[text],
        evidence=[(text, text)],
    )
    tests = [
        finding,
        passing(text, notes=[text], kernels=[text], known={"defect": KnownRecord(text, text, 1)}),
        TestRecord(f"models/{text}", drift=[Drift(text, 0.1, False)]),
        TestRecord(FINGERPRINT_TEST, figures={text: text}),
        TestRecord("math/exp", "broken", text),
    ]
    device = dict.fromkeys(("description", "selector", "name", "platform", "driver_version"), text)
    results = run_of(*tests, device=device, host=text, remote=text)
    results.losses = [LossRecord(text, text)]
    sources = [save(results, folder / "a"), save(run_of(passing("A"), id="b"), folder / "b")]
    report(sources, str(folder / "out"), None)
    return folder / "out"


def test_hostile_text_stays_text_in_html_xml_baselines_and_file_names(tmp_path, capsys):
    harmless = Page((_saying("Z z", tmp_path / "harmless") / "report.html").read_text())
    out = _saying(HOSTILE, tmp_path / "hostile")
    page = Page((out / "report.html").read_text())
    assert sorted(page.shape()) == sorted(harmless.shape())
    # The one that is missing is quoted for the shell, in the replay command.
    assert page.text.count(SHOWN) == harmless.text.count("Z z") - 1 > 20
    junit_schema().validate(out / "junit.xml")
    (entry,) = read_baseline(out / "next-baseline.csv").entries
    assert (out / "findings" / entry.name / "case.json").exists()
    assert ",=" not in (out / "next-baseline.csv").read_text()
    assert all(re.fullmatch(r"[\w+@.-]+", path.name, re.ASCII) for path in tmp_path.rglob("*"))
    texts = [
        path.read_text()
        for path in out.rglob("*")
        if path.suffix not in (".npz", ".jsonl") and path.is_file()
    ]
    assert not re.search("[\x00\x1b\u202e]", "".join([*texts, capsys.readouterr().out]))


def test_devices_whose_names_give_one_file_name_are_kept_apart():
    results = run_of(failing("A"), replace(failing("A"), run=1), device={"name": "图形"})
    results.further_runs = [run_of(device={"name": "显卡"}).run]
    assert len(results.findings()) == 2


def test_the_map_has_a_cell_for_each_op_precision_and_layout():
    tests = [
        TestRecord("ops/generated[Conv-fp32]", share=0.2),
        TestRecord("ops/large[Conv-fp32-buffer]", share=0.6),
        TestRecord("ops/generated[Conv-fp16-image]", share=0.004),
        TestRecord("ops/generated[Conv-fp16-native-image]", "skipped"),
        TestRecord("ops/generated[Relu-fp16-native]"),
        TestRecord("ops/statistical[long-dot-fp32]", share=0.9),
        failing("Relu"),
    ]
    made = op_map(run_of(*tests), "")
    columns = {"fp32": ["buffer"], "fp16": ["image"], "fp16-native": ["buffer", "image"]}
    assert made.columns == columns
    assert [(op, [cell.text for cell in cells]) for op, cells in made.blocks[0]] == [
        ("Conv", ["60", "<1", "", "·"]),
        ("Relu", ["✕", "", "0", ""]),
    ]


def _full():
    finding = failing("A", verdict="driver", evidence=EVIDENCE, wrong=["..##", "#..."])
    drift = [Drift("conv", 1e-3, False), Drift("pow", float("inf"), True)]
    fingerprint = TestRecord(FINGERPRINT_TEST, figures={"float mad": "fused"})
    return run_of(finding, TestRecord("models/net", drift=drift), fingerprint)


def test_the_page_shows_the_uses_first_and_then_the_causes():
    page = Page(render_page(_full()))
    parts = ("FAILED", "Uses of", "Verdicts", "without optimisation", "allowed error that each op")
    places = [page.text.index(part) for part in (*parts, "float mad", "First to overflow")]
    assert places == sorted(places)
    wrong = [(a["x"], a["y"], a["width"]) for a in page.of_class("bad") if a["height"] == "1"]
    assert wrong == [("2", "0", "2"), ("0", "1", "1")]
    assert [bar["height"] for bar in page.of_class("bar")] == [f"{200 * 5 / 9:.1f}"]
    ids = {attributes.get("id") for _, attributes in page.elements}
    links = {attributes["href"] for _, attributes in page.elements if "href" in attributes}
    folder = f"findings/{name_of('A')}/"
    assert links >= {f"#{name_of('A')}", folder, f"{folder}bug-report.md"}
    assert {link[1:] for link in links if link.startswith("#")} <= ids


def test_a_browser_shows_the_page_without_asking_for_anything(tmp_path):
    chromium = need("chromium")
    page = _saying(HOSTILE, tmp_path) / "report.html"
    options = [
        *("--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    done = subprocess.run(
        [chromium, *options, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    built, written = Page(done.stdout), Page(page.read_text())
    # A browser adds each table's body. Its console tells of every load that the policy refuses.
    assert [e for e in built.shape() if e[0] != "tbody"] == [
        (tag, names) for tag, names in written.shape() if tag != "tbody"
    ]
    assert (built.text.count(SHOWN), "CONSOLE" in done.stderr) == (written.text.count(SHOWN), False)
