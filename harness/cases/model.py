"""A model in a file, judged step by step as it runs, so that its tensors need not all be kept."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from clproof.engine.devices.device import Device
from clproof.engine.memory.allocator import Allocator
from clproof.engine.memory.storage import Layout, Precision
from clproof.engine.planning.allowance import Allowance
from clproof.engine.planning.executor import Executor
from clproof.engine.planning.options import Options
from clproof.engine.planning.stage import Snapshot
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.cases.graph import GraphCase, listed
from clproof.harness.cases.sizing import require_room_to_judge
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Place, Rig
from clproof.harness.core.demand import Demand
from clproof.harness.oracle.drift import Shadow
from clproof.harness.oracle.kernel_results import count
from clproof.harness.oracle.stepwise import Inspector
from clproof.harness.results.model_check import Step, storable
from clproof.reference import ModelError
from clproof.reference.element_types import value_info
from clproof.reference.files import stored_bytes
from clproof.reference.graph import Graph
from clproof.reference.loading import load, read
from clproof.reference.shapes import Array
from clproof.reference.subgraphs import all_nodes, subgraphs


@dataclass
class ModelJudgement(Judgement):
    """Its violations are those of the first bad step; the later ones may follow from it."""

    steps: list[Step] = field(default_factory=list)
    folded: int = 0
    due: dict[str, Array] = field(default_factory=dict)
    """Of a model that draws random numbers: the reference's `outputs` with those of this run."""
    refusal: str = ""
    """What is wrong with the model or its inputs, if that showed only in the run."""


class ModelCase(Case, tag="model", frozen=True):
    timed_by_step: ClassVar[bool] = True

    path: str
    feeds: dict[str, np.ndarray]
    precision: Precision = "fp32"
    layout: Layout = "buffer"

    def demand(self) -> Demand:
        """As measured on the suite's models, whose shapes show only in a run."""
        return Demand((192 << 20) + 4 * stored_bytes(Path(self.path)))

    def execute(self, rig: Rig) -> ModelJudgement:
        try:
            graph, options = load(self.path), Options(self.precision, self.layout)
            executor = Executor(graph, rig.runtime, Allocator(rig.runtime.driver), options, True)
            executor.admit = require_room_to_judge
            try:
                return self._inspect(graph, executor, rig)
            finally:
                executor.close()
        except DeviceLimitError:
            raise
        except ModelError as error:
            return ModelJudgement(refusal=str(error))

    def _inspect(self, graph: Graph, executor: Executor, rig: Rig) -> ModelJudgement:
        result = ModelJudgement(folded=len(executor.schedule.folded))
        inspector = Inspector(graph, self.feeds, Allowance(rig.runtime.device, self.precision))
        shadow, numbers = Shadow(graph, self.feeds), itertools.count(1)
        steps: dict[Hashable, Step] = {}

        def observe(snapshot: Snapshot) -> None:
            placement, step = snapshot.placement, inspector.step(snapshot)
            drift, overflow = shadow.step(snapshot)
            count(step, result)
            if step.violations and not result.violations:
                result.violations, result.narrowed = step.violations, self._alone(snapshot)
            made = [y for y in snapshot.outputs.values() if y.size]
            latest = Step(
                ops=tuple(node.op for node in placement.nodes),
                name=placement.nodes[0].name if placement.nodes else next(iter(snapshot.inputs)),
                where=placement.where,
                why=placement.why,
                judged=step.judged,
                unjudged=step.unjudged,
                share=step.share,
                wrong=step.violations[0].detail if step.violations else "",
                drift=drift and storable(drift),
                overflow=overflow,
                blank=bool(made) and not any(np.isfinite(y).any() for y in made),
            )
            key = placement.nodes, *snapshot.outputs
            steps[key] = steps[key].with_repeat(latest) if key in steps else latest
            rig.mark(next(numbers))

        # With snapshots first, so that a crash comes straight after the launch that caused it.
        result.outputs = outputs = executor.run(self.feeds, observe)
        result.steps, result.due = list(steps.values()), shadow.with_the_same_draws(outputs)
        ending = inspector.end(outputs, executor.run(self.feeds))
        result.violations = result.violations or ending
        return result

    def _alone(self, snapshot: Snapshot) -> GraphCase | None:
        """The step as a graph of its own, with what it read."""
        placement = snapshot.placement
        if placement.where == "host" or not placement.nodes:
            return None
        whole, made = read(self.path), {y for node in placement.nodes for y in node.outputs if y}
        nodes = [node for node in all_nodes(whole.graph.node) if made.intersection(node.output)]
        # The file has no such step if the loader or the schedule added its node or its input.
        if any(map(subgraphs, nodes)) or not any(
            placement.nodes[0].inputs[0] in n.input for n in nodes
        ):
            return None
        # A snapshot holds halves where the model has floats; the same precision rounds them back.
        values = {
            name: x.astype(np.float32) if x.dtype == np.float16 and self.precision != "fp32" else x
            for name, x in snapshot.inputs.items()
        }
        # Fusion needs constants; with its first input fed, the step cannot be folded away.
        fed = {placement.nodes[0].inputs[0]}
        read_names = dict.fromkeys(x for node in nodes for x in node.input if x in values)
        graph = helper.make_graph(
            nodes,
            "step",
            [value_info(name, values[name]) for name in fed],
            [helper.make_empty_tensor_value_info(name) for name in snapshot.outputs],
            [numpy_helper.from_array(values[name], name) for name in read_names if name not in fed],
        )
        model = onnx.ModelProto(ir_version=max(whole.ir_version, 4), graph=graph)
        model.opset_import.extend(whole.opset_import)
        feeds = {name: values[name] for name in fed}
        return GraphCase.of(model, feeds, precision=self.precision, layout=self.layout)

    def judge(self, observed: ModelJudgement, device: Device) -> Judgement:
        if observed.refusal:
            raise ModelError(observed.refusal)
        return observed

    def describe(self) -> str:
        return (
            f"{self.path} in {self.precision}, layout {self.layout}\nrun with {listed(self.feeds)}"
        )

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return "model", f"{self.precision}-{self.layout}"
