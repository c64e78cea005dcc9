"""Each op's schema: ONNX's own, or one written here for an op of onnxruntime's with a kernel."""

from onnx import defs, helper

MICROSOFT = "com.microsoft"
_Formal, _Attribute = defs.OpSchema.FormalParameter, defs.OpSchema.Attribute
_OPTIONAL = defs.OpSchema.FormalParameterOption.Optional
_FLOATS = ["tensor(float)", "tensor(float16)"]

# They stay out of ONNX's registry, which the whole process shares.
_OWN = {
    "MatMulNBits": defs.OpSchema(
        "MatMulNBits",
        MICROSOFT,
        1,
        inputs=[
            _Formal("A", "T"),
            _Formal("B", "tensor(uint8)"),
            _Formal("scales", "T"),
            _Formal("zero_points", "Z", param_option=_OPTIONAL),
            _Formal("g_idx", "tensor(int32)", param_option=_OPTIONAL),
            _Formal("bias", "T", param_option=_OPTIONAL),
        ],
        outputs=[_Formal("Y", "T")],
        type_constraints=[("T", _FLOATS, ""), ("Z", ["tensor(uint8)", *_FLOATS], "")],
        attributes=[
            _Attribute("bits", helper.make_attribute("bits", 4)),
            *(_Attribute(name, defs.OpSchema.AttrType.INT) for name in ("K", "N", "block_size")),
        ],
    )
}


def domain_of(op: str) -> str:
    return MICROSOFT if op in _OWN else ""


def schema_of(op: str, opset: int | None = None) -> defs.OpSchema:
    """`opset` is that of ONNX's own domain. Without it, the newest."""
    return _OWN.get(op) or defs.get_schema(op, opset or defs.onnx_opset_version())
