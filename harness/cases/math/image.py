"""Reads and writes of 2-D images: the values of pixels, and samplers at the borders."""

from typing import ClassVar, Literal

import numpy as np

from clproof.engine.device import Device
from clproof.engine.errors import DeviceLimitError
from clproof.engine.handles import Image, Rectangle
from clproof.harness.case import Case, Facts, Judgement, Place, Rig, Rule, Verdict, Violation
from clproof.harness.cases.math.device import Scope, half_defines, poisoned, scope
from clproof.harness.cases.math.results import Results, literal
from clproof.harness.trail import Trail
from clproof.reference.math.allowed import FLOAT, HALF, TYPE_NAMES, TYPES, Claims
from clproof.reference.math.conversions import PixelAccess
from clproof.reference.math.sampler import SAMPLERS, plausible, sample
from clproof.reference.shapes import Array, DType

FloatName = Literal["float", "half"]
_ORDERS = {1: "R", 4: "RGBA"}
_CHANNEL_TYPES = {FLOAT: "FLOAT", HALF: "HALF_FLOAT"}
_ROW = 256
_ADDRESSED = Rule(
    "wrong-pixel",
    "With unnormalized coordinates and the nearest filter, a read gives exactly the pixel at the "
    "floor of the coordinates. Outside the image CLK_ADDRESS_CLAMP_TO_EDGE gives the nearest "
    "pixel, and CLK_ADDRESS_CLAMP the border colour: (0, 0, 0, 0) for CL_RGBA and (0, 0, 0, 1) for "
    'CL_R (OpenCL C, "Addressing and Filter Modes", "Determining the Border Color or Value").',
)


class PixelCase(Case, tag="pixel", frozen=True):
    """`values` pass between an RGBA image of `stored` and a kernel's vectors of `texel`."""

    verdict: ClassVar[Verdict] = "driver"

    access: Literal["read", "write"]
    stored: FloatName
    texel: FloatName
    values: np.ndarray

    def execute(self, rig: Rig) -> Array:
        values, texel = self.values.reshape(-1, 4), TYPES[self.texel]
        count = len(values)
        width = min(count, _ROW)
        pixels = poisoned((-(-count // width), width, 4), TYPES[self.stored])
        if self.access == "read":
            pixels.reshape(-1, 4)[:count] = values
            points = np.stack(np.divmod(np.arange(count), width)[::-1], axis=1).astype(np.int32)
            return _read(rig, pixels, points, "int_clamp_nearest", texel).ravel()
        with scope(rig.runtime.driver) as device:
            image, defines = _image(device, pixels), half_defines(rig.runtime.device, texel == HALF)
            kernel = device.own(rig.runtime.kernel("math_image", "write_pixels", defines))
            device.launch(kernel, count, image, device.buffer(values), np.int32(count))
            device.driver.read_image(image, pixels, image.size, Rectangle((0, 0)))
        return pixels.ravel()[: values.size]

    def judge(self, observed: Array, device: Device) -> Judgement:
        claims, judgement = Claims(device.arithmetic, device.half_arithmetic), Judgement()
        access, operands = PixelAccess(self.values.dtype, observed.dtype), self.values[None]
        allowed = access.allowed("", operands, claims)
        Results(access, 4, operands, observed, allowed, self._spell, {}).judge(claims, judgement)
        return judgement

    def describe(self) -> str:
        more = f", and so on for {self.values.size // 4:,} pixels" if self.values.size > 4 else ""
        return self._spell(self.values[None, :4]) + more

    def place(self, trail: Trail) -> Place:
        return f"{self.access}_image{self.texel[0]}", f"{self.stored}-image"

    def _spell(self, vectors: Array) -> str:
        way = "from" if self.access == "read" else "to"
        image = f"a CL_RGBA, CL_{_CHANNEL_TYPES[TYPES[self.stored]]} image"
        return f"{self.place(Trail())[0]} of {literal(vectors[0])} {way} {image}"


class SamplerCase(Case, tag="sampler", frozen=True):
    """Reads at each (x, y) of `points`, from an image whose channels count up from 1."""

    verdict: ClassVar[Verdict] = "driver"

    sampler: str
    stored: FloatName
    texel: FloatName
    channels: Literal[1, 4]
    width: int
    height: int
    points: np.ndarray

    @property
    def pixels(self) -> Array:
        # A half holds every whole number up to 2048, and a prime period keeps rows apart.
        counting = np.arange(self.height * self.width * self.channels) % 2039 + 1
        return counting.astype(TYPES[self.stored]).reshape(self.height, self.width, self.channels)

    def execute(self, rig: Rig) -> Array:
        return _read(rig, self.pixels, self.points, self.sampler, TYPES[self.texel])

    def judge(self, observed: Array, device: Device) -> Judgement:
        sampler = SAMPLERS[self.sampler]
        due = sample(self.pixels, self.points, sampler)
        if not sampler.exact:
            low, high = plausible(self.pixels, self.points, sampler)
            far = np.flatnonzero(~((low <= observed) & (observed <= high)).all(axis=1))
            notes = [
                f"{sampler} reads a CL_{_ORDERS[self.channels]} image far from the specification's "
                "formula, which has no stated precision for this sampler"
            ]
            return Judgement(unjudged=len(due), notes=notes if far.size else [])
        judgement, wrong = Judgement(judged=len(due)), observed != due
        groups: dict[tuple[object, ...], Violation] = {}
        for at in np.flatnonzero(wrong.any(axis=1)):
            point = self.points[at]
            facts = {
                **self.facts(Trail()),
                "inside": bool(((point >= 0) & (point < (self.width, self.height))).all()),
                "wrong_channels": "".join(np.array(list("rgba"))[wrong[at]]),
            }
            if (key := tuple(facts.values())) not in groups:
                detail = (
                    f"{self._spell(point)} gave {literal(observed[at])}; allowed: "
                    f"{literal(due[at].astype(observed.dtype))}"
                )
                groups[key] = Violation(_ADDRESSED, detail, facts=facts)
        judgement.violations += groups.values()
        return judgement

    def describe(self) -> str:
        more = f", and at {len(self.points) - 1:,} more points" if len(self.points) > 1 else ""
        contents = "The image's channels count up from 1, row by row."
        return f"{self._spell(self.points[0])}{more}\n{contents}"

    def place(self, trail: Trail) -> Place:
        return f"read_image{self.texel[0]}", SAMPLERS[
            self.sampler
        ].addressing.lower() or "samplerless"

    def facts(self, trail: Trail) -> Facts:
        return {
            "coordinates": TYPE_NAMES[self.points.dtype],
            "order": _ORDERS[self.channels],
            "stored": self.stored,
        }

    def _spell(self, point: Array) -> str:
        layout = f"CL_{_ORDERS[self.channels]}, CL_{_CHANNEL_TYPES[TYPES[self.stored]]}"
        return (
            f"{self.place(Trail())[0]} at {literal(point)} of a {self.width}x{self.height} "
            f"{layout} image, with {SAMPLERS[self.sampler]}"
        )


def _image(device: Scope, pixels: Array) -> Image:
    height, width, channels = pixels.shape
    layout, driver = (_ORDERS[channels], _CHANNEL_TYPES[pixels.dtype]), device.driver
    if not driver.device.images:
        raise DeviceLimitError("the device lacks images")
    if layout not in driver.image_formats():
        raise DeviceLimitError(f"the device lacks images of CL_{layout[0]}, CL_{layout[1]}")
    image = device.own(driver.create_image((width, height), layout))
    driver.write_image(image, pixels, image.size, Rectangle((0, 0)))
    return image


def _read(rig: Rig, pixels: Array, points: Array, sampler: str, texel: DType) -> Array:
    out = poisoned((len(points), 4), texel)
    with scope(rig.runtime.driver) as device:
        image, defines = _image(device, pixels), half_defines(rig.runtime.device, texel == HALF)
        kernel = device.own(rig.runtime.kernel("math_image", sampler, defines))
        target = device.buffer(out)
        device.launch(kernel, len(out), image, device.buffer(points), target, np.int32(len(out)))
        device.driver.read(target, out)
    return out
