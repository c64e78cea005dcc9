"""The rules of OpenCL's API that a trace is held against. docs/watch-rules.md lists them."""

from clproof.engine.opencl.trace import Step
from clproof.harness.core.case import Rule

WILD_HANDLE = Rule(
    "wild-handle",
    'A handle must be one that an OpenCL call gave (OpenCL API specification, "Valid Usage and '
    'Undefined Behavior").',
)
NULL_HANDLE = Rule(
    "null-handle",
    'A call must be given a valid object, and NULL is none (OpenCL API specification, "Valid '
    'Usage and Undefined Behavior").',
)
RELEASED_HANDLE = Rule(
    "released-handle",
    "An object must not be used once it has been released as often as it was made and retained "
    '(OpenCL API specification, "Retaining and Releasing Memory Objects", and likewise for '
    "other objects).",
)
WRONG_KIND = Rule(
    "wrong-kind",
    'A handle must be of the kind that its parameter takes (OpenCL API specification, "Valid '
    'Usage and Undefined Behavior").',
)
OTHER_CONTEXT = Rule(
    "other-context",
    'All objects of one call must belong to one context (OpenCL API specification, "Contexts").',
)
UNSET_ARGUMENT = Rule(
    "unset-argument",
    'Each argument of a kernel must be set before a launch (OpenCL API specification, "Setting '
    'Kernel Arguments" and "Executing Kernels").',
)
INVALID_CALL = Rule(
    "invalid-call",
    "A call must keep within its objects and the device's limits, even if the driver lets it "
    'pass (OpenCL API specification, "The OpenCL Runtime", at each call\'s errors).',
)
USED_WHILE_MAPPED = Rule(
    "used-while-mapped",
    "No command may use an object that is mapped for writing, nor write one that is mapped at "
    'all (OpenCL API specification, "Accessing Mapped Regions of a Memory Object").',
)
OVERLAPPING_MAPS = Rule(
    "overlapping-maps",
    'Regions that are mapped for writing must not overlap (OpenCL API specification, "Accessing '
    'Mapped Regions of a Memory Object").',
)
WRONG_UNMAP = Rule(
    "wrong-unmap",
    "Each pointer from a map is unmapped once, from its own object (OpenCL API specification, "
    '"Unmapping Mapped Memory Objects").',
)
WRITE_THROUGH_READ_MAP = Rule(
    "write-through-read-map",
    "Only a map for writing brings the host's changes to the object (OpenCL API specification, "
    '"Mapping Buffer Objects").',
)
HOST_MEMORY_CHANGED = Rule(
    "host-memory-changed",
    "The source of a write must not change until the write is complete (OpenCL API "
    'specification, "Reading, Writing and Copying Buffer Objects").',
)
HOST_MEMORY_FREED = Rule(
    "host-memory-freed",
    "Host memory must stay valid for as long as a command may use it (OpenCL API specification, "
    '"Creating Buffer Objects" and "Reading, Writing and Copying Buffer Objects").',
)
UNREADABLE = Rule(
    "unreadable-memory",
    'A pointer must lead to as many bytes as the call needs (OpenCL API specification, "Valid '
    'Usage and Undefined Behavior").',
)
HOST_MEMORY_IN_USE = Rule(
    "host-memory-in-use",
    "Host memory that a read fills must not be used until it is complete (OpenCL API "
    'specification, "Reading, Writing and Copying Buffer Objects").',
)
CHANGED_WITHOUT_MAP = Rule(
    "changed-without-map",
    "A device may have its own copy of CL_MEM_USE_HOST_PTR memory, so the host must change it "
    'through a map or a write (OpenCL API specification, "Creating Buffer Objects").',
)
UNORDERED = Rule(
    "unordered-commands",
    "Of two commands that touch the same bytes, where one writes, one must wait for the other "
    '(OpenCL API specification, "Memory Model" and "Shared OpenCL Objects").',
)
WRONG_BYTES = Rule(
    "wrong-bytes",
    "A read or a map must bring the bytes that writes, fills and copies put there (OpenCL API "
    'specification, "Reading, Writing and Copying Buffer Objects" and "Memory Model").',
)

_ABOUT_CONTENTS = {WRITE_THROUGH_READ_MAP, HOST_MEMORY_CHANGED, HOST_MEMORY_IN_USE}
_ABOUT_CONTENTS |= {CHANGED_WITHOUT_MAP, UNORDERED, WRONG_BYTES}


def ignored(error: str) -> Rule:
    return Rule(
        f"ignored-{error}",
        'Later work must not depend on a call that was refused (OpenCL API specification, "Valid '
        'Usage and Undefined Behavior").',
    )


def may_crash(rule: Rule, step: Step) -> bool:
    """Whether to break it in this step may end the process, and not just leave bytes undefined."""
    if rule.name.startswith("ignored-"):
        return "kernel" in step.function.positions or step.unreturned
    return rule not in _ABOUT_CONTENTS
