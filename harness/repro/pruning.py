"""A program's source without what its kernels do not use. What stays is as it was written."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from clproof.reference.language.preprocessing import SourceError, preprocessed

_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//.*|/\*(?s:.*?)\*/""")
_LINE = re.compile(r"(?:.*\\\n)*.*\n")
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)\s*(\w*)")
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)")
_INVOCATION = re.compile(r"[A-Z_\d]+\((\w+),.*\)\n")
_DEFINITIONS = (
    re.compile(r"\s*#\s*define\s+(\w+)"),
    re.compile(r"typedef\b(?s:.*?)(\w+);\n\Z"),
    re.compile(r"(?:__)?constant\b[^=(){},]*?(\w+)(?:\[\w*\])* *=(?:[^,{]*|[^,]*\{[^;]*\});\n\Z"),
    re.compile(r"(?:\w+[ *]+)+(\w+)\([^;{]*\)\s*\{"),
)


@dataclass(frozen=True)
class _Item:
    """A directive, a declaration or a function. One that defines no `names` must stay."""

    text: str
    names: frozenset[str]


def pruned(source: str, options: str, kernels: Collection[str]) -> str:
    """The source itself, if it cannot be understood."""
    if "__LINE__" in source or "??" in source:
        return source
    try:
        code = _COMMENT.sub(lambda match: match[1] or " ", source) + "\n"
        lines = [line.rstrip() + "\n" for line in _LINE.findall(code) if line.strip()]
        items = list(_items([*_settled(lines, options)], kernels))
        # A macro may stand for a kernel's name.
        aliases = re.findall(r"^#define (\w+) (\w+)$", code, re.MULTILINE)
        used = {*kernels, *(alias for alias, name in aliases if name in kernels)}
        # Only the preprocessor knows the names that are pasted together.
        while True:
            text = _closure(items, used)
            expanded = {*_NAME.findall(preprocessed(text, options))}
            pasted = expanded - used
            if all(item.names.isdisjoint(pasted) for item in items):
                return text if expanded >= {*kernels} else source
            used |= pasted
    except SourceError:
        return source


def _closure(items: list[_Item], used: set[str]) -> str:
    """Adds to `used` what is named by the items that stay, and gives their text."""
    while True:
        text = "".join(item.text for item in items if not item.names or item.names & used)
        if (names := {*_NAME.findall(text)}) <= used:
            return text
        used |= names


def _settled(lines: list[str], options: str) -> Iterator[str]:
    """Without the branches that no compiler takes. Where a driver's own macros count, all stay."""
    defined = {*re.findall(r"(?<!\S)-D\s*(\w+)", options)}
    known, directives = {"defined", *defined, *_switches()}, list[str]()
    # For each open conditional: "in" the branch that is taken, "before" or "after" it, or "open".
    states: list[str] = []

    def holds(word: str, name: str, line: str) -> bool | None:
        condition = line.partition(word)[2]
        if "open" in states or not known >= {*_NAME.findall(condition)}:
            return None
        if word.endswith("def"):
            return (name in defined) == (word == "ifdef")
        return "1" in preprocessed("".join([*directives, f"#if {condition}1\n#endif\n"]), options)

    for line in lines:
        word, name = match.groups() if (match := _DIRECTIVE.match(line)) else ("", "")
        dead = "before" in states or "after" in states
        if word.startswith("if"):
            taken = False if dead else holds(word, name, line)
            states.append("after" if dead else {None: "open", True: "in", False: "before"}[taken])
            dead = states[-1] != "open"
        elif word in ("elif", "else", "endif") and not states:
            raise SourceError(f"#{word} without #if")
        elif word == "endif":
            dead = states.pop() != "open"
        elif word in ("elif", "else") and states[-1] != "open":
            taken = states[-1] == "before" and (word == "else" or holds(word, name, line))
            if taken is None:
                raise SourceError("a driver's macro decides an #elif")
            states[-1], dead = "in" if taken else states[-1].replace("in", "after"), True
        elif word in ("define", "undef") and not dead:
            plain = "open" not in states and known >= {*_NAME.findall(line)[2:]}
            (known.add if plain else known.discard)(name)
            (defined.add if word == "define" else defined.discard)(name)
            directives += [line] * plain
        if not dead:
            yield line


@cache
def _switches() -> frozenset[str]:
    """The macros by which clproof chooses among its kernels' branches. No driver defines them."""
    texts = (f.read_text("utf-8") for f in files("clproof.kernels").iterdir() if ".cl" in f.name)
    conditions = re.findall(r"^\s*#\s*(?:el)?if\w*(.*)", "\n".join(texts), re.MULTILINE)
    return frozenset(re.findall(r"\b(?!CL|FP_)[A-Z]\w*", " ".join(conditions)))


def _items(lines: list[str], kernels: Collection[str]) -> Iterator[_Item]:
    text, depth = "", 0
    for line in lines:
        directive = _DIRECTIVE.match(line)
        if not directive:
            code = _COMMENT.sub("", line)
            depth += sum(map(code.count, "({")) - sum(map(code.count, ")}"))
        alone = not text and bool(directive or _INVOCATION.fullmatch(line))
        text += line
        if not depth and (alone or (not directive and line.endswith((";\n", "}\n")))):
            yield _Item(text, frozenset(_names(text, kernels)))
            text = ""
    if text:
        raise SourceError("its brackets do not match")


def _names(text: str, kernels: Collection[str]) -> list[str]:
    if invoked := _INVOCATION.fullmatch(text):
        # What it makes is named after its first argument.
        wanted = not kernels or any(f"_{name}".endswith(f"_{invoked[1]}") for name in kernels)
        return [] if wanted else [invoked[1]]
    bare = _ATTRIBUTE.sub("", text)
    if enumerated := re.fullmatch(r"enum \{([\w\s,]*)\};\n", bare):
        return _NAME.findall(enumerated[1])
    match = next(filter(None, (each.match(bare) for each in _DEFINITIONS)), None)
    is_function = match is not None and match.re is _DEFINITIONS[-1]
    # Without a kernel to start from, the build itself is what matters.
    return [] if not match or (is_function and not kernels and "void " in match[0]) else [match[1]]
