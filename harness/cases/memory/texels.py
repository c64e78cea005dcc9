"""A kernel reads or writes an image of any kind and format."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import compress

import numpy as np
from msgspec.structs import replace

from clproof.engine.devices.device import Device
from clproof.engine.opencl.handles import IN_ORDER
from clproof.engine.opencl.tracer import Tracer
from clproof.harness.cases.math.device import Scope, poisoned
from clproof.harness.cases.math.results import literal
from clproof.harness.cases.memory import calls
from clproof.harness.cases.memory.facts import facts_of
from clproof.harness.cases.memory.image_kernels import (
    SAMPLERS,
    Access,
    takes_samplers,
    texel_kernel,
)
from clproof.harness.cases.memory.listing import creation, object_name
from clproof.harness.cases.memory.objects import CREATION, DeviceObjects
from clproof.harness.cases.memory.support import require_objects
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Facts, Judgement, Place, Reduction, Rig, Rule, Violation
from clproof.harness.core.element import Element
from clproof.harness.core.picture import picture
from clproof.harness.oracle.expectations import expect_allowed
from clproof.reference.math.allowed import Allowed, Claims, exactly
from clproof.reference.memory import texels
from clproof.reference.memory.geometry import origin_in_store, store_of, whole_in_store
from clproof.reference.memory.pixels import ORDERS, TYPES, pixel_size, tamed
from clproof.reference.memory.program import (
    Buffer,
    Image,
    MemoryObject,
    last_image,
)
from clproof.reference.shapes import Array

_CONVERTED = (
    "Integers are extended or saturated, floats keep their values, halves round to nearest even "
    "or toward zero, and normalized values are read within 1.5 ULP and written within 0.6 of a "
    'step (OpenCL C, "Conversion Rules").'
)
_READ = Rule(
    "wrong-pixel",
    "A read gives the pixel at the floor of the coordinates, in the nearest layer of an array, "
    f"with 0 for a missing colour and 1 for a missing alpha. {_CONVERTED}",
)
_BORDER = Rule(
    "wrong-border",
    "Outside the image, CLK_ADDRESS_CLAMP gives (0, 0, 0, 0), or (0, 0, 0, 1) if the image has no "
    'alpha (OpenCL C, "Determining the Border Color or Value").',
)
_WRITTEN = Rule("wrong-pixel", f"A write stores its colour at its coordinates. {_CONVERTED}")
_STRAY = Rule(
    "stray-write",
    'A write changes only the pixel that it names (OpenCL C, "Built-in Image Write Functions").',
)
_AGAIN = Rule(
    "wrong-after-fence",
    "Behind atomic_work_item_fence, a work-item reads what it has written (OpenCL C, "
    '"Reading and Writing to the Same Image in a Kernel").',
)
# A float holds every whole number so far.
_MAX_COORDINATE = 2**24


@dataclasses.dataclass
class _Observed:
    colours: Array
    """What was read, and for `fenced` then what was read again."""
    store: Array | None = None
    """After writes, all of the image or of the buffer that it is made from."""


class TexelCase(Case, tag="texel", frozen=True):
    """The last of `objects` is the image, and starts with `pixels`: slices, rows, pixels, channels.

    Each of `points` is read through each of `samplers`, or gets its row of `values`. For a sampler
    that has no rule for the outside, a point is first moved into the image.
    """

    verdict = "driver"

    objects: tuple[MemoryObject, ...]
    access: Access
    suffix: str
    pixels: np.ndarray
    points: np.ndarray
    values: np.ndarray
    samplers: tuple[str, ...] = ("int_samplerless_nearest",)

    def __post_init__(self) -> None:
        image = last_image(self.objects)
        order, kind = image.channels
        if self.suffix not in texels.suffixes(kind, self.access != "write"):
            raise ValueError(f"the suffix {self.suffix[:20]!r} is not defined for CL_{kind}")
        known = list(SAMPLERS)[: None if takes_samplers(image, self.access) else 1]
        if not self.samplers or not set(self.samplers) <= set(known):
            raise ValueError(f"the samplers must be among {', '.join(known)}")
        count = max(len(np.atleast_1d(self.points)), 1)
        due = {
            "pixels": (np.dtype(TYPES[kind]), (*image.extent[::-1], len(ORDERS[order]))),
            "points": (np.dtype(np.float32), (count, len(image.shape))),
            "values": (texels.TEXELS[self.suffix], (count * (self.access != "read"), 4)),
        }
        for name, (dtype, shape) in due.items():
            if (getattr(self, name).dtype, getattr(self, name).shape) != (dtype, shape):
                raise ValueError(f"{name} must be of {dtype}, with the shape {shape}")
        if not (np.abs(self.points) < _MAX_COORDINATE).all():
            raise ValueError("a point is too far out")
        if self.access != "read" and len(np.unique(self._reads()[1], axis=0)) < count:
            raise ValueError("a pixel is written twice")
        last = len(self.objects) - 1
        box, size = (
            whole_in_store(self.objects, last),
            self.objects[store_of(self.objects, last)].size,
        )
        if box.end > size or any(
            n % self.pixels.itemsize for n in (box.start, box.row_pitch, size)
        ):
            raise ValueError("the image does not fit its buffer")

    @property
    def image(self) -> Image:
        return last_image(self.objects)

    def execute(self, rig: Rig) -> _Observed:
        driver, last = rig.runtime.driver, len(self.objects) - 1
        require_objects(driver, self.objects, 1)
        (points, *_), store = self._reads(), store_of(self.objects, last)
        count, texel = len(points), texels.TEXELS[self.suffix]
        numbers = np.repeat([list(SAMPLERS).index(s) for s in self.samplers], len(self.points))
        seen = _Observed(poisoned((count * (1 + (self.access == "fenced")), 4), texel))
        kernel = texel_kernel(driver, self.image, self.access, self.suffix)
        with driver.batch(), ExitStack() as stack:
            device, objects = Scope(driver, stack), DeviceObjects(driver, self.objects, stack)
            device.own(kernel)
            refreshed = self.access == "read" and store != last
            first = self._store().view(np.uint8).ravel()
            for index in range(last + 1):
                objects.create(index, (~first if refreshed else first) if index == store else None)
            padded = np.pad(points, ((0, 0), (0, 4 - points.shape[1])))
            values = self.values if self.values.size else np.zeros(4, texel)
            given = padded, numbers.astype(np.int32), values, seen.colours
            buffers = list(map(device.buffer, given))
            if refreshed:
                # As in a network: a kernel fills a buffer whose image has been read before.
                device.launch(kernel, count, objects[last], *buffers, np.int32(count))
                both = device.buffer(first), objects.buffer(store)
                calls.copy_bytes(rig.runtime, both, (0, 0), first.size, IN_ORDER)
            device.launch(kernel, count, objects[last], *buffers, np.int32(count))
            driver.read(buffers[-1], seen.colours)
            if self.access != "read":
                seen.store = objects.read(store).view(self.pixels.dtype)
        return seen

    # Random bits hold signalling NaNs.
    @np.errstate(all="ignore")
    def judge(self, observed: _Observed, device: Device) -> Judgement:
        claims = Claims(device.arithmetic, device.half_arithmetic)
        judgement, misstored = Judgement(), np.zeros(len(self.points), bool)
        if observed.store is not None:
            allowed = self._allowed_store(claims)
            wrong = ~allowed.admits(observed.store)
            misstored[:] = wrong[self._places()].any(axis=1)
            slight = bool(allowed.nearly_admits(observed.store).all())
            found = self._wrong_writes(observed.store, allowed.ideal, wrong)
            judgement.violations += (dataclasses.replace(v, slight=slight) for v in found)
            judgement.judged += wrong.size
        if self.access != "write":
            allowed = self._allowed_colours(claims)
            wrong = ~allowed.admits(observed.colours)
            if self.access == "fenced":
                wrong[len(misstored) :][misstored] = False
            slight = bool(allowed.nearly_admits(observed.colours)[wrong].all())
            found = self._wrong_reads(observed.colours, allowed.ideal, wrong)
            judgement.violations += (dataclasses.replace(v, slight=slight) for v in found)
            judgement.judged += wrong.size
        return judgement

    @np.errstate(all="ignore")
    def expect(self, observed: _Observed, device: Device, tracer: Tracer) -> None:
        claims = Claims(device.arithmetic, device.half_arithmetic)
        if self.access != "write":
            allowed = self._allowed_colours(claims)
            expect_allowed(tracer, "the colours read", observed.colours, allowed)
        if observed.store is not None:
            expect_allowed(tracer, "the channels", observed.store, self._allowed_store(claims))

    def portable(self) -> Case | None:
        return self if self.pixels.size < 1 << 12 else None

    def describe(self) -> str:
        lines = [creation(self.objects, index) for index in range(len(self.objects))]
        more = f", and at {len(self.points) - 1:,} more points" if len(self.points) > 1 else ""
        name, suffix = object_name(self.objects, len(self.objects) - 1), self.suffix
        steps = {
            "read": f"read_image{suffix}",
            "write": f"write_image{suffix}",
            "read_write": f"read_image{suffix}, then write_image{suffix}",
            "fenced": f"read_image{suffix}, write_image{suffix}, a fence and read_image{suffix}",
        }
        first = self.points[0] if self.access == "read" else self.points[0].astype(np.int32)
        lines.append(f"{steps[self.access]} of {name} at {literal(first)}{more}")
        if self.access == "read":
            lines += [f"with {self._spell_sampler(each)}" for each in self.samplers]
        else:
            lines.append(f"The first colour is {literal(self.values[0])}.")
        return "\n".join(lines)

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        if breadcrumbs.call == CREATION[0]:
            return CREATION
        return self._place("read" if self.access == "read" else "write")

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        return facts_of(self.objects, self.image, None, 1) | {"access": self.access}

    def hazards(self) -> Iterator[tuple[Place, Facts]]:
        return ((at, self.facts(Breadcrumbs())) for at in (CREATION, self.place(Breadcrumbs())))

    def reduction(self) -> Reduction["TexelCase"]:
        passes = [_one_sampler, _fewer_points, _plainer_objects, _smaller_image]
        return Reduction(self, passes, lambda case: case)

    def _place(self, verb: str) -> Place:
        both = "-read_write" * (self.access not in ("read", "write"))
        return f"{verb}_image{self.suffix}", self.image.kind + both

    def _reads(self) -> tuple[Array, Array, Array]:
        """For each work-item: its point, its pixel, and whether it meets the border."""
        parts, last = [], np.array(self.image.shape, np.float32) - 1
        for sampler in (SAMPLERS[name] for name in self.samplers):
            points = self.points.clip(0, last) if sampler.stays_inside else self.points
            parts.append((points, *texels.located(self.image, points, sampler)))
        points, pixels, borders = map(np.concatenate, zip(*parts, strict=True))
        return points, pixels, borders

    def _store(self) -> Array:
        """Around an image in a buffer lie bytes that no pixel is likely to have."""
        last = len(self.objects) - 1
        size = self.objects[store_of(self.objects, last)].size
        store = tamed((np.arange(size) % 251).astype(np.uint8))
        view = whole_in_store(self.objects, last).of(store)
        view[...] = np.ascontiguousarray(self.pixels).view(np.uint8).reshape(view.shape)
        return store

    def _places(self) -> Array:
        """For each work-item, the elements of the store that its pixel has."""
        box, (_, pixels, _) = whole_in_store(self.objects, len(self.objects) - 1), self._reads()
        strides = pixel_size(self.image.channels), box.row_pitch, box.slice_pitch
        starts = (box.start + pixels @ strides[: pixels.shape[1]]) // self.pixels.itemsize
        return starts[:, None] + np.arange(self.pixels.shape[-1])

    def _allowed_colours(self, claims: Claims) -> Allowed:
        channels, texel = self.image.channels, texels.TEXELS[self.suffix]
        stored = self._store().view(self.pixels.dtype)[self._places()]
        colours = texels.colours(channels, stored, self._reads()[2])
        first = texels.read(channels[1], colours, texel, claims)
        if self.access != "fenced":
            return first
        again = texels.read_back(channels, self.values, claims)
        before, after = np.arange(2 * colours.size).reshape(2, -1, 4)
        return texels.joined(np.r_[first.ideal, again.ideal], [(before, first), (after, again)])

    def _allowed_store(self, claims: Claims) -> Allowed:
        (order, kind), places = self.image.channels, self._places()
        new = texels.written(kind, self.values[:, ORDERS[order]], claims)
        ideal = self._store().view(self.pixels.dtype).astype(np.float64)
        kept = np.delete(np.arange(ideal.size), places.ravel())
        old = Allowed(ideal[kept], [exactly(ideal[kept])])
        ideal[places] = new.ideal
        return texels.joined(ideal, [(places, new), (kept, old)])

    def _wrong_reads(self, got: Array, ideal: Array, wrong: Array) -> Iterator[Violation]:
        points, pixels, borders = self._reads()
        items = np.arange(len(got)) % len(points)
        # After the last sampler come the reads behind the fence.
        ways = np.arange(len(got)) // len(self.points)
        # Where a tie between two layers goes to the lower one.
        floats = np.array([SAMPLERS[name].coordinates == "float" for name in self.samplers])
        ties = np.isin(points[items, -1], np.arange(0.5, self.image.shape[-1] - 1, 2))
        ties &= floats[ways % len(floats)] & self.image.array
        layers = np.where(floats[ways % len(floats)], np.rint(points[items, -1]), points[items, -1])
        beyond = ((layers < 0) | (layers >= self.image.shape[-1])) & self.image.array
        for at in _one_of_each(wrong, ways, borders[items], ties, beyond):
            item, again = items[at], at >= len(points)
            name = self.samplers[0 if again else ways[at]]
            held = self.values[item] if again else self.pixels[(0, 0, *pixels[item, ::-1])[-3:]]
            verb = "which was given" if again else "which holds"
            origin = "outside the image" if borders[item] else f"{verb} {literal(held)}"
            whole = np.floor(points[item]).astype(np.int32)
            point = points[item] if SAMPLERS[name].coordinates == "float" else whole
            detail = (
                f"read_image{self.suffix} at {literal(point)}, {origin}, with "
                f"{self._spell_sampler(name)} gave {literal(got[at])}; due: "
                f"{literal(ideal[at].astype(got.dtype))}"
            )
            facts = {
                **self.facts(Breadcrumbs()),
                "sampler": name,
                "wrong": "".join(compress("rgba", wrong[at])),
                "tie_to_lower_layer": bool(ties[at]),
                "layer_outside": bool(beyond[at]),
            }
            yield Violation(
                _AGAIN if again else _BORDER if borders[item] else _READ,
                detail,
                self._place("read"),
                facts=facts,
                wrong=picture(wrong),
                element=Element.at(got, (at, int(wrong[at].argmax()))),
            )

    def _wrong_writes(self, got: Array, ideal: Array, wrong: Array) -> Iterator[Violation]:
        places, facts = self._places(), self.facts(Breadcrumbs())
        lanes = ORDERS[self.image.channels[0]]
        sizes = np.abs(self.values[:, lanes].astype(np.float64))
        for column, lane in enumerate(lanes):
            for item in _one_of_each(wrong[places[:, column, None]], _sorts(sizes[:, column])):
                at, whole = places[item], self._reads()[1][item].astype(np.int32)
                due = ideal[at].astype(got.dtype)
                detail = (
                    f"write_image{self.suffix} of {literal(self.values[item])} at {literal(whole)} "
                    f"stored {literal(got[at])}; due: {literal(due)}"
                )
                more = {"wrong": "rgba"[lane], "value": _SORTS[_sorts(sizes[item, column])]}
                element = Element.at(got, (at[column],))
                yield Violation(_WRITTEN, detail, facts={**facts, **more}, element=element)
        wrong[places] = False
        for at in np.flatnonzero(wrong)[:1]:
            store = object_name(self.objects, store_of(self.objects, len(self.objects) - 1))
            detail = (
                f"element {at} of {store}, which was not written, changed from "
                f"{ideal[at].astype(got.dtype)} to {got[at]}"
            )
            yield Violation(_STRAY, detail, wrong=picture(wrong), element=Element.at(got, (at,)))

    @staticmethod
    def _spell_sampler(name: str) -> str:
        sampler = SAMPLERS[name]
        return f"{sampler.coordinates} coordinates and {sampler}"


_SORTS = ("unit", "beyond-one", "infinite", "nan")


def _sorts(sizes: Array) -> Array:
    return np.select([sizes <= 1, np.isfinite(sizes), np.isinf(sizes)], [0, 1, 2], 3)


def _one_of_each(wrong: Array, *marks: Array) -> Array:
    """Of the rows that are wrong, the first with each pattern and each set of marks."""
    failed = np.flatnonzero(wrong.any(axis=1))
    if not failed.size:
        return failed
    keys = np.column_stack([wrong, *marks])[failed]
    return failed[np.sort(np.unique(keys, axis=0, return_index=True)[1])]


def _one_sampler(case: TexelCase) -> Iterator[TexelCase]:
    if len(case.samplers) > 1:
        yield from (replace(case, samplers=(name,)) for name in case.samplers)
    if case.access == "fenced":
        yield replace(case, access="read_write")


def _fewer_points(case: TexelCase) -> Iterator[TexelCase]:
    run = len(case.points)
    while run > 1:
        run = -(-run // 2)
        for kept in (slice(None, -run), slice(run, None)):
            yield replace(case, points=case.points[kept].copy(), values=case.values[kept].copy())


def _plainer_objects(case: TexelCase) -> Iterator[TexelCase]:
    image = case.image
    plain = Image(image.shape, image.channels, array=image.array)
    yield replace(case, objects=(plain,))
    if image.parent is not None:
        size = whole_in_store(case.objects, len(case.objects) - 1).padded_end
        size -= origin_in_store(case.objects, image.parent)
        own = replace(plain, parent=0, row_pitch=image.row_pitch)
        yield replace(case, objects=(Buffer(size), own))


def _smaller_image(case: TexelCase) -> Iterator[TexelCase]:
    """Cut off at either end of an axis. The points move with the pixels."""
    image = case.image
    for axis, length in enumerate(image.shape):
        least = 1 + (image.kind == "3D" and axis == 2)
        for kept in sorted({least, length // 2, length - 1} & set(range(least, length))):
            for start in (0, length - kept):
                shape = (*image.shape[:axis], kept, *image.shape[axis + 1 :])
                points = case.points.copy()
                points[:, axis] -= start
                if case.access == "read" or np.isin(points[:, axis], range(kept)).all():
                    pixels = case.pixels.take(range(start, start + kept), 2 - axis)
                    objects = (*case.objects[:-1], replace(image, shape=shape))
                    yield replace(case, objects=objects, pixels=pixels, points=points)
