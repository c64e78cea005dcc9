"""Run a graph stage by stage, with a plan for each set of shapes."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

from clproof.engine.memory import Allocator
from clproof.engine.plan import Plan, Weights
from clproof.engine.planner import live_names, plan_stage, static_inputs
from clproof.engine.runtime import Runtime
from clproof.reference.evaluation import run_node
from clproof.reference.graph import Graph, Node
from clproof.reference.shapes import Array

# Each plan holds device memory, so only those of the most recent shapes are kept.
_PLANS_FOR_EACH_STAGE = 4


class Executor:
    def __init__(
        self, graph: Graph, runtime: Runtime, allocator: Allocator, precision: str, fallback: bool
    ) -> None:
        self.graph = _folded(graph)
        self.on_host: dict[Node, str] = {}
        """The nodes that ran on the reference, with the reason."""
        self.last_run: list[Plan | Node] = []
        self._runtime, self._allocator = runtime, allocator
        self._precision, self._fallback = precision, fallback
        self._static = {name for node in self.graph.nodes for name in static_inputs(node)}
        self._plans: dict[int, dict[Hashable, Plan]] = {}
        self._weights: Weights = {}

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        graph, position = self.graph, 0
        values = graph.checked_feeds(feeds)
        self.last_run = []
        while position < len(graph.nodes):
            plan = self._plan(position, values)
            stage = plan.stage
            if stage.refusal and not self._fallback:
                raise type(stage.refusal)(f"{stage.refusal}, and fallback is off")
            values |= plan.run(values)
            self.last_run.append(plan)
            position = stage.stop
            if stage.refusal:
                node = graph.nodes[position]
                values |= run_node(node, {**graph.constants, **values})
                self.on_host[node] = str(stage.refusal)
                self.last_run.append(node)
                position += 1
            needed = live_names(graph, position)
            values = {name: array for name, array in values.items() if name in needed}
        return graph.results(values)

    def close(self) -> None:
        for plans in self._plans.values():
            while plans:
                plans.popitem()[1].release()
        while self._weights:
            self._allocator.release(self._weights.popitem()[1])

    def _plan(self, position: int, values: Mapping[str, Array]) -> Plan:
        key = frozenset(
            (name, array.shape, array.tobytes() if name in self._static else None)
            for name, array in values.items()
        )
        plans = self._plans.setdefault(position, {})
        if (plan := plans.pop(key, None)) is None:
            if len(plans) >= _PLANS_FOR_EACH_STAGE:
                plans.pop(next(iter(plans))).release()
            stage = plan_stage(self._runtime, self.graph, position, values, self._precision)
            plan = Plan(stage, self._allocator, self._weights)
        plans[key] = plan
        return plan


def _folded(graph: Graph) -> Graph:
    """Compute once, on the host, every node that depends only on constants."""
    constants, nodes = dict(graph.constants), []
    for node in graph.nodes:
        if all(name in constants for name in filter(None, node.inputs)):
            constants |= run_node(node, constants)
        else:
            nodes.append(node)
    return replace(graph, constants=constants, nodes=tuple(nodes))
