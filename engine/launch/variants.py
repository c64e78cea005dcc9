"""The ways in which one piece of work can be launched, of which a tuner may choose."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec

from clproof.reference.graph import InputType, Node
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array, Shape, format_shape

Knob: TypeAlias = Literal["product", "tile", "width", "group"]


@dataclass(frozen=True)
class Variant:
    """One setting of a knob.

    product: a form of kernels/product.cl. tile: the rows and columns of kernels/tile.cl. width:
    that of kernels/wide.cl. group: a work-group of independent work-items.
    """

    knob: Knob
    size: Shape

    def __str__(self) -> str:
        return f"{self.knob}-{format_shape(self.size)}"


# Rows, columns and slices of kernels/product_tiles.cl, for the largest GEMMs first.
GEMM_TILES = (
    (128, 128, 1),
    (64, 64, 1),
    (32, 64, 2),
    (16, 64, 4),
    (32, 32, 4),
    (16, 32, 8),
    (16, 16, 16),
)
# For devices whose work-groups are too small for those.
NARROW_TILES = ((32, 32, 1), (16, 16, 1))
# The rows and columns that kernels/product_strips.cl keeps in registers. The first fills AVX2's,
# and the last AVX-512's.
STRIPS = ((6, 16), (12, 16), (4, 64))


def _variants(
    products: Sequence[Shape], tiles: list[Shape], groups: list[int]
) -> tuple[Variant, ...]:
    return (
        *(Variant("product", size) for size in products),
        *(Variant("tile", size) for size in tiles),
        *(Variant("group", (size,)) for size in groups),
    )


RAPID = _variants([*STRIPS, *GEMM_TILES[1:]], [(64, 64), (16, 64)], [256])
NORMAL = RAPID + _variants(GEMM_TILES[:1], [(32, 32), (16, 16)], [16, 128])
_REST = _variants(NARROW_TILES, [(32, 64), (64, 16)], [32, 512])
VARIANTS = {str(v): v for v in (*NORMAL, *_REST, Variant("width", (4,)), Variant("width", (16,)))}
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
