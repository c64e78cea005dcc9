"""From the evidence to the verdict. Drivers share bugs, so nothing here is a vote."""

from dataclasses import dataclass, field

from clproof.harness.case import Verdict
from clproof.harness.outcome import HANG, Failure
from clproof.harness.repro.running import Ran
from clproof.harness.triage.oclgrind import Simulated

_LIMITED = ("CL_OUT_OF_RESOURCES", "CL_MAP_FAILURE")


@dataclass
class Evidence:
    """All runs are of the finding's trace, and each is judged against the reference."""

    repeats: bool
    probe: bool
    """Whether the case leaves out the engine, and uses only the kernels that clproof ships."""
    embedded_profile: bool = False
    own: Ran | None = None
    simulations: list[Simulated] = field(default_factory=list)
    fully_simulated: bool = False
    unrelated: list[Ran] = field(default_factory=list)


def decide(failure: Failure, evidence: Evidence) -> tuple[Verdict, str]:
    """The verdict, and the reason for it."""
    rule, own = failure.signature.rule, evidence.own
    invalid = any(simulated.proof for simulated in evidence.simulations)
    if not evidence.repeats:
        return "undetermined", "it did not happen again"
    if failure.verdict == "environment":
        return "environment", "memory ran out, or the process was killed from outside"
    if failure.verdict == "engine":
        return "engine", "the engine broke a rule of its own, whatever the driver did"
    if evidence.probe and failure.verdict == "driver":
        if invalid:
            return "undetermined", "Oclgrind finds fault with the probe's own kernel"
        return "driver", "a probe that leaves out the engine breaks the rule"
    if invalid and not evidence.probe:
        return "engine", "Oclgrind finds fault with a kernel"
    if rule == HANG.name:
        return "undetermined", "a timeout does not tell a hang from a slow device"
    if own and rule.startswith("CL_"):
        if own.kind == "unfit" and own.said.startswith("This device lacks"):
            return "engine", "a call goes beyond the limits that the device reports"
        alike = (s.ran.said == own.said and own.shows(rule) for s in evidence.simulations)
        if rule.startswith("CL_INVALID") and any(alike):
            return "engine", "Oclgrind too refuses the call as invalid"
    if doubt := _doubt(rule, evidence):
        return "undetermined", doubt
    return "driver", "the same calls are clean under Oclgrind, and right on an unrelated driver"


def _doubt(rule: str, evidence: Evidence) -> str:
    """What keeps the fault from being the driver's."""
    if not evidence.own:
        return "without a repro.c that runs, the same calls cannot be tried elsewhere"
    if not evidence.own.shows(rule):
        return "the calls alone do not fail in this way"
    if rule in _LIMITED:
        return "a driver may run out of resources"
    if rule == "CL_BUILD_PROGRAM_FAILURE" and evidence.embedded_profile:
        return "the kernel may use what the embedded profile leaves out"
    if any(ran.kind in ("failed", "crashed", "hung") for ran in evidence.unrelated):
        return "it fails on an unrelated driver too"
    if not evidence.simulations:
        return "only Oclgrind could show that the kernels make no invalid access"
    if not (evidence.fully_simulated and all(each.clean for each in evidence.simulations)):
        return "the calls did not run cleanly to their end under Oclgrind"
    if not any(ran.kind == "passed" for ran in evidence.unrelated):
        return "no unrelated driver has run the calls"
    return ""
