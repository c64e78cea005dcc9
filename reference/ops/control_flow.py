"""Ops that run graphs of their own: If, Loop and Scan.

Such a node's inputs end with all that its bodies read from outside.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.graph import Body, Node
from clproof.reference.ops.record import Op
from clproof.reference.room import Room
from clproof.reference.shapes import Array, format_shape, limited, only_element, positive_axis

# For a loop together with those inside it, since their counts multiply.
MAX_ITERATIONS = 100_000
BRANCHES = ("then_branch", "else_branch")
_HOW = ("axes", "directions")
# Takes a body, its arguments and the loop that it runs in.
_Runner: TypeAlias = Callable[[Body, Sequence[Array], "Iteration | None"], list[Array]]


def _truth(what: str, x: Array) -> bool:
    require(x.dtype == bool, f"{what} must be bool, not {x.dtype}")
    return bool(only_element(what, x))


def branch_taken(condition: Array) -> str:
    return BRANCHES[not _truth("the condition", condition)]


class Iteration:
    """How far a Loop or a Scan has come.

    What is carried from one iteration to the next is only handed on, so it may lie on a device.
    `read` gives any value as an array.
    """

    def __init__(
        self,
        node: Node,
        values: Mapping[str, Any],
        within: "Iteration | None" = None,
        read: Callable[[Any], Array] = np.asarray,
    ) -> None:
        self.body: Body = node.attributes["body"]
        self._node, self._read, self._count, self._room = node, read, 0, Room()
        self._outermost: Iteration = within._outermost if within else self
        self._begun = 0
        given = [values[name] if name else None for name in node.inputs[: len(self.body.inputs)]]
        self._most: float = np.inf
        self._may_stop = node.op == "Loop" and not self._stays_true(values)
        self._condition, self._scanned = np.array(True), list[Array]()
        if node.op == "Loop":
            trips, condition, *self._carried = given
            if trips is not None:
                require(trips.dtype == np.int64, f"the trip count must be int64, not {trips.dtype}")
                self._most = only_element("the trip count", read(trips))
            self._condition = self._condition if condition is None else read(condition)
        else:
            first = len(given) - node.attributes["num_scan_inputs"]
            self._carried = given[:first]
            self._scan(given[first:])
        self._stacks: list[list[Array]] = [[] for _ in node.outputs[len(self._carried) :]]

    def is_due(self) -> bool:
        """Whether there is to be another iteration."""
        return self._count < self._most and _truth("the condition", self._condition)

    def goes_on(self) -> bool:
        """The same, and that iteration counts toward the limit."""
        if not self.is_due():
            return False
        left = self._most - self._count
        certain = 1 if self._may_stop else left
        if self._outermost._begun + certain > MAX_ITERATIONS:
            cause = (
                "it never ends: it has no trip count, and its condition never changes"
                if certain == np.inf
                else "it has not ended in time"
                if certain == 1
                else f"it would run {left:,} times"
            )
            raise UnsupportedError(
                f"{cause}; the limit is {MAX_ITERATIONS:,} iterations for a loop with those in it"
            )
        self._outermost._begun += 1
        return True

    def arguments(self) -> list[Any]:
        if self._node.op == "Loop":
            return [np.array(self._count, np.int64), self._condition, *self._carried]
        return [*self._carried, *(x[self._count, ...] for x in self._scanned)]

    def take(self, results: Sequence[Any]) -> None:
        """What the body gave."""
        if self._node.op == "Loop":
            self._condition, results = self._read(results[0]), results[1:]
        self._carried, self._count = list(results[: len(self._carried)]), self._count + 1
        for stack, y in zip(self._stacks, results[len(self._carried) :], strict=True):
            if stack and stack[0].shape != y.shape:
                shapes = f"{format_shape(stack[0].shape)} to {format_shape(y.shape)}"
                require(False, f"a scan output changes its shape, from {shapes}")
            stack.append(self._read(y))
            with self._room.for_node([]):
                limited((len(stack), *y.shape))

    def results(self) -> list[Array]:
        """They share no memory with what the node read."""
        results = [np.array(self._read(x)) for x in self._carried]
        axes, backward = (self._listed(f"scan_output_{x}", self._stacks) for x in _HOW)
        for i, stack in enumerate(self._stacks):
            y = np.stack(stack) if stack else self._empty(i - len(self._stacks))
            y = np.moveaxis(y[::-1] if backward[i] else y, 0, positive_axis(axes[i], y.ndim))
            results.append(np.ascontiguousarray(y))
        return results

    def _stays_true(self, values: Mapping[str, Any]) -> bool:
        """Whether the body only hands on its condition, or a true one from outside."""
        name = self.body.outputs[0]
        for node in reversed(self.body.nodes):
            if node.op == "Identity" and node.outputs[0] == name:
                name = node.inputs[0]
        outside = name in self._node.inputs
        return bool(self._read(values[name]).all()) if outside else name == self.body.inputs[1]

    def _scan(self, inputs: Sequence[Any]) -> None:
        axes, backward = (self._listed(f"scan_input_{x}", inputs) for x in _HOW)
        for i, x in enumerate(map(self._read, inputs)):
            x = np.moveaxis(x, positive_axis(axes[i], x.ndim), 0)
            self._scanned.append(x[::-1] if backward[i] else x)
        lengths = sorted({len(x) for x in self._scanned})
        require(len(lengths) == 1, f"the scan inputs have different lengths: {lengths}")
        self._most = lengths[0]

    def _listed(self, attribute: str, each: Sequence[object]) -> list[int]:
        numbers: list[int] = self._node.attributes.get(attribute, [0] * len(each))
        require(len(numbers) == len(each), f"{attribute} must hold {len(each)} numbers")
        return numbers

    def _empty(self, output: int) -> Array:
        """With no iteration, only the body's declaration tells the shape. Open lengths are 0."""
        if not (declared := self.body.types[output]):
            name = self.body.outputs[output]
            raise UnsupportedError(f"it has no iteration, and its body gives {name!r} no type")
        lengths = (dim if isinstance(dim, int) else 0 for dim in declared.dims or ())
        return np.zeros(limited((0, *lengths)), declared.dtype)


def if_(
    node: Node, values: Mapping[str, Array], run: _Runner, within: Iteration | None
) -> list[Array]:
    with node.named_in_errors():
        branch = branch_taken(values[node.inputs[0]])
    return [np.array(y) for y in run(node.attributes[branch], [], within)]


def iterate(
    node: Node, values: Mapping[str, Array], run: _Runner, within: Iteration | None
) -> list[Array]:
    with node.named_in_errors():
        iteration = Iteration(node, values, within)
        while iteration.goes_on():
            iteration.take(run(iteration.body, iteration.arguments(), iteration))
        return iteration.results()


def _require_counts(body: Body, what: str, inputs: int, outputs: int) -> None:
    for side, due, names in (("inputs", inputs, body.inputs), ("outputs", outputs, body.outputs)):
        require(len(names) == due, f"{what} must have {due} {side}, not {len(names)}")


def _checked_if(node: Node) -> Node:
    for branch in BRANCHES:
        _require_counts(node.attributes[branch], branch, 0, len(node.outputs))
    return node


def _checked_loop(node: Node) -> Node:
    body, inputs = node.attributes["body"], (*node.inputs, "", "")[: max(len(node.inputs), 2)]
    _require_counts(body, "its body", len(inputs), len(node.outputs) + 1)
    require(all(inputs[2:]), "a value that it carries is left out")
    require(len(node.outputs) >= len(inputs) - 2, "each value that it carries needs an output")
    return replace(node, inputs=inputs)


def _checked_scan(node: Node) -> Node:
    if node.version < 9:
        return _over_a_batch(node)
    _require_counts(node.attributes["body"], "its body", len(node.inputs), len(node.outputs))
    scanned = node.attributes["num_scan_inputs"]
    require(all(node.inputs), "an input is left out")
    require(0 < scanned <= len(node.inputs), f"num_scan_inputs is {scanned}")
    require(len(node.outputs) >= len(node.inputs) - scanned, "each state needs an output")
    return node


def _over_a_batch(node: Node) -> Node:
    """In opset 8, each input and output has a batch axis, which is one more Scan."""
    lengths, *inputs = node.inputs
    if lengths:
        raise UnsupportedError("clproof does not implement sequence_lens")
    attributes, mark = dict(node.attributes), next(filter(None, node.outputs), node.name)
    if "directions" in attributes:
        attributes["scan_input_directions"] = attributes.pop("directions")
    taken = tuple(f"{mark}\0input {i}" for i in range(len(inputs)))
    made = tuple(f"{mark}\0output {i}" for i in range(len(node.outputs)))
    inner = _checked_scan(Node("Scan", node.name, 9, taken, made, attributes)).capturing()
    body = Body(taken, (inner,), made, (None,) * len(made))
    batch = {"body": body, "num_scan_inputs": len(inputs)}
    return _checked_scan(replace(node, version=9, inputs=tuple(inputs), attributes=batch))


OPS = {
    "If": Op(if_, static=(0,), nests=True, upgrade=_checked_if),
    "Loop": Op(iterate, nests=True, upgrade=_checked_loop),
    "Scan": Op(iterate, nests=True, upgrade=_checked_scan),
}
