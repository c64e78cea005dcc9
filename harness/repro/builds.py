"""A repro.c as a program on one machine: this one, or the one that a link reaches."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from clproof.engine.devices import icd
from clproof.engine.devices.bundled import reachable_library
from clproof.engine.devices.device import Listing
from clproof.engine.links.choice import link_to
from clproof.engine.opencl.agent.opening import opening_source, opening_variables
from clproof.engine.support.c_programs import BUILD_SECONDS, BuildError, CProgram, compiler
from clproof.engine.support.child_process import kill_group
from clproof.harness.core.text import printable
from clproof.harness.repro.printing import DATA_FILE, SOURCE_FILE
from clproof.harness.repro.support import with_notes

_LOG = "CLPROOF_REPRO_LOG"
_NOTING_FILE = "noting.c"
_PROTOTYPE = re.compile(r"^(\w+ \*?)(cl[A-Z]\w+)\(", re.MULTILINE)
_OUTPUT_KEPT = 1 << 16
# Room for a line about each wrong element that the program tells of.
_LOG_KEPT = 8 << 20
_ANSWER_SECONDS = 120
# The pipe on standard input closes when clproof ends, however it ends.
_DIES_WITH_PARENT = 'ulimit -c 0; exec 3<&0; (read x <&3; kill -9 0) & exec "$@" 3<&- </dev/null'
_OPENING_MAIN = """
#undef main
#define LOAD(name) \\
    if (!(*(void **)&name = opencl_function(#name))) stop(CANNOT_RUN, "The driver lacks " #name);

int main(int argc, char **argv) {
    const char *why_not = open_named_opencl();
    if (why_not) stop(CANNOT_RUN, "%s", why_not);
    EACH_CALL(LOAD)
    return repro_main(argc, argv);
}
"""


class Ended(NamedTuple):
    status: int | None
    """None if time ran out."""
    output: str
    log: bytes


class Here:
    """Built with its notes as the file's own comment says, and run through the loader."""

    def __init__(self, folder: Path) -> None:
        if not compiler():
            raise BuildError("this machine has no C compiler")
        self._folder = folder
        loader = icd.pyopencls_loader()
        # Few machines without a vendor's kit have a libOpenCL.so.
        linked = [str(loader), f"-Wl,-rpath,{loader.parent}"] if loader else ["-l:libOpenCL.so.1"]
        (folder / _NOTING_FILE).write_text(with_notes((folder / SOURCE_FILE).read_text()))
        command = [*compiler(), _NOTING_FILE, "-o", "repro", *linked, "-lm"]
        status, output = _run(command, folder, os.environ, BUILD_SECONDS)
        if status != 0:
            raise BuildError(f"the C compiler failed: {printable(output.strip()[:400])}")

    def run(self, device: Listing, seconds: float, extra: Mapping[str, str]) -> Ended:
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as name:
            own = Path(name)
            environment = {k: v for k, v in os.environ.items() if k not in icd.VARIABLES}
            environment |= icd.list_in(own, [reachable_library(device, own, compiler())])
            (log := own / "told.jsonl").touch()
            environment |= {"POCL_CACHE_DIR": name, _LOG: str(log), **extra}
            command = [str(self._folder / "repro"), device.name]
            return Ended(*_run(command, own, environment, seconds), log.read_bytes())


class There:
    """It opens the driver as the agent does, so there need be no library to link against."""

    def __init__(self, files: Mapping[str, bytes], via: str, held: ExitStack) -> None:
        self._link = link = link_to(via)
        folder = held.enter_context(link.scratch())
        source = _opening_its_driver(with_notes(files[SOURCE_FILE].decode()))
        self._program = link.install(CProgram("repro", source, ("-ldl", "-lm")), folder)
        for name in files.keys() & {DATA_FILE}:
            link.push(files[name], f"{folder}/{name}")

    def run(self, device: Listing, seconds: float, extra: Mapping[str, str]) -> Ended:
        link, status = self._link, None
        with link.scratch() as own:
            environment = {"POCL_CACHE_DIR": own, "XDG_CACHE_HOME": own, _LOG: f"{own}/told.jsonl"}
            environment |= {**opening_variables(device), **extra}
            script = f"exec >output 2>&1; {_DIES_WITH_PARENT}"
            command = ["sh", "-c", script, "sh", self._program, device.name]
            with link.start(command, environment, subprocess.DEVNULL, own) as process:
                try:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(seconds)
                        status = link.ending(process)
                finally:
                    kill_group(process, 5)
            output = self._start_of(f"{own}/output", _OUTPUT_KEPT).decode(errors="replace")
            return Ended(status, output, self._start_of(environment[_LOG], _LOG_KEPT))

    def _start_of(self, path: str, size: int) -> bytes:
        # Android 7's head cannot count bytes.
        command = ["dd", f"if={path}", "bs=4096", f"count={size // 4096}"]
        return self._link.run(command, timeout=_ANSWER_SECONDS).stdout


def _opening_its_driver(source: str) -> str:
    """The same program, with pointers for OpenCL's functions and a `main` that sets them."""
    each = "#define EACH_CALL(DO) " + " ".join(f"DO({n})" for _, n in _PROTOTYPE.findall(source))
    source = _PROTOTYPE.sub(r"static \1(*\2)(", source)
    return "\n".join(["#define main repro_main", source, opening_source(), each, _OPENING_MAIN])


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
