"""Knowing clproof's files in a results folder that has no manifest, as older ones have not."""

import re
from collections.abc import Iterator
from pathlib import Path

from clproof.harness.results.baseline import is_next_baseline
from clproof.harness.results.owned import is_plain, plain_files
from clproof.harness.results.record import BASELINE_FILE, FINDINGS_FOLDER, RESULTS_FILE, Results

_REPORTS = {
    "junit.xml": rb'<\?xml[^>]*>\s*<testsuites name="[^"]*clproof on .*>',
    "report.html": rb".*?<title>[^<]*: clproof on .*</html>\s*",
    "summary.json": rb'\{\n "format": \d+,\n "clproof": .*\n "causes": .*\]\n\}\n',
}
_OF_A_FINDING = {
    r"finding\.txt": rb"\w+: .*\nReplay: [^\n]*\n",
    r"bug-report\.md": rb"# .*\nFound by clproof [^\n]*\n",
    r"(case|failure)\.json": rb"\{.*\}\s*",
    r"repro\.c": rb"/\* .*\}\n",
    r"arrays\.npz": rb"PK.*",
    r"model\.onnx": rb"\x08.*",
    r"repro\.bin|(kernel|piglit)\.cl|test_data_set_\d+/(in|out)put_\d+\.pb": rb".*",
}
# A finding's files are older than the record, but for the time that copying a folder takes.
_COPYING_SECONDS = 300


def recognised_files(root: Path, stored: Results) -> Iterator[str]:
    """Those that the record accounts for, and that show no sign of an edit."""
    yield from (name for name, form in _REPORTS.items() if _has_form(root / name, form))
    if is_plain(root / BASELINE_FILE) and is_next_baseline(root / BASELINE_FILE, stored):
        yield BASELINE_FILE
    latest = (root / RESULTS_FILE).stat().st_mtime + _COPYING_SECONDS
    for name, (finding, _) in stored.findings().items():
        folder = f"{FINDINGS_FOLDER}/{finding.folder(name)}"
        for file in plain_files(root, folder):
            path, own = root / file, file.removeprefix(f"{folder}/")
            forms = (form for names, form in _OF_A_FINDING.items() if re.fullmatch(names, own))
            if path.stat().st_mtime <= latest and any(_has_form(path, form) for form in forms):
                yield file


def _has_form(path: Path, form: bytes) -> bool:
    return is_plain(path) and bool(re.fullmatch(form, path.read_bytes(), re.DOTALL))
