"""The work-items and the memory of a launch, and the built-ins that reach them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from clproof.reference.language import types
from clproof.reference.language.constants import sampler_of
from clproof.reference.language.launch import Launch
from clproof.reference.language.memory import Allocation, Memory, Pixels
from clproof.reference.language.operations import Operations
from clproof.reference.language.types import FLOAT, INT, VOID, Type
from clproof.reference.language.values import Undefined, Value, exact, joined, where
from clproof.reference.math.allowed import HALF, Claims
from clproof.reference.math.conversions import HalfAccess, PixelAccess
from clproof.reference.shapes import Array

ACCESS = re.compile(r"v(load|store)(a?_half)?(\d*)(_rt[ezpn])?")
WORK_ITEM = re.compile(r"get_(?:(global|local|group)_(id|size|offset)|num_groups|work_dim)")
_OFFSET_BITS = 40
_MIDDLE = 1 << _OFFSET_BITS - 1
_MAX_BYTES = 1 << 28


@dataclass(frozen=True)
class Place:
    """What can be assigned to: all of a `type` at each address, or some `lanes` of it."""

    type: Type
    addresses: Array
    lanes: tuple[int, ...] = ()


class Machine(Operations):
    """An address holds the number of its allocation. Only the work-groups in `groups` run."""

    def __init__(self, launch: Launch, claims: Claims, groups: Array) -> None:
        super().__init__(claims)
        self.launch, self.allocations = launch, list[Allocation]()
        self.size = (*launch.size, 1, 1, 1)[:3]
        self.group = (*(launch.group or ()), 1, 1, 1)[:3]
        members = prod(self.group)
        self.items = np.arange(len(groups) * members)
        counts = [-(-size // side) for size, side in zip(self.size, self.group, strict=True)]
        offset = np.array([*(launch.offset or ()), 0, 0, 0][:3])
        self.facts = {
            "get_local_id": np.stack(
                np.unravel_index(self.items % members, self.group, order="F"), 1
            ),
            "get_group_id": np.stack(
                np.unravel_index(groups.repeat(members), counts, order="F"), 1
            ),
        }
        self.facts["get_global_id"] = (
            self.facts["get_group_id"] * self.group + self.facts["get_local_id"] + offset
        )
        fixed = ("global_size", self.size), ("local_size", self.group), ("num_groups", counts)
        for name, sides in (*fixed, ("global_offset", offset), ("work_dim", [len(launch.size)])):
            self.facts[f"get_{name}"] = np.tile(sides, (len(self.items), 1))
        self._owners = {"private": self.items, "local": self.items // members}

    def allocate(self, size: int, space: str, given: Memory | None = None) -> int:
        owners = self._owners.get(space, self.items * 0)
        owners = owners if len(owners) else np.zeros(1, int)
        if size * (int(owners[-1]) + 1) > _MAX_BYTES:
            raise Undefined("its memory is too large to follow")
        self.allocations.append(Allocation(size, owners, given))
        return (len(self.allocations) << _OFFSET_BITS) + _MIDDLE

    def located(self, addresses: Array) -> tuple[Allocation, Array]:
        numbers = addresses >> _OFFSET_BITS
        if not 0 < numbers[0] <= len(self.allocations) or (numbers != numbers[0]).any():
            raise Undefined("a pointer is wild, or work-items reach different buffers with it")
        return self.allocations[numbers[0] - 1], (addresses & 2 * _MIDDLE - 1) - _MIDDLE

    def addresses(self, pointer: Value) -> Array:
        self.note(pointer.vague, "an address depends on rounding, or on what was never set")
        return pointer.ideal[:, 0]

    def load(self, place: Place, items: Array, alignment: int = 0) -> Value:
        type = place.type.plain
        if not len(items):
            value = exact(type, np.zeros((0, type.lanes)))
        else:
            allocation, offsets = self._aligned(place, alignment)
            value, unset = allocation.load(items, offsets, type)
            self.note(unset, "a variable is read before it is set")
        lanes = list(place.lanes)
        return value.moved(lambda x: x[:, lanes], type.of_width(len(lanes))) if lanes else value

    def store(self, place: Place, items: Array, value: Value, alignment: int = 0) -> Value:
        """Gives what was stored."""
        type = place.type.of_width(len(place.lanes)) if place.lanes else place.type
        value = self.converted(value, type)
        if not len(items):
            return value
        allocation, offsets = self._aligned(place, alignment)
        if not place.lanes:
            allocation.store(items, offsets, value, padded=not alignment)
        for at, lane in enumerate(place.lanes):
            one = value.moved(lambda x, at=at: x[:, at : at + 1], type.of_width(1))  # type: ignore[misc]
            allocation.store(items, offsets + lane * one.type.size, one)
        return value

    def built_in(self, name: str, operands: Sequence[Value], items: Array) -> Value:
        if name in self.facts:
            self.note(
                not self.launch.group and "global" not in name and name != "get_work_dim",
                "the driver chooses its work-groups",
            )
            axes = operands[0].ideal[:, 0] if operands else items * 0
            type = Type("size_t" if operands else "uint")
            return exact(type, self.facts[name][items, axes][:, None])
        if match := ACCESS.fullmatch(name):
            return self._access(match, operands, items)
        if name.startswith(("read_image", "write_image", "get_image")):
            return self._of_image(name, operands, items)
        # Work-items run in step, and a race is for Oclgrind to find.
        if name.endswith(("barrier", "mem_fence")) and "sub_group" not in name:
            return exact(VOID, items[:, None])
        return self.call(name, operands)

    def accessed(self, match: re.Match[str], operands: Sequence[Value]) -> tuple[Place, int]:
        """Of vload or vstore: the place, and the bytes from one offset to the next."""
        *_, offset, pointer = operands
        width, scalar = int(match[3] or 1), pointer.type.element
        stride = (4 if match[2] == "a_half" and width == 3 else width) * scalar.size
        self.note(offset.vague, "an offset depends on rounding, or on what was never set")
        addresses = self.addresses(pointer) + offset.ideal[:, 0].astype(np.int64) * stride
        return Place(scalar.of_width(width), addresses), stride

    def _access(self, match: re.Match[str], operands: Sequence[Value], items: Array) -> Value:
        place, stride = self.accessed(match, operands)
        alignment = stride if match[2] == "a_half" else place.type.dtype.itemsize
        if match[1] == "load":
            value, floats = self.load(place, items, alignment), FLOAT.of_width(place.type.width)
            return self.rising(HalfAccess(FLOAT.dtype), "", floats, [value]) if match[2] else value
        value = operands[0]
        if match[2]:
            value = self.rising(HalfAccess(HALF), match[4] or "", place.type, [value])
        self.store(place, items, value, alignment)
        return exact(VOID, items[:, None])

    def _aligned(self, place: Place, alignment: int) -> tuple[Allocation, Array]:
        allocation, offsets = self.located(place.addresses)
        self.note(offsets % (alignment or place.type.alignment), "an access is not aligned")
        return allocation, offsets

    def _of_image(self, name: str, operands: Sequence[Value], items: Array) -> Value:
        type = Type("half" if name[-1] == "h" else "float", 4)
        if name.startswith("get_"):
            type = INT.of_width(2 if name == "get_image_dim" else 1)
        if not len(items):
            return exact(VOID if name.startswith("write") else type, np.zeros((0, type.width)))
        allocation, _ = self.located(start := self.addresses(operands[0]))
        if not (allocation.given and (pixels := allocation.given.pixels)):
            raise Undefined("an image is none")
        sides = {
            "width": [pixels.width],
            "height": [pixels.height],
            "dim": [pixels.width, pixels.height],
        }
        if asked := sides.get(name.removeprefix("get_image_")):
            return exact(type, np.tile(asked, (len(items), 1)))
        stored = types.of_dtype(pixels.dtype, pixels.channels)
        if name in ("write_imagef", "write_imageh"):
            addresses, _ = self._pixel(pixels, operands[1], "NONE")
            value = self.converted(operands[2], type).moved(lambda x: x[:, : pixels.channels])
            value = self.rising(PixelAccess(type.dtype, pixels.dtype), "", stored, [value])
            self.store(Place(stored, start + addresses * stored.size), items, value)
            return exact(VOID, items[:, None])
        sampler = sampler_of(int(operands[1].ideal[0, 0])) if len(operands) > 2 else None
        if name not in ("read_imagef", "read_imageh") or (sampler and not sampler.exact):
            raise Undefined(f"clproof does not follow {name} with its sampler")
        addresses, inside = self._pixel(
            pixels, operands[-1], sampler.addressing if sampler else "NONE"
        )
        value = self.load(Place(stored, start + addresses * stored.size), items)
        value = self.rising(PixelAccess(pixels.dtype, type.dtype), "", type, [value])
        border = exact(type, np.tile([0, 0, 0, pixels.channels < 4], (len(items), 1)))
        value = joined(type, [value, border.moved(lambda x: x[:, pixels.channels :])], 1)
        return where(inside[:, None], value, border)

    def _pixel(self, pixels: Pixels, coordinates: Value, addressing: str) -> tuple[Array, Array]:
        """The number of the nearest, and whether that is the one to read."""
        self.note(coordinates.vague, "a coordinate depends on rounding, or on what was never set")
        wanted = np.floor(coordinates.ideal).astype(np.int64)
        nearest = wanted.clip(0, [pixels.width - 1, pixels.height - 1])
        inside = (nearest == wanted).all(axis=1) | (addressing == "CLAMP_TO_EDGE")
        self.note(~inside & (addressing != "CLAMP"), "a coordinate lies outside its image")
        return nearest[:, 1] * pixels.width + nearest[:, 0], inside
