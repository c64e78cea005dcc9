"""`clproof keep`: turn a finding into a regression test."""

import re
import shutil
import textwrap
from contextlib import ExitStack
from pathlib import Path

from clproof.harness.errors import InputError
from clproof.harness.saved import CASE_FILE, case_files, load_cases
from clproof.harness.suites import REGRESSIONS, package_folder
from clproof.harness.text import printable, slug

_CASES_FOLDER = "cases"
_WIDTH = 96
_TEST = '''"""{about}
"""

from pathlib import Path

from clproof.harness.prover import Prover
from clproof.harness.saved import load_cases

_NAME = "{name}"


def test_{name}(prover: Prover) -> None:
    prover.check(load_cases(Path(__file__).with_name("{cases}") / _NAME))
'''


def keep(folder: Path, into: Path, *, name: str, source: str, cause: str, confirmed: bool) -> Path:
    """Gives the new test's path. Nothing that exists is changed."""
    folder = folder.parent if folder.name == CASE_FILE else folder
    cases, finding = load_cases(folder), folder.resolve().name
    identifier = re.sub(r"[\W_]+", "_", slug(name or finding)).lower().removeprefix("test_")
    if not identifier.strip("_"):
        raise InputError(f"{name or finding!r} has no ASCII letter or digit; pass another --name")
    status = "confirmed" if confirmed else "suspected" if cause else "unknown"
    about = [
        f"The finding {finding}.",
        f"Source: {source or 'a run of clproof'}",
        f"Cause ({status}): {cause or 'none is on record.'}",
    ]
    text = _TEST.format(
        about="\n\n".join(map(_paragraph, about)), name=identifier, cases=_CASES_FOLDER
    )
    test, saved = into / f"test_{identifier}.py", into / _CASES_FOLDER / identifier
    try:
        if taken := next((path for path in (test, saved) if path.exists()), None):
            raise InputError(f"{taken} exists already; pass another --name")
        _install_plugin(into)
        with ExitStack() as undo:
            saved.mkdir(parents=True)
            undo.callback(shutil.rmtree, saved, ignore_errors=True)
            undo.callback(test.unlink, missing_ok=True)
            for file, content in case_files(cases).items():
                (saved / file).write_bytes(content)
            test.write_text(text, encoding="utf-8")
            undo.pop_all()
    except OSError as error:
        raise InputError(f"cannot write to {into}: {error.strerror}") from None
    return test


def _install_plugin(into: Path) -> None:
    conftest = into / "conftest.py"
    if not conftest.exists():
        into.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(package_folder(REGRESSIONS) / conftest.name, conftest)
    elif b"clproof" not in conftest.read_bytes():
        raise InputError(f"{conftest} does not load clproof's plugin; pass another --into")


def _paragraph(text: str) -> str:
    """`text` as part of a docstring, in which it stays text whatever it holds."""
    escaped = printable(" ".join(text.split())).replace("\\", "\\\\").replace('"', '\\"')
    return textwrap.fill(escaped, _WIDTH, break_long_words=False, break_on_hyphens=False)
