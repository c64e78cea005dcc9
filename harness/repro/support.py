"""The helpers of a repro.c, as its reader gets them and as triage builds them."""

import re
from functools import cache
from importlib.resources import files
from string import Template

from clproof.engine.opencl import c_support
from clproof.harness.repro.c_text import laid_out

C_TYPES = {
    **{
        f"{k}{n}": f"{word}{n}_t"
        for k, word in (("i", "int"), ("u", "uint"))
        for n in (8, 16, 32, 64)
    },
    **{"f16": "uint16_t", "f32": "float", "f64": "double"},
}
_FOR_TRIAGE = re.compile(r"/\*\+ (.*?)\*/")
_NOTE = re.compile(r"^ *(?:/\*\+ .*\*/|note_broken\(.*\);)\n", re.MULTILINE)
_QUERY = re.compile(r"\bdevice_(text|number)\(([^()]*)\)")
_FORMULA = re.compile(r"\$(\w+)\(([^()]*)\)")
_AGENTS_OWN = {"say", "note_broken", "device_text", "device_number"}
_COUNTING, _NOT_COUNTING = "\nstatic cl_int status, wrong_results;", "\nstatic cl_int status;"
_MAIN = "\n\nint main("


def support_for(main: str) -> tuple[str, str, str]:
    """The includes, OpenCL's declarations and the helpers that `main` needs."""
    includes, declared, helpers = c_support.parts_for(main, [*_helpers()])
    counts = "++wrong_results" in helpers or "(wrong_results)" in main
    return includes, declared, helpers if counts else helpers.replace(_COUNTING, _NOT_COUNTING)


def with_notes(source: str) -> str:
    """The same program, which also tells triage what happens. No call and no check changes."""
    start, main, body = source.rpartition(_MAIN)
    includes, *others = start.replace(_NOT_COUNTING, _COUNTING).split("\n\n")
    noting = [_helpers().get(paragraph, paragraph) for paragraph in others]
    body = re.sub(r"^ +(?=expect_)", r"\g<0>checks_begun++, ", body, flags=re.MULTILINE)
    return "\n\n".join([includes, _shipped("notes.h"), *noting]) + main + body


@cache
def _helpers() -> dict[str, str]:
    """Each paragraph, and the same with its notes."""
    own = [
        each
        for text in c_support.paragraphs(re.sub(r" \\\n *", " ", _shipped("short_helpers.h")))
        for each in _typed(text)
    ]
    replaced = {name for text in own for name in c_support.defined_in(text)} | _AGENTS_OWN
    shared = [
        _QUERY.sub(r"ask(\2)->\1", text)
        for text in c_support.helpers()
        if (names := c_support.defined_in(text)) and names.isdisjoint(replaced)
    ]
    return {_plain(text): _FOR_TRIAGE.sub(r"\1", text) for text in (*own, *shared)}


def _plain(text: str) -> str:
    lines = re.sub(r"\bsay\(", "printf(", _FOR_TRIAGE.sub("", _NOTE.sub("", text))).split("\n")
    return "\n".join(map(laid_out, lines))


def _typed(template: str) -> list[str]:
    return [_for_type(template, type) for type in C_TYPES] if "$" in template else [template]


def _for_type(template: str, type: str) -> str:
    kind, bits = type[0], int(type[1:])
    signed = "%lld" if bits == 64 else "%d"
    conversion = {"i": signed, "u": "0x%02x" if bits == 8 else signed.replace("d", "u")}
    value = {"f16": "half_value({})", "i64": "(long long){}", "u64": "(unsigned long long){}"}

    def formula(match: re.Match[str]) -> str:
        operands = match[2].split(", ")
        values = [value.get(type, "{}").format(each) for each in operands]
        match match[1]:
            case "value":
                return values[0]
            case "differs" if type in ("f32", "f64"):
                return "memcmp(&{}, &{}, sizeof *got)".format(*operands)
            case "differs":
                return "{} != {}".format(*operands)
            case "between" if kind == "f":
                return "is_between({}, {}, {})".format(*values)
        return "({0} <= {1} && {1} <= {2})".format(*(values if kind == "f" else operands))

    shown = conversion.get(kind, "%.17g" if bits == 64 else "%.9g")
    words = {"type": type, "T": C_TYPES[type], "F": shown, "code": f"{kind}{bits // 8}"}
    return Template(_FORMULA.sub(formula, template.replace("$type(", "${type}("))).substitute(words)


def _shipped(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")
