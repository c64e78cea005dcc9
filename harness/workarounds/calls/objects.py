"""Memory objects and the commands on them, in the reference's terms, which know what is valid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from clproof.engine.opencl import handles
from clproof.engine.opencl.constants import (
    CHANNEL_ORDER,
    CHANNEL_TYPE,
    MAP_FLAGS,
    MEMORY_FLAGS,
    MEMORY_TYPE,
)
from clproof.engine.opencl.handles import Handle
from clproof.engine.opencl.transport import Call
from clproof.harness.workarounds.calls.substitution import Substitution, ended_by
from clproof.reference.memory.geometry import Box, box_of, image_of
from clproof.reference.memory.pixels import ORDERS, TYPES
from clproof.reference.memory.program import (
    SIDES,
    Buffer,
    Command,
    Image,
    MemoryObject,
    Side,
    SubBuffer,
    Triple,
)
from clproof.reference.memory.refusals import host_may, refusal
from clproof.reference.shapes import Array

CORNER = (0, 0, 0)
TRANSFERS = {f"clEnqueue{name}" for name in SIDES} - {"clEnqueueNDRangeKernel"}
CREATIONS = {
    f"clCreate{name}" for name in ("Buffer", "BufferWithProperties", "Image", "Image2D", "Image3D")
} | {"clCreateImageWithProperties"}


@dataclass(frozen=True, eq=False)
class Known:
    """`host` is the memory that it was made to use."""

    handle: Handle
    described: MemoryObject
    parent: "Known | None" = None
    host: Any = None


@dataclass(frozen=True)
class End:
    """What a command reads or writes: bytes of a buffer, of an image or of flat host memory."""

    memory: Any
    box: Box
    origin: Triple = CORNER
    """In an image."""
    open_to_host: bool = True
    """Whether the host may read this source, or write this target."""
    lent: bool = False
    """Whether it is host memory of the layer's own."""

    @property
    def is_host(self) -> bool:
        return isinstance(self.memory, np.ndarray)

    @property
    def is_image(self) -> bool:
        return isinstance(self.memory, handles.Image)


@dataclass(frozen=True)
class Transfer:
    """A command that reads, writes, copies, fills or maps."""

    call: Call
    objects: list[MemoryObject]
    known: list[Known]
    command: Command

    @property
    def image(self) -> Image | None:
        return image_of(self.objects, self.command)

    @property
    def is_valid(self) -> bool:
        return not refusal(self.objects, self.command, 1)

    @property
    def source(self) -> End:
        """That of a map is what it maps."""
        return self._end(self.command.source or self.command.target, write=False)

    @property
    def target(self) -> End:
        return self._end(self.command.target, write=True)

    def _end(self, side: Side, write: bool) -> End:
        box = box_of(self.objects, self.command, side)
        if side.object is None:
            return End(flat(self.call["host"]), box)
        is_open = host_may(self.objects, side.object, write=write)
        return End(self.known[side.object].handle, box, side.origin, is_open)


class MemorySubstitution(Substitution):
    """It knows each memory object as the case has asked for it."""

    def __init__(self) -> None:
        super().__init__()
        self.known: dict[Handle, Known] = {}

    def make(self, call: Call) -> None:
        # First, since a transport may take the host memory out of the call.
        new = self.new_object(call)
        super().make(call)
        if new:
            self.known[new.handle] = new
        elif ended := ended_by(call):
            self.known.pop(ended, None)

    def new_object(self, call: Call) -> Known | None:
        """None, if the call makes none that the reference can describe."""
        if not call.gives or not (call.name in CREATIONS or call.name == "clCreateSubBuffer"):
            return None
        flags = tuple(MEMORY_FLAGS.names(call["flags"]))
        if call.name == "clCreateSubBuffer":
            parent = self.known.get(call["parent"])
            origin, size = call["region"]
            return parent and Known(call.gives, SubBuffer(0, origin, size, flags), parent)
        host = call["host"] if "USE_HOST_PTR" in flags else None
        if "Buffer" in call.name:
            return Known(call.gives, Buffer(call["size"], flags), None, host)
        image, buffer = _image(call, flags)
        if not image or (buffer and buffer not in self.known):
            return None
        return Known(call.gives, image, self.known.get(buffer), host)

    def transfer(self, call: Call) -> Transfer | None:
        """None, if it is no such command, or uses what the layer does not know."""
        if call.name not in TRANSFERS:
            return None
        name, given = call.name.removeprefix("clEnqueue"), _named(call)
        used = [given[key] for key in ("buffer", "image", "src", "dst") if key in given]
        is_plain = isinstance(given.get("host", np.empty(0)), np.ndarray)
        if not is_plain or any(each not in self.known for each in used):
            return None
        objects, known = described(*(self.known[each] for each in used))
        indices = [known.index(self.known[each]) for each in used]
        source, target = (
            kind and _side(given, kind, role, index, name)
            for kind, role, index in zip(
                SIDES[name], ("src", "dst"), (indices[0], indices[-1]), strict=True
            )
        )
        assert target
        region = given.get("region") or (given["size"], 1, 1)
        flags = tuple(MAP_FLAGS.names(given.get("flags", 0)))
        command = Command(name, region, target, source, given.get("pattern_size", 0), flags)
        return Transfer(call, objects, known, command)


def described(*wanted: Known) -> tuple[list[MemoryObject], list[Known]]:
    """Those objects and their parents, each once."""
    objects, order = list[MemoryObject](), list[Known]()

    def index(known: Known) -> int:
        if known not in order:
            own = known.described
            objects.append(replace(own, parent=index(known.parent)) if known.parent else own)
            order.append(known)
        return order.index(known)

    for each in wanted:
        index(each)
    return objects, order


def flat(memory: Array) -> Array:
    return np.ravel(memory, "K").view(np.uint8)


def _named(call: Call) -> dict[str, Any]:
    return dict(zip(call.function.parameters, call.arguments, strict=True))


def _side(given: dict[str, Any], kind: str, role: str, index: int, name: str) -> Side:
    own = None if kind == "host" else index
    if name.endswith("Rect"):
        side = role if name.startswith("Copy") else kind
        return Side(
            own, *(given[f"{side}_{key}"] for key in ("origin", "row_pitch", "slice_pitch"))
        )
    if kind == "host":
        return Side(None, CORNER, given.get("row_pitch", 0), given.get("slice_pitch", 0))
    if kind == "image":
        return Side(own, given.get(f"{role}_origin") or given["origin"])
    return Side(own, (given.get(f"{role}_offset", given.get("offset", 0)), 0, 0))


def _image(call: Call, flags: tuple[str, ...]) -> tuple[Image | None, Any]:
    """With the buffer that it is made from."""
    given, (order, type) = _named(call), call["format"]
    channels = CHANNEL_ORDER.name(order), CHANNEL_TYPE.name(type)
    if channels[0] not in ORDERS or channels[1] not in TYPES:
        return None, None
    if "description" not in given:
        shape = tuple(given[side] for side in ("width", "height", "depth") if side in given)
        pitches = given["row_pitch"], given.get("slice_pitch", 0)
        return Image(shape, channels, flags, 0, *pitches), None
    kind, width, height, depth, layers, row, slice, _, _, buffer = given["description"]
    if not (name := MEMORY_TYPE.name(kind)).startswith("IMAGE"):
        return None, None
    is_array = name.endswith("ARRAY")
    shape = (width, height, depth)[: int(name.removeprefix("IMAGE")[0])] + (layers,) * is_array
    return Image(shape, channels, flags, 0, row, slice, is_array), buffer
