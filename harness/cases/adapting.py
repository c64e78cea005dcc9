"""Turn the suites' cases into cases for another engine, and back."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
from msgspec.structs import replace

from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.invalid import InvalidCase
from clproof.harness.cases.model import ModelCase
from clproof.harness.cases.op import OpCase
from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.cases.survival import SurvivalCase
from clproof.harness.cases.third_party import ThirdPartyCase
from clproof.harness.core.case import Case
from clproof.harness.core.wrapper import Wrapper
from clproof.harness.engines.preparing import assembled
from clproof.harness.results.record import EngineRecord
from clproof.reference.evaluation import run_node
from clproof.reference.files import read_file
from clproof.reference.graph import Node
from clproof.reference.loading import load, read
from clproof.reference.ops import OPS, shape
from clproof.reference.room import Room
from clproof.reference.shapes import Array
from clproof.reference.subgraphs import all_nodes, subgraphs

# The scenarios that are there for their model. The others test clproof's own runtime.
_WORKLOADS = {"imitated", "split_with_host", "tuned"}


class Unfit(Exception):
    """The case makes no sense for this engine. The argument says why."""


def whole(case: Case, engine: EngineRecord | None) -> list[Case]:
    """The models that a case runs, each as a case for `engine`, or for clproof's own."""
    if isinstance(case, Wrapper) and not (engine and isinstance(case, SimulatedCase)):
        # Another engine plans its own launches, so it gets the model alone.
        return [each if engine else case.around(each) for each in whole(case.case, engine)]
    if not engine:
        if isinstance(case, ThirdPartyCase):
            precision = "fp16" if case.halves else "fp32"
            return [GraphCase.of(case.model(), case.feeds, precision=precision)]
        return [case]
    if isinstance(case, ThirdPartyCase):
        _asks_for_halves("fp16" if case.halves else "fp32", case.feeds, engine)
        return [replace(case, engine=engine, halves=case.halves and engine.halves)]
    precision = getattr(case, "precision", "fp32")
    return [
        ThirdPartyCase.of(engine, model, feeds, _asks_for_halves(precision, feeds, engine))
        for model, feeds in _runs(case)
    ]


def with_steps(case: Case, engine: EngineRecord | None) -> Iterator[Case]:
    """A long graph's bound says nothing, so each of its nodes is also run alone."""
    for each in whole(case, engine):
        if isinstance(each, ThirdPartyCase) and not isinstance(case, ThirdPartyCase):
            yield from steps(each) if each.subject == "graph" else ()
        yield each


def steps(case: ThirdPartyCase) -> Iterator[ThirdPartyCase]:
    """Each node that depends on an input's values, with what the reference gives it to read.

    A node in a body comes once, with what it reads when it first runs.
    """
    model = read(case.model())
    graph = load(model)
    raw = {y: node for node in all_nodes(model.graph.node) for y in node.output}
    values, fed = {**graph.constants, **case.feeds}, set(case.feeds)
    last_reader = {name: node for node in graph.nodes for name in node.inputs}
    for source in all_nodes(model.graph.node):
        for body in subgraphs(source):
            fed.update(filter(None, [*source.output, *(x.name for x in body.input)]))
    found: list[ThirdPartyCase] = []

    def step(node: Node, known: Mapping[str, Array], room: Room) -> dict[str, Array]:
        outputs = list(filter(None, node.outputs))
        by_data = fed.intersection(node.inputs) and node.op not in shape.OPS
        if (by_data or OPS[node.op].varies) and (source := raw.pop(outputs[0], None)):
            fed.update(outputs)
            feeds = {name: known[name] for name in source.input if name in fed}
            constants = {name: known[name] for name in source.input if name and name not in fed}
            alone = assembled(model, [source], feeds, constants, outputs)
            found.append(ThirdPartyCase.of(case.engine, *alone, case.halves))
        return run_node(node, known)

    for node in graph.nodes:
        values |= run_node(node, values, step=step) if node.bodies else step(node, values, Room())
        yield from found
        found.clear()
        for name in node.inputs:
            if last_reader[name] is node:
                values.pop(name, None)


def _runs(case: Case) -> list[tuple[onnx.ModelProto, Mapping[str, Array]]]:
    match case:
        case OpCase() if not isinstance(case, InvalidCase | SurvivalCase):
            return [(case.model(), case.feeds())]
        case GraphCase():
            return [(case.model(), feeds) for feeds in case.runs]
        case ModelCase():
            return [(read_file(Path(case.path)), case.feeds)]
        case RuntimeCase() if case.scenario in _WORKLOADS:
            return [(workload.model(), workload.feeds) for workload in case.workloads]
    raise Unfit("it tests the driver or clproof's own runtime, and no model")


def _asks_for_halves(precision: str, feeds: Mapping[str, Array], engine: EngineRecord) -> bool:
    if precision == "fp32" or any(x.dtype == np.float16 for x in feeds.values()):
        return False
    if not engine.halves:
        raise Unfit(f"{engine} cannot be asked to compute floats in halves on this device")
    return True
