"""A trace as a C99 program."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from clproof.engine.steps import (
    LOOP,
    LOOP_END,
    STATUS,
    Address,
    Constants,
    Reference,
    Sizes,
    Source,
    Step,
    Table,
    Value,
    Variable,
    WaitList,
)
from clproof.harness.repro.c_text import comment, string, support_for
from clproof.reference.shapes import Array

SOURCE_FILE, DATA_FILE = "repro.c", "repro.bin"
_WIDTH = 100
_MOST_INLINE = 8
_MOST_PRINTED = 1024
_USAGE = f"""Build:   cc {SOURCE_FILE} -lOpenCL -lm
Run:     ./a.out [PART_OF_A_DEVICE_NAME]
Status:  0 if all is right, 1 if not, 3 if the device is missing or lacks something.

The kernels and the data come first, then helpers, and the calls are in main, at the end."""


def repro_files(steps: Sequence[Step], about: str) -> dict[str, bytes]:
    printer = _Printer()
    body, looping = [], False
    for step in steps:
        looping &= step.function != LOOP_END
        body += [textwrap.indent(_laid_out(s), "    " * looping) for s in printer.statements(step)]
        looping |= step.function == LOOP
    start = ['open_device(argc > 1 ? argv[1] : "");']
    if printer.large:
        start.append(f"const unsigned char *large = load_data(argv[0], {len(printer.large)});")
    end = ["stop_if_wrong();", 'stop(PASSED, "Every call and result was as it must be.");']
    lines = [*map(_laid_out, start), *body, *map(_laid_out, end)]
    main = "\n".join(["int main(int argc, char **argv) {", *lines, "}"])
    includes, support = support_for(main, printer.constants)
    parts = [comment(f"{about}\n\n{_USAGE}"), includes, *printer.sources, *printer.tables]
    files = {SOURCE_FILE: "\n\n".join([*parts, support, main]).encode() + b"\n"}
    return files | ({DATA_FILE: bytes(printer.large)} if printer.large else {})


class _Printer:
    def __init__(self) -> None:
        self.sources: list[str] = []
        self.tables: list[str] = []
        self.constants: dict[str, int] = {}
        self.large = bytearray()
        self._names: dict[object, str] = {}
        self._counts: Counter[str] = Counter()
        self._declared = {STATUS}

    def statements(self, step: Step) -> Iterator[list[str] | str]:
        """A call is a list of the pieces between which its line may be broken."""
        if step.function in (LOOP, LOOP_END):
            arguments = [*map(self._text, step.arguments)]
            yield f"while ({LOOP}({', '.join(arguments)})) {{" if arguments else LOOP_END
            return
        for value in step.arguments:
            if isinstance(value, Reference) and value.variable not in self._declared:
                self._declared.add(value.variable)
                yield f"{_declaration(value.variable)} = 0;"
        name = "clCreateImage" if step.function == "create_image" else step.function
        before, after = "", ""
        if step.gives:
            self._declared.add(step.gives)
            before = f"{_declaration(step.gives)} = "
        elif step.reaches_driver:
            before, after = ("status = ", "") if step.refusal else ("CHECK(", ")")
        arguments = [*map(self._text, step.arguments)] or [""]
        arguments[0] = f"{before}{step.function}({arguments[0]}"
        arguments[-1] += f"){after};"
        yield arguments
        if step.refusal:
            yield ["must_refuse(status", string(name), f"{string(step.refusal)});"]
        elif Reference(STATUS) in step.arguments:
            yield f"check(status, {string(name)});"

    def _text(self, value: Value) -> str:
        match value:
            case None:
                return "NULL"
            case int():
                return _integer(value)
            case str():
                return string(value)
            case Variable():
                return value.name
            case Reference(variable):
                return f"&{variable.name}"
            case Address(base, offset):
                return f"{base.name} + {offset}" if offset else base.name
            case Constants(named):
                self.constants |= named
                return " | ".join(name for name, _ in named) or "0"
            case Sizes(values):
                return f"(size_t[]){{{', '.join(map(_integer, values))}}}"
            case WaitList(events):
                return f"(cl_event[]){{{', '.join(event.name for event in events)}}}"
            case Source(text):
                if text not in self._names:
                    name = self._names[text] = self._new("source")
                    lines = "\n".join(f"    {string(line)}" for line in text.splitlines(True))
                    self.sources.append(f"static const char {name}[] =\n{lines or string('')};")
                return self._names[text]
            case Table():
                return self._table(value)

    def _table(self, table: Table) -> str:
        data = table.data
        if data.size <= _MOST_INLINE:
            element, literals, remark = _literals(data)
            return f"({element}[]){{{', '.join(literals) or 0}}}{remark}"
        if (key := (data.dtype.str, data.tobytes())) not in self._names:
            if data.size > _MOST_PRINTED:
                self.large += bytes(-len(self.large) % 16)
                self._names[key] = f"(const void *)(large + {len(self.large)})"
                self.large += key[1]
            else:
                name = self._names[key] = self._new(table.role)
                element, literals, remark = _literals(data)
                rows = textwrap.indent(textwrap.fill(", ".join(literals), _WIDTH - 4), "    ")
                self.tables.append(f"static const {element} {name}[] = {{{remark}\n{rows}\n}};")
        return self._names[key]

    def _new(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"


def _declaration(variable: Variable) -> str:
    return f"{variable.type}{'' if variable.type.endswith('*') else ' '}{variable.name}"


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
    shown = " ".join(map(str, data[:_MOST_INLINE])) + " ..." * (data.size > _MOST_INLINE)
    return f"uint{size}_t", hexadecimal, f" /* {data.dtype}: {shown} */"


def _laid_out(statement: list[str] | str) -> str:
    first, *rest = [statement] if isinstance(statement, str) else statement
    lines = [f"    {first}"]
    for piece in rest:
        lines[-1] += ","
        if len(lines[-1]) + len(piece) + 2 > _WIDTH:
            lines.append(" " * 7)
        lines[-1] += f" {piece}"
    return "\n".join(lines)
