"""Runs one launch under Oclgrind, and tells its true complaints from the harmless ones."""

import re
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np

from clproof.engine.devices.device import Device, Listing
from clproof.engine.opencl.constants import MEMORY_FLAGS
from clproof.harness.core.case import Rule
from clproof.harness.core.text import one_line
from clproof.harness.isolation import oclgrind
from clproof.harness.isolation.oclgrind import UNSET_VARIABLES_GET_JUNK, Report
from clproof.harness.triage.deep import found
from clproof.harness.triage.deep.launches import Launch
from clproof.harness.triage.deep.snapshot import Snapshot
from clproof.harness.triage.deep.source import local_names
from clproof.harness.triage.deep.witnesses import Clock, Lost, Witness, devices_of
from clproof.reference.shapes import Array

# Its search for races takes about 50 bytes for each byte of a buffer.
MAX_RACING_BYTES = 8 << 20
# It reads its sizes as 32-bit numbers.
_MAX_BYTES = 1 << 30
_MAX_REPORTS = 1000
_LONGEST_LINE = 120
# The gravest first.
_RULES = {
    r"Invalid (read|write) of size|out of bounds": found.STRAY,
    r"divergence detected": found.DIVERGENCE,
    r"data race": found.RACE,
    r"not aligned": found.MISALIGNED,
    r"(read|write)-only buffer": found.FORBIDDEN,
}
_SETS_A_COMPONENT = re.compile(r"\.\w+\s*=[^=]")


@dataclass(frozen=True)
class Complaint:
    rule: Rule
    label: str
    """The argument, or else the kind of memory."""
    text: str
    store: int | None = None
    offset: int = 0


@dataclass
class Simulation:
    """Unless it is `whole`, it is of the first work-group and the last."""

    whole: bool
    with_races: bool
    results: dict[int, Array] | None = None
    seconds: float = 0.0
    complaints: list[Complaint] = field(default_factory=list)
    """The gravest first, and one for each rule and label."""
    remarks: list[str] = field(default_factory=list)
    """Complaints that are also made of sound kernels."""
    unfinished: str = ""

    @property
    def is_clean(self) -> bool:
        """Of all that Oclgrind can look for."""
        flawed = self.complaints or self.remarks or self.unfinished
        return self.whole and self.with_races and not flawed

    def __str__(self) -> str:
        if said := [each.text for each in self.complaints] or self.remarks:
            return said[0]
        if self.unfinished:
            return f"it {self.unfinished}"
        extent = "" if self.whole else " in the first work-group and the last"
        return f"no stray access{' or race' * self.with_races}{extent}"


def groups_of(launch: Launch) -> int:
    """Left to itself, Oclgrind makes a group of each work-item."""
    group = launch.group or (1,) * len(launch.size)
    return prod(-(-size // side) for size, side in zip(launch.size, group, strict=True))


class Simulator:
    def __init__(self, listing: Listing, like: Device, stack: ExitStack) -> None:
        self._log = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="clproof-")), "log")
        common = oclgrind.settings(like, blind=False) | {
            "OCLGRIND_MAX_ERRORS": str(_MAX_REPORTS),
            "OCLGRIND_CONSTANT_MEM_SIZE": str(_MAX_BYTES),
            "OCLGRIND_GLOBAL_MEM_SIZE": str(_MAX_BYTES),
        }
        self._witnesses: dict[str, Witness] = {}
        for check in ("", "DATA_RACES", "UNINITIALIZED"):
            own = {f"OCLGRIND_{x}": str(int(x == check)) for x in ("DATA_RACES", "UNINITIALIZED")}
            own[oclgrind.LOG] = f"{self._log}{check}"
            witness = Witness(listing, "Oclgrind", stack, common | own, trusted=True)
            self._witnesses[check], witness.takes_binaries = witness, False
        self._used: set[str] = set()
        self.witness = self._witnesses[""]

    def run(
        self, snapshot: Snapshot, clock: Clock, *, whole: bool, junk: bool = True
    ) -> Simulation:
        """With `junk`, variables that were never set hold that, and else zeros."""
        check = "DATA_RACES" * (snapshot.launch.nbytes <= MAX_RACING_BYTES)
        options, was_used = UNSET_VARIABLES_GET_JUNK * junk, check in self._used
        simulation = self._run(snapshot, clock, check, options, whole)
        if simulation.complaints and was_used:
            # Only a new process numbers the buffers from 1. That one has ended with the complaint.
            return self._run(
                snapshot, Clock(max(clock.left, 2 * simulation.seconds + 10)), check, options, whole
            )
        return simulation

    def unset_value(self, snapshot: Snapshot, clock: Clock, *, whole: bool) -> str | None:
        """Its first complaint of one, which it makes of sound kernels too. None if it is lost."""
        simulation = self._run(snapshot, clock, "UNINITIALIZED", "", whole)
        said = (each for each in simulation.remarks if "ninitialized" in each)
        return next(said, None if simulation.unfinished else "")

    def _run(
        self, snapshot: Snapshot, clock: Clock, check: str, options: str, whole: bool
    ) -> Simulation:
        witness, log = self._witnesses[check], Path(f"{self._log}{check}")
        simulation = Simulation(whole or groups_of(snapshot.launch) <= 2, check == "DATA_RACES")
        script, quick = snapshot.script(options=options), {"OCLGRIND_QUICK": str(int(not whole))}
        started = clock.left
        self._used.add(check)
        try:
            simulation.results, simulation.seconds, _ = witness.run(
                snapshot.launch, script, clock, quick
            )
        except Lost as lost:
            simulation.unfinished, simulation.seconds = str(lost), started - clock.left
        if said := log.read_text(errors="replace") if log.exists() else "":
            # It counts its complaints for as long as it lives.
            witness.retire()
            self._used.discard(check)
            log.unlink()
        if "FATAL ERROR" in said:
            cause = said.partition("FATAL ERROR")[2].splitlines()[1:2]
            simulation.results, simulation.unfinished = None, f"gave up: {one_line(''.join(cause))}"
        _read(oclgrind.reports_in(said), snapshot, simulation)
        return simulation


def simulator_for(own: Witness, stack: ExitStack) -> Simulator | None:
    """With that device's limits, if Oclgrind is installed."""
    named = oclgrind.find_oclgrind(own.listing)
    for listing in devices_of(named.library) if named else ():
        with suppress(Lost):
            return Simulator(listing, own.device, stack)
    return None


def _read(reports: list[Report], snapshot: Snapshot, simulation: Simulation) -> None:
    ranked: dict[tuple[int, int, str], Complaint] = {}
    for report in reports:
        if "FATAL ERROR" in report.headline:
            continue
        rules = (pair for pair in enumerate(_RULES) if re.search(pair[1], report.headline))
        rank, pattern = next(rules, (0, ""))
        if not pattern or _is_harmless(report, snapshot, simulation):
            simulation.remarks.append(f"{report.headline}{_lines(report)}")
            continue
        new = _complaint(_RULES[pattern], report, snapshot.launch)
        key = rank, len(snapshot.contents) if new.store is None else new.store, new.label
        # Its threads report in any order.
        ranked[key] = min(new, ranked.get(key, new), key=lambda each: abs(each.offset))
    simulation.complaints = [ranked[key] for key in sorted(ranked)]


def _is_harmless(report: Report, snapshot: Snapshot, simulation: Simulation) -> bool:
    if "write-only" in report.headline:
        # Unoptimised, it reads a whole vector to change one component.
        return any(_SETS_A_COMPONENT.search(line) for _, line in report.lines)
    if "Read-write data race" not in report.headline:
        return False
    # A plain read starts each compare-and-swap loop.
    if re.search(r"call .*atom", report.text):
        return True
    store = report.place[0] - 1 if report.place else -1
    after = (simulation.results or {}).get(store)
    if after is None:
        return False
    # Each write puts back what was there. With one value throughout, that would be chance.
    return np.array_equal(snapshot.contents[store], after) and bool(after.any())


def _complaint(rule: Rule, report: Report, launch: Launch) -> Complaint:
    what = report.headline.partition(" at ")[0]
    if report.place and 0 < report.place[0] <= len(launch.stores):
        store, offset = report.place[0] - 1, report.place[1]
        label, size = launch.stores[store].label, launch.stores[store].span.size
        text = f"{what} at byte {offset:,} of {label}, which has {size:,}{_lines(report)}"
        return Complaint(rule, label, text, store, offset)
    if rule is found.FORBIDDEN:
        flag = MEMORY_FLAGS["READ_ONLY" if "read-only" in what else "WRITE_ONLY"]
        names = [store.label for store in launch.stores if store.span.flags == flag]
    elif rule is found.MISALIGNED:
        names = [store.label for store in launch.stores]
    elif "local memory" in report.headline:
        names = local_names(launch)
    else:
        names = []
    words = {word for _, line in report.lines for word in re.findall(r"\w+", line)}
    named = set(names) if len(set(names)) == 1 else words.intersection(names)
    space = re.search(r"at (\w+) memory", report.headline)
    label = named.pop() if len(named) == 1 else f"{space[1]} memory" if space else ""
    return Complaint(rule, label, f"{what}{label and ' in '}{label}{_lines(report)}")


def _lines(report: Report) -> str:
    lines = sorted(set(report.lines))
    told = (f"line {number}: {one_line(line)[:_LONGEST_LINE]}" for number, line in lines)
    return f"; {' and '.join(told)}" if lines else ""
