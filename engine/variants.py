"""The ways in which one piece of work can be launched, of which a tuner may choose."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec

from clproof.reference.graph import InputType, Node
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array, Shape, format_shape

Knob: TypeAlias = Literal["tile", "group"]


@dataclass(frozen=True)
class Variant:
    """The rows and columns of kernels/tile.cl, or a work-group of independent work-items."""

    knob: Knob
    size: Shape

    def __str__(self) -> str:
        return f"{self.knob}-{format_shape(self.size)}"


def _variants(tiles: list[Shape], groups: list[int]) -> tuple[Variant, ...]:
    return (*(Variant("tile", t) for t in tiles), *(Variant("group", (g,)) for g in groups))


RAPID = _variants([(64, 64), (16, 64)], [256])
NORMAL = RAPID + _variants([(32, 32), (16, 16)], [16, 128])
VARIANTS = {str(v): v for v in NORMAL + _variants([(32, 64), (64, 16)], [32, 512])}
"""All that a tuner can pick. The runtime suite generates cases for each."""


@dataclass(frozen=True)
class Work:
    """A node and those fused into it, with the values that they read."""

    nodes: tuple[Node, ...]
    fed: Mapping[str, InputType]
    constants: Mapping[str, Array]
    precision: str
    layout: str

    def digest(self) -> str:
        """The same for work that differs only in its names and its weights."""
        names = [name for node in self.nodes for name in (*node.inputs, *node.outputs)]
        facts: list[object] = [self.precision, self.layout]
        for node in self.nodes:
            facts += [node.op, node.version, dict(node.attributes), list(map(bool, node.outputs))]
            for position, name in enumerate(node.inputs):
                facts.append(names.index(name) if name else None)
                if name in self.fed:
                    facts += ["fed", self.fed[name].dtype.name, self.fed[name].dims]
                elif name in self.constants:
                    array, static = self.constants[name], position in OPS[node.op].static
                    facts += [array] if static else [array.dtype.name, array.shape]
        data = msgspec.msgpack.encode(
            facts, order="sorted", enc_hook=lambda a: (a.dtype.name, a.shape, a.tolist())
        )
        return hashlib.sha256(data).hexdigest()

    def __str__(self) -> str:
        shapes = ", ".join(format_shape(each.dims or ()) for each in self.fed.values())
        ops = " + ".join(node.op for node in self.nodes)
        return f"{ops} of {shapes or 'constants'} ({self.precision}, {self.layout})"


@dataclass(frozen=True)
class Question:
    """Asked at each launch that has a knob. `plain` is the size that the engine would take."""

    work: Work
    knob: Knob
    plain: Shape
    fits: Callable[[Shape], bool]

    def answer(self, variant: Variant | None) -> Shape:
        usable = variant and variant.knob == self.knob and self.fits(variant.size)
        return variant.size if variant and usable else self.plain


Chooser: TypeAlias = Callable[[Question], Shape]


@dataclass
class Forced:
    """Chooses one variant wherever it fits."""

    variant: Variant | None
    taken: bool = False
    mattered: bool = False
    """Whether the engine would have chosen otherwise."""

    def __call__(self, question: Question) -> Shape:
        size = question.answer(self.variant)
        self.taken |= self.variant == Variant(question.knob, size)
        self.mattered |= size != question.plain
        return size
