"""An ONNX model with its inputs, run by a third-party engine."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
import onnx
from msgspec.structs import replace
from onnx import numpy_helper, shape_inference

from clproof.engine.devices.device import Device
from clproof.engine.support.child_process import Died
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Place, Reduction, Rig, Rule, Violation
from clproof.harness.core.demand import Demand, demand_of
from clproof.harness.core.element import Element
from clproof.harness.core.errors import HarnessError
from clproof.harness.core.onnx_export import as_onnx_test
from clproof.harness.engines.hosting import Host, Ran
from clproof.harness.engines.preparing import opset_of, prepared
from clproof.harness.engines.shrinking import model_reduction
from clproof.harness.oracle.kernel_results import count
from clproof.harness.oracle.tensor_expectations import where_wrong
from clproof.harness.results.record import EngineRecord
from clproof.harness.validation.result import Breach
from clproof.reference.arithmetic import Memory
from clproof.reference.loading import load
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array, Shape, format_shape
from clproof.reference.subgraphs import all_nodes
from clproof.reference.undeclared import Due, dues

_SHAPE = Rule(
    "wrong-shape",
    'A result must have the shape that the ONNX specification gives it (ONNX, "Operator Schemas").',
)
_TYPE = Rule(
    "wrong-type",
    'A result must have the type that the ONNX specification gives it (ONNX, "Operator Schemas").',
)
_VALUE = Rule(
    "wrong-value",
    "A result must be the one that the ONNX specification gives, within a bound that admits any "
    "order of summation, Winograd's method and OpenCL's least accurate built-ins (ONNX, "
    '"Operator Schemas"; OpenCL C, "Relative Error as ULPs").',
)
_FINITE = Rule(
    "not-finite",
    "Where the inputs are finite and the ONNX specification gives a number that the type holds, "
    'the result must not be NaN or infinite (ONNX, "Operator Schemas").',
)
LAUNCH_FAILED = Rule(
    "launch-failed",
    "A valid kernel launch must succeed, and an engine makes no other (OpenCL API "
    'specification, "Executing Kernels").',
)
_SHORTAGES = {
    -4: "CL_MEM_OBJECT_ALLOCATION_FAILURE",
    -5: "CL_OUT_OF_RESOURCES",
    -6: "CL_OUT_OF_HOST_MEMORY",
}
ON_ANOTHER_DEVICE = "the engine launched kernels on another device than the chosen one"
_VALUES_SHOWN, _LINES_SHOWN = 8, 24
# These ops' shapes come from data that a kernel may have computed.
_SHAPED_BY_DATA = {name for name, op in OPS.items() if op.shaped_by_data or op.nests}


class ThirdPartyCase(Case, tag="foreign", frozen=True):
    """`engine` only says whose finding this is. The supervisor decides which program runs."""

    survival: ClassVar[str] = "An engine must run a valid model or refuse it, and not crash."
    shrunk_by_hypothesis: ClassVar[bool] = False

    engine: EngineRecord
    subject: str
    onnx_bytes: np.ndarray
    feeds: dict[str, np.ndarray]
    halves: bool = False
    """Whether the engine is asked to compute floats in halves."""
    opencl: bool = True

    @classmethod
    def of(
        cls, engine: EngineRecord, model: onnx.ModelProto, feeds: Mapping[str, Array], halves: bool
    ) -> Self:
        ops = [node.op_type for node in all_nodes(model.graph.node)]
        subject = ops[0] if len(ops) == 1 else "graph"
        return cls(engine, subject, np.zeros(0), {}, halves).holding(model, feeds)

    def holding(self, model: onnx.ModelProto, feeds: Mapping[str, Array]) -> Self:
        model, feeds = prepared(model, feeds)
        return replace(
            self, onnx_bytes=np.frombuffer(model.SerializeToString(), np.uint8), feeds=feeds
        )

    def model(self) -> onnx.ModelProto:
        return onnx.load_model_from_string(self.onnx_bytes.tobytes())

    def demand(self) -> Demand:
        return demand_of(self.model(), self.feeds)

    def execute(self, rig: Rig) -> Ran | Died:
        engine: Host | None = rig.engine
        if not engine:
            raise HarnessError("no other engine was started")
        ran = engine.run(self.model(), self.feeds, self.halves, self.opencl)
        return Died(ran.ended) if ran.ended else ran

    def judge(self, observed: Ran, device: Device) -> Judgement:
        judgement = Judgement(launches=observed.launches, outputs=observed.outputs)
        self._judge_calls(observed, judgement)
        allowed = self.allowed(device) if observed.outputs else {}
        for name, got in observed.outputs.items():
            if name not in allowed:
                judgement.unjudged += got.size
            elif got.shape != np.shape(allowed[name].values):
                self._judge_shape(name, got.shape, np.shape(allowed[name].values), judgement)
            else:
                _judge_values(name, got, allowed[name], judgement)
        return judgement

    def allowed(self, device: Device) -> dict[str, Due]:
        nearest = device.arithmetic.rounds_to_nearest
        return dues(load(self.model()), self.feeds, halves=self.halves, rounds_to_nearest=nearest)

    def place_of(self, breach: Breach) -> Place:
        """It is named for its call or kernel, since any op's case may show it."""
        subject, variant, _ = breach.signature
        return subject, "-".join(filter(None, (self.engine.name, variant)))

    def _judge_calls(self, ran: Ran, judgement: Judgement) -> None:
        activity, notes = ran.activity, judgement.notes
        if ran.why_unwatched:
            notes.append(f"the engine's OpenCL calls were not watched: {ran.why_unwatched}")
        elif activity.flaw:
            notes.append(f"the engine's trace is not whole: {activity.flaw}")
        if activity.failed_builds:
            notes.append("one of the engine's programs did not build, and it went on")
        if activity.launches_elsewhere:
            notes.append(ON_ANOTHER_DEVICE)
        if failed := activity.failed_launch:
            text = "the launch of {} returned {}".format(*failed)
            if ran.refused:
                detail, status = f"{text}; {ran.refused}", _SHORTAGES.get(failed[1], "")
                judgement.violations.append(Violation(LAUNCH_FAILED, detail, status=status))
                return
            notes.append(f"{text}, and the engine went on")
        judgement.violations += (
            Violation(breach.rule, breach.detail, self.place_of(breach), breach.verdict)
            for breach in activity.breaches
        )

    def _judge_shape(self, name: str, got: Shape, due: Shape, judgement: Judgement) -> None:
        model = self.model()
        with suppress(shape_inference.InferenceError):
            inferred = next(
                y for y in shape_inference.infer_shapes(model).graph.output if y.name == name
            )
            dims = inferred.type.tensor_type.shape.dim
            if all(d.HasField("dim_value") for d in dims) and got == tuple(
                d.dim_value for d in dims
            ):
                judgement.notes.append(
                    "unjudged: a shape on which ONNX's text and its shape inference disagree"
                )
                return
        by_data = any(node.op_type in _SHAPED_BY_DATA for node in model.graph.node)
        detail = f"output {name} is {format_shape(got)}, not {format_shape(due)}"
        judgement.violations.append(
            Violation(_SHAPE, detail, verdict=None if by_data else "engine")
        )

    def describe(self) -> str:
        model = self.model()
        graph, opset = model.graph, opset_of(model)
        lines = [f"on {self.engine}{', asked for halves' * self.halves}, in opset {opset}:"]
        for node in graph.node:
            arguments = [
                *node.input,
                *(str(onnx.helper.printable_attribute(a)) for a in node.attribute),
            ]
            lines.append(f"{', '.join(node.output)} = {node.op_type}({', '.join(arguments)})")
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        for name, x in (self.feeds | constants).items():
            values = " ".join(map(str, x.ravel()[:_VALUES_SHOWN])) + " ..." * (
                x.size > _VALUES_SHOWN
            )
            kind = "constant " * (name in constants)
            lines.append(f"{name}: {kind}{x.dtype} {format_shape(x.shape)} [{values}]")
        more = [f"and {len(lines) - _LINES_SHOWN} more lines"] * (len(lines) > _LINES_SHOWN)
        return "\n".join(lines[:_LINES_SHOWN] + more)

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        half = self.halves or any(x.dtype == np.float16 for x in self.feeds.values())
        return self.subject, self.engine.name + "-fp16" * half

    def traits(self) -> frozenset[str]:
        graph = self.model().graph
        traits = {x.dtype.name for x in self.feeds.values() if x.dtype.kind != "f"}
        traits |= {"empty" for x in self.feeds.values() if not x.size}
        for node in graph.node:
            traits |= {node.op_type} - {self.subject}
            traits |= {
                a.s.decode() if a.s.replace(b"_", b"").isalpha() else a.name for a in node.attribute
            }
        if self.subject != "graph":
            traits |= {f"x{i}" for i, name in enumerate(graph.node[0].input) if i and name}
            traits |= {f"y{i}" for i, name in enumerate(graph.node[0].output) if i and name}
        return frozenset(traits)

    def reduction(self) -> Reduction[Any]:
        return model_reduction(self.model(), self.feeds, self.holding)

    def exports(self) -> dict[str, bytes]:
        # The model stays as the engine got it.
        return as_onnx_test(self.model(), [self.feeds]) | {"model.onnx": self.onnx_bytes.tobytes()}


def _judge_values(name: str, got: Array, due: Due, judgement: Judgement) -> None:
    # An engine without half arithmetic may hand back floats, which lose nothing.
    if got.dtype != due.dtype and not (due.dtype == np.float16 and got.dtype == np.float32):
        detail = f"output {name} is {got.dtype}, not {due.dtype}"
        judgement.violations.append(Violation(_TYPE, detail, verdict="engine"))
        if (got.dtype.kind == "f") != (due.dtype.kind == "f"):
            return
    count(comparison := due.compare(got), judgement)
    if mismatch := comparison.mismatch:
        rule = _VALUE if np.isfinite(got[mismatch.index]) else _FINITE
        wrong = where_wrong(due.settled(got), due.values, due.dtype, Memory())
        detail, element = f"output {name}, {mismatch}", Element.at(got, mismatch.index)
        judgement.violations.append(
            Violation(rule, detail, wrong=wrong, element=element, slight=mismatch.slight)
        )
