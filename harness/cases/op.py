"""One ONNX op with its inputs, run by the engine and judged by the reference."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np
import onnx
from onnx import helper, numpy_helper

from clproof.engine.device import Device
from clproof.engine.executor import Executor
from clproof.engine.guards import CheckedAllocator, Damage, Guarding
from clproof.engine.plan import Plan
from clproof.engine.storage import as_stored, storage_type
from clproof.harness.case import Case, Judgement, Place, Rig, Rule, Violation
from clproof.harness.errors import HarnessError
from clproof.harness.trail import Trail
from clproof.reference import evaluate
from clproof.reference.evaluation import compute
from clproof.reference.graph import Node
from clproof.reference.judge import compare
from clproof.reference.loading import load
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array, format_shape

Precision = Literal["fp32", "fp16"]

_EXACT = Rule(
    "wrong-value",
    "Only one result is possible here: the op only moves or compares values, its operations are "
    "correctly rounded, or its sums are of whole numbers that a float holds exactly "
    '(OpenCL C, "Relative Error as ULPs").',
)
_BOUNDED = Rule(
    "wrong-value",
    "A result must lie in the interval that follows from the op's algorithm and from this "
    'device\'s rounding, denormal support and ULP limits (OpenCL C, "Relative Error as ULPs").',
)
_DAMAGE = {
    "guard": Rule("stray-write", "Nothing may be written outside a buffer."),
    "input": Rule("input-changed", "A kernel's inputs must come back unchanged."),
    "unwritten": Rule(
        "unwritten", "Every element of an output, which starts as poison, is written."
    ),
}
_GUARDING = {
    "nan": "NaN guard bytes",
    "huge": "huge guard values",
    "exact": "exact-size buffers",
    "fenced": "buffers that end at an unreadable page",
}
_VALUES_SHOWN = 8


class Input(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    data: np.ndarray
    constant: bool = False
    """Whether the model holds it as an initializer, rather than being fed it."""


Attribute = int | float | str | list[Any] | Input


@dataclass(frozen=True)
class Observed:
    outputs: list[Array]
    damage: list[Damage]


class OpCase(Case, tag="op", frozen=True):
    op: str
    opset: int
    inputs: list[Input | None]
    attributes: dict[str, Attribute] = msgspec.field(default_factory=dict)
    outputs: int = 1
    precision: Precision = "fp32"
    guarding: Guarding = "nan"

    def model(self) -> onnx.ModelProto:
        names = [f"x{i}" if given else "" for i, given in enumerate(self.inputs)]
        outputs = [f"y{i}" for i in range(self.outputs)]
        node = helper.make_node(self.op, names, outputs, self.op)
        node.attribute.extend(_attribute(*item) for item in self.attributes.items())
        graph = helper.make_graph(
            [node],
            self.op,
            [_value_info(name, array) for name, array in self.feeds().items()],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(x.data, n) for n, x in self._named() if x.constant],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        ir_version = max(helper.find_min_ir_version_for(opsets), 4)
        return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)

    def feeds(self) -> dict[str, Array]:
        return {name: given.data for name, given in self._named() if not given.constant}

    def execute(self, rig: Rig) -> Observed:
        allocator = CheckedAllocator(rig.runtime.driver, self.guarding)
        executor = Executor(load(self.model()), rig.runtime, allocator, self.precision, False)
        try:
            return self.observe(executor, allocator)
        finally:
            executor.close()

    def observe(self, executor: Executor, allocator: CheckedAllocator) -> Observed:
        outputs = list(executor.run(self.feeds()).values())
        ran = any(isinstance(part, Plan) and part.stage.steps for part in executor.last_run)
        if outputs[0].size and not ran:
            raise HarnessError("nothing ran on the device, so the case proves nothing")
        return Observed(outputs, allocator.inspect())

    def judge(self, observed: Observed, device: Device) -> Judgement:
        node, inputs = self.as_on_device()
        expected = compute(node, inputs, device.arithmetic)
        judgement, damage = Judgement(), {d.kind: d.detail for d in observed.damage}
        for name, got, allowed in zip(node.outputs, observed.outputs, expected, strict=True):
            if got.shape != np.shape(allowed):
                raise HarnessError(f"{name} has shape {got.shape}, not {np.shape(allowed)}")
            wide = node.outputs.index(name) in OPS[node.op].wide_outputs
            comparison = compare(got, allowed, storage_type(got.dtype, self.precision, wide=wide))
            judgement.judged += comparison.judged
            judgement.unjudged += comparison.unjudged
            judgement.share = max(judgement.share, comparison.share)
            if mismatch := comparison.mismatch:
                detail = f"output {name}, {mismatch}"
                if "unwritten" in damage:
                    damage["unwritten"] += f"; {detail}"
                else:
                    rule = _EXACT if mismatch.exact else _BOUNDED
                    judgement.violations.append(Violation(rule, detail))
        judgement.violations += [Violation(_DAMAGE[kind], text) for kind, text in damage.items()]
        return judgement

    def as_on_device(self) -> tuple[Node, list[Array | None]]:
        """The node and its inputs as stored, so that their rounding is not held against anyone."""
        graph, op = load(self.model()), OPS[self.op]
        (node,), values = graph.nodes, {**graph.constants, **self.feeds()}

        def stored(position: int, data: Array) -> Array:
            if position in op.static:
                return data
            wide = position in op.wide
            return as_stored(data, storage_type(data.dtype, self.precision, wide=wide))

        return node, [stored(i, values[n]) if n else None for i, n in enumerate(node.inputs)]

    def describe(self) -> str:
        attributes = "".join(f", {name}={value}" for name, value in self.attributes.items())
        lines = [
            f"{self.op} (opset {self.opset}{attributes}) in {self.precision}, "
            f"with {_GUARDING[self.guarding]}"
        ]
        for name, given in self._named():
            data, kind = given.data, "constant " if given.constant else ""
            values = " ".join(map(str, data.ravel()[:_VALUES_SHOWN]))
            more = " ..." if data.size > _VALUES_SHOWN else ""
            lines.append(f"{name}: {kind}{data.dtype} {format_shape(data.shape)} [{values}{more}]")
        return "\n".join(lines)

    def place(self, trail: Trail) -> Place:
        storage = storage_type(self._named()[0][1].data.dtype, self.precision)
        return self.op, "-".join([storage.name.replace("float", "fp"), *trail.kernels])

    def traits(self) -> frozenset[str]:
        traits = {
            value if isinstance(value, str) else name for name, value in self.attributes.items()
        }
        traits |= {name for name, _ in self._named()} | {f"y{i}" for i in range(self.outputs)}
        if any(not np.isfinite(given.data).all() for _, given in self._named()):
            traits.add("nonfinite")
        return frozenset(traits - {"x0", "y0"})

    def exports(self) -> dict[str, bytes]:
        """The layout of ONNX's own test cases, which other engines' test runners read."""
        model = self.model()
        expected = evaluate(model, self.feeds())
        model.graph.ClearField("output")
        model.graph.output.extend(_value_info(name, array) for name, array in expected.items())
        files = {"model.onnx": model.SerializeToString()}
        for role, arrays in (("input", self.feeds()), ("output", expected)):
            for i, (name, array) in enumerate(arrays.items()):
                tensor = numpy_helper.from_array(array, name)
                files[f"test_data_set_0/{role}_{i}.pb"] = tensor.SerializeToString()
        return files

    def _named(self) -> list[tuple[str, Input]]:
        return [(f"x{i}", given) for i, given in enumerate(self.inputs) if given]


def _attribute(name: str, value: Attribute) -> onnx.AttributeProto:
    if isinstance(value, Input):
        return helper.make_attribute(name, numpy_helper.from_array(value.data))
    empty = onnx.AttributeProto.INTS if value == [] else None
    return helper.make_attribute(name, value, attr_type=empty)


def _value_info(name: str, array: Array) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)
