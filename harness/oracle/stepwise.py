"""Judge a graph's run step by step, each step on the values that it really read."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from clproof.engine.memory.storage import as_stored
from clproof.engine.planning.allowance import Allowance
from clproof.engine.planning.stage import Placement, Snapshot
from clproof.harness.core.case import Judgement, Place, Rule, Violation
from clproof.harness.core.element import Element
from clproof.harness.oracle.kernel_results import count, rule_broken_by
from clproof.harness.oracle.tensor_expectations import where_wrong
from clproof.reference.arithmetic import IMAGE_MEMORY
from clproof.reference.evaluation import run_node
from clproof.reference.graph import Graph, Node
from clproof.reference.interval import Interval, Values
from clproof.reference.ops import OPS
from clproof.reference.oracle import compare
from clproof.reference.shapes import Array, format_shape

_HANDED_ON = Rule(
    "value-changed",
    "A step must read what the step before it wrote, or the model's own input or constant "
    '(OpenCL API specification, "Memory Model").',
)
_SHAPE = Rule(
    "wrong-shape", 'A result must have the shape that ONNX gives it (ONNX, "Operator Schemas").'
)
_REPEATS = Rule(
    "not-repeatable",
    "The same kernels on the same inputs must give the same outputs (OpenCL API specification, "
    '"Memory Model").',
)


class Ledger:
    """A graph's values, each kept until its last reader has run."""

    def __init__(self, graph: Graph, feeds: Mapping[str, Array]) -> None:
        self.values = {**graph.constants, **feeds}
        self._readers = Counter(name for node in graph.nodes for name in node.inputs)
        self._readers.update(graph.outputs)
        # Folded here anew, so that the engine's own folding is checked too.
        constant = {"", *graph.constants}
        for node in graph.nodes:
            if constant.issuperset(node.inputs) and not OPS[node.op].varies:
                self.values |= run_node(node, self.values)
                constant.update(node.outputs)
                self.done([node])

    def done(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._readers.subtract(node.inputs)
            for name in (*node.inputs, *node.outputs):
                if self._readers[name] <= 0:
                    self.values.pop(name, None)


@dataclass
class Inspector:
    graph: Graph
    feeds: Mapping[str, Array]
    allowance: Allowance

    def __post_init__(self) -> None:
        self._ledger = Ledger(self.graph, self.feeds)

    def step(self, snapshot: Snapshot) -> Judgement:
        placement, judgement = snapshot.placement, Judgement()
        for name, got in snapshot.inputs.items():
            judgement.violations += self._changed(name, got, f"{placement} read")
        for name, allowed in self._allowed(snapshot).items():
            got, what = snapshot.outputs[name], f"{placement}, output {name!r}"
            if got.shape != np.shape(allowed):
                shapes = f"{format_shape(got.shape)}, not {format_shape(np.shape(allowed))}"
                violation = Violation(_SHAPE, f"{what} is {shapes}", self._place(placement))
                judgement.violations.append(violation)
                continue
            memory = self.allowance.memory(image=placement.where == "image")
            count(comparison := compare(got, allowed, got.dtype, memory), judgement)
            if mismatch := comparison.mismatch:
                rule, place = rule_broken_by(mismatch), self._place(placement)
                wrong = where_wrong(got, allowed, got.dtype, memory)
                element = Element.at(got, mismatch.index, in_image=placement.where == "image")
                detail, slight = f"{what}, {mismatch}", mismatch.slight
                judgement.violations.append(
                    Violation(rule, detail, place, wrong=wrong, element=element, slight=slight)
                )
        self._ledger.values |= snapshot.outputs
        self._ledger.done(placement.nodes)
        return judgement

    def end(self, observed: Mapping[str, Array], plain: Mapping[str, Array]) -> list[Violation]:
        """`plain` holds the outputs of a run of which no snapshots were taken."""
        found = [
            v for name, y in observed.items() for v in self._changed(name, y, "the caller got")
        ]
        if any(OPS[node.op].varies for node in self.graph.nodes):
            return found
        for name, y in observed.items():
            if difference := _difference(plain[name], y):
                detail = f"output {name!r} of a run without snapshots: {difference}"
                found.append(Violation(_REPEATS, detail))
        return found

    def _allowed(self, snapshot: Snapshot) -> dict[str, Values]:
        placement, arithmetic = snapshot.placement, self.allowance.device.arithmetic
        if not placement.nodes:
            return {
                n: Interval.load(x, arithmetic, IMAGE_MEMORY) for n, x in snapshot.inputs.items()
            }
        if placement.where != "host":
            return self.allowance.results(placement.nodes, snapshot.inputs, placement.via_images)
        # The host runs the reference itself, but shapes' arithmetic comes from a plan that is kept.
        if snapshot.inputs or OPS[placement.nodes[0].op].varies:
            return {}
        results = run_node(placement.nodes[0], self._ledger.values)
        return {
            name: Interval.exactly(y, arithmetic) if y.dtype.kind == "f" else y
            for name, y in results.items()
        }

    def _changed(self, name: str, got: Array, who: str) -> list[Violation]:
        difference = _difference(got, as_stored(self._ledger.values[name], got.dtype))
        return [Violation(_HANDED_ON, f"{who} {name!r}, but {difference}")] if difference else []

    def _place(self, placement: Placement) -> Place:
        """Without the kernels that change an input's form, which depend on the steps before."""
        subject = placement.nodes[0].op if placement.nodes else "layout"
        own = [name for name in placement.kernels if not name.startswith(("to_", "from_", "copy"))]
        fused = ["fused"] * (len(placement.nodes) > 1)
        return subject, "-".join([self.allowance.precision, *own, *fused])


def _difference(got: Array, due: Array) -> str:
    if got.shape != due.shape:
        return f"its shape is {format_shape(got.shape)}, not {format_shape(due.shape)}"
    wrong = (got != due) & ((got == got) | (due == due))
    if not wrong.any():
        return ""
    at = tuple(map(int, np.argwhere(wrong)[0]))
    return (
        f"element {list(at)} is {got[at]}, not {due[at]} ({wrong.sum():,} of {got.size:,} differ)"
    )
