"""Make each known defect's repro.c and piglit.cl, and try them with and without the defect.

It uses the drivers that `clproof doctor` lists, or with --cpu-drivers the six of drivers.py.
A driver is without a defect if the saved case passes on it. With --keep, a later run does only what
is left, so one machine can make the files and another can be their control.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from clproof.engine.devices import icd
from clproof.engine.devices.bundled import reachable_library
from clproof.engine.devices.discovery import survey
from clproof.engine.opencl.calls import CALLS
from clproof.engine.support.c_programs import compiler
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.c_text import WIDTH
from clproof.harness.repro.likeness import likeness
from clproof.harness.repro.making import make_repro
from clproof.harness.repro.piglit import PIGLIT_FILE
from clproof.harness.repro.reproducer import Reproducer
from clproof.harness.results.known import known_defects
from clproof.harness.saved import load_cases

SECONDS = 40
MAX_MEDIAN = 150
TESTER = next(Path("/usr/lib").glob("*/piglit/bin/cl-program-tester"), None)
CPU_DRIVERS = ("bundled", "intel", "rusticl", "oclgrind", "pocl7", "pocl3")
WARNINGS = ("-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wno-overlength-strings", "-Werror")


@cache
def device_of(supervisor):
    """To ask the supervisor starts a child."""
    return supervisor.device


def short(supervisor):
    listing = supervisor.listing
    return f"{listing.platform.split()[0]} {listing.driver_version.split()[-1][:10]}"


def run_alone(command, listing, extra=()):
    """Its status, or None for a hang, and what it has printed."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as own:
        environment = {k: v for k, v in os.environ.items() if k not in icd.VARIABLES}
        environment |= icd.list_in(Path(own), [reachable_library(listing, Path(own), compiler())])
        environment |= dict(extra, POCL_CACHE_DIR=own)
        try:
            done = subprocess.run(
                command, env=environment, cwd=own, timeout=SECONDS, capture_output=True
            )
        except subprocess.TimeoutExpired:
            return None, ""
        return done.returncode, done.stdout.decode(errors="replace")


def by_piglit(file, listing, of="result"):
    """The tester's own word for the "result" or for each "subtest", or else "crash" or "hang"."""
    status, output = run_alone([TESTER, file], listing)
    said = re.findall(rf'PIGLIT: {{"{of}":.*"(\w+)" ?}}', output)
    return " ".join(said) or ("hang" if status is None else "crash")


class Proof:
    """What has been tried of one defect. Each try is a [what, result, text]."""

    def __init__(self, defect, root):
        self.defect, self.folder = defect, root.resolve() / defect.name
        self._record = self.folder / "tries.json"
        self.tries = json.loads(self._record.read_text()) if self._record.exists() else []

    def results(self, what):
        return {result for each, result, _ in self.tries if each == what}

    def is_open(self, what, supervisor):
        tried = any(w == what and f"on {short(supervisor)} " in text for w, _, text in self.tries)
        return not tried and self.results(what) <= {"untried"}

    def add(self, what, ok, supervisor, text):
        """`ok` is None if nothing could be learnt."""
        result = {True: "ok", False: "WRONG", None: "untried"}[ok]
        self.tries.append([what, result, f"on {short(supervisor)} {text}"])
        self.folder.mkdir(parents=True, exist_ok=True)
        self._record.write_text(json.dumps(self.tries, indent=1))
        print(f"{self.defect.name}: {result}: {self.tries[-1][2]}", flush=True)

    def advance(self, supervisors, any_version=False):
        platforms = {driver.platform for driver in self.defect.drivers} if any_version else ()
        affected = [
            each
            for each in supervisors
            if self.defect.applies_to(device_of(each)) or each.listing.platform in platforms
        ]
        for supervisor in affected:
            if self.is_open("fails", supervisor):
                self._make(supervisor)
            # Another version of the driver may need another case.
            if self._was_made_on(supervisor) and self._wants("piglit fails", supervisor):
                said = by_piglit(self.folder / PIGLIT_FILE, supervisor.listing)
                shown = said in ("fail", "crash", "hang")
                self.add("piglit fails", shown, supervisor, f"piglit says {said}")
        for supervisor in (each for each in supervisors if each not in affected):
            wanted = self.is_open("passes", supervisor), self._wants("piglit passes", supervisor)
            if (self.folder / "repro.c").exists() and any(wanted):
                self._control(supervisor, *wanted)

    def _was_made_on(self, supervisor):
        shown = (text for *tried, text in self.tries if tried == ["fails", "ok"])
        return any(text.startswith(f"on {short(supervisor)} ") for text in shown)

    def _wants(self, what, supervisor):
        return TESTER and (self.folder / PIGLIT_FILE).exists() and self.is_open(what, supervisor)

    def _make(self, supervisor):
        defect, cases = self.defect, load_cases(self.defect.folder)
        # A defect may have a case for each version of its driver.
        runs = ((cases[: n + 1], supervisor.run(case).failures) for n, case in enumerate(cases))
        needed, failures = next((run for run in runs if run[1]), (cases, {}))
        if not failures:
            return self.add("fails", None, supervisor, "the saved case passes this time")
        failure, title = next(iter(failures.values())), f"{defect.name}: {defect.title}"
        repro = make_repro(supervisor, needed, failure, title, 2 * SECONDS)
        if repro.why_none:
            return self.add("fails", False, supervisor, f"it has no repro.c: {repro.why_none}")
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, content in repro.files_for("driver").items():
            (self.folder / name).write_bytes(content)
        if max(map(len, repro.files["repro.c"].splitlines())) > WIDTH:
            return self.add("fails", False, supervisor, "its repro.c has too long a line")
        if repro.likeness in ("same", "similar"):
            status, output = self._run(supervisor)
            shown = status == 1 or (failure.ended and status not in (0, 3))
            said = f"gives {status}: {' '.join(output.splitlines()[1:2])[:200]}"
        else:
            with Reproducer(repro.files) as program:
                said = program.run(supervisor.listing, SECONDS)
            shown = likeness(said, failure) != "other"
        self.add("fails", shown, supervisor, f"it {said}")
        return self._when_refused(supervisor)

    def _run(self, supervisor, extra=()):
        loader = icd.pyopencls_loader()
        linked = [str(loader), f"-Wl,-rpath,{loader.parent}"] if loader else ["-l:libOpenCL.so.1"]
        with tempfile.TemporaryDirectory() as own:
            source, program = self.folder / "repro.c", f"{own}/a.out"
            subprocess.run(
                [*compiler(), *WARNINGS, source, "-o", program, *linked, "-lm"], check=True
            )
            return run_alone([program, supervisor.listing.name], supervisor.listing, extra)

    def _control(self, supervisor, of_c, of_piglit):
        outcomes = map(supervisor.run, load_cases(self.defect.folder))
        if not (sound := not any(each.failures or each.unsupported for each in outcomes)):
            supervisor.retire_child()
        if of_c:
            status, output = self._run(supervisor) if sound else (3, "the saved case does not pass")
            said = " ".join(output.splitlines()[sound:])[:200]
            self.add("passes", None if status == 3 else status == 0, supervisor, said)
        if of_piglit:
            said = by_piglit(self.folder / PIGLIT_FILE, supervisor.listing) if sound else "skip"
            ok = None if said == "skip" else said == "pass"
            self.add(
                "piglit passes", ok, supervisor, f"piglit says {said}" if sound else "no piglit"
            )

    def _when_refused(self, supervisor):
        """In case every driver accepts an invalid call, a shim stands in for one that does not."""
        main = (self.folder / "repro.c").read_text().partition("\nint main(")[2]
        if not (refused := re.search(r'must_refuse\(status,\s+"(\w+)"', main)):
            return
        call, earlier = CALLS[refused[1]], main[: refused.start()].count(f"{refused[1]}(") - 1
        status = len(call.kinds) if call.takes_status else -1
        defines = [f"-DCALL={call.name}", f"-DEARLIER={earlier}", f"-DSTATUS={status}"]
        with tempfile.TemporaryDirectory() as own:
            shim, code = f"{own}/shim.so", Path(__file__).with_name("refusing_shim.c")
            building = [*compiler(), "-shared", "-fPIC", *defines, code, "-o", shim, "-ldl"]
            subprocess.run(building, check=True)
            preload = {"LD_PRELOAD": f"{shim} {os.environ.get('LD_PRELOAD', '')}"}
            status, _ = self._run(supervisor, preload)
        self.add("shim", status == 0 or None, supervisor, f"with a refusing shim it gives {status}")


def summary(proofs):
    """Prints it, and gives whether all is well."""
    sources = [file for proof in proofs if (file := proof.folder / "repro.c").exists()]
    lengths = sorted(file.read_bytes().count(b"\n") for file in sources) or [0]
    median = statistics.median(lengths)
    print(f"\n{len(sources)} of {len(proofs)} defects have a repro.c", end=": ")
    print(f"{lengths[0]} to {lengths[-1]} lines, and {median:g} at the median.")
    tested = [proof for proof in proofs if (proof.folder / PIGLIT_FILE).exists()]
    print(f"{len(tested)} have a {PIGLIT_FILE}." + " piglit is not installed." * (not TESTER))
    for what in ("fails", "passes", "piglit fails", "piglit passes"):
        states = {}
        for proof in tested if "piglit" in what else proofs:
            results = proof.results(what)
            shimmed = what == "passes" and "ok" in proof.results("shim")
            otherwise = "ok with a shim" if shimmed else "untried" if results else "no driver"
            states[proof] = next((each for each in ("WRONG", "ok") if each in results), otherwise)
        print(f"{what}: " + ", ".join(f"{n} {k}" for k, n in Counter(states.values()).items()))
        for proof, state in states.items():
            if state in ("WRONG", "untried"):
                print(f"  {state}: {proof.defect.name}")
    wrong = any(result == "WRONG" for proof in proofs for _, result, _ in proof.tries)
    # A few defects say nothing of the median.
    return not wrong and (median < MAX_MEDIAN or len(sources) < 100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of defects' names")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the files and the results")
    parser.add_argument("--any-version", action="store_true", help="also of unlisted versions")
    parser.add_argument("--cpu-drivers", action="store_true", help="those of drivers.py, in turn")
    parser.add_argument("--alone", action="store_true", help="CLPROOF_DEVICE's, with no summary")
    options = parser.parse_args()
    defects = [d for d in known_defects() if any(fnmatchcase(d.name, p) for p in options.patterns)]
    if not defects:
        parser.error("no known defect has such a name")
    with ExitStack() as stack:
        root = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if options.cpu_drivers:
            again = [sys.executable, __file__, *options.patterns, "--keep", root, "--alone"]
            again += ["--any-version"] * options.any_version
            # In the second round, each is a control for the files of those after it.
            for driver in 2 * CPU_DRIVERS:
                drivers = Path(__file__).with_name("drivers.py")
                subprocess.run([sys.executable, drivers, driver, *again], check=True)
        else:
            # The saved cases crash some drivers, so a GPU is a control only if no CPU will do.
            devices = sorted(survey().devices, key=lambda device: device.kind == "gpu")
            if options.alone:
                devices = [survey().select(os.environ["CLPROOF_DEVICE"])]
            supervisors = [stack.enter_context(Supervisor(device, SECONDS)) for device in devices]
            for defect in defects:
                Proof(defect, root).advance(supervisors, options.any_version)
        return int(not options.alone and not summary([Proof(d, root) for d in defects]))


if __name__ == "__main__":
    sys.exit(main())
