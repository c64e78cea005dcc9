"""Which uses a finding or a known defect makes unsafe."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from clproof.engine.devices.device import Device
from clproof.engine.support.errors import DeviceError
from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.model import ModelCase
from clproof.harness.cases.op import OpCase
from clproof.harness.cases.uses import lacks, uses_of
from clproof.harness.core import uses
from clproof.harness.core.case import Case, Verdict
from clproof.harness.core.outcome import HANG
from clproof.harness.core.severity import Severity
from clproof.harness.core.wrapper import innermost
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.results.known import Defect, known_defects
from clproof.harness.saved import load_cases
from clproof.harness.search.confirm import Confirmed
from clproof.kernels import OVERLAY_VARIABLE


def of_finding(
    confirmed: Confirmed, verdict: Verdict, severity: Severity, supervisor: Supervisor
) -> list[str]:
    """clproof's own kernels are sound on other devices, so only they need no verdict."""
    own_kernels = not (supervisor.engine or os.environ.get(OVERLAY_VARIABLE))
    if not (verdict == "driver" or (verdict == "undetermined" and own_kernels)):
        return []
    if severity == "invalid call accepted" or (confirmed.tries and not confirmed.hits):
        return []
    *earlier, case = confirmed.cases
    failure = confirmed.failure

    def passes(variant: Case) -> bool | None:
        if failure.signature.rule == HANG.name or failure.losses:
            return None
        outcome = [supervisor.run(each) for each in (*earlier, variant)][-1]
        return None if outcome.unsupported or outcome.known else not outcome.failures

    # The finding must outlive the device.
    with suppress(DeviceError):
        if _has_variants(case):
            return uses.in_order(needed_by(case, supervisor.device, passes))
    return uses.in_order(uses.needed(uses_of(case)))


def needed_by(case: Case, device: Device, passes: Callable[[Case], bool | None]) -> frozenset[str]:
    """Shrinking leaves an op its layout and its precision, so other ones are tried.

    `passes` gives None where it cannot tell.
    """
    own = uses_of(case)
    if not _has_variants(case):
        return uses.needed(own)
    others = {uses_of(variant): variant for variant in case.variants(device).values()}
    layout, numbers = own & uses.LAYOUTS, own - uses.LAYOUTS

    def passes_with(wanted: frozenset[str]) -> bool | None:
        return passes(others[wanted]) if wanted in others else None

    elsewhere = passes_with(numbers | (uses.LAYOUTS - layout))
    if elsewhere is False or (elsewhere is None and uses.IMAGES not in layout):
        return uses.needed(numbers)
    if passes_with(layout | {uses.FP32}) is False:
        return layout
    return uses.needed(own)


def _has_variants(case: Case) -> bool:
    return isinstance(innermost(case), OpCase | GraphCase | ModelCase)


def of_defect(defect: Defect) -> list[str]:
    if defect.severity == "invalid call accepted":
        return []
    return uses.in_order(of_saved_case(defect.folder) if defect.uses is None else defect.uses)


@cache
def of_saved_case(folder: Path) -> frozenset[str]:
    return uses.needed(uses_of(load_cases(folder)[-1])) if folder.exists() else frozenset()


def untestable(device: Device, *, rechecks: bool) -> dict[str, str]:
    """Each use that no run on this device can call safe, with the reason."""
    reasons = dict[str, str]()
    if device.simulated:
        reasons = dict.fromkeys(uses.USES, "a simulator is given only part of each test")
    for defect in () if rechecks else known_defects():
        if defect.applies_to(device):
            reason = f"--baseline none does not recheck the known defect {defect.name}"
            reasons = dict.fromkeys(of_defect(defect), reason) | reasons
    return reasons | lacks(device)
