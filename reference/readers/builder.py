"""Write an ONNX graph for a file of another format, one of that file's nodes at a time."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.shapes import Array
from clproof.reference.subgraphs import all_nodes

OPSET = 21
# One ONNX model ends at 2 GiB.
MAX_WEIGHT_BYTES = 2**31 - 2**26
MAX_NODES = 200_000
_MAX_NAMED = 100
# What Python and numpy raise when a node's inputs or attributes are not what its op takes.
_MISFITS = (ArithmeticError, LookupError, TypeError, ValueError)


def refuse_unknown(kind: str, used: Iterable[str], known: Collection[str]) -> None:
    """Name every op in `used` that has no converter. `kind` is the format."""
    if unknown := sorted(set(used).difference(known)):
        more = f" and {len(unknown) - _MAX_NAMED:,} more" if len(unknown) > _MAX_NAMED else ""
        listed = ", ".join(unknown[:_MAX_NAMED])
        raise UnsupportedError(f"clproof does not implement these {kind} ops: {listed}{more}")


def declared(name: str, dtype: DTypeLike, dims: Sequence[int | str | None] | None) -> Any:
    """An input's or output's type. A dimension that is None or a name has any length."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, dims)


class GraphBuilder:
    """Values are known by their names, which are unique across the graph and its subgraphs.

    `reserved` are the names that the caller will give to inputs and outputs itself.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.constants: dict[str, Array] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._value_names, self._node_names = _Names(reserved), _Names(())
        self._later_names: dict[str, str] = {}
        self._source = "model"
        self._node_count = self._weight_bytes = 0

    @contextmanager
    def named(self, name: str) -> Iterator[None]:
        """Nodes that are added meanwhile are called `name`, `name#2`, and so on."""
        outer, self._source = self._source, name
        try:
            yield
        finally:
            self._source = outer

    @contextmanager
    def converting(self, op: str, name: str) -> Iterator[None]:
        """The same, and errors name the file's node too."""
        try:
            with self.named(name):
                yield
        except ModelError as error:
            raise type(error)(f"{op} node {name!r}: {error}") from None
        except _MISFITS as error:
            raise ModelError(
                f"{op} node {name!r}: its inputs or attributes do not fit the op ({error})"
            ) from None

    def fresh(self, name: str | None = None) -> str:
        """A name that no value has yet."""
        return self._value_names.take(name or self._source)

    def rename(self, value: str, name: str) -> None:
        """If a node makes `value`, it gets this fresh name when its graph ends. The first holds."""
        self._later_names.setdefault(value, name)

    def constant(self, value: Any, name: str | None = None) -> str:
        """Python's floats become float32, and its whole numbers int64."""
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32 if array.size else np.int64)
        self._weight_bytes += array.nbytes
        require(self._weight_bytes <= MAX_WEIGHT_BYTES, "the weights are past the limit of 2 GiB")
        name = self.fresh(name or f"{self._source}/constant")
        self.constants[name] = array
        return name

    def op(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node with one output. An input is a name, a constant, or None if it is left out.

        An attribute that is None is left out too.
        """
        return self.ops(op, 1, *inputs, **attributes)[0]

    def ops(self, op: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        self._node_count += max(outputs, len(inputs) // 4, 1)
        require(
            self._node_count <= MAX_NODES, f"the model is past the limit of {MAX_NODES:,} nodes"
        )
        read = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        while read and not read[-1]:
            read.pop()
        made = [self.fresh() for _ in range(outputs)]
        name = self._node_names.take(self._source)
        self._nodes.append(helper.make_node(op, read, made, name, **attributes))
        return made

    def cast(self, x: Any, dtype: DTypeLike) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    @contextmanager
    def subgraph(self) -> Iterator[None]:
        """Nodes that are added meanwhile go to a graph of their own, which `graph` then ends.

        It may read the values of the graphs around it, and every constant.
        """
        outer, self._nodes = self._nodes, []
        try:
            yield
        finally:
            self._nodes = outer

    def graph(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[tuple[str, onnx.ValueInfoProto]],
    ) -> onnx.GraphProto:
        """Each output is a value, and the name and type under which the graph gives it.

        Nodes that no output needs are dropped.
        """
        made = {name for node in self._nodes for name in node.output}
        renamed: dict[str, str] = {}
        for value, info in outputs:
            if value in made and value not in renamed:
                renamed[value] = info.name
            elif value != info.name:
                name = self._node_names.take(info.name)
                self._nodes.append(helper.make_node("Identity", [value], [info.name], name))
        _rename(self._nodes, {x: self._later_names.get(x, x) for x in made} | renamed)
        wanted, kept = {info.name for _, info in outputs}, []
        for node in reversed(self._nodes):
            if wanted.intersection(node.output):
                wanted.update(name for inner in all_nodes([node]) for name in inner.input)
                kept.append(node)
        infos = [info for _, info in outputs]
        return helper.make_graph(kept[::-1], self._source, inputs, infos)

    def model(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[tuple[str, onnx.ValueInfoProto]],
    ) -> onnx.ModelProto:
        """The outermost graph, with the constants that it and its subgraphs read."""
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model_gen_version(
            self.graph(inputs, outputs), opset_imports=opsets, producer_name="clproof"
        )
        read = {name for node in all_nodes(model.graph.node) for name in node.input}
        read.update(info.name for info in model.graph.output)
        for name, array in self.constants.items():
            if name in read:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
        return model


class _Names:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {"", *taken}
        self._tries: Counter[str] = Counter()

    def take(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._tries[stem] += 1
            name = f"{stem}#{self._tries[stem] + 1}"
        self._taken.add(name)
        return name


def _rename(nodes: Iterable[onnx.NodeProto], names: Mapping[str, str]) -> None:
    for node in all_nodes(nodes):
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]
