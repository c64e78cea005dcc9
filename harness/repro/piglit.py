"""A trace of one kernel's launches as a test for piglit's cl-program-tester.

None is written where a correct driver could fail it, or where it would let the finding pass.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.opencl.constants import ADDRESSING, CHANNEL_TYPE, FILTER, FP_CONFIG
from clproof.engine.opencl.lengths import pixel_bytes
from clproof.engine.opencl.needs import needs_of_build, needs_only_images
from clproof.engine.opencl.trace import Step
from clproof.harness.core.element import Element
from clproof.harness.repro.c_text import WIDTH, comment
from clproof.harness.repro.cutting import checks
from clproof.harness.repro.launches import Argument, Held, Launch, Launches, Unstatable
from clproof.harness.repro.tolerances import Stated, catches, statements
from clproof.reference.language.parsing import parsed
from clproof.reference.language.preprocessing import SourceError, preprocessed
from clproof.reference.language.syntax import Node, functions
from clproof.reference.shapes import Array

PIGLIT_FILE = "piglit.cl"
_TYPES = {
    **{
        f"{sign or 'i'}{2**n}": f"{sign}{word}"
        for n, word in enumerate(("char", "short", "int", "long"))
        for sign in ("", "u")
    },
    **{"f2": "half", "f4": "float", "f8": "double"},
}
_WIDTHS = (1, 2, 4, 8, 16)
# The tester asks only for the device's limit, and drivers allow a hungry kernel as few as these.
_MAX_GROUP = 64
# The least that the full profile allows.
_MAX_LOCAL_BYTES, _MAX_CONSTANT_BYTES, _MAX_PARAMETER_BYTES, _MAX_OF_A_KIND = 32768, 65536, 1024, 8
_MAX_LISTED = 20_000
_MAX_WRONG = 64
_ONLY_OF_SOME_DRIVERS = re.compile(
    r"\b(__[A-Z]\w*__|__opencl_c_\w+|cl(es)?_\w+|CL_\w+|FP_\w+|\w*sub_group\w*)\b"
)
_NOT_CODE = re.compile(r"//.*|/\*(?s:.*?)\*/|#\s*pragma.*")
_USAGE = f"Run:     cl-program-tester {PIGLIT_FILE}\nIt is for a device with the full profile."


def piglit_files(
    steps: Sequence[Step], about: str, wrong: Sequence[Element] = (), check: int = 0
) -> dict[str, bytes]:
    """`wrong` is what the expectation `check` has found, from 1, or any of them for 0.

    Without that, a test is written only if it is as strict as the expectations. Those must be for a
    device like `loosest`, and a trace without any must end where it fails.
    """
    try:
        return {PIGLIT_FILE: _Test(steps, wrong[:_MAX_WRONG], check).text(about).encode()}
    except (Unstatable, SourceError, UnicodeError):
        return {}


def loosest(device: Device) -> Device:
    """The tester cannot ask for denormals, nor for a way of rounding halves."""
    halves = device.half_arithmetic
    return replace(
        device,
        arithmetic=replace(device.arithmetic, denormals=False),
        half_arithmetic=halves and replace(halves, denormals=False, rounds_to_nearest=False),
    )


class _Test:
    def __init__(self, steps: Sequence[Step], wrong: Sequence[Element], check: int) -> None:
        self._steps, self._wrong, self._check = steps, wrong, check
        self._traced = traced = Launches(steps)
        if traced.source is None or not traced.build:
            raise Unstatable("it builds no source")
        self._source, self._build = traced.source, traced.build
        self._options: str = traced.build["options"] or ""
        self._code = _NOT_CODE.sub("", self._source)
        self._caught = False

    def text(self, about: str) -> str:
        # The tester takes all up to the last such mark for its own.
        if re.search(r"!\*/|__LINE__|\0", self._source) or re.search(
            r"[#\\]|\*/|/\*|[^ -~]", self._options
        ):
            raise Unstatable("the tester would read it otherwise")
        name = re.sub(r"[^\w .,:()+=-]", "_", about.partition("\n")[0], flags=re.ASCII).strip()
        lines = ["[config]", f"name: {name[: WIDTH - 6].strip() or 'clproof'}", *self._config()]
        for number, launch in enumerate(self._traced.launches, 1):
            lines += ["", "[test]", f"name: launch {number}", *self._launch(launch)]
            if self._caught and self._wrong:
                break
        if not self._shows():
            raise Unstatable("the finding would pass")
        heading = comment(f"{about}\n{_USAGE}".strip()).replace("! */", "!  */")
        return "\n".join([heading, "/*!", *lines, "!*/", "", self._source.rstrip("\n"), ""])

    def _shows(self) -> bool:
        if checks(self._steps):
            return self._caught and not _ONLY_OF_SOME_DRIVERS.search(self._code)
        calls = [s.name for s in self._steps if s.function.is_opencl and s.name != "clFinish"]
        return bool(self._traced.launches) or calls[-1] in ("clBuildProgram", "clCreateKernel")

    def _config(self) -> Iterator[str]:
        needs = [*self._steps, *needs_of_build(self._source, self._options)]
        extensions = (
            {"cl_khr_fp64"} if re.search(r"\bdouble", self._code + self._options) else set()
        )
        images = "image" in self._code and bool(re.search(r"\bimage\dd\w*_t\b", self._expanded))
        for need in (each for each in needs if each.name.startswith(("need_", "assume_"))):
            match need.name:
                case "need_extension" if re.fullmatch(r"\w+", need["name"], re.ASCII):
                    extensions.add(need["name"])
                case "assume_arithmetic" if not (
                    need["half"] or need["single"] & FP_CONFIG["DENORM"]
                ):
                    pass
                # The first is stated below, and the tester has neither groups nor sub-buffers.
                case "need_language" | "need_group" | "need_alignment" | "need_image":
                    pass
                case _:
                    raise Unstatable(f"the tester cannot ask for {need.name}")
        if self._options.strip():
            yield f"build_options: {self._options.strip()}"
        # Unless the options name one, the tester asks for the device's newest language.
        match re.findall(r"-cl-std=(\S*)", self._options):
            case []:
                yield "clc_version_max: 10 # So that the tester adds no option of its own."
            case ["CL1.1" | "CL1.2" | "CL2.0" as version]:
                yield f"clc_version_min: {version[2]}{version[4]}"
            case _:
                raise Unstatable("the tester skips every test of a newer language")
        if extensions:
            yield f"require_device_extensions: {' '.join(sorted(extensions))}"
        if images:
            yield "need_image_support: true"
        if self._build.refusal:
            yield "expect_build_fail: true"
        elif self._traced.kernel and not self._traced.launches:
            yield f"kernel_name: {_identifier(self._traced.kernel)}"

    def _launch(self, launch: Launch) -> Iterator[str]:
        step, count = launch.step, launch.step["work_dim"]
        self._require_modest(launch)
        yield f"kernel_name: {_identifier(launch.kernel)}"
        yield f"dimensions: {count}"
        for key, name in (
            ("global_size", "size"),
            ("local_size", "group"),
            ("global_offset", "offset"),
        ):
            if step[name]:
                yield f"{key}: {' '.join(map(str, [*step[name], 0, 0][:3]))}"
            elif name == "group":
                yield f"{key}: NULL"
        for index, argument in launch.arguments.items():
            for key, value in self._argument(launch, index, argument):
                lines = textwrap.wrap(
                    f"{key}: {index} {value}",
                    WIDTH - 2,
                    subsequent_indent="    ",
                    break_on_hyphens=False,
                )
                yield " \\\n".join(lines)

    def _require_modest(self, launch: Launch) -> None:
        """Every device must be able to run it."""
        given, step = launch.arguments.values(), launch.step
        local = sum(each for each in given if isinstance(each, int))
        if re.search(r"\b(__)?local\b", self._code):
            body = self._function(launch).body
            local += sum(
                x.type.size for x in body if x.kind == "declare" and "local" in _qualifiers(x)
            )
        constants: list[int] = []
        if re.search(r"\b(__)?constant\b[^=;]*\*", self._code):
            named = zip(self._function(launch).parameters, given, strict=False)
            constants = [
                a.before.size
                for p, a in named
                if isinstance(a, Held) and "constant" in _qualifiers(p)
            ]
        others = [x for x in given if isinstance(x, Step) or (isinstance(x, Held) and _is_image(x))]
        if (
            prod(step["group"] or ()) > _MAX_GROUP
            or any(n % group for n, group in zip(step["size"], step["group"] or (), strict=False))
            or local > _MAX_LOCAL_BYTES
            or max(constants, default=0) > _MAX_CONSTANT_BYTES
            or max(len(constants), len(others)) > _MAX_OF_A_KIND
            or sum(getattr(each, "nbytes", 8) for each in given) > _MAX_PARAMETER_BYTES
        ):
            raise Unstatable("it needs more than some devices have")

    def _argument(self, launch: Launch, index: int, given: Argument) -> Iterator[tuple[str, str]]:
        if isinstance(given, Held):
            yield from self._memory(launch, index, given)
        elif given is None:
            yield "arg_in", "buffer uchar[1] NULL"
        elif isinstance(given, Step):
            addressing = ADDRESSING.name(given["addressing"])
            if "REPEAT" in addressing:
                raise Unstatable("the tester cannot read the modes that repeat")
            modes = f"addressing_mode {addressing} filter_mode {FILTER.name(given['filter'])}"
            yield "arg_in", f"sampler normalized_coords {int(bool(given['normalized']))} {modes}"
        elif isinstance(given, int):
            # Local memory has the size of a type.
            width = next((n for n in _WIDTHS if 8 * n >= given), 0)
            yield "arg_in", f"{_vector(np.dtype('u8'), width)} NULL"
        else:
            values = _faithful(given if given.size in _WIDTHS else _as_words(given))
            yield "arg_in", f"{_vector(values.dtype, values.size)} {_listed(values)}"

    def _memory(self, launch: Launch, index: int, held: Held) -> Iterator[tuple[str, str]]:
        stated = None if self._is_constant(launch, index) else self._stated(held)
        if held.shared and not self._is_constant(launch, index):
            raise Unstatable("the kernel may write memory that it is given twice")
        if not _is_image(held):
            like = self._element(launch, index)
            like = stated.dtype if like is None and stated else like
            before = _faithful(
                _as_words(held.before)
                if like is None or held.before.size % like.itemsize
                else held.before.view(like)
            )
            yield "arg_in", f"buffer {_vector(before.dtype)}[{before.size}] {_repeated(before)}"
            if stated:
                shape = f"{_vector(stated.values.dtype)}[{stated.values.size}]"
                yield "arg_out", f"buffer {shape} {_repeated(stated.values)}{_tolerance(stated)}"
            return
        format, (type, width, height, *_) = held.made["format"], held.made["description"]
        if not needs_only_images(Step("need_image", (type, *format, (width, height, 1)))):
            raise Unstatable("not every device has such an image")
        shape = f"image_type 2d image_width {width} image_height {height} image_channel_order RGBA"
        shape += f" image_channel_data_type {CHANNEL_TYPE.name(format[1])}"
        channel, access = pixel_bytes(format) // 4, _qualifiers(self._parameter(launch, index))
        if access.isdisjoint(("write_only", "read_write")):
            kind = "f" if "FLOAT" in shape else "u"
            pixels = _faithful(held.before.view(f"{kind}{channel}"))
            yield "arg_in", f"image {_vector(pixels.dtype, 4)} {_repeated(pixels)} {shape}"
        elif (
            "write_only" in access
            and stated
            and stated.dtype.itemsize == channel
            and _all_written(held, stated)
        ):
            due = f"{_vector(stated.values.dtype, 4)} {_repeated(stated.values)}"
            yield "arg_out", f"image {due} {shape}{_tolerance(stated)}"
        else:
            raise Unstatable("the tester's image for results starts empty, and is checked whole")

    def _stated(self, held: Held) -> Stated | None:
        """The way that catches the finding, if one does."""
        ways = list(statements(held))
        own = [each for each in held.allowed if self._check in (0, each.check)]
        for way in ways:
            exact = not way.tolerance and way.values.dtype.kind != "f"
            if any(catches(way, each, self._wrong) for each in own) if self._wrong else exact:
                self._caught = True
                return way
        if held.allowed and not self._wrong:
            raise Unstatable("it is not known that the finding would fail")
        return ways[0] if ways else None

    @cached_property
    def _expanded(self) -> str:
        return preprocessed(self._source, self._options)

    @cached_property
    def _functions(self) -> dict[str, Node]:
        return functions(parsed(self._expanded))

    def _function(self, launch: Launch) -> Node:
        if launch.kernel not in self._functions:
            raise Unstatable("its kernel is not to be found")
        return self._functions[launch.kernel]

    def _parameter(self, launch: Launch, index: int) -> Node:
        if index >= len(parameters := self._function(launch).parameters):
            raise Unstatable("its kernel has too few parameters")
        return parameters[index]

    def _is_constant(self, launch: Launch, index: int) -> bool:
        try:
            return not _qualifiers(self._parameter(launch, index)).isdisjoint(("const", "constant"))
        except (SourceError, Unstatable):
            return False

    def _element(self, launch: Launch, index: int) -> np.dtype[np.generic] | None:
        """What the kernel takes a buffer's elements for, which only makes them easier to read."""
        try:
            return np.dtype(self._parameter(launch, index).type.element.dtype)
        except (SourceError, Unstatable, TypeError):
            return None


def _qualifiers(declared: Node) -> set[str]:
    """Of what it points to or holds, if anything."""
    return {*(declared.type.target or declared.type).innermost.qualifiers}


def _is_image(held: Held) -> bool:
    return held.made.name == "clCreateImage"


def _all_written(held: Held, stated: Stated) -> bool:
    """No pixel may keep what it had."""
    before = held.before.view(stated.dtype)
    rejected = [stated.rejects(at, each) for at, each in enumerate(before[:_MAX_LISTED])]
    return all(any(rejected[at : at + 4]) for at in range(0, before.size, 4))


def _identifier(name: str) -> str:
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise Unstatable("its kernel has no plain name")
    return name


def _vector(dtype: np.dtype[np.generic], width: int = 1) -> str:
    if width not in _WIDTHS:
        raise Unstatable("no type has that size")
    return _TYPES[f"{dtype.kind}{dtype.itemsize}"] + str(width) * (width > 1)


def _as_words(data: Array) -> Array:
    size = next(n for n in (8 if data.nbytes == 128 else 4, 2, 1) if not data.nbytes % n)
    return data.view(f"u{size}")


def _faithful(data: Array) -> Array:
    """As bits, unless the tester makes just those of the numbers."""
    plain = data.dtype.kind == "f" and data.itemsize > 2 and not np.isnan(data).any()
    return data if plain or data.dtype.kind == "i" else data.view(f"u{data.itemsize}")


def _repeated(values: Array) -> str:
    bits = values.view(f"u{values.itemsize}")
    periods = (n for n in (1, 4) if bits.size > n and np.array_equal(bits[n:], bits[:-n]))
    return f"repeat {_listed(values[:n])}" if (n := next(periods, 0)) else _listed(values)


def _listed(values: Array) -> str:
    if values.size > _MAX_LISTED:
        raise Unstatable("it has too much data")
    if values.dtype.kind == "f":
        # The tester reads a double, and cuts off what a half has no room for.
        digits = 9 if values.itemsize == 4 else 17
        return " ".join(f"{each:.{digits}g}" for each in values.tolist())
    large = values.dtype.kind == "u" and values.max() >= 1 << 12
    return " ".join(map(hex if large else str, values.tolist()))


def _tolerance(stated: Stated) -> str:
    unit = " ulp" * (stated.values.dtype.kind == "f")
    return f" tolerance {stated.tolerance}{unit}" if stated.tolerance else ""
