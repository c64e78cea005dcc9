"""Valid commands. The geometry is drawn first, and objects are found or made to fit it."""

from math import isqrt

from hypothesis import strategies as st
from msgspec.structs import replace

from clproof.conformance.strategies.memory.objects import Images, Objects, Use
from clproof.reference.memory.geometry import Box
from clproof.reference.memory.pixels import Channels, pixel_size
from clproof.reference.memory.program import (
    IMAGE_KINDS,
    MIGRATION,
    SIDES,
    Command,
    Flags,
    Side,
    Triple,
)
from clproof.reference.memory.refusals import PATTERN_SIZES

MAP_FLAGS: dict[Flags, Use] = {
    ("READ",): "host-read",
    ("WRITE",): "host-write",
    ("READ", "WRITE"): "host-both",
    ("WRITE_INVALIDATE_REGION",): "host-write",
}
_EDGES = [2**power + step for power in range(2, 13) for step in (-1, 0, 1)]
# The least that a device with images must offer.
_MAX_PIXELS = {1: 2040, 2: 2040, 3: 250}
_MAX_LAYERS = 240
# The least of the full profile. Engines that keep weights in such images go far beyond it.
_MAX_IN_1D_BUFFER = 65500


class Commands(Objects):
    """With `powers`, a command moves about 2**n bytes, for one n of them. Otherwise it is small."""

    def __init__(
        self,
        draw: st.DrawFn,
        alignment: int,
        powers: range | None = None,
        room: int = 0,
        images: Images | None = None,
    ) -> None:
        super().__init__(draw, alignment, room, images)
        self._powers = powers
        self._format: tuple[Channels, str] | None = None
        self.sharings = ["apart", "apart", "same", "siblings"]
        """How the two buffers of a copy may be related."""

    def command(self, call: str) -> Command:
        if "Image" in call:
            command = self._image_command(call)
        elif call == MIGRATION:
            index, flags = self.buffer(self.size()), self.one_of([(), ("HOST",)])
            command = Command(call, (self.made[index].size, 1, 1), Side(index), flags=flags)
        elif call == "FillBuffer":
            command = self._fill()
        else:
            command = self._buffer_command(call)
        return replace(command, blocking=not self.rarely(3))

    def size(self) -> int:
        if self._powers is None:
            return self.one_of(_EDGES) if self.rarely(3) else self.integer(1, 200)
        base = 1 << self.one_of(self._powers)
        return base + (
            self.integer(0, base // 2) if self.flag() else self.one_of([1, 0, -1, 3, 37])
        )

    def offset(self) -> int:
        if self._powers and self.rarely(5):
            return self.size() // 2
        return self.one_of(_EDGES[:21]) if self.rarely() else self.integer(0, 20)

    def rectangle(self) -> Triple:
        slices = self.one_of([1, 1, 2, 3, 4])
        if self._powers is None:
            return self.integer(1, 20), self.integer(1, 5), slices
        area = self.size() // slices // 2
        rows = self.one_of([isqrt(area), 2, 33, area // 67]) or 1
        return area // rows + 1, rows, slices

    def pitched(self, region: Triple) -> Side:
        """A side of a rectangle. Now and then its origin lies so far in that its rows wrap."""
        width, rows, _ = region
        small = self._powers is None
        x, y, z = self.integer(0, 20), self.integer(0, 3), self.integer(0, 2 if small else 0)
        wraps, row_pitch, slice_pitch = self.rarely(3), 0, 0
        if not self.rarely(3):
            row_pitch = width + x * (not wraps) + self.one_of([0, 1, 7, width if small else 19])
        elif not wraps:
            x = 0
        if self.flag():
            slice_pitch = (row_pitch or width) * (rows + y * (not wraps) + self.integer(0, 3))
        elif not wraps:
            y = 0
        return Side(None, (x, y, z), row_pitch, slice_pitch)

    def _fill(self) -> Command:
        unit = self.one_of(PATTERN_SIZES)
        size, offset = (-(-length // unit) * unit for length in (self.size(), self.offset()))
        target = Side(self.buffer(offset + size), (offset, 0, 0))
        return Command("FillBuffer", (size, 1, 1), target, pattern_size=unit)

    def _buffer_command(self, call: str) -> Command:
        rectangular = call.endswith("Rect")
        region = self.rectangle() if rectangular else (self.size(), 1, 1)

        def side(kind: str) -> Side:
            placed = self.pitched(region) if rectangular else Side()
            if kind == "buffer":
                return placed if rectangular else Side(None, (self.offset(), 0, 0))
            fenced = not rectangular and self.rarely()
            return replace(placed, shift=0 if fenced else self.shift(), fenced=fenced)

        def housed(placed: Side, use: Use, other: int | None = None) -> Side:
            return replace(placed, object=self.buffer(end(placed, region), use, other))

        if call == "MapBuffer":
            flags = self.one_of(list(MAP_FLAGS))
            target = housed(side("buffer"), MAP_FLAGS[flags])
            return self._nested(Command(call, region, target, flags=flags))
        source, target = (side(str(kind)) for kind in SIDES[call])
        if call.startswith("Read"):
            source = housed(source, "host-read")
        elif call.startswith("Write"):
            target = housed(target, "host-write")
        elif call == "NDRangeKernel":
            source = housed(source, "kernel-read")
            target = housed(target, "kernel-write", source.object)
        elif (sharing := self.one_of(self.sharings)) == "same":
            origin = self.one_of([source.origin, target.origin])
            target = self._clear_of(source, replace(source, origin=origin), region)
            shared = self.buffer(max(end(source, region), end(target, region)))
            source, target = replace(source, object=shared), replace(target, object=shared)
        elif sharing == "siblings":
            first, second = self.siblings(end(source, region), end(target, region))
            source, target = replace(source, object=first), replace(target, object=second)
        else:
            source = housed(source, "copy")
            target = housed(target, "copy", source.object)
        if call.startswith("Copy") and self.flag():
            source, target = target, source
        return Command(call, region, target, source)

    def _clear_of(self, fixed: Side, moved: Side, region: Triple) -> Side:
        """`moved`, pushed along one axis only until they share no byte: rows may interleave."""
        linear = region[1:] == (1, 1)
        axis = 0 if linear else self.integer(0 if self._powers is None else 1, 2)
        while box(fixed, region).overlaps(box(moved, region)):
            x, y, z = moved.origin
            if linear:
                x += box(fixed, region).end - box(moved, region).start
            else:
                x, y, z = x + region[0] * (axis == 0), y + region[1] * (axis == 1), z + (axis == 2)
            moved = replace(moved, origin=(x, y, z))
        return moved

    def _nested(self, command: Command) -> Command:
        """Now and then, one map during another: of the same bytes to read, or of those before."""
        if not self.rarely():
            return command
        if not command.writes:
            return replace(command, within=command)
        x, y, z = command.target.origin
        if not x:
            return command
        before = replace(command.target, origin=(0, y, z))
        # One row only: a driver may take the gaps between the rows of a map for part of it.
        outer = replace(command, target=before, region=(x, 1, 1))
        return replace(command, within=outer)

    def _image_command(self, call: str) -> Command:
        # Mostly one format in a program, so that its commands meet on the same images.
        if not self._format or self.rarely(8):
            self._format = self.one_of(self.images.formats), self._image_kind()
        channels, kind = self._format
        pixel, dimensions = pixel_size(channels), IMAGE_KINDS[kind]
        region = self._image_region(kind, pixel)
        in_bytes = (region[0] * pixel, region[1], region[2])

        def origin(dimensions: int) -> Triple:
            x, y, z = (self.integer(0, 4) if axis < dimensions else 0 for axis in range(3))
            return x, y, z

        def in_image(use: Use, kind: str = kind, other: int | None = None) -> Side:
            at = origin(IMAGE_KINDS[kind])
            return Side(self.image(_far(at, region), kind, channels, use, other), at)

        def in_buffer(other: int | None = None) -> Side:
            placed = Side(None, (self.offset() * self.one_of([pixel, 1]) % (1 << 20), 0, 0))
            return replace(placed, object=self.buffer(end(placed, in_bytes), "copy", other))

        def on_host() -> Side:
            # Large commands are few, so most of them have gaps.
            gaps = self._powers is not None and not self.rarely(5)
            row_pitch = slice_pitch = 0
            if gaps or self.flag():
                row_pitch = in_bytes[0] + pixel * self.integer(gaps, 5)
            if dimensions == 3 and (gaps or self.flag()):
                spare = row_pitch if gaps and self.flag() else pixel * self.integer(gaps, 40)
                slice_pitch = (row_pitch or in_bytes[0]) * region[1] + spare
            elif kind == "1D_ARRAY" and self._powers is None and self.flag():
                # The least that is allowed is "row_pitch x height", which may count the layers.
                slice_pitch = (row_pitch or in_bytes[0]) * self.one_of([1, 1, region[1] + 1])
            return Side(None, (0, 0, 0), row_pitch, slice_pitch, self.shift(pixel))

        match call:
            case "ReadImage":
                return Command(call, region, on_host(), in_image("host-read"))
            case "WriteImage":
                return Command(call, region, in_image("host-write"), on_host())
            case "FillImage":
                return Command(call, region, in_image("copy"))
            case "MapImage":
                flags = self.one_of(list(MAP_FLAGS))
                return self._nested(Command(call, region, in_image(MAP_FLAGS[flags]), flags=flags))
            case "CopyImageToBuffer":
                flat = in_buffer()
                return Command(call, region, flat, in_image("copy", other=flat.object))
            case "CopyBufferToImage":
                target = in_image("copy")
                return Command(call, region, target, in_buffer(target.object))
        if self._powers is None and self.rarely(3):
            first, axis = origin(dimensions), self.integer(0, dimensions - 1)
            x, y, z = (
                first[axis] + region[axis] + self.integer(0, 1) if index == axis else start
                for index, start in enumerate(origin(dimensions))
            )
            a, b, c = map(max, _far(first, region), _far((x, y, z), region))
            shared = self.image((a, b, c), kind, channels, "copy")
            sides = [Side(shared, first), Side(shared, (x, y, z))]
        elif self.images.partners and self.flag():
            partner = self.one_of(self.images.partners)
            region = _common(region, kind, partner)
            one = in_image("copy")
            sides = [one, in_image("copy", partner, one.object)]
        else:
            one = in_image("copy")
            # A slice of a 3-D image may go to a 2-D one, and a row of that to a 1-D one.
            widens = kind in ("1D", "2D") and self._powers is None and self.rarely()
            sides = [one, in_image("copy", f"{dimensions + 1}D" if widens else kind, one.object)]
        source, target = reversed(sides) if self.flag() else sides
        return Command(call, region, target, source)

    def _image_kind(self) -> str:
        """The few large commands favour many axes, which have the most pitches and room."""
        drawn = [self.one_of(self.images.kinds) for _ in range(2 if self._powers else 1)]
        return max(drawn, key=IMAGE_KINDS.__getitem__)

    def _image_region(self, kind: str, pixel: int) -> Triple:
        dimensions = IMAGE_KINDS[kind]
        if self._powers is None:
            most = (17, 6, 4)
            width, rows, slices = (
                self.integer(1, most[n]) if n < dimensions else 1 for n in range(3)
            )
            return width, rows, slices
        pixels, limit = max(self.size() // pixel, 1), _MAX_PIXELS[dimensions]
        limit = {"1D_BUFFER": _MAX_IN_1D_BUFFER, "2D_ARRAY": _MAX_LAYERS}.get(kind, limit)
        slices = min(round(pixels ** (1 / 3)), limit) if dimensions == 3 else 1
        rows = min(isqrt(pixels // slices) + self.integer(0, 9), limit) if dimensions > 1 else 1
        rows = min(rows, _MAX_LAYERS) if kind == "1D_ARRAY" else rows
        return min(pixels // slices // rows + 1, limit), rows, slices


def box(side: Side, region: Triple) -> Box:
    return Box.at(side.origin, region, side.row_pitch, side.slice_pitch)


def end(side: Side, region: Triple) -> int:
    return box(side, region).end


def _common(region: Triple, first: str, second: str) -> Triple:
    """The part that a copy between two kinds may have. Layers of a 1-D array are no rows."""
    axes = min(IMAGE_KINDS[first], IMAGE_KINDS[second])
    if (first == "1D_ARRAY") != (second == "1D_ARRAY"):
        axes = 1
    width, rows, slices = (*region[:axes], 1, 1)[:3]
    return width, rows, slices


def _far(origin: Triple, region: Triple) -> Triple:
    return origin[0] + region[0], origin[1] + region[1], origin[2] + region[2]
