"""Replace the ops that ONNX or the model defines as functions by their definitions."""

import onnx
from onnx import checker, defs, inliner, shape_inference

from clproof.reference.errors import ModelError, UnsupportedError
from clproof.reference.ops import OPS

DEFAULT_DOMAINS = ("", "ai.onnx")
_MOST_NESTING = 8
_LACKS = "clproof does not implement these ops: "


def expanded(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """A model that needs no expansion is returned as it is. Any other is left unchanged."""
    own = unknown = _unknown(model)
    for _ in range(_MOST_NESTING):
        if not unknown:
            return model
        local = {(function.domain, function.name) for function in model.functions}
        if missing := {op for op in unknown - local if not _has_definition(*op, opset)}:
            unknown = missing
            break
        try:
            # A definition may depend on its inputs' types, so these must be known first.
            model = shape_inference.infer_shapes(model)
            model = inliner.inline_selected_functions(model, sorted(unknown), False, True)
        except (checker.ValidationError, shape_inference.InferenceError, RuntimeError) as error:
            raise ModelError(f"cannot expand {_listed(unknown)}: {error}") from None
        unknown = _unknown(model)
    needed_by = "" if unknown <= own else f", which the definition of {_listed(own)} needs"
    raise UnsupportedError(f"{_LACKS}{_listed(unknown)}{needed_by}")


def refuse_foreign_ops(model: onnx.ModelProto) -> None:
    if foreign := {op for op in _unknown(model) if op[0] not in DEFAULT_DOMAINS}:
        raise UnsupportedError(f"{_LACKS}{_listed(foreign)}")


def _unknown(model: onnx.ModelProto) -> set[tuple[str, str]]:
    return {
        (node.domain, node.op_type)
        for node in model.graph.node
        if node.domain not in DEFAULT_DOMAINS
        or (node.op_type not in OPS and node.op_type != "Constant")
    }


def _has_definition(domain: str, op: str, opset: int) -> bool:
    if domain or not defs.has(op, opset):
        return False
    schema = defs.get_schema(op, opset)
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def _listed(ops: set[tuple[str, str]]) -> str:
    return ", ".join(
        op if domain in DEFAULT_DOMAINS else f"{domain}.{op}" for domain, op in sorted(ops)
    )
