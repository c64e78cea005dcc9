"""Oclgrind has no half arithmetic, so it checks a kernel's twin that has floats for halves."""

import re
from dataclasses import replace

import numpy as np

from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.kernels.launches import retyped, with_data
from clproof.reference.language.launch import Launch
from clproof.reference.language.machine import ACCESS
from clproof.reference.language.memory import Memory
from clproof.reference.language.syntax import Node, rewritten
from clproof.reference.language.types import Type
from clproof.reference.shapes import Array

_EXTENSION = "cl_khr_fp16"
_RENAMED = {
    r"^convert_half": "convert_float",
    r"^as_half": "convert_float",
    r"^(read|write)_imageh": r"\1_imagef",
}


def with_floats(of: Candidate) -> Launch:
    """The launch itself, if it has no halves but in memory."""
    launch = of.launch
    pragmas = [x for x in launch.program.parts if x.kind == "pragma" and _EXTENSION in x.text]
    if not pragmas:
        return launch

    def widened(type: Type) -> Type:
        return replace(type, name="float") if type.name == "half" else type

    def renamed(text: str) -> str:
        for old, new in _RENAMED.items():
            text = re.sub(old, new, text)
        return text

    def wider(memory: Memory) -> Array:
        if launch.scalar_of(memory).name != "half":
            return memory.data
        return memory.data.view(np.float16).astype(np.float32).view(np.uint8)

    program = launch.program.having(x for x in launch.program.parts if x not in pragmas)
    program = rewritten(retyped(program, widened, renamed), _without_halves)
    return replace(with_data(launch, wider), program=program)


def _without_halves(node: Node) -> Node:
    if node.kind == "number" and node.text[-1] in "hH":
        return replace(node, text=f"{node.text[:-1]}f")
    if not (node.kind == "call" and (access := ACCESS.fullmatch(node.text)) and access[2]):
        return node
    if access[3]:
        return replace(node, text=f"v{access[1]}{access[3]}")
    *value, offset, pointer = node.parts
    element = Node("index", parts=(pointer, offset))
    return Node("assign", "=", (element, *value)) if value else element
