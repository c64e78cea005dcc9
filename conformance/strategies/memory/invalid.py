"""Calls that must be refused: valid ones, each spoiled in one way.

Where versions of the specification word a condition differently, a call meets it in all of them.
"""

from collections.abc import Callable
from typing import TypeAlias

from msgspec.structs import replace

from clproof.conformance.strategies.memory.commands import MAP_FLAGS, Commands, box, end
from clproof.conformance.strategies.memory.objects import FORBIDDING, FORMATS
from clproof.reference.memory.geometry import box_of, store_of
from clproof.reference.memory.pixels import pixel_size
from clproof.reference.memory.program import (
    SIDES,
    Buffer,
    Command,
    Image,
    Side,
    SubBuffer,
    Triple,
)
from clproof.reference.memory.refusals import HOST_ACCESS

Spoiler: TypeAlias = Callable[[Commands, str], Command | None]
"""Gives the invalid command, or None once it has added an invalid object."""


def _valid(draw: Commands, call: str) -> Command:
    return replace(draw.command(call), within=None)


def _with_side(command: Command, old: Side, new: Side) -> Command:
    return replace(command, target=new) if old is command.target else replace(command, source=new)


def _with(triple: Triple, axis: int, value: int) -> Triple:
    x, y, z = (value if index == axis else old for index, old in enumerate(triple))
    return x, y, z


def _side_in(draw: Commands, command: Command, kind: str) -> Side:
    kinds = filter(None, SIDES[command.call])
    return draw.one_of([side for side, k in zip(command.sides, kinds, strict=True) if k == kind])


def _out_of_bounds(draw: Commands, call: str) -> Command:
    draw.hosted, draw.divided = True, draw.flag()
    command = _valid(draw, call)
    side = _side_in(draw, command, "buffer")
    assert side.object is not None
    placed = box_of(draw.made, command, side)
    axis = draw.integer(0, 2) if call.endswith("Rect") else 0
    stride = (1, placed.row_pitch, placed.slice_pitch)[axis]
    steps = (draw.made[side.object].size - placed.end) // stride + 1
    unit = command.pattern_size or 1
    origin = _with(side.origin, axis, side.origin[axis] + -(-steps // unit) * unit)
    return _with_side(command, side, replace(side, origin=origin))


def _outside_image(draw: Commands, call: str) -> Command:
    draw.hosted = True
    command = _valid(draw, call)
    side, axis = _side_in(draw, command, "image"), draw.integer(0, 2)
    assert side.object is not None
    image = draw.made[side.object]
    assert isinstance(image, Image)
    origin = _with(side.origin, axis, image.extent[axis] - command.region[axis] + 1)
    return _with_side(command, side, replace(side, origin=origin))


def _empty(draw: Commands, call: str) -> Command:
    draw.hosted = True
    command, axis = _valid(draw, call), 0 if call == "MapBuffer" else draw.integer(0, 2)
    return replace(command, region=_with(command.region, axis, 0))


def _pitch(draw: Commands, call: str, of_rows: bool) -> Command:
    region = draw.integer(2, 9), draw.integer(2, 4), draw.integer(1, 3)
    sides = [draw.pitched(region), draw.pitched(region)]
    for index, kind in enumerate(SIDES[call]):
        if kind == "buffer":
            sides[index] = replace(sides[index], object=draw.add(Buffer(4096)))
    spoiled = draw.integer(0, 1)
    if of_rows:
        pitches = draw.integer(1, region[0] - 1), 0
    else:
        row_pitch = box(sides[spoiled], region).row_pitch
        pitches = row_pitch, row_pitch * region[1] - draw.integer(1, row_pitch - 1)
    sides[spoiled] = replace(sides[spoiled], row_pitch=pitches[0], slice_pitch=pitches[1])
    return Command(call, region, sides[1], sides[0])


def _pitches_differ(draw: Commands, call: str) -> Command:
    region = draw.rectangle()
    source = draw.pitched(region)
    placed = box(source, region)
    row_pitch = placed.row_pitch + draw.integer(1, 4)
    slice_pitch = row_pitch * (placed.slice_pitch // placed.row_pitch)
    target = Side(None, (0, 0, placed.end // slice_pitch + 1), row_pitch, slice_pitch)
    shared = draw.buffer(end(target, region))
    return Command(call, region, replace(target, object=shared), replace(source, object=shared))


def _overlapping_buffers(draw: Commands, call: str) -> Command:
    rectangular = call.endswith("Rect")
    region = draw.rectangle() if rectangular else (draw.size(), 1, 1)
    first = draw.pitched(region) if rectangular else Side(None, (draw.offset(), 0, 0))
    placed = box(first, region)
    # One byte of the first region is the corner of the second.
    x, y, z = (
        start + draw.integer(0, n - 1) for start, n in zip(first.origin, region, strict=True)
    )
    if rectangular and draw.flag():
        # The same corner by other coordinates: the least of each, or all of it in x.
        offset = x + y * placed.row_pitch + z * placed.slice_pitch
        z, rest = divmod(offset, placed.slice_pitch)
        y, x = divmod(rest, placed.row_pitch)
        x, y, z = draw.one_of([(x, y, z), (offset, 0, 0)])
    second = replace(first, origin=(x, y, z))
    size = end(second, region)
    if draw.flag():
        origin = draw.origin()
        parent = draw.new_buffer(origin + size)
        objects = [draw.add(SubBuffer(parent, origin, size)) for _ in range(2)]
    else:
        objects = 2 * [draw.buffer(size)]
    sides = [replace(first, object=objects[0]), replace(second, object=objects[1])]
    source, target = reversed(sides) if draw.flag() else sides
    return Command(call, region, target, source)


def _overlapping_images(draw: Commands, call: str) -> Command:
    filled = _valid(draw, "FillImage")
    region, first = filled.region, filled.target
    x, y, z = (
        start - draw.integer(0, min(start, length - 1))
        for start, length in zip(first.origin, region, strict=True)
    )
    sides = [first, replace(first, origin=(x, y, z))]
    source, target = reversed(sides) if draw.flag() else sides
    return Command(call, region, target, source)


def _overlapping_maps(draw: Commands, call: str) -> Command:
    command = _valid(draw, call)
    _restrict(draw, command.objects[0], None)
    writing = [flags for flags in MAP_FLAGS if flags != ("READ",)]
    outer = replace(command, flags=draw.one_of(writing))
    region = _with(command.region, 0, draw.integer(1, command.region[0]))
    return replace(command, region=region, flags=draw.one_of(writing), within=outer)


def _restrict(draw: Commands, index: int, flag: str | None) -> None:
    """Make `flag` the only flag of host access of an object, its own or inherited."""
    store = store_of(draw.made, index)
    for each in {index, store}:
        old = draw.made[each]
        draw.made[each] = replace(old, flags=tuple(f for f in old.flags if f not in HOST_ACCESS))
    if flag:
        bearer = draw.one_of([index, store])
        flags = {flag, *draw.made[bearer].flags}
        if bearer == store and "USE_HOST_PTR" not in flags:
            flags.add("COPY_HOST_PTR")
        draw.made[bearer] = replace(draw.made[bearer], flags=tuple(sorted(flags)))


def _host_access(draw: Commands, call: str) -> Command:
    command = _valid(draw, call)
    use = MAP_FLAGS.get(command.flags, "host-read" if call.startswith("Read") else "host-write")
    _restrict(draw, command.objects[0], draw.one_of(sorted(FORBIDDING[use])))
    return command


def _map_flags(draw: Commands, call: str) -> Command:
    command = _valid(draw, call)
    _restrict(draw, command.objects[0], None)
    return replace(command, flags=(draw.one_of(["READ", "WRITE"]), "WRITE_INVALIDATE_REGION"))


def _pattern_size(draw: Commands, call: str) -> Command:
    unit = draw.one_of([3, 256, 6, 12, 24, 96, 129])
    size, offset = unit * draw.integer(1, 3), unit * draw.integer(0, 2)
    target = Side(draw.buffer(offset + size), (offset, 0, 0))
    return Command(call, (size, 1, 1), target, pattern_size=unit)


def _misaligned_fill(draw: Commands, call: str) -> Command:
    unit = 2 ** draw.integer(1, 7)
    lengths = [unit * draw.integer(1, 3), unit * draw.integer(0, 2)]
    lengths[draw.integer(0, 1)] += draw.integer(1, unit - 1)
    target = Side(draw.buffer(sum(lengths) + unit), (lengths[1], 0, 0))
    return Command(call, (lengths[0], 1, 1), target, pattern_size=unit)


def _formats_differ(draw: Commands, call: str) -> Command:
    first = draw.one_of(FORMATS)
    second = draw.one_of([channels for channels in FORMATS if channels != first])
    # Wide enough for the copy in either format.
    source, target = (Side(draw.add(Image((32, 2), channels))) for channels in (first, second))
    return Command(call, (draw.integer(1, 2), 1, 1), target, source)


def _buffer_flags(draw: Commands, _: str) -> None:
    pairs = [
        ("READ_ONLY", "WRITE_ONLY"),
        ("READ_WRITE", "READ_ONLY"),
        ("READ_WRITE", "WRITE_ONLY"),
        ("HOST_READ_ONLY", "HOST_WRITE_ONLY"),
        ("HOST_READ_ONLY", "HOST_NO_ACCESS"),
        ("HOST_WRITE_ONLY", "HOST_NO_ACCESS"),
        ("USE_HOST_PTR", "ALLOC_HOST_PTR"),
        ("USE_HOST_PTR", "COPY_HOST_PTR"),
    ]
    draw.add(Buffer(64, draw.one_of(pairs)))


def _empty_buffer(draw: Commands, _: str) -> None:
    draw.add(Buffer(0, draw.one_of([(), ("ALLOC_HOST_PTR",)])))


def _short_image_rows(draw: Commands, _: str) -> None:
    channels, width = draw.one_of(FORMATS), draw.integer(2, 9)
    row_pitch = draw.integer(1, width - 1) * pixel_size(channels)
    draw.add(Image((width, 2), channels, ("COPY_HOST_PTR",), row_pitch=row_pitch))


def _sub_buffer(reason: str) -> Spoiler:
    def spoil(draw: Commands, _: str) -> None:
        origin, size = draw.origin(), draw.size()
        room, parent_flags, flags = origin + size, tuple[str, ...](), tuple[str, ...]()
        match reason:
            case "empty":
                size = 0
            case "out-of-bounds":
                size += draw.integer(1, 9)
            case "misaligned":
                origin += draw.one_of([1, 4, draw.alignment // 2, draw.alignment - 1])
                room = origin + size
            case "flags":
                flags = (draw.one_of(["ALLOC_HOST_PTR", "USE_HOST_PTR", "COPY_HOST_PTR"]),)
            case "wider-access":
                held, wanted = draw.one_of(_WIDER_ACCESS)
                parent_flags, flags = (held, "COPY_HOST_PTR"), (wanted,)
        parent = draw.add(Buffer(room, parent_flags))
        if reason == "nested":
            parent = draw.add(SubBuffer(parent, 0, room))
        draw.add(SubBuffer(parent, origin, size, flags))

    return spoil


_WIDER_ACCESS = [
    ("READ_ONLY", "READ_WRITE"),
    ("READ_ONLY", "WRITE_ONLY"),
    ("WRITE_ONLY", "READ_WRITE"),
    ("WRITE_ONLY", "READ_ONLY"),
    ("HOST_READ_ONLY", "HOST_WRITE_ONLY"),
    ("HOST_WRITE_ONLY", "HOST_READ_ONLY"),
    ("HOST_NO_ACCESS", "HOST_READ_ONLY"),
    ("HOST_NO_ACCESS", "HOST_WRITE_ONLY"),
]
_BOUNDS: dict[str, Spoiler] = {"out-of-bounds": _out_of_bounds}
_ACCESS: dict[str, Spoiler] = {"host-access": _host_access}
_IMAGE: dict[str, Spoiler] = {"outside-image": _outside_image, "empty": _empty}
_MAP: dict[str, Spoiler] = {**_ACCESS, "flags": _map_flags, "overlap": _overlapping_maps}
_RECTANGLE: dict[str, Spoiler] = {
    **_BOUNDS,
    "empty": _empty,
    "row-pitch": lambda draw, call: _pitch(draw, call, of_rows=True),
    "slice-pitch": lambda draw, call: _pitch(draw, call, of_rows=False),
}
SPOILERS: dict[str, dict[str, Spoiler]] = {
    "CreateBuffer": {"flags": _buffer_flags, "empty": _empty_buffer},
    "CreateSubBuffer": {
        reason: _sub_buffer(reason)
        for reason in ("empty", "out-of-bounds", "misaligned", "nested", "flags", "wider-access")
    },
    "CreateImage": {"row-pitch": _short_image_rows},
    "ReadBuffer": _BOUNDS | _ACCESS,
    "WriteBuffer": _BOUNDS | _ACCESS,
    "CopyBuffer": {**_BOUNDS, "overlap": _overlapping_buffers},
    "FillBuffer": {**_BOUNDS, "pattern-size": _pattern_size, "misaligned": _misaligned_fill},
    "MapBuffer": {**_BOUNDS, **_MAP, "empty": _empty},
    "ReadBufferRect": _RECTANGLE | _ACCESS,
    "WriteBufferRect": _RECTANGLE | _ACCESS,
    "CopyBufferRect": {
        **_RECTANGLE,
        "overlap": _overlapping_buffers,
        "pitches-differ": _pitches_differ,
    },
    "ReadImage": _IMAGE | _ACCESS,
    "WriteImage": _IMAGE | _ACCESS,
    "CopyImage": {**_IMAGE, "overlap": _overlapping_images, "formats-differ": _formats_differ},
    "FillImage": _IMAGE,
    "MapImage": _IMAGE | _MAP,
    "CopyImageToBuffer": _IMAGE | _BOUNDS,
    "CopyBufferToImage": _IMAGE | _BOUNDS,
}
"""By the call, and by the reason for which the model refuses it."""
