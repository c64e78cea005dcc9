"""Build a repro.c, and run it on one driver."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from clproof.engine import icd
from clproof.engine.device import Listing
from clproof.engine.process import ending, kill_group
from clproof.harness.outcome import HANG
from clproof.harness.repro.embedded import reachable_library
from clproof.harness.repro.printing import SOURCE_FILE
from clproof.harness.text import printable

_BUILD_SECONDS = 120
_OUTPUT_KEPT = 1 << 16
_CANNOT_RUN = 3
_LONGEST_LINE = 200
_COMPLAINT = re.compile(
    r"^(.*: element \d+ is .*; allowed: |cl\w+ returned CL_|The map|The process).*", re.M
)
# The pipe on standard input closes when clproof ends, however it ends.
_DIES_WITH_PARENT = 'ulimit -c 0; exec 3<&0; (read x <&3; kill -9 0) & exec "$@" 3<&- </dev/null'


class BuildError(Exception):
    pass


@dataclass(frozen=True)
class Ran:
    """For a crash, `said` is the signal. Otherwise it is the program's own first complaint."""

    kind: Literal["passed", "failed", "crashed", "hung", "unfit"]
    said: str
    output: str

    def __str__(self) -> str:
        verbs = {"passed": "passes", "failed": "fails", "crashed": "crashes", "unfit": "cannot run"}
        return ": ".join(filter(None, [verbs.get(self.kind), self.said]))

    def shows(self, rule: str) -> bool:
        """Whether it failed in the way that a finding's rule names."""
        if rule == HANG.name:
            return self.kind == "hung"
        if rule.startswith(("SIG", "exit status")):
            return self.kind == "crashed"
        refused = " returned CL_" in self.said and " returned CL_SUCCESS" not in self.said
        return self.kind == "failed" and (
            rule in self.said if rule.startswith("CL_") else not refused
        )


def compiler() -> list[str]:
    named = [shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]]
    return next((words for words in named if words and shutil.which(words[0])), [])


class Reproducer:
    """A built repro.c, in a folder that goes with it."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        if not compiler():
            raise BuildError("this machine has no C compiler")
        self._temporary = tempfile.TemporaryDirectory(prefix="clproof-", ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name)
        for name, content in files.items():
            (self.folder / name).write_bytes(content)
        command = [*compiler(), SOURCE_FILE, "-o", "repro", *_loader(), "-lm"]
        built = _run(command, self.folder, os.environ, _BUILD_SECONDS)
        if built[0] != 0:
            self._temporary.cleanup()
            raise BuildError(f"the C compiler failed: {printable(built[1].strip()[:400])}")

    def run(self, device: Listing, seconds: float, extra: Mapping[str, str] | None = None) -> Ran:
        """With that device's driver alone, and from an empty cache."""
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as own:
            environment = {k: v for k, v in os.environ.items() if k not in icd.VARIABLES}
            environment |= icd.list_in(
                Path(own), [reachable_library(device, Path(own), compiler())]
            )
            environment |= {"POCL_CACHE_DIR": own, **(extra or {})}
            command = [str(self.folder / "repro"), device.name]
            try:
                status, output = _run(command, Path(own), environment, seconds)
            except OSError as error:
                return Ran("unfit", f"it does not start: {error.strerror}", "")
        return _ran(status, output, seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._temporary.cleanup()


def _loader() -> list[str]:
    """pyopencl's own, if it has one: few machines without a vendor's kit have a libOpenCL.so."""
    package = icd.pyopencl_folder()
    patterns = ("pyopencl/.libs/libOpenCL*.so*", "pyopencl.libs/libOpenCL*.so*")
    for found in (path for p in patterns for path in package.parent.glob(p)) if package else ():
        return [str(found), f"-Wl,-rpath,{found.parent}"]
    return ["-l:libOpenCL.so.1"]


def _run(
    command: list[str], folder: Path, environment: Mapping[str, str], seconds: float
) -> tuple[int | None, str]:
    """The status is None if time ran out."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            ["/bin/sh", "-c", _DIES_WITH_PARENT, "sh", *command],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        status = None
        try:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(seconds)
        finally:
            kill_group(process, 5)
            assert process.stdin
            process.stdin.close()
        output.seek(0)
        return status, output.read(_OUTPUT_KEPT).decode(errors="replace")


def _ran(status: int | None, output: str, seconds: float) -> Ran:
    lines = [printable(line)[:_LONGEST_LINE] for line in output.strip().split("\n")]
    if status is None:
        return Ran("hung", f"no answer after {seconds:.0f} s", output)
    if status == 0 and "PASSED" in lines:
        return Ran("passed", "", output)
    if status == _CANNOT_RUN and "NOT RUN" in lines[1:]:
        return Ran("unfit", lines[lines.index("NOT RUN", 1) - 1], output)
    if status in (126, 127) and not any(line.startswith("Device: ") for line in lines):
        return Ran("unfit", lines[-1], output)
    if status == 1 and ("FAILED" in lines or len(output) >= _OUTPUT_KEPT // 2):
        return Ran("failed", complaint(output), output)
    return Ran("crashed", ending(status), output)


def complaint(output: str) -> str:
    """The first line in which one of the C helpers says what is wrong."""
    found = _COMPLAINT.search(output)
    return printable(found[0])[:_LONGEST_LINE] if found else "a result is wrong"
