"""clproof replaces only what it wrote itself, keeps its input, and follows no link."""

import os
import shutil
import time
from pathlib import Path

import pytest
from commanding import FILES, command, recorded, state_of

from clproof.harness.core.errors import Exit, InputError
from clproof.harness.results.baseline import read_baseline
from clproof.harness.tasks.report import load
from records import SAVED, failing, name_of, passing

OUT = Path("clproof-results")
FINDING = OUT / "findings" / name_of("A")
RUNNERS = SAVED.with_name("pack-1") / "runner-results.jsonl"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["report.html", "junit.xml", "findings"])
def test_a_users_file_under_one_of_our_names_stops_the_run_before_it_starts(name):
    Path(name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} is not clproof's"):
        recorded(passing("A"), out=".")
    assert (Path(name).read_text(), Path("results.jsonl").exists()) == ("mine", False)


@pytest.mark.parametrize("manifest", [True, False])
def test_a_new_run_removes_the_last_ones_files_and_no_others(manifest):
    recorded(failing("A"), failing("B"))
    (FINDING / "note.md").write_text("mine")
    shutil.copytree(FINDING, OUT / "findings/mine")
    mine = state_of(OUT / "findings/mine")
    if not manifest:
        # As the first release left it, and as an artifact without hidden files comes back.
        (OUT / ".clproof-files").unlink(missing_ok=True)
    recorded(failing("C"))
    assert {path.name for path in FINDING.parent.iterdir()} == {"mine", *map(name_of, "AC")}
    assert [path.name for path in FINDING.iterdir()] == ["note.md"]
    assert state_of(OUT / "findings/mine") == mine
    for report in ("junit.xml", "report.html", "next-baseline.csv"):
        assert name_of("C") in (OUT / report).read_text()


def test_without_a_manifest_an_edit_is_known_by_its_content_or_its_time():
    recorded(failing("A"))
    (OUT / ".clproof-files").unlink(missing_ok=True)
    for edited in (FINDING / "finding.txt", OUT / "next-baseline.csv"):
        edited.write_text(f"{edited.read_text()}# reported\n")
    os.utime(FINDING / "repro.c", (time.time() + 3600,) * 2)
    recorded(passing("A"))
    assert sorted(path.name for path in FINDING.iterdir()) == ["finding.txt", "repro.c"]
    assert (OUT / "next-baseline.csv").read_text().endswith("# reported\n")


def test_a_finding_moves_aside_for_an_edited_file_and_is_found_there():
    recorded(failing("A"))
    (FINDING / "repro.c").write_text("edited")
    recorded(failing("A"))
    spare = FINDING.with_name(f"{FINDING.name}.1")
    assert (FINDING / "repro.c").read_text() == "edited"
    assert (spare / "repro.c").read_bytes() == FILES["repro.c"]
    assert command("report", OUT, "--out", "copy") == Exit.FINDINGS
    assert Path("copy/findings", FINDING.name, "repro.c").read_bytes() == FILES["repro.c"]
    assert f"replay {spare} " in (spare / "finding.txt").read_text()
    assert f'href="findings/{spare.name}/"' in (OUT / "report.html").read_text()


def test_the_next_baseline_never_replaces_the_one_in_use(capsys):
    recorded(failing("A"))
    before = state_of(used := OUT / "next-baseline.csv")
    recorded(failing("A"), failing("B"), baseline=read_baseline(used))
    assert command("report", OUT) == Exit.FINDINGS
    assert state_of(used) == before
    assert f"Next baseline: {OUT}/next-baseline.1.csv" in capsys.readouterr().out
    assert len(read_baseline(OUT / "next-baseline.1.csv").entries) == 2


def test_a_report_neither_writes_nor_copies_through_a_link(capsys):
    recorded(failing("A"))
    (OUT / "findings").rename("elsewhere")
    (OUT / "findings").symlink_to("../elsewhere")
    before = state_of(Path("elsewhere"))
    assert command("report", OUT) == Exit.USAGE
    assert "findings is a link" in capsys.readouterr().err
    assert command("report", OUT, "--out", "copy") == Exit.FINDINGS
    assert {p.name for p in Path("copy").glob("findings/*/*")} == {"finding.txt", "bug-report.md"}
    assert state_of(Path("elsewhere")) == before


def test_a_report_leaves_the_stored_run_as_it_is():
    recorded(failing("A"))
    before = state_of(OUT / "results.jsonl")
    assert command("report", OUT, "--baseline", shutil.copy(OUT / "next-baseline.csv", ".")) == 0
    assert state_of(OUT / "results.jsonl") == before
    assert command("report", OUT) == Exit.FINDINGS


def test_a_stray_file_of_a_packs_runner_does_not_stand_for_the_folder(capsys):
    recorded(failing("A"))
    before, stray = state_of(OUT / "results.jsonl"), shutil.copy(RUNNERS, OUT)
    assert command("report", OUT) == Exit.FINDINGS
    assert "is no part of the run in its folder" in capsys.readouterr().out
    assert command("report", stray) == command("report", stray, "--out", OUT) == Exit.USAGE
    assert (state_of(OUT / "results.jsonl"), (FINDING / "case.json").exists()) == (before, True)
    command("report", stray, "--out", "packed")
    assert load(Path("packed")).run.profile == "pack"


def test_a_manifest_of_format_1_opens_and_cannot_name_a_file_elsewhere():
    from clproof.harness.results.owned import OwnedFiles

    folder = shutil.copytree(SAVED.with_name("files-1"), Path("triaged"))
    shutil.copy(folder / "repro.c", ".")
    with (folder / ".clproof-files").open("r+") as manifest:
        manifest.write(manifest.readlines()[-1].replace("repro.c", "../repro.c"))
    OwnedFiles(folder, "--out").remove(["repro.c", "../repro.c"])
    assert list(Path().rglob("repro.c")) == [Path("repro.c")]


@pytest.mark.parametrize("name", ["test_one.py", "conftest.py", "cases"])
def test_keep_writes_through_no_link(name):
    Path("kept").mkdir()
    Path("elsewhere").mkdir()
    Path("kept", name).symlink_to("../elsewhere" if name == "cases" else "../elsewhere/absent")
    before = state_of(Path())
    assert command("keep", *SAVED.glob("findings/*"), "--into", "kept", "--name", "one") == 2
    assert state_of(Path()) == before


def test_an_export_replaces_only_an_earlier_export_or_an_empty_file():
    def export(file):
        return command("tuning", "export", file, "--cache", "cache")

    command("tuning", "import", SAVED.with_name("tuning-1.json"), "--cache", "cache")
    Path("board.json").touch()
    assert export("board.json") == export("board.json") == Exit.CLEAN
    Path("notes.json").write_text('{"format": 1, "trials": [], "mine": true}')
    Path("link.json").symlink_to("board.json")
    before = state_of(Path())
    assert export("notes.json") == export("link.json") == export("cache") == Exit.USAGE
    assert state_of(Path()) == before
