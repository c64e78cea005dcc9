"""Judge a graph's run step by step, each step on the values that it really read."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from clproof.engine.memory.storage import as_stored
from clproof.engine.planning.allowance import Allowance
from clproof.engine.planning.jumps import Jump, Loops, Role, laid_out, may_fold
from clproof.engine.planning.planner import ON_SHAPES
from clproof.engine.planning.stage import Placement, Snapshot
from clproof.harness.core.case import Judgement, Place, Rule, Violation
from clproof.harness.core.element import Element
from clproof.harness.oracle.kernel_results import SHAPE, count, rule_broken_by
from clproof.harness.oracle.tensor_expectations import where_wrong
from clproof.reference import ModelError
from clproof.reference.arithmetic import IMAGE_MEMORY
from clproof.reference.evaluation import run_node
from clproof.reference.graph import Graph, Node
from clproof.reference.interval import Interval, Values, is_open
from clproof.reference.ops import OPS
from clproof.reference.ops.control_flow import branch_taken
from clproof.reference.oracle import compare
from clproof.reference.shapes import Array, format_shape

_HANDED_ON = Rule(
    "value-changed",
    "A step must read what the step before it wrote, or the model's own input or constant "
    '(OpenCL API specification, "Memory Model").',
)
_BRANCH = Rule(
    "wrong-branch",
    'If, Loop and Scan must go where their conditions and counts say (ONNX, "Operator Schemas").',
)
_REPEATS = Rule(
    "not-repeatable",
    "The same kernels on the same inputs must give the same outputs (OpenCL API specification, "
    '"Memory Model").',
)


class Ledger:
    """A graph's values, each kept until its last reader has run. A loop's are kept for good."""

    def __init__(self, graph: Graph, feeds: Mapping[str, Array]) -> None:
        self.values = {**graph.constants, **feeds}
        self.nodes, outermost = list(laid_out(graph.nodes)), set(graph.nodes)
        self._readers = Counter(name for node in self.nodes for name in node.inputs)
        self._kept, self._loops = set(graph.outputs), Loops(np.asarray)
        depth = 0
        for node in self.nodes:
            role = getattr(node, "role", None)
            depth += role is Role.ENTER
            self._kept.update((*node.inputs, *node.outputs) if depth else ())
            depth -= role is Role.REPEAT
        # Folded here anew, so that the engine's own folding is checked too.
        constant = {"", *graph.constants}
        for node in self.nodes:
            if constant.issuperset(node.inputs) and may_fold(node):
                with suppress(*[] if node in outermost else [ModelError]):
                    self.values |= run_node(node, self.values)
                    constant.update(node.outputs)
                    self.done([node])

    def run(self, node: Node, placement: Placement) -> str:
        """Compute the node from these values.

        A jump goes where `placement` went, and gives the body that these values would enter.
        """
        if not isinstance(node, Jump):
            self.values |= run_node(node, self.values)
            return ""
        if node.op == "If":
            return branch_taken(self.values[node.inputs[0]])
        due = self._loops.arrive(node, self.values).is_due()
        self.values |= self._loops.leave(node, again=bool(placement.enters))
        return "body" * due

    def done(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._readers.subtract(node.inputs)
            for name in (*node.inputs, *node.outputs):
                if self._readers[name] <= 0 and name not in self._kept:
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
        if placement.nodes and isinstance(placement.nodes[0], Jump):
            judgement.violations += self._jump(placement.nodes[0], snapshot)
        for name, allowed in self._allowed(snapshot).items():
            got, what = snapshot.outputs[name], f"{placement}, output {name!r}"
            if got.shape != np.shape(allowed) and not is_open(allowed):
                shapes = f"{format_shape(got.shape)}, not {format_shape(np.shape(allowed))}"
                violation = Violation(SHAPE, f"{what} is {shapes}", self._place(placement))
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
        if any(OPS[node.op].varies for node in self._ledger.nodes):
            return found
        for name, y in observed.items():
            if difference := _difference(plain[name], y):
                detail = f"output {name!r} of a run without snapshots: {difference}"
                found.append(Violation(_REPEATS, detail))
        return found

    def _jump(self, jump: Jump, snapshot: Snapshot) -> list[Violation]:
        placement, found = snapshot.placement, []
        if (due := self._ledger.run(jump, placement)) != placement.enters:
            went, due = (body or "its end" for body in (placement.enters, due))
            found.append(Violation(_BRANCH, f"{placement} went to {went}, not to {due}"))
        for name, got in snapshot.outputs.items():
            found += self._changed(name, got, f"{placement} gave")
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
        if placement.why != ON_SHAPES:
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
