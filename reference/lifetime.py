"""What a program over tensors and their host views means, in numpy."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from clproof.reference.shapes import Array

Act: TypeAlias = Literal[
    "create", "wrap", "wrap_unaligned", "region", "view", "view_read_only", "slice",
    "read", "write", "drop", "fill", "add", "copy", "download", "release", "forget",
]  # fmt: skip
Status: TypeAlias = Literal["done", "refused", "failed", "skipped"]

VIEW_ACTS = ("slice", "read", "write", "drop")
CREATING_ACTS = ("create", "wrap", "wrap_unaligned")
# These make OpenCL calls only to clean up, and so may never fail.
CLEANING_ACTS = ("drop", "release", "forget")
SHARED = -1
"""The name of a tensor that every thread has a handle to, and only reads."""
SHARED_LENGTH = 33

_TEXTS: dict[Act, str] = {
    "create": "t{name} = Tensor.copy_of({stop} words from {value} up)",
    "wrap": "t{name} = Tensor.wrap({stop} words from {value} up)",
    "wrap_unaligned": "t{name} = Tensor.wrap({stop} unaligned words from {value} up)",
    "region": "t{name} = t{on}.region({start}, {stop})",
    "view": "v{name} = t{on}.view()",
    "view_read_only": "v{name} = t{on}.view(writable=False)",
    "slice": "v{name} = v{on}[{start}:{stop}]",
    "read": "read v{on}",
    "write": "v{on}[{start}:{stop}] = {value}",
    "drop": "del v{on}",
    "fill": "t{on}.fill({value})",
    "add": "a kernel adds {value} to t{on}",
    "copy": "t{on}.copy_from(t{source})",
    "download": "read t{on}.numpy()",
    "release": "t{on}.release()",
    "forget": "del t{on}",
}


class Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a step makes is named by the step's position. `on` and `source` are such names."""

    act: Act
    on: int = 0
    source: int = 0
    start: int = 0
    stop: int = 0
    value: int = 0
    failing: tuple[int, ...] = ()
    """Which of the step's OpenCL calls, counted from 0, are made to fail."""
    elsewhere: bool = False
    """Whether another thread takes this step."""

    def text(self, name: int) -> str:
        text = _TEXTS[self.act].format(name=name, **msgspec.structs.asdict(self))
        remarks = ["on another thread"] * self.elsewhere
        remarks += [f"its OpenCL call {call + 1} fails" for call in self.failing]
        return text.replace(f"t{SHARED}", "shared") + "".join(f"; {each}" for each in remarks)


def words(length: int, first: int) -> Array:
    return np.arange(first, first + length, dtype=np.uint32)


@dataclass
class Held:
    """A tensor or a view. `data` is a slice of the array of the step named `memory`."""

    data: Array
    memory: int
    writable: bool = True
    released: bool = False


class Model:
    def __init__(self) -> None:
        self.tensors = {SHARED: Held(words(SHARED_LENGTH, 0), SHARED, writable=False)}
        self.views: dict[int, Held] = {}
        self.wrapped: dict[int, Array] = {}

    def viewed(self) -> set[int]:
        return {view.memory for view in self.views.values()}

    def status(self, step: Step) -> Status:
        """What is due if no call fails. A step is skipped if what it names was never made."""
        if step.act in CREATING_ACTS:
            return "done"
        names = [step.on, step.source] if step.act == "copy" else [step.on]
        among = self.views if step.act in VIEW_ACTS else self.tensors
        if not all(name in among for name in names):
            return "skipped"
        held = [among[name] for name in names]
        if step.act in CLEANING_ACTS:
            return "done"
        on_device = step.act in ("fill", "add", "copy")
        mapped = on_device and any(each.memory in self.viewed() for each in held)
        read_only = step.act == "write" and not held[0].writable
        return "refused" if mapped or read_only or any(h.released for h in held) else "done"

    def apply(self, name: int, step: Step) -> Array | None:
        """Take a step that is due to be done, and give what it reads."""
        if step.act in CREATING_ACTS:
            self.tensors[name] = Held(words(step.stop, step.value), name)
            if step.act != "create":
                self.wrapped[name] = self.tensors[name].data
            return None
        among = self.views if step.act in VIEW_ACTS else self.tensors
        held = among[step.on]
        match step.act:
            case "region" | "slice":
                among[name] = Held(held.data[step.start : step.stop], held.memory, held.writable)
            case "view" | "view_read_only":
                self.views[name] = Held(held.data, held.memory, step.act == "view")
            case "read" | "download":
                return held.data.copy()
            case "write":
                held.data[step.start : step.stop] = step.value
            case "fill":
                held.data[:] = step.value
            case "add":
                held.data += np.uint32(step.value)
            case "copy":
                held.data[:] = self.tensors[step.source].data.copy()
            case "release":
                held.released = True
            case "drop" | "forget":
                del among[step.on]
        return None
