"""What a known defect can ask about one step of a program. These names are a stored format."""

from clproof.harness.core.case import Fact
from clproof.reference.memory.geometry import (
    Objects,
    box_in_store,
    box_of,
    host_box,
    image_of,
    origin_in_store,
    store_of,
    whole_in_store,
)
from clproof.reference.memory.pixels import pixel_size
from clproof.reference.memory.program import (
    MIGRATION,
    Buffer,
    Command,
    Image,
    MemoryObject,
    Program,
    Side,
    SubBuffer,
)
from clproof.reference.memory.refusals import Refusal


def facts_of(
    objects: Objects, step: MemoryObject | Command, due: Refusal | None, alignment: int
) -> dict[str, Fact]:
    if not isinstance(step, Command):
        parent = step.parent if isinstance(step, Image) else None
        if parent is None:
            return _of_stores([step], alignment) | _of_images([step]) | {"size": step.size}
        facts = _of_stores([objects[store_of(objects, parent)]], alignment) | _of_images([step])
        return facts | {"size": step.size, "sub_buffer": _in_sub_buffer(objects, parent)}
    stores = [store_of(objects, index) for index in step.objects]
    boxes = [box_of(objects, step, side) for side in step.sides]
    facts = _of_stores([objects[index] for index in stores], alignment)
    facts |= _of_images([objects[index] for index in step.objects]) | {
        "size": boxes[0].size,
        "width": boxes[0].width,
        "sub_buffer": any(_in_sub_buffer(objects, index) for index in step.objects),
        "same_object": len(set(step.objects)) < len(step.objects),
        "same_store": len(set(stores)) < len(stores),
        "slices_of_whole_rows": not any(b.row_pitch and b.slice_pitch % b.row_pitch for b in boxes),
    }
    if step.call.endswith("Rect"):
        facts["wraps"] = any(_wraps(objects, step, side) for side in step.sides)
        facts["pitches_differ"] = len({(box.row_pitch, box.slice_pitch) for box in boxes}) > 1
        axes = zip(*(side.origin for side in step.sides), step.region, strict=True)
        facts["coordinates_overlap"] = all(abs(a - b) < length for a, b, length in axes)
    facts |= _of_places(objects, step)
    if image := image_of(objects, step):
        padded = (_has_padded_layers(image, side, step.region[0]) for side in step.sides)
        facts["padded_layers_on_host"] = any(padded)
        facts["past_first_row"] = any(side.origin[1] + step.region[1] > 1 for side in step.sides)
        facts["first_unequal_end_is_inside"] = all(
            _short_first(objects, step, s) for s in step.sides
        )
        facts["past_last_axis"] = any(_is_past_last_axis(objects, step, s) for s in step.sides)
        facts["ends_in_its_memory"] = all(_ends_inside(objects, step, s) for s in step.sides)
        used = max(len(own.shape) for i in step.objects if isinstance(own := objects[i], Image))
        facts["empty_in_a_used_axis"] = not all(step.region[:used])
        if image.array and facts["same_object"]:
            first, second = (side.origin[len(image.shape) - 1] for side in step.sides)
            facts["layers_differ"] = first != second
    if step.maps:
        facts["map_flags"] = "|".join(step.flags)
        facts["mapped_twice"] = bool(step.within and step.within.target == step.target)
    if due and due.side and due.side.object is not None:
        facts["outside_sub_buffer"] = isinstance(objects[due.side.object], SubBuffer)
    return facts


def facts_of_program(program: Program) -> dict[str, Fact]:
    objects = program.objects
    images = (each for each in objects if isinstance(each, Image) and each.kind == "1D_BUFFER")
    parents = (objects[image.parent] for image in images if image.parent is not None)
    stores = [objects[each.parent] for each in parents if isinstance(each, SubBuffer)]
    to_host = (c for c in program.commands if c.call == MIGRATION and "HOST" in c.flags)
    divided = {each.parent for each in objects if isinstance(each, SubBuffer)}
    return {
        "migrates_sub_buffer_to_host": any(
            store_of(objects, index) in divided for c in to_host for index in c.objects
        ),
        "two_queues": any(command.queue for command in program.commands),
        "commands": len(program.commands),
        "has_1d_image_in_sub_buffer": bool(stores),
        "has_1d_image_in_copied_sub_buffer": _of_stores(stores, 1)["copy_host_ptr"],
    }


def _of_places(objects: Objects, command: Command) -> dict[str, Fact]:
    def in_buffer(side: Side | None) -> int | None:
        """Where the side's object starts in a buffer, if it lies in one."""
        if side is None or side.object is None:
            return None
        is_buffer = isinstance(objects[store_of(objects, side.object)], Buffer)
        return origin_in_store(objects, side.object) if is_buffer else None

    source, target = in_buffer(command.source), in_buffer(command.target)
    boxes = [box_of(objects, command, side) for side in command.sides]
    image = image_of(objects, command)
    pitches = [box.row_pitch for box in (*boxes, *([host_box(image)] if image else []))]
    square = command.region[1] * (pixel_size(image.channels) if image else 1)
    return {
        "rows": command.region[1],
        "source_in_buffer": source is not None,
        "target_in_buffer": target is not None,
        "source_origin": source or 0,
        "target_offset": boxes[-1].start,
        "target_y_is_z": command.target.origin[1] == command.target.origin[2],
        "origins_differ": None not in (source, target) and source != target,
        "pitch_equals_height": square in pitches and square > boxes[0].width,
    }


def _of_stores(stores: Objects, alignment: int) -> dict[str, Fact]:
    hosted = [s for s in stores if not isinstance(s, SubBuffer) and "USE_HOST_PTR" in s.flags]
    return {
        "use_host_ptr": bool(hosted),
        "host_ptr_aligned": not any(each.shift % alignment for each in hosted),
        "copy_host_ptr": any("COPY_HOST_PTR" in each.flags for each in stores),
    }


def _of_images(involved: Objects) -> dict[str, Fact]:
    if not (images := [each for each in involved if isinstance(each, Image)]):
        return {}
    layouts = list(map(host_box, images))
    return {
        "dimensions": max(len(image.shape) for image in images),
        "channel_order": images[0].channels[0],
        "channel_type": images[0].channels[1],
        "padded": any(box.padded_end > box.size for box in layouts),
        "padded_slices": any(box.slice_pitch > box.rows * box.row_pitch for box in layouts),
        "image_array": any(image.array for image in images),
        "from_buffer": any(image.parent is not None for image in images),
        "image_kind": images[0].kind,
        "host_reads": not {"HOST_WRITE_ONLY", "HOST_NO_ACCESS"} & set(images[0].flags),
        "last_image_kind": images[-1].kind,
        "pixel_size": pixel_size(images[0].channels),
        "padded_layers": any(_has_padded_layers(i, i, i.extent[0]) for i in images),
    }


def _has_padded_layers(image: Image, pitched: Image | Side, width: int) -> bool:
    """Whether the layers of a 1-D array lie further apart than its row pitch says."""
    row_pitch = pitched.row_pitch or width * pixel_size(image.channels)
    return image.kind == "1D_ARRAY" and pitched.slice_pitch > row_pitch


def _in_sub_buffer(objects: Objects, index: int) -> bool:
    own = objects[index]
    if isinstance(own, Image) and own.parent is not None:
        own = objects[own.parent]
    return isinstance(own, SubBuffer)


def _short_first(objects: Objects, command: Command, side: Side) -> bool:
    """Whether a region would fit, if its end were compared with the image's as words are sorted."""
    image = None if side.object is None else objects[side.object]
    end = tuple(map(sum, zip(side.origin, command.region, strict=True)))
    return not isinstance(image, Image) or end <= image.extent


def _is_past_last_axis(objects: Objects, command: Command, side: Side) -> bool:
    """Whether the region leaves its image where there is no next row or slice to run on into."""
    if side.object is None or not isinstance(image := objects[side.object], Image):
        return False
    axes = list(zip(side.origin, command.region, image.extent, strict=True))
    return any(start + length > most for start, length, most in axes[len(image.shape) - 1 :])


def _ends_inside(objects: Objects, command: Command, side: Side) -> bool:
    """Whether the region's last byte is the object's, in whichever row or slice."""
    if side.object is None:
        return True
    return box_in_store(objects, command, side).end <= whole_in_store(objects, side.object).end


def _wraps(objects: Objects, command: Command, side: Side) -> bool:
    """Whether the origin lies so far in that a row or a slice runs on into the next."""
    box, (x, y, _) = box_of(objects, command, side), side.origin
    return x + box.width > box.row_pitch or (y + box.rows) * box.row_pitch > box.slice_pitch
