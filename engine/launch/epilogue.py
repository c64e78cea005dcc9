"""Turn the elementwise nodes after a kernel into a table for kernels/epilogue.cl."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from clproof.engine.memory.storage import FLOAT, as_stored
from clproof.reference.graph import Node
from clproof.reference.ops.elementwise import limits
from clproof.reference.shapes import Array, DType, Shape

# In the order of their enums in kernels/epilogue.cl.
Operation = IntEnum(
    "Operation",
    "KEEP ADD SUBTRACT MULTIPLY DIVIDE AT_LEAST AT_MOST LEAK SIGMOID TANH ERF HARD_SWISH",
    start=0,
)
Source = IntEnum("Source", "ITSELF KEPT NUMBER BY_CHANNEL TENSOR", start=0)

_BINARY = {
    "Add": Operation.ADD,
    "Div": Operation.DIVIDE,
    "Mul": Operation.MULTIPLY,
    "Sub": Operation.SUBTRACT,
}
_UNARY = {
    "Erf": Operation.ERF,
    "HardSwish": Operation.HARD_SWISH,
    "Sigmoid": Operation.SIGMOID,
    "Tanh": Operation.TANH,
}
_ELEMENTWISE = {*_BINARY, *_UNARY, "Clip", "HardSigmoid", "LeakyRelu", "PRelu", "Relu"}
LINKS = frozenset({*_ELEMENTWISE, "BatchNormalization"})
"""The ops that an epilogue can do."""
HEADS = frozenset({*_ELEMENTWISE, "Conv", "ConvTranspose", "Gemm", "MatMul"})
"""The ops whose kernels have one."""


@dataclass
class Epilogue:
    program: list[tuple[int, int, int, int]] = field(default_factory=list)
    numbers: list[float] = field(default_factory=lambda: [0.0])
    tensor: str = ""
    """The one value of the output's shape that it reads, such as a residual."""

    def followed_by(self, other: "Epilogue") -> "Epilogue":
        """Both in one table. Neither reads a tensor."""
        moved = [(op, of, at + len(self.numbers), swap) for op, of, at, swap in other.program]
        return Epilogue(self.program + moved, self.numbers + other.numbers)


@dataclass(frozen=True)
class Depthwise:
    """A convolution in groups that alone reads a chain's end, with the chain behind it."""

    node: Node
    weights: Sequence[Shape]
    """The shapes of its weights, and of its bias if it has one."""
    chain: "Chain"
    always: bool
    """Whether to take it on even where that is no faster."""


@dataclass
class Chain:
    """`links` read `head`, each other, constants, and earlier values, whose shapes are `tensors`.

    `last_use` counts from the first link.
    """

    head: str
    dtype: DType
    links: Sequence[Node]
    constants: Mapping[str, Array]
    tensors: Mapping[str, Shape]
    last_use: Mapping[str, float]
    taken: Sequence[Node] = ()
    depthwise: Depthwise | None = None

    def take(
        self, shape: Shape, storage: DType, channel_axis: int | None, beside: bool
    ) -> Epilogue | None:
        """The most links that fit, such that nothing else needs a value between them."""
        names = [self.head, *(node.outputs[0] for node in self.links)]
        for count in range(len(self.links) if storage.kind == "f" else 0, 0, -1):
            if all(self.last_use[name] < count for name in names[:count]):
                writer = _Writer(self, shape, storage, channel_axis)
                try:
                    for position in range(count):
                        writer.add(position)
                except _DoesNotFit:
                    continue
                if writer.epilogue.tensor and not beside:
                    continue
                self.taken = self.links[:count]
                return writer.epilogue
        return None


class _DoesNotFit(Exception):
    """The node then runs by itself, which is also where an invalid one is refused."""


def _need(condition: object) -> None:
    if not condition:
        raise _DoesNotFit


class _Writer:
    """The kernel holds two values: the latest, and one that it was told to keep."""

    def __init__(self, chain: Chain, shape: Shape, storage: DType, axis: int | None) -> None:
        self.epilogue = Epilogue()
        self._chain, self._shape, self._storage, self._axis = chain, shape, storage, axis
        self._latest = self._kept = chain.head

    def add(self, position: int) -> None:
        node, last_use = self._chain.links[position], self._chain.last_use
        if last_use[self._latest] > position and self._kept != self._latest:
            _need(last_use[self._kept] < position)
            self._step(Operation.KEEP)
            self._kept = self._latest
        if node.op in _BINARY:
            self._binary(node)
        else:
            _need(node.inputs[0] == self._latest)
            self._unary(node)
        self._latest = node.outputs[0]

    def _binary(self, node: Node) -> None:
        _need(self._latest in node.inputs)
        swapped = node.inputs[0] != self._latest
        other = node.inputs[0 if swapped else 1]
        if other in (self._latest, self._kept):
            source = Source.ITSELF if other == self._latest else Source.KEPT
            self.epilogue.program.append((_BINARY[node.op], source, 0, swapped))
        elif other in self._chain.tensors:
            _need(self._chain.tensors[other] == self._shape and self.epilogue.tensor in ("", other))
            self.epilogue.tensor = other
            self.epilogue.program.append((_BINARY[node.op], Source.TENSOR, 0, swapped))
        else:
            self._step(_BINARY[node.op], self._broadcasting(other), swapped)

    def _unary(self, node: Node) -> None:
        attributes = node.attributes
        match node.op:
            case "Relu":
                self._step(Operation.AT_LEAST, 0.0)
            case "LeakyRelu":
                self._step(Operation.LEAK, attributes["alpha"])
            case "PRelu":
                self._step(Operation.LEAK, self._broadcasting(node.inputs[1]))
            case "Clip":
                names = (*node.inputs[1:], "", "")[:2]
                low, high = map(self._limit, names, limits(self._storage))
                self._clip(low, high)
            case "HardSigmoid":
                self._step(Operation.MULTIPLY, attributes["alpha"])
                self._step(Operation.ADD, attributes["beta"])
                self._clip(0.0, 1.0)
            case "BatchNormalization":
                _need(not attributes["training_mode"] and self._axis == 1)
                scale, bias, mean, variance = map(self._statistic, node.inputs[1:])
                with np.errstate(all="ignore"):
                    factor = scale / np.sqrt(variance + np.float32(attributes["epsilon"]))
                self._step(Operation.SUBTRACT, mean)
                self._step(Operation.MULTIPLY, factor)
                self._step(Operation.ADD, bias)
            case _:
                self._step(_UNARY[node.op])

    def _clip(self, low: Array | float, high: Array | float) -> None:
        self._step(Operation.AT_LEAST, low)
        self._step(Operation.AT_MOST, high)

    def _step(
        self, operation: Operation, numbers: Array | float | None = None, swapped: bool = False
    ) -> None:
        source, start = Source.ITSELF, len(self.epilogue.numbers)
        if numbers is not None:
            listed = np.ravel(numbers).tolist()
            source = Source.NUMBER if len(listed) == 1 else Source.BY_CHANNEL
            # A kernel reads the numbers of a run of channels at once, also at the end.
            self.epilogue.numbers += listed + [0.0] * 63 * (source == Source.BY_CHANNEL)
        self.epilogue.program.append((operation, source, start, swapped))

    def _constant(self, name: str, storage: DType) -> Array:
        """Rounded as it would be for a kernel of its own."""
        constants = self._chain.constants
        _need(name in constants and constants[name].dtype == self._chain.dtype)
        return as_stored(constants[name], storage)

    def _broadcasting(self, name: str) -> Array:
        array, rank = self._constant(name, self._storage), len(self._shape)
        lengths = (1,) * (rank - array.ndim) + array.shape
        by_channel = tuple(n if i == self._axis else 1 for i, n in enumerate(self._shape))
        _need(lengths in ((1,) * rank, by_channel))
        return array

    def _limit(self, name: str, default: float) -> Array:
        array = self._constant(name, self._storage) if name else np.asarray(default)
        _need(array.shape in ((), (1,)))
        return array

    def _statistic(self, name: str) -> Array:
        array = self._constant(name, FLOAT)
        _need(array.shape == self._shape[1:2])
        return array
