"""Hold what a kernel wrote against what its nodes allow on that device."""

from clproof.engine.memory.guards import Damage
from clproof.harness.core.case import Judgement, Rule, Violation
from clproof.harness.core.element import Element
from clproof.reference.oracle import Comparison, Mismatch

_EXACT = Rule(
    "wrong-value",
    "Only one result is possible here: the op only moves or compares values, its operations are "
    "correctly rounded, or its sums are of whole numbers that a float holds exactly "
    '(OpenCL C, "Relative Error as ULPs").',
)
_BOUNDED = Rule(
    "wrong-value",
    "A result must lie in the interval that follows from the op's algorithm and from this "
    'device\'s rounding, denormal support and ULP limits (OpenCL C, "Relative Error as ULPs").',
)
SHAPE = Rule(
    "wrong-shape", 'A result must have the shape that ONNX gives it (ONNX, "Operator Schemas").'
)
_PLACE = '(OpenCL API specification, "Executing Kernels" and "Memory Model")'
DAMAGE = {
    "guard": Rule("stray-write", f"Nothing may be written outside a buffer {_PLACE}."),
    "input": Rule("input-changed", f"A kernel's inputs must come back unchanged {_PLACE}."),
    "unwritten": Rule(
        "unwritten", f"Every element of an output, which starts as poison, is written {_PLACE}."
    ),
}


def damaged(damage: Damage) -> Violation:
    element = None if damage.found is None else Element.of(damage.found)
    return Violation(DAMAGE[damage.kind], damage.detail, element=element)


def rule_broken_by(mismatch: Mismatch) -> Rule:
    return _EXACT if mismatch.exact else _BOUNDED


def count(part: Comparison | Judgement, total: Judgement) -> None:
    total.judged += part.judged
    total.unjudged += part.unjudged
    total.share = max(total.share, part.share)


def add_up(part: Judgement, total: Judgement) -> None:
    count(part, total)
    total.violations += part.violations
