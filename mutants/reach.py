"""Which recorded cases reach a mutant, and in which order to try them."""

import ast
import re
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from clproof.kernels import source
from mutants.corpus import Entry
from mutants.mutant import Mutant, digest, installed
from mutants.planting import mutated_sources
from mutants.recording import SIMULATED, Tag

_FIRST_TRIED = 100
_SMALL_BYTES = 1 << 17
_ATTRIBUTE = re.compile(r"__attribute__ ?\(\(.*?\)\)+")
_WORD = re.compile(r"\w+")


class Reach:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries: dict[Tag, list[Entry]] = defaultdict(list)
        for entry in entries:
            for tag in entry.met if entry.sound else ():
                self._entries[tag].append(entry)
        self.drawn = {entry.key for entry in entries if entry.sound}
        self._last: dict[Mutant, list[Entry]] = {}

    def cases(self, mutant: Mutant) -> list[Entry]:
        """The likeliest first: some small cases of each program, the others, and the large."""
        if mutant not in self._last:
            self._last = {mutant: self._ordered(self._tags(mutant))}
        return self._last[mutant]

    def _ordered(self, tags: set[Tag]) -> list[Entry]:
        groups: dict[frozenset[Tag], list[Entry]] = defaultdict(list)
        entries = {(e.key, e.test): e for tag in tags for e in self._entries.get(tag, ())}
        for _, entry in sorted(entries.items()):
            # A build costs as much as a hundred cases.
            programs = frozenset(tag[1::2] for tag in entry.met if tag[0] == "kernel")
            groups[programs | entry.met & {SIMULATED}].append(entry)
        ranked = sorted(groups.items(), key=lambda item: (bool(item[0]), -len(item[1])))
        places = (
            (entry.size > _SMALL_BYTES or entry.seconds > 5, place >= _FIRST_TRIED, entry)
            for _, group in ranked
            for place, entry in enumerate(group)
        )
        return [entry for *_, entry in sorted(places, key=lambda item: item[:2])]

    def _tags(self, mutant: Mutant) -> set[Tag]:
        if mutant.target == "seam":
            return {("seam", mutant.name)}
        if mutant.target == "launcher":
            return {("launcher", mutant.file, line) for line in _lines(mutant)}
        texts = mutated_sources(mutant)
        tags = [tag for tag in self._entries if tag[0] == "kernel" and tag[1] in texts]
        changed = {
            (file, options): _changed(source(file), texts[file], options)
            for file, options in {tag[1::2] for tag in tags}
        }
        return {tag for tag in tags if {tag[2], ""} & changed[tag[1::2]]}


def basis(engine: str, entries: Sequence[Entry]) -> str:
    return digest(engine, sorted(entry.key for entry in entries))


def _lines(mutant: Mutant) -> range:
    """Those of the innermost statement; for one outside any function, all."""
    text = installed(mutant.file).read_text(encoding="utf-8")
    spans = [
        range(node.lineno, (node.end_lineno or 0) + 1)
        for function in ast.walk(ast.parse(text))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.stmt)
    ]
    around = [span for span in spans if mutant.line in span]
    return min(around, key=len, default=range(1, text.count("\n") + 1))


def _changed(plain: str, mutated: str, options: str) -> set[str]:
    """The functions that differ or call one that does. "" stands for all that is no function."""
    before, after = _plain_functions(plain, options), _functions(mutated, options)
    changed = {name for name in before.keys() | after if before.get(name) != after.get(name)}
    callees = {name: set(_WORD.findall(text)) for name, text in before.items() if changed}
    while callers := {name for name, called in callees.items() if called & changed} - changed:
        changed |= callers
    return changed


@cache
def _plain_functions(text: str, options: str) -> dict[str, str]:
    return _functions(text, options)


def _functions(text: str, options: str) -> dict[str, str]:
    defines = [option for option in options.split() if option.startswith("-D")]
    command = ["cpp", "-P", "-undef", "-nostdinc", *defines]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    code, functions = " ".join(done.stdout.split()), defaultdict[str, str](str)
    functions[""], depth, start = str(done.returncode), 0, 0
    for match in re.finditer(r"[{};]", code):
        depth += {"{": 1, "}": -1, ";": 0}[match[0]]
        if depth == 0:
            unit, start = code[start : match.end()], match.end()
            head = re.search(r"(\w+) ?\(.*\) *$", _ATTRIBUTE.sub("", unit.partition("{")[0]))
            functions[head[1] if head and match[0] == "}" else ""] += unit
    functions[""] += code[start:]
    return functions
