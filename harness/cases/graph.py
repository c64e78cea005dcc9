"""A graph of several ops, run for a series of inputs and judged step by step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import onnx
from msgspec.structs import replace
from onnx.helper import printable_attribute

from clproof.engine.devices.device import Device
from clproof.engine.memory.allocator import Allocator
from clproof.engine.memory.guards import CheckedAllocator, Damage, Guarding
from clproof.engine.memory.storage import Layout, Precision
from clproof.engine.opencl.tracer import Tracer
from clproof.engine.planning.allowance import Allowance
from clproof.engine.planning.executor import Executor
from clproof.engine.planning.options import Options
from clproof.engine.planning.stage import Snapshot
from clproof.harness.cases.engine_triggers import engine_facts, without_trigger
from clproof.harness.cases.other_ways import in_other_ways
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Facts, Judgement, Place, Rig
from clproof.harness.core.demand import Demand, demand_of
from clproof.harness.core.onnx_export import as_onnx_test
from clproof.harness.oracle.kernel_results import add_up, damaged
from clproof.harness.oracle.stepwise import Inspector
from clproof.harness.oracle.tensor_expectations import expect_steps
from clproof.reference.loading import load
from clproof.reference.shapes import Array, format_shape
from clproof.reference.subgraphs import all_nodes

_NODES_SHOWN = 24
_PORTABLE_BYTES = 1 << 20


@dataclass(frozen=True)
class ObservedRun:
    plain: dict[str, Array]
    outputs: dict[str, Array]
    snapshots: list[Snapshot]
    damage: list[Damage]


class GraphCase(Case, tag="graph", frozen=True):
    """One executor runs each of `runs` twice: as a user would, and then with snapshots."""

    onnx_bytes: np.ndarray
    runs: list[dict[str, np.ndarray]]
    precision: Precision = "fp32"
    layout: Layout = "buffer"
    fusion: bool = True
    guarding: Guarding | None = None
    """Without guards, memory is reused."""
    on_host: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: onnx.ModelProto, *runs: Mapping[str, Array], **options: Any) -> Self:
        data = np.frombuffer(model.SerializeToString(), np.uint8)
        return cls(data, [dict(feeds) for feeds in runs], **options)

    @property
    def options(self) -> Options:
        return Options(self.precision, self.layout, self.fusion, self.on_host)

    def model(self) -> onnx.ModelProto:
        return onnx.load_model_from_string(self.onnx_bytes.tobytes())

    def demand(self) -> Demand:
        largest = max(self.runs, key=lambda feeds: sum(x.size for x in feeds.values()))
        return demand_of(self.model(), largest)

    def execute(self, rig: Rig) -> list[ObservedRun]:
        driver, observed = rig.runtime.driver, []
        checked = CheckedAllocator(driver, self.guarding) if self.guarding else None
        allocator = checked or Allocator(driver)
        executor = Executor(load(self.model()), rig.runtime, allocator, self.options, True)
        try:
            for feeds in self.runs:
                snapshots: list[Snapshot] = []
                plain, outputs = executor.run(feeds), executor.run(feeds, snapshots.append)
                damage = checked.inspect() if checked else []
                observed.append(ObservedRun(plain, outputs, snapshots, damage))
            with driver.batch():
                executor.close()
        finally:
            executor.close()
        return observed

    def judge(self, observed: list[ObservedRun], device: Device) -> Judgement:
        graph, total = load(self.model()), Judgement()
        for feeds, run in zip(self.runs, observed, strict=True):
            inspector = Inspector(graph, feeds, Allowance(device, self.precision))
            for snapshot in run.snapshots:
                add_up(inspector.step(snapshot), total)
            total.violations += inspector.end(run.outputs, run.plain)
            total.violations += map(damaged, run.damage)
        return total

    def expect(self, observed: list[ObservedRun], device: Device, tracer: Tracer) -> None:
        for run in observed:
            expect_steps(tracer, run.snapshots, Allowance(device, self.precision))

    def variants(self, device: Device) -> dict[str, Case]:
        unfused = {"Without fusion": replace(self, fusion=False)} if self.fusion else {}
        return in_other_ways(self, device, images=True) | unfused

    def unguarded(self) -> Case:
        return self if self.guarding == "exact" else replace(self, guarding="exact")

    def portable(self) -> Case | None:
        feeds = (array for feeds in self.runs for array in feeds.values())
        small = self.onnx_bytes.size + sum(array.nbytes for array in feeds) <= _PORTABLE_BYTES
        return self if small else None

    def describe(self) -> str:
        graph = self.model().graph
        how = ["with fusion" if self.fusion else "without fusion"]
        how.append(f"with {self.guarding} guarding" if self.guarding else "with memory reused")
        lines = [f"a graph in {self.precision}, layout {self.layout}, {', '.join(how)}"]
        shown = {t.name: f"constant {format_shape(tuple(t.dims))}" for t in graph.initializer}
        listing = list(self._listing(graph, shown))
        lines += listing[:_NODES_SHOWN]
        if len(listing) > _NODES_SHOWN:
            lines.append(f"and {len(listing) - _NODES_SHOWN} more nodes")
        lines.append(f"outputs: {', '.join(y.name for y in graph.output)}")
        return "\n".join([*lines, *(f"run with {listed(feeds)}" for feeds in self.runs)])

    def _listing(self, graph: onnx.GraphProto, shown: Mapping[str, str]) -> Iterator[str]:
        for node in graph.node:
            bodies = [a for a in node.attribute if a.HasField("g")]
            arguments = [shown.get(name, name) for name in node.input]
            arguments += [printable_attribute(a) for a in node.attribute if not a.HasField("g")]
            where = ", on the host" if node.name in self.on_host else ""
            yield f"{', '.join(node.output)} = {node.op_type}({', '.join(arguments)}){where}"
            for body in bodies:
                taken, made = (", ".join(x.name for x in s) for s in (body.g.input, body.g.output))
                yield f"  {body.name} ({taken}) => ({made})"
                yield from (f"    {line}" for line in self._listing(body.g, shown))

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return "graph", f"{self.precision}-{self.layout}"

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        ops = (node.op_type for node in all_nodes(self.model().graph.node))
        return engine_facts(self, ops, breadcrumbs)

    def hazards(self) -> Iterator[tuple[Place, Facts]]:
        yield self.place(Breadcrumbs()), self.facts(Breadcrumbs())

    def without(self, trigger: str) -> Case:
        return without_trigger(self, trigger)

    def exports(self) -> dict[str, bytes]:
        return as_onnx_test(self.model(), self.runs)


def listed(feeds: Mapping[str, Array]) -> str:
    return ", ".join(f"{name}: {x.dtype} {format_shape(x.shape)}" for name, x in feeds.items())
