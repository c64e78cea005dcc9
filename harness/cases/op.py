"""One ONNX op with its inputs, run by the engine and judged by the reference."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import onnx
from msgspec.structs import replace
from onnx import helper, numpy_helper

from clproof.engine.devices.device import Device
from clproof.engine.memory.guards import CheckedAllocator, Damage, Guarding, ReadBack
from clproof.engine.memory.storage import NATIVE, Layout, Precision, storage_type
from clproof.engine.opencl.tracer import Tracer
from clproof.engine.ops.image import IMAGE_OPS
from clproof.engine.planning.allowance import Allowance, stored_inputs
from clproof.engine.planning.executor import Executor
from clproof.engine.planning.options import Options
from clproof.engine.planning.plan import Plan
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.cases.engine_triggers import engine_facts, without_trigger
from clproof.harness.cases.other_ways import in_other_ways
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Facts, Judgement, Place, Rig, Violation
from clproof.harness.core.demand import Demand, demand_of
from clproof.harness.core.element import Element
from clproof.harness.core.errors import HarnessError
from clproof.harness.core.onnx_export import as_onnx_test
from clproof.harness.oracle.kernel_results import SHAPE, count, damaged, rule_broken_by
from clproof.harness.oracle.tensor_expectations import expect_outputs, where_wrong
from clproof.reference.element_types import value_info
from clproof.reference.graph import Node
from clproof.reference.interval import Values, is_open
from clproof.reference.loading import load
from clproof.reference.ops import OPS
from clproof.reference.oracle import compare
from clproof.reference.schemas import domain_of
from clproof.reference.shapes import Array, format_shape

_GUARDING = {
    "nan": "NaN guard bytes",
    "huge": "huge guard values",
    "exact": "exact-size buffers",
    "fenced": "buffers that end at an unreadable page",
}
_VALUES_SHOWN = 8
_PORTABLE_BYTES = 1 << 20


class Input(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    data: np.ndarray
    constant: bool = False
    """Whether the model holds it as an initializer, rather than being fed it."""


Attribute = int | float | str | list[Any] | Input


class OtherLayout(DeviceLimitError):
    """The op ran, but not in the layout that the case is about."""


@dataclasses.dataclass(frozen=True)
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
    layout: Layout = "buffer"

    @property
    def options(self) -> Options:
        return Options(self.precision, self.layout, converts_on_device=False)

    def model(self) -> onnx.ModelProto:
        names = [f"x{i}" if given else "" for i, given in enumerate(self.inputs)]
        outputs = [f"y{i}" for i in range(self.outputs)]
        node = helper.make_node(self.op, names, outputs, self.op, domain=domain_of(self.op) or None)
        node.attribute.extend(_attribute(*item) for item in self.attributes.items())
        graph = helper.make_graph(
            [node],
            self.op,
            [value_info(name, array) for name, array in self.feeds().items()],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(x.data, n) for n, x in self._named() if x.constant],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        ir_version = max(helper.find_min_ir_version_for(opsets), 4)
        opsets += [helper.make_opsetid(node.domain, 1)] if node.domain else []
        return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)

    def feeds(self) -> dict[str, Array]:
        return {name: given.data for name, given in self._named() if not given.constant}

    def demand(self) -> Demand:
        return demand_of(self.model(), self.feeds())

    def execute(self, rig: Rig) -> Observed:
        allocator = CheckedAllocator(rig.runtime.driver, self.guarding)
        executor = Executor(load(self.model()), rig.runtime, allocator, self.options, False)
        try:
            return self.observe(executor, allocator)
        finally:
            executor.close()

    def observe(self, executor: Executor, allocator: CheckedAllocator) -> Observed:
        read: list[ReadBack] = []

        def end() -> None:
            # So that over a link the whole case takes one round trip.
            read.append(allocator.read_back())
            executor.close()

        outputs = list(executor.run(self.feeds(), behind=end).values())
        (stage,) = (part.stage for part in executor.last_run if isinstance(part, Plan))
        if outputs[0].size and not stage.steps:
            raise HarnessError("nothing ran on the device, so the case proves nothing")
        if (placement := stage.groups[0].placement).where != self.layout:
            raise OtherLayout(placement.why)
        return Observed(outputs, allocator.damage_in(read[0]))

    def judge(self, observed: Observed, device: Device) -> Judgement:
        expected, judgement = self.allowed(device), Judgement()
        memory = Allowance(device, self.precision).memory(image=self.layout == "image")
        damage = {d.kind: damaged(d) for d in observed.damage}
        wrong: list[str] = []
        for i, (got, allowed) in enumerate(zip(observed.outputs, expected, strict=True)):
            if got.shape != np.shape(allowed) and not is_open(allowed):
                shapes = f"{format_shape(got.shape)}, not {format_shape(np.shape(allowed))}"
                if not OPS[self.op].shaped_by_data:
                    raise HarnessError(f"y{i} has shape {shapes}")
                judgement.violations.append(Violation(SHAPE, f"output y{i} is {shapes}"))
                continue
            storage = storage_type(got.dtype, self.precision, wide=i in OPS[self.op].wide_outputs)
            count(comparison := compare(got, allowed, storage, memory), judgement)
            if mismatch := comparison.mismatch:
                detail = f"output y{i}, {mismatch}"
                wrong = where_wrong(got, allowed, storage, memory)
                element = Element.at(got, mismatch.index, in_image=self.layout == "image")
                if unwritten := damage.get("unwritten"):
                    detail = f"{unwritten.detail}; {detail}"
                    damage["unwritten"] = Violation(unwritten.rule, detail, element=element)
                else:
                    rule = rule_broken_by(mismatch)
                    judgement.violations.append(
                        Violation(
                            rule, detail, wrong=wrong, element=element, slight=mismatch.slight
                        )
                    )
        judgement.violations += [dataclasses.replace(v, wrong=wrong) for v in damage.values()]
        return judgement

    def allowed(self, device: Device) -> list[Values]:
        """For each output, what this device may hold before it stores it."""
        node, values = self._node()
        via_images = node.inputs[: IMAGE_OPS[self.op].images] if self.layout == "image" else ()
        return list(Allowance(device, self.precision).results([node], values, via_images).values())

    def expect(self, observed: Observed, device: Device, tracer: Tracer) -> None:
        memory = Allowance(device, self.precision).memory(image=self.layout == "image")
        expect_outputs(tracer, observed.outputs, self.allowed(device), memory)

    def variants(self, device: Device) -> dict[str, Case]:
        floats = any(given.data.dtype.kind == "f" for _, given in self._named())
        return in_other_ways(self.plain(), device, images=self.op in IMAGE_OPS) if floats else {}

    def plain(self) -> "OpCase":
        """Without what a subclass adds."""
        return OpCase(*(getattr(self, name) for name in OpCase.__struct_fields__))

    def unguarded(self) -> Case:
        return self if self.guarding == "exact" else replace(self, guarding="exact")

    def portable(self) -> Case | None:
        """A subclass judges more than a trace can state."""
        small = sum(given.data.nbytes for _, given in self._named()) <= _PORTABLE_BYTES
        return self if small and type(self) is OpCase else None

    def as_on_device(self) -> tuple[Node, list[Array | None]]:
        node, values = self._node()
        return node, stored_inputs(node, values, self.precision)

    def _node(self) -> tuple[Node, dict[str, Array]]:
        graph = load(self.model())
        return graph.nodes[0], {**graph.constants, **self.feeds()}

    def describe(self) -> str:
        attributes = "".join(f", {name}={value}" for name, value in self.attributes.items())
        lines = [
            f"{self.op} (opset {self.opset}{attributes}) in {self.precision}, "
            f"{'in images, ' if self.layout == 'image' else ''}with {_GUARDING[self.guarding]}"
        ]
        for name, given in self._named():
            data, kind = given.data, "constant " if given.constant else ""
            values = " ".join(map(str, data.ravel()[:_VALUES_SHOWN]))
            more = " ..." if data.size > _VALUES_SHOWN else ""
            lines.append(f"{name}: {kind}{data.dtype} {format_shape(data.shape)} [{values}{more}]")
        return "\n".join(lines)

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        storage = storage_type(self._named()[0][1].data.dtype, self.precision)
        name = storage.name.replace("float", "fp")
        name = NATIVE if name == "fp16" and self.precision == NATIVE else name
        return self.op, "-".join([name, *breadcrumbs.kernels])

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        return engine_facts(self, [self.op], breadcrumbs)

    def hazards(self) -> Iterator[tuple[Place, Facts]]:
        yield self.place(Breadcrumbs()), self.facts(Breadcrumbs())

    def without(self, trigger: str) -> Case:
        return without_trigger(self, trigger)

    def traits(self) -> frozenset[str]:
        traits = {
            value if isinstance(value, str) else name for name, value in self.attributes.items()
        }
        traits |= {name for name, _ in self._named()} | {f"y{i}" for i in range(self.outputs)}
        if any(not np.isfinite(given.data).all() for _, given in self._named()):
            traits.add("nonfinite")
        return frozenset(traits - {"x0", "y0"})

    def exports(self) -> dict[str, bytes]:
        return as_onnx_test(self.model(), [self.feeds()])

    def _named(self) -> list[tuple[str, Input]]:
        return [(f"x{i}", given) for i, given in enumerate(self.inputs) if given]


def _attribute(name: str, value: Attribute) -> onnx.AttributeProto:
    if isinstance(value, Input):
        return helper.make_attribute(name, numpy_helper.from_array(value.data))
    empty = onnx.AttributeProto.INTS if value == [] else None
    return helper.make_attribute(name, value, attr_type=empty)
