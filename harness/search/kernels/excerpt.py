"""A new kernel round a piece of another, with the values that the piece has met.

Each work-item gets one sample of those values, from buffers, so that no compiler can fold them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, cycle, islice

import numpy as np

from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.kernels.launches import with_data
from clproof.harness.search.kernels.profile import Sample, Window
from clproof.reference.language import syntax
from clproof.reference.language.launch import Argument, Launch
from clproof.reference.language.memory import Memory
from clproof.reference.language.syntax import Node, binary, block, declare, index, name, number
from clproof.reference.language.types import INT, VOID, Type, of_dtype, pointer_to
from clproof.reference.math.sampler import Sampler
from clproof.reference.shapes import Array

# A device of the full profile takes at least 128 pointers.
_MAX_PARAMETERS = 100
Shows = Callable[[Candidate], bool | None]
"""Whether the device fails on it. None if that cannot be told."""


class Excerpt:
    """No new name is one of `taken`."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self.samples: Sequence[Sample] = ()
        """Those of the piece that is being added."""
        self.arguments: dict[str, Argument] = {}
        self._parameters: list[Node] = []
        self.item, self.counter = name(self.fresh("i")), name(self.fresh("n"))

    def fresh(self, stem: str) -> str:
        found = next(x for n in count(1) if (x := f"{stem}{n if n > 1 else ''}") not in self._taken)
        self._taken.add(found)
        return found

    def length(self, variable: str, element: Type) -> int:
        """How many elements hold all that was used of it."""
        return max([1, *(-(-each.size // element.size) for each in self._rows(variable))])

    def buffer(self, stem: str, element: Type, length: int = 1, variable: str = "") -> Node:
        """With `length` elements for each sample: those of `variable`, or else zeros."""
        if element.is_number:
            element = replace(element, name=of_dtype(element.dtype).name)
        data = np.zeros((len(self.samples), length * element.size), np.uint8)
        for row, given in zip(data, self._rows(variable), strict=True):
            row[: given.size] = given[: row.size]
        in_memory = element if element.space == "constant" else element.qualified("global")
        return self._parameter(self.fresh(stem), pointer_to(in_memory), Memory(data.ravel()))

    def image_or_sampler(self, text: str, type: Type, variable: str) -> Node:
        held = self.samples[0].get(variable) if self.samples else 0
        return self._parameter(
            self.fresh(text), type, held if isinstance(held, Memory | Sampler) else 0
        )

    def own(self, buffer: Node, length: int = 1, at: Node | None = None) -> Node:
        """An element of the work-item's part of a buffer."""
        start = binary(self.item, "*", number(length)) if length > 1 else self.item
        return index(buffer, binary(start, "+", at) if at else start)

    def candidate(self, of: Candidate, program: Node, body: Sequence[Node]) -> Candidate:
        """It has those functions of `program` that `body` calls."""
        launch = of.launch
        first = declare(INT, self.item.text, Node("call", "get_global_id", (number(0),)))
        parts = block(self._parameters), block([first, *body])
        kernel = Node("function", launch.kernel, parts, VOID, "kernel")
        others = (each for each in program.parts if not each.is_kernel)
        program = syntax.only_reached(program.having([*others, kernel]), [launch.kernel])
        size = (len(self.samples),) if launch.size else ()
        cut = Launch(program, launch.kernel, launch.options, self.arguments, size, (1,))
        return of.but(cut, self.item.text)

    def _rows(self, variable: str) -> list[Array]:
        held = (each.get(variable) for each in self.samples)
        rows = (each.used if isinstance(each, Window) else each for each in held)
        return [each if isinstance(each, np.ndarray) else np.zeros(0, np.uint8) for each in rows]

    def _parameter(self, text: str, type: Type, argument: Argument) -> Node:
        self._parameters.append(declare(type, text))
        self.arguments[text] = argument
        return name(text)


@dataclass(frozen=True, eq=False)
class Piece:
    """`written` adds its parameters to an excerpt, and gives its statements."""

    samples: Sequence[Sample]
    written: Callable[[Excerpt], list[Node]]
    names: frozenset[str] = frozenset()
    """Those that its statements use or declare."""


def excerpt_of(
    of: Candidate, program: Node, pieces: Sequence[Piece]
) -> tuple[Candidate, dict[Argument, Piece]]:
    """With it comes whose each argument is. Each piece repeats its samples to have as many."""
    excerpt = Excerpt({x.text for x in program.parts}.union(*(each.names for each in pieces)))
    body, owners = list[Node](), dict[Argument, Piece]()
    for piece in pieces:
        excerpt.samples = list(islice(cycle(piece.samples), max(len(x.samples) for x in pieces)))
        body += piece.written(excerpt) if len(pieces) == 1 else [block(piece.written(excerpt))]
        owners = dict.fromkeys(excerpt.arguments.values(), piece) | owners
    return excerpt.candidate(of, program, body), owners


def suspects(
    of: Candidate, program: Node, pieces: Iterable[Piece], shows: Shows
) -> Iterator[Candidate]:
    """Each alone, but only once it has failed among many, which take one compilation."""

    def among(some: Sequence[Piece]) -> Iterator[Candidate]:
        if not some:
            return
        together, owners = excerpt_of(of, program, some)
        if len(some) == 1:
            yield together
        elif shows(together) is not False:
            parts = some[: len(some) // 2], some[len(some) // 2 :]
            if together.wrong:
                guilty = owners[together.wrong.memory]
                parts = [guilty], [each for each in some if each is not guilty]
            for part in parts:
                yield from among(part)

    batch, parameters = list[Piece](), 0
    for piece in pieces:
        alone, owners = excerpt_of(of, program, [piece])
        if alone.run.flaw and of.launch.size:
            continue
        if (parameters := parameters + len(owners)) > _MAX_PARAMETERS:
            yield from among(batch)
            batch, parameters = [], len(owners)
        batch.append(piece)
    yield from among(batch)


def one_sample(of: Candidate) -> Iterator[Candidate]:
    launch, body = of.launch, of.launch.function.body
    if not of.sample:
        return
    rest = syntax.substituted(block(body.parts[1:]), {of.sample: number(0)})
    alone = with_data(launch, lambda memory: memory.data.reshape(launch.items, -1)[of.focus])
    program = syntax.replaced(launch.program, {body: rest})
    yield of.but(replace(alone, program=program, size=(1,) * bool(launch.size)))
