"""Turn nodes into steps, for one set of input shapes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from clproof.engine.builder import Builder, Launch, Operand, Step
from clproof.engine.memory import Slot
from clproof.engine.ops import LAUNCHERS
from clproof.engine.runtime import Runtime
from clproof.engine.storage import storage_type
from clproof.reference import UnsupportedError
from clproof.reference.dtypes import output_dtypes
from clproof.reference.graph import Graph, Node
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array, DType


@dataclass
class Stage:
    """The nodes up to `stop`, which run on the device without the host.

    A stage ends before a node that needs a computed value to know its shapes, and before one that
    has no kernel; `refusal` then says why.
    """

    stop: int
    steps: list[Step] = field(default_factory=list)
    results: dict[str, tuple[Operand, DType]] = field(default_factory=dict)
    refusal: UnsupportedError | None = None


def plan_stage(
    runtime: Runtime, graph: Graph, start: int, values: Mapping[str, Array], precision: str
) -> Stage:
    """Plan from node `start` on, given the `values` that the host holds by then."""
    planner = _Planner(runtime, graph, values, precision)
    stage = Stage(start, planner.steps)
    try:
        for node in graph.nodes[start:]:
            if planner.waits_for_device(node):
                break
            try:
                planner.add(node)
            except UnsupportedError as refusal:
                stage.refusal = refusal
                break
            stage.stop += 1
    except BaseException:
        planner.forget_steps(0)
        raise
    needed = live_names(graph, stage.stop)
    stage.results = {name: made for name, made in planner.made.items() if name in needed}
    return stage


def live_names(graph: Graph, position: int) -> set[str]:
    """The values that are still needed once the nodes before `position` have run."""
    return {*graph.outputs, *(name for node in graph.nodes[position:] for name in node.inputs)}


def static_inputs(node: Node) -> list[str]:
    return [name for i, name in enumerate(node.inputs) if name and i in OPS[node.op].static]


class _Planner:
    def __init__(
        self, runtime: Runtime, graph: Graph, values: Mapping[str, Array], precision: str
    ) -> None:
        self.steps: list[Step] = []
        self.made: dict[str, tuple[Operand, DType]] = {}
        self._runtime, self._graph, self._precision = runtime, graph, precision
        self._host = {**graph.constants, **values}
        self._uploads: dict[tuple[str, DType], Operand] = {}

    def waits_for_device(self, node: Node) -> bool:
        return any(name in self.made for name in static_inputs(node))

    def add(self, node: Node) -> None:
        first = len(self.steps)
        try:
            with node.named_in_errors():
                self._add(node)
        except UnsupportedError:
            self.forget_steps(first)
            raise

    def forget_steps(self, first: int) -> None:
        for step in self.steps[first:]:
            if isinstance(step, Launch):
                self._runtime.driver.release(step.kernel)
        del self.steps[first:]

    def _add(self, node: Node) -> None:
        dtypes = output_dtypes(node, [self._dtype(name) if name else None for name in node.inputs])
        if node.op not in LAUNCHERS:
            raise UnsupportedError("it has no kernel")
        file, launcher = LAUNCHERS[node.op]
        builder = Builder(self._runtime, self._precision, node, file, self.steps)
        inputs = [self._input(builder, position) for position in range(len(node.inputs))]
        results = launcher(builder, *inputs, **node.attributes)
        outputs = results if isinstance(results, tuple) else (results,)
        read = {x.slot for x in inputs if isinstance(x, Operand)}
        made = {}
        for i, (name, y, dtype) in enumerate(zip(node.outputs, outputs, dtypes, strict=False)):
            if name:
                wide = i in OPS[node.op].wide_outputs
                y = builder.converted(y, storage_type(dtype, self._precision, wide=wide))
                # A reshape is free inside a plan, but a model's output has memory of its own.
                aliased = name in self._graph.outputs and y.slot in read
                made[name] = (builder.copied(y) if aliased else y, dtype)
        self.made |= made

    def _dtype(self, name: str) -> DType:
        return self.made[name][1] if name in self.made else self._host[name].dtype

    def _input(self, builder: Builder, position: int) -> Operand | Array | None:
        name, op = builder.node.inputs[position], OPS[builder.node.op]
        if not name:
            return None
        if position in op.static:
            return self._host[name]
        storage = storage_type(self._dtype(name), self._precision, wide=position in op.wide)
        if name in self.made:
            return builder.converted(self.made[name][0], storage)
        if (name, storage) not in self._uploads:
            array, label = self._host[name], f"input {name!r}"
            if name in self._graph.constants:
                slot = Slot(label, array.shape, storage, data=array, shared=True)
            else:
                slot = Slot(label, array.shape, storage, feed=name)
            self._uploads[name, storage] = builder.checked(slot)
        return self._uploads[name, storage]
