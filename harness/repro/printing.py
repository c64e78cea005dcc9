"""A trace as a C99 program."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from clproof.engine.opencl import calls, trace
from clproof.engine.opencl.constants import FP_CONFIG, MEMORY_FLAGS, STATUS
from clproof.engine.opencl.host_steps import LOOP, LOOP_END
from clproof.engine.opencl.needs import needs_only_images
from clproof.engine.opencl.parameters import (
    NO_MEMORY,
    Callback,
    Kind,
    List,
    Memory,
    Number,
    Object,
    Out,
    Properties,
    Struct,
    Text,
)
from clproof.engine.opencl.trace import GIVEN_KINDS, Ref, Step, Value
from clproof.harness.repro.c_text import WIDTH, comment, laid_out, string, strings
from clproof.harness.repro.checks import Check, check_of
from clproof.harness.repro.support import C_TYPES, support_for
from clproof.reference.shapes import Array

SOURCE_FILE, DATA_FILE = "repro.c", "repro.bin"
_GIVEN = ("context", "device", "queue", "sizeof(cl_mem)")
_DUES = ("due", "low", "high", "places")
_MAX_INLINE, _LONGEST_INLINE = 8, 80
_MAX_PRINTED = 1024
# So little memory is always to be had.
_FEW_BYTES = 1 << 20
_FRESH = 0xA5
_USAGE = f"""Build:   cc {SOURCE_FILE} -lOpenCL -lm
Run:     ./a.out [PART_OF_A_DEVICE_NAME]
Status:  0 if all is right, 1 if not, 3 if the device is missing or lacks something."""
_NEED_IMAGES = 'need(ask(device, CL_DEVICE_IMAGE_SUPPORT)->number, "images");'


def repro_files(
    steps: Sequence[Step], about: str, remarks: Mapping[int, str] = {}, mistake: str = ""
) -> dict[str, bytes]:
    """`remarks` stand before the steps at their places. With a `mistake`, the calls break a rule:
    the program then shows what the driver makes of those with a remark, and always fails."""
    printer, body, looping = _Printer(steps), [], False
    for place, step in enumerate(steps):
        looping &= step.name != LOOP_END
        if place in remarks:
            body += ["", *comment(remarks[place], WIDTH - 4).split("\n")]
        statements = printer.statements(step, bool(step.status or (mistake and place in remarks)))
        body += ["    " * looping + each for each in statements]
        looping |= step.name == LOOP
    # A crash must not swallow what has been printed.
    start = ["setbuf(stdout, NULL);", 'open_device(argc > 1 ? argv[1] : "");']
    if printer.large:
        start.append(f"const unsigned char *large = load_data(argv[0], {len(printer.large)});")
    lines = [laid_out(f"    {line}".rstrip()) for line in (*start, *body, *_ending(steps, mistake))]
    main = "\n".join(["int main(int argc, char **argv) {", *lines, "}"])
    includes, declared, helpers = support_for("\n".join([*printer.tables, main]))
    heading = comment("\n".join([about, *_errors_in(about), _USAGE]).strip())
    parts = [f"{heading}\n{includes}", *printer.sources, *printer.tables, declared, helpers, main]
    files = {SOURCE_FILE: "\n\n".join(parts).encode() + b"\n"}
    return files | ({DATA_FILE: bytes(printer.large)} if printer.large else {})


def _errors_in(about: str) -> Iterator[str]:
    """The program prints an error's number, so the one that was seen needs its name."""
    for name in dict.fromkeys(re.findall(r"returned CL_(\w+)\b(?! \(-)", about)):
        if STATUS.values.get(name):
            yield f"Error:   {STATUS[name]} is CL_{name}."


def _ending(steps: Sequence[Step], mistake: str) -> Iterator[str]:
    if any(step.name.startswith("expect_") for step in steps):
        for step in [step for step in steps if step.name == "assume_arithmetic"][-1:]:
            yield from _unless_claimed(step)
        yield 'if (wrong_results) stop(FAILED, "Wrong results: %d.", wrong_results);'
    if mistake:
        yield f'stop(FAILED, "%s", {" ".join(strings(mistake))});'
    else:
        yield 'stop(PASSED, "Every call and result was as it must be.");'


def _unless_claimed(assumed: Step) -> Iterator[str]:
    """The allowed results follow from claims. A device with fewer may give others."""
    embedded = 'contains(ask(device, CL_DEVICE_PROFILE)->text, "EMBEDDED")'
    yield f"cl_ulong lacks = {embedded if assumed['full_profile'] else 0};"
    for type in ("single", "half"):
        if claims := " | ".join(f"CL_FP_{name}" for name in FP_CONFIG.names(assumed[type])):
            yield f"lacks |= ~ask(device, CL_DEVICE_{type.upper()}_FP_CONFIG)->number & ({claims});"
    yield 'if (wrong_results && lacks) stop(CANNOT_RUN, "This device claims less than assumed.");'


class _Printer:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._used = {number for step in steps for number in step.used()}
        self._with_kernels = {
            step["program"] for step in steps if step.name == "clCreateKernel" and not step.seen
        }
        self._placed = {n for step in steps if _may_keep_memory(step) for n in step.used()}
        self._types = {ref.number: kind.c for ref, kind in GIVEN_KINDS.items()}
        self._shifts: dict[int, int] = {}
        self._has_images = False
        self._counts_leaks = any(step.name == LOOP for step in steps)
        self.sources: list[str] = []
        self.tables: list[str] = []
        self.large = bytearray()
        self._names: dict[object, str] = {}
        self._counts: Counter[str] = Counter()
        self._variables = {ref.number: name for ref, name in zip(trace.GIVEN, _GIVEN, strict=True)}

    def statements(self, step: Step, may_fail: bool) -> Iterator[str]:
        if check := check_of(step):
            yield self._checking(check)
        elif step.name == "need_image" and needs_only_images(step):
            yield from [_NEED_IMAGES] * (not self._has_images)
            self._has_images = True
        elif step.name != "assume_arithmetic":
            yield from self._calling(step, may_fail)

    def _calling(self, step: Step, may_fail: bool) -> Iterator[str]:
        function, before, after = step.function, "", ""
        for ref, kind, noun in step.made():
            name = self._variables[ref.number] = self._new(noun)
            self._types[ref.number] = kind.c
            declared = f"unsigned char *{name}" if "*" in kind.c else f"{kind.c} {name}"
            if ref == step.gives:
                before = f"{declared} = "
            else:
                yield f"{declared} = 0;"
        named = zip(function.parameters.items(), step.arguments, strict=True)
        arguments = [self._text(kind, value, name) for (name, kind), value in named]
        if step.name in (LOOP, LOOP_END):
            yield f"while ({LOOP}({', '.join(arguments)})) {{" if arguments else "}"
            return
        if step.name == "clSetKernelExecInfo" and isinstance(step["value"], tuple):
            arguments[function.positions["size"]] = f"{len(step['value'])} * sizeof(void *)"
        listed = ""
        if (at := function.freed) is not None and isinstance(step.arguments[at], tuple):
            yield f"void **{(listed := self._new('list'))} = {arguments[at]};"
            arguments[at] = listed
        # A build that gave kernels is not what the program is about, so its log is left out.
        logged = step.name == "clBuildProgram" and step["program"] not in self._with_kernels
        gives_status = function.is_opencl and not (step.gives or function.returns)
        if function.takes_status:
            arguments.append("&status")
            if not (may_fail or step.refusal):
                before, after = f"{before}MADE(", ")"
        elif gives_status and (may_fail or step.refusal or logged):
            before = "status = "
        elif gives_status:
            before, after = "CHECK(", ")"
        call = f"{step.name}({', '.join(arguments)})"
        yield f"{before}{self._allocation(step) or call}{after};"
        if listed:
            yield f"memset({listed}, 0xa5, {step['count']} * sizeof *{listed});"
        if step.gives and function.returns:
            yield f"status = {self._variables[step.gives.number]} ? CL_SUCCESS : {NO_MEMORY};"
        if step.refusal:
            yield f"must_refuse(status, {string(step.name)}, {' '.join(strings(step.refusal))});"
        elif may_fail and function.is_opencl:
            yield f"show(status, {string(step.name)});"
        elif logged:
            yield f"check_build(status, {self._text(function.kinds[0], step['program'])});"
        elif function.returns and step.gives:
            yield f"checked(NULL, {string(step.name)});"
        if step.gives and step.gives.number not in self._used:
            yield f"(void){self._variables[step.gives.number]};"

    def _allocation(self, step: Step) -> str:
        """Host memory needs no helper if its place within a page is nothing to the driver."""
        if step.name != "host_memory" or not step.gives:
            return ""
        self._shifts[step.gives.number] = step["shift"]
        placed = step["shift"] or step.seen or step.gives.number in self._placed
        return "" if placed or not 0 < step["size"] <= _FEW_BYTES else _fresh(step["size"])

    def _checking(self, check: Check) -> str:
        def text(name: str, value: Value) -> str:
            if isinstance(value, int):
                return str(value)
            plain, wanted = self._text(Memory(0, "in"), value, name), C_TYPES[check.type]
            if value is None or name == "places":
                return plain
            if isinstance(value, Ref):
                size, shift = int(check.type[1:]) // 8, self._shifts.get(value.number)
                if size > 1 and (shift is None or (shift + value.offset) % size):
                    extent = check.elements(name) * size
                    plain = f"memcpy(host_memory({extent}, 0), {plain}, {extent})"
                fits = check.type == "u8" and self._types[value.number] == calls.MAP.c
            else:
                fits = (
                    isinstance(value, np.ndarray) and _literals(value[:_MAX_PRINTED])[0] == wanted
                )
            return (
                plain
                if fits
                else f"({wanted} *)({plain})"
                if " + " in plain
                else f"({wanted} *){plain}"
            )

        arguments = [
            " ".join(strings(check.what)),
            *(text(*each) for each in check.arguments.items()),
        ]
        return f"{check.helper}({', '.join(arguments)});"

    def _text(self, kind: Kind, value: Value, parameter: str = "") -> str:
        match kind, value:
            case _, None:
                return "NULL"
            case _, Ref(number, offset):
                name = "&" * isinstance(kind, Out) + self._variables[number]
                name = f"{name} + {offset}" if offset else name
                return f"({kind.c})({name})" if self._is_of_other_type(kind, number) else name
            case Number(names=family), int():
                names = [family.prefix + name for name in family.names(value)] if family else []
                return " | ".join(names) or _integer(value)
            case _, int():
                return f"({kind.c})(uintptr_t){value % 2**64:#x}"
            case Callback(own=own), str() if own:
                return own
            case Text(is_source), str():
                return self._source(value) if is_source else " ".join(strings(value))
            case List(Text(is_source=True)), (str(text),):
                return f"&{self._source(text)}"
            case List(calls.DEVICE | calls.EVENT as item), (Ref(number, 0),) if (
                self._types[number] == item.c
            ):
                return f"&{self._variables[number]}"
            case Struct(name, fields), tuple():
                return f"&({name}){{{', '.join(map(self._text, fields.values(), value))}}}"
            case List(item) | Properties(item), tuple():
                is_binary = isinstance(item, Memory) and not item.shared
                element = "const unsigned char *" if is_binary else item.c
                return f"({element}[]){{{', '.join(self._text(item, x) for x in value) or 0}}}"
            case Memory(shared="listed"), tuple():
                return f"(void *[]){{{', '.join(self._text(kind, each) for each in value) or 0}}}"
            case _, (Ref(number),):
                return f"&{self._variables[number]}"
            case _, tuple():
                handles = (self._text(Object("void *", ""), each) for each in value)
                return f"(void *[]){{{', '.join(handles) or 0}}}"
        assert isinstance(value, np.ndarray)
        if parameter == "host" and _is_fresh(value) and not self._counts_leaks:
            return _fresh(value.nbytes)
        table = self._table(value, parameter if parameter in _DUES else "data")
        return table if kind.c.startswith("const") or table.startswith("(") else f"(void *){table}"

    def _is_of_other_type(self, kind: Kind, number: int) -> bool:
        wanted = isinstance(kind, Object) or (isinstance(kind, Memory) and kind.element != "void")
        return wanted and self._types[number] != kind.c

    def _source(self, text: str) -> str:
        if text not in self._names:
            name = self._names[text] = self._new("source")
            literals = (each for line in text.splitlines(True) for each in strings(line, WIDTH - 5))
            lines = "\n".join(f"    {literal}" for literal in literals)
            self.sources.append(f"static const char *{name} =\n{lines or string('')};")
        return self._names[text]

    def _table(self, data: Array, role: str) -> str:
        if data.nbytes <= _LONGEST_INLINE:
            element, literals, remark = _literals(data)
            inline = f"({element}[]){{{', '.join(literals) or 0}}}{remark}"
            if data.size <= _MAX_INLINE and len(inline) <= _LONGEST_INLINE:
                return inline
        if (key := (data.dtype.str, data.tobytes())) not in self._names:
            if data.size > _MAX_PRINTED:
                self.large += bytes(-len(self.large) % 16)
                self._names[key] = f"(void *)(large + {len(self.large)})"
                self.large += key[1]
            else:
                name = self._names[key] = self._new(role)
                element, literals, remark = _literals(data)
                start = f"static const {element} {name}[] = {{{remark}"
                table = f"{start}{', '.join(literals)}}};"
                if remark or len(table) > WIDTH:
                    indent = " " * 4
                    rows = textwrap.fill(", ".join(literals), WIDTH - 6)
                    table = f"{start}\n{textwrap.indent(rows, indent)}}};"
                self.tables.append(table)
        return self._names[key]

    def _new(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"


def _may_keep_memory(step: Step) -> bool:
    """Whether the driver may use the host's memory in place."""
    kept = any(isinstance(kind, Memory) and kind.way == "kept" for kind in step.function.kinds)
    copied = (
        step.name.startswith("clCreate") and kept and step["flags"] & MEMORY_FLAGS["COPY_HOST_PTR"]
    )
    return kept and not copied


def _is_fresh(data: Array) -> bool:
    return _MAX_INLINE < data.size <= _FEW_BYTES and not data.tobytes().strip(bytes([_FRESH]))


def _fresh(size: int) -> str:
    return f"memset(malloc({size}), {_FRESH:#x}, {size})"


def _integer(value: int) -> str:
    if value == -(2**63):
        return "INT64_MIN"
    return f"{value}u" if value >= 2**63 else str(value)


def _literals(data: Array) -> tuple[str, list[str], str]:
    """A C type, the elements, and a comment if they are not what they seem."""
    bits, size = data.view(f"u{data.itemsize}"), 8 * data.itemsize
    hexadecimal = [f"{word:#0{2 + size // 4}x}" for word in bits.tolist()]
    if data.dtype.kind == "i":
        return f"int{size}_t", [_integer(number) for number in data.tolist()], ""
    if data.dtype.kind != "f":
        small = size > 8 and bits.max(initial=0) < 1 << 16
        return f"uint{size}_t", [str(word) for word in bits.tolist()] if small else hexadecimal, ""
    plain_nan = np.array(np.nan, data.dtype).view(bits.dtype)
    if size == 32 and (bits[np.isnan(data)] == plain_nan).all():
        words = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
        return "float", [words.get(str(number), f"{number!s}f") for number in data], ""
    shown = textwrap.shorten(" ".join(map(str, data[:_LONGEST_INLINE])), 44, placeholder=" ...")
    return f"uint{size}_t", hexadecimal, f" /* {data.dtype}: {shown} */"
