"""Replace the ops that ONNX or the model defines as functions by their definitions."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

import onnx
from onnx import checker, defs, inliner, shape_inference

from clproof.reference.contrib import converters
from clproof.reference.errors import ModelError, UnsupportedError
from clproof.reference.ops import OPS
from clproof.reference.schemas import MICROSOFT, domain_of
from clproof.reference.subgraphs import all_nodes, in_order, subgraphs

DEFAULT_DOMAINS = ("", "ai.onnx")
_MAX_NESTING = 8
# What the model's own functions may add to it. Thirty that each call the last twice add a billion.
_MAX_NODES, _MAX_BYTES = 100_000, 1 << 29
_LACKS = "clproof does not implement these ops: "
_LESS_OPTIMISED = (
    ". onnxruntime has laid this model out for one processor: "
    "optimise the original at the level ORT_ENABLE_EXTENDED instead"
)


def expanded(model: onnx.ModelProto) -> onnx.ModelProto:
    """It is `in_order`. A model that needs nothing is returned as it is, and any other copied."""
    own = unknown = _unknown(model.graph.node)
    if unknown and model.functions:
        _require_bounded(model)
    if missing := _missing(model):
        for_one_processor = any(domain == f"{MICROSOFT}.nchwc" for domain, _ in missing)
        raise UnsupportedError(f"{_LACKS}{_listed(missing)}{_LESS_OPTIMISED * for_one_processor}")
    for _ in range(_MAX_NESTING):
        model = in_order(model)
        if not unknown:
            return model
        local = {(function.domain, function.name) for function in model.functions}
        try:
            # A definition may depend on its inputs' types, so these must be known first.
            model = shape_inference.infer_shapes(model)
            # The model's own functions go at once, however deeply they call each other.
            selected = sorted(unknown | {op for op in local if not _is_known(*op)})
            model = inliner.inline_selected_functions(model, selected, False, True)
        except (checker.ValidationError, shape_inference.InferenceError, RuntimeError) as error:
            raise ModelError(f"cannot expand {_listed(unknown)}: {error}") from None
        unknown = _unknown(model.graph.node)
        if missing := _missing(model):
            unknown = missing
            break
    needed_by = "" if unknown <= own else f", which the definition of {_listed(own)} needs"
    raise UnsupportedError(f"{_LACKS}{_listed(unknown)}{needed_by}")


def refuse_other_domains(model: onnx.ModelProto) -> None:
    if third_party := {op for op in _unknown(model.graph.node) if op[0] not in DEFAULT_DOMAINS}:
        raise UnsupportedError(f"{_LACKS}{_listed(third_party)}")


def _require_bounded(model: onnx.ModelProto) -> None:
    """Count what the calls stand for first: ONNX's inference and inliner follow every one."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    bodies = {key: list(map(_callee, all_nodes(f.node))) for key, f in functions.items()}
    own = [node for body in (model.graph, *model.functions) for node in all_nodes(body.node)]
    given = [a for node in own if _callee(node) in functions for a in node.attribute]
    given += [default for f in model.functions for default in f.attribute_proto]
    # Such a graph could hide calls, as often as the function refers to it.
    if any(subgraphs(onnx.NodeProto(attribute=[attribute])) for attribute in given):
        raise UnsupportedError("clproof does not implement functions that take a graph")
    by_reference = max((attribute.ByteSize() for attribute in given), default=0)
    try:
        order = [key for key in TopologicalSorter(bodies).static_order() if key in functions]
    except CycleError as error:
        raise ModelError(f"function {error.args[1][0][1]!r} calls itself") from None
    nodes: dict[tuple[str, str, str], int] = {}
    sizes: dict[tuple[str, str, str], int] = {}
    for key in order:
        inner = all_nodes(functions[key].node)
        references = sum(bool(a.ref_attr_name) for node in inner for a in node.attribute)
        size = functions[key].ByteSize() + references * by_reference
        nodes[key] = sum(1 + nodes.get(callee, 0) for callee in bodies[key])
        sizes[key] = size + sum(sizes.get(callee, 0) for callee in bodies[key])
    calls = list(map(_callee, all_nodes(model.graph.node)))
    held_nodes, held_bytes = len(own), sum(f.ByteSize() for f in model.functions)
    held_bytes += sum(attribute.ByteSize() for attribute in given)
    for counts, held, most, unit in (
        (nodes, held_nodes, _MAX_NODES, "nodes"),
        (sizes, held_bytes, _MAX_BYTES, "bytes"),
    ):
        if sum(counts.get(call, 0) for call in calls) > held + most:
            raise UnsupportedError(
                f"written out, the model's functions would add more than {most:,} {unit} to it"
            )


def _callee(node: onnx.NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _unknown(nodes: Iterable[onnx.NodeProto]) -> set[tuple[str, str]]:
    ops = {(node.domain, node.op_type) for node in all_nodes(nodes)}
    return {op for op in ops if not _is_known(*op)}


def _missing(model: onnx.ModelProto) -> set[tuple[str, str]]:
    """The unknown ops that nothing defines, in the model and in the functions that it calls."""
    local = defaultdict[tuple[str, str], list[onnx.NodeProto]](list)
    for function in model.functions:
        local[function.domain, function.name] += function.node
    met = _unknown(model.graph.node)
    waiting = list(met)
    while waiting:
        further = _unknown(local.get(waiting.pop(), ())) - met
        met |= further
        waiting += further
    opsets = {
        "" if each.domain in DEFAULT_DOMAINS else each.domain: each.version
        for owner in (*model.functions, model)
        for each in owner.opset_import
    }
    return {op for op in met - local.keys() if not _has_definition(*op, opsets.get(op[0], 0))}


def _is_known(domain: str, op: str) -> bool:
    domain = "" if domain in DEFAULT_DOMAINS else domain
    is_onnx = not (domain or domain_of(op)) and (op in OPS or op == "Constant")
    return is_onnx or (domain, op) in converters()


def _has_definition(domain: str, op: str, opset: int) -> bool:
    if not 0 < opset < 2**31 or not defs.has(op, opset, domain):
        return False
    schema = defs.get_schema(op, opset, domain)
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def _listed(ops: set[tuple[str, str]]) -> str:
    return ", ".join(
        op if domain in DEFAULT_DOMAINS else f"{domain}.{op}" for domain, op in sorted(ops)
    )
