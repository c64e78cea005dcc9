"""bug-report.md: where it lies, what it says, and what it keeps to itself."""

import shutil
from pathlib import Path

import pytest
from commanding import command, recorded
from markdown_it import MarkdownIt

from clproof.engine.devices.device import DeviceProfile
from clproof.harness.reports.bug_report import BugReport
from clproof.harness.reports.redaction import Redactor
from clproof.harness.results.causes import causes
from clproof.harness.results.placing import Placing
from clproof.harness.results.record import EngineRecord
from clproof.harness.results.watched import WatchRecord
from records import failing, name_of, passing, run_of

OUT = Path("clproof-results")
ALIKE = Placing(("exp",))
TEXTS = ("detail", "case", "output", "log", "reproducer", "workaround")
ACTIVE = "``` a|b @octocat #12 !3 <img src=x> [a](b) *c* _d_ `e` :smile: www.f.org &lt; $g$"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _report(results, **files):
    (cause,) = causes(results)
    files = {name.replace("_", "."): text.encode() for name, text in files.items()}
    return str(BugReport(cause, results.run, files, Redactor(results)))


def _saying(text, **run):
    """Two findings of one cause, with `text` wherever a driver or a user has a say."""
    fields = dict.fromkeys(TEXTS, text) | {"options": [text], "evidence": [(text, text)]}
    fields["placing"] = Placing((text,))
    return run_of(failing("A", **fields), failing("B", **fields), **run)


def _places(out=OUT):
    return sorted(path.parent.name for path in Path(out).rglob("bug-report.md"))


def test_it_holds_all_that_a_tracker_needs():
    evidence = [("Under Oclgrind", "clean, and passes")]
    alike = {"placing": ALIKE, "verdict": "driver", "severity": "accuracy"}
    first = failing(
        "A",
        detail="exp(1) gave 3; allowed: 2.71",
        evidence=evidence,
        workaround="use exp2",
        **alike,
    )
    results = run_of(first, failing("B", detail="the other one", size=10**6, **alike))
    text = _report(results, kernel_cl="kernel void k() {}\n", repro_c="", piglit_cl="")
    device, finding = results.run.device, first.findings[0]
    parts = [
        *("# Accuracy: ", device.name, device.driver_version, "the driver is at fault", "use exp2"),
        *(finding.statement, "Expected:  2.71\nGot:       exp(1) gave 3", "```c\nkernel void k"),
        *(
            "cc repro.c -lOpenCL -lm && ./a.out",
            "tester piglit.cl",
            "clproof replay . --device embedded",
        ),
        *("clean, and passes", name_of("B")),
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    bare = _report(results)
    assert (finding.case in bare, "cc repro.c" in bare) == (True, False)


@pytest.mark.parametrize("verdict", ["engine", "environment", "undetermined"])
def test_it_accuses_no_driver_without_that_verdict(verdict):
    text = _report(run_of(failing("A", verdict=verdict)))
    assert ("driver is at fault" in text, f"**Verdict:** {verdict}" in text) == (False, True)


def test_it_is_short_however_much_was_printed():
    assert len(_report(_saying(("x " * 500 + "\n") * 200), kernel_cl="x;\n" * 10**4)) < 60_000


def test_a_drivers_text_stays_text():
    def parsed(text):
        results = _saying(f"{text}\n{text}", device={"name": text, "driver_version": text})
        tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(_report(results, kernel_cl=text))
        return [t.type for t in tokens], [child for t in tokens for child in t.children or ()]

    (plain, _), (blocks, spans) = parsed("plain"), parsed(ACTIVE)
    assert blocks == plain
    kinds = {"text", "code_inline", "strong_open", "strong_close"}
    assert {span.type for span in spans} == kinds
    outside_code = " ".join(span.content for span in spans if span.type == "text")
    assert not [
        part for part in ("@", "#", "!", "<", ":smile:", "www", "$") if part in outside_code
    ]


@pytest.mark.parametrize(
    "text",
    [
        "/home/secret/.cache/pocl/tempfile_x.cl:3:1: error",
        "error: /tmp/secret-1/a.out: not found",
        "cannot open '/secret'",
        'cannot open "/mnt/a secret, too"',
        "model /srv/My Own secret/net.onnx in fp32",
        "/srv/models/our secret net.onnx in fp32",
        "-I/opt/secret -I secret -Isecret/include -DROOT=/opt/secret",
        "at ~/secret, ../secret/x, ./secret and $HOME/secret",
        "file:///var/secret/x",
        "secret/kernels/conv.cl:12: warning; secret/main.c:3",
        "#0 pc 0x12 /data/local/tmp/secret/libfoo.so (f+12)",
        "lost adb:secret123, and ssh:me@secret.example:22",
        "androidboot.serialno=secret9 [ro.serialno]: [secret8]",
        "Linux version 6.1 (secret@secret-pc)",
        "secret is not in the group render; see /home/secret",
    ],
)
def test_paths_and_names_are_known_by_their_form(text):
    assert "secret" not in _report(_saying(text), kernel_cl=f"/* {text} */ // {text}")


@pytest.mark.parametrize(
    ("run", "said"),
    [
        ({"host": "secret.lab.example"}, "on secret"),
        ({"via": "adb:secret77"}, "device secret77 is offline"),
        ({"via": "ssh:secret1@secret2:22"}, "secret1 on secret2"),
        ({"remote": "secret1@secret2//python=/secret3/python"}, "secret2: secret1"),
        ({"out": "secret/results", "command": "secret/bin/clproof"}, "in secret/results/findings"),
        ({"kernel_overlay": "my/secret"}, "from my/secret"),
        ({"device": {"library": "/home/secret/libcl.so", "description": "secret"}}, "secret"),
        ({"device": {"imitation": DeviceProfile("Mali", "dumps/secret", (), ())}}, ""),
        ({"engine": EngineRecord("exec", "/opt/secret/bridge 1.0")}, ""),
        ({"watched": WatchRecord("app --key secret", "", 1.0)}, "app --key secret died"),
    ],
)
def test_what_the_record_knows_of_the_user_is_left_out(run, said):
    assert "secret" not in _report(_saying(said or "x", **run), repro_c="")


def test_a_watched_programs_places_and_this_machines_user_are_left_out(monkeypatch):
    monkeypatch.setenv("LOGNAME", "secret2")
    place = "secret at app.c:12"
    test = failing("A", places=[("released", place)], detail=f"released in {place} by secret2")
    assert "secret" not in _report(run_of(test))


def test_code_and_what_a_vendor_needs_stay_whole():
    source = "y = a/b + a / b/c + v[i]/v.x/2.f + 1./x/y + (a)/(b)/c; /* a/b */ // c/d"
    needed = "/dev/mali0, ops/generated[Relu-fp32], GB/s, -cl-std=CL2.0 -DN=4/2, OpenCL 3.0/1.2"
    printed = f"{needed}\n/build/pocl/lib/pocl_util.c:12: Assertion"
    test = failing("A", detail=source, output=printed)
    text = _report(run_of(test), kernel_cl=f"{source}\nz = a /b/c;")
    assert (f"```c\n{source}\nz = a /b/c;\n" in text, f"Got:       {source}" in text) == (
        True,
        True,
    )
    assert f"{needed}\n<path>/pocl_util.c:12: Assertion" in text


def test_only_the_first_finding_of_a_new_cause_has_one():
    def tests(*ops):
        return [failing(op, placing=ALIKE, size=100 - ord(op)) for op in ops]

    recorded(*tests("A"), failing("C"))
    assert _places() == [name_of("A"), name_of("C")]
    recorded(*tests("B"), out="later")
    command("report", OUT, "later", "--out", OUT)
    assert _places() == [name_of("B"), name_of("C")]
    assert (
        f"Cause:   {name_of('B')}" in (OUT / "findings" / name_of("A") / "finding.txt").read_text()
    )
    command("report", OUT, "--baseline", shutil.copy(OUT / "next-baseline.csv", "."))
    assert _places() == []
    command("report", OUT, "--out", "copy")
    assert _places("copy") == [name_of("B"), name_of("C")]


def test_a_resumed_run_keeps_none_that_is_outdated():
    recorded(failing("A", placing=ALIKE), passing("B", status="no-device"))
    recorded(failing("B", placing=ALIKE, size=1), resume=True, killed=True)
    assert _places() == []
    command("report", OUT)
    assert _places() == [name_of("B")]


@pytest.mark.parametrize("manifest", [True, False])
def test_an_edited_one_stays_and_an_untouched_one_goes(manifest):
    recorded(failing("A"), failing("B"))
    edited = OUT / "findings" / name_of("A") / "bug-report.md"
    edited.write_text(mine := f"{edited.read_text()}Seen on our board too.\n")
    if not manifest:
        (OUT / ".clproof-files").unlink()
    recorded(failing("A"))
    assert (edited.read_text(), _places()) == (mine, [name_of("A"), f"{name_of('A')}.1"])
