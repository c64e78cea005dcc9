"""What a trace's programs hold, and the layer that changes them."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from clproof.engine.devices.device import Device
from clproof.engine.opencl.calls import BUILDS
from clproof.engine.opencl.handles import Program
from clproof.engine.opencl.trace import Step
from clproof.engine.opencl.transport import Call, Depth, Layer
from clproof.reference.language.preprocessing import SourceError, preprocessed

_CALLED = re.compile(r"(\w+)\s*\(")
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")
_HEAD = re.compile(r"(\w+)\s*\([^{};=]*\)\s*\{")
_STD = re.compile(r"-cl-std=CL(\d)\.(\d)")


class Rewriting(Layer):
    """`source` is told the options too, where they are known before the build."""

    depth, minds_launches = Depth.WORKAROUND, False

    def __init__(
        self,
        source: Callable[[str, str], str] = lambda source, options: source,
        options: Callable[[str], str] = lambda options: options,
    ) -> None:
        self._source, self._options = source, options

    def make(self, call: Call) -> None:
        if call.name == "clCreateProgramWithSource":
            rewrite_source(call, self._source)
        elif call.name in BUILDS and call["options"] is not None:
            call["options"] = self._options(call["options"])
        self.inner.make(call)


def rewrite_source(call: Call, rewritten: Callable[[str, str], str]) -> None:
    """The program's handle keeps the source that the case gave."""
    assert isinstance(call.gives, Program)
    given = "".join(call["strings"] or ())
    if (changed := rewritten(given, call.gives.options)) != given:
        call["count"], call["strings"] = 1, (changed,)


@dataclass(frozen=True)
class Code:
    source: str
    options: str
    text: str
    """Preprocessed, and without the functions that no launched kernel reaches."""
    calls: frozenset[str]


def codes_of(steps: Sequence[Step], device: Device) -> list[Code]:
    """A program that is never launched counts whole, since its build may be what fails."""
    sources, options, kernels = {}, {}, {}
    launched: dict[object, set[str]] = defaultdict(set)
    for step in steps:
        if step.name == "clCreateProgramWithSource":
            sources[step.gives] = "".join(step["strings"] or ())
        elif step.name in BUILDS[:2]:
            options[step["program"]] = step["options"] or ""
        elif step.name == "clCreateKernel":
            kernels[step.gives] = step["program"], step["name"]
        elif "kernel" in step.function.parameters and step["kernel"] in kernels:
            program, name = kernels[step["kernel"]]
            launched[program].add(name)
    macros = (*device.extensions, *device.language.features, *["__IMAGE_SUPPORT__"] * device.images)
    return [
        code_of(source, options.get(program, ""), frozenset(launched[program]), macros)
        for program, source in sources.items()
    ]


@lru_cache(maxsize=256)
def code_of(
    source: str, options: str, kernels: frozenset[str], macros: tuple[str, ...] = ()
) -> Code:
    try:
        text = _reached(_preprocessed(source, options, macros), kernels)
    except SourceError:
        text = f"{options}\n{source}"
        return Code(source, options, text, frozenset(re.findall(r"\w+", text)))
    return Code(source, options, text, frozenset(_CALLED.findall(text)))


@lru_cache(maxsize=64)
def _preprocessed(source: str, options: str, of_device: tuple[str, ...]) -> str:
    major, minor = (_STD.findall(options) or [(1, 2)])[-1]
    macros = [f"__OPENCL_C_VERSION__={major}{minor}0", "__ENDIAN_LITTLE__", *of_device]
    macros += ["__FAST_RELAXED_MATH__"] * ("-cl-fast-relaxed-math" in options)
    return preprocessed(source, options, macros)


def _reached(text: str, kernels: frozenset[str]) -> str:
    functions, reached = defaultdict[str, list[str]](list), [" ".join(kernels)]
    start = depth = 0
    for mark in re.finditer(r"[{};]|^\s*#.*", text, re.MULTILINE):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if depth == 0:
            piece, start = text[start : mark.end()], mark.end()
            head = _HEAD.search(_ATTRIBUTE.sub("", piece[: piece.find("{") + 1]))
            (functions[head[1]] if head else reached).append(piece)
    if not kernels or not kernels <= functions.keys():
        return text
    for piece in reached:
        reached += (each for name in re.findall(r"\w+", piece) for each in functions.pop(name, ()))
    return "\n".join(reached)
