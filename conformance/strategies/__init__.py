"""Hypothesis strategies: for each op, its shapes, attributes, types and data."""

from itertools import product
from typing import get_args

import numpy as np
from hypothesis import strategies as st
from onnx import defs

from clproof.conformance.strategies.choices import Choices
from clproof.conformance.strategies.drawing import NEWEST_OPSET, Drawer, OpStrategy
from clproof.engine.memory.guards import Guarding
from clproof.engine.memory.storage import LAYOUTS, PRECISIONS, Layout, Precision
from clproof.engine.ops.image import IMAGE_OPS
from clproof.harness.cases.in_images import InImagesCase
from clproof.harness.cases.op import Input, OpCase
from clproof.reference.families import by_family
from clproof.reference.loading import default_attributes
from clproof.reference.schemas import domain_of

# An older onnx package lacks the newest ops, and no model of its can hold them.
STRATEGIES: dict[str, OpStrategy] = {
    op: each for _, op, each in by_family(__name__, "STRATEGIES") if defs.has(op) or domain_of(op)
}


def variants(op: str) -> list[tuple[Precision, Layout]]:
    """The precisions and layouts in which the op has kernels."""
    precisions = PRECISIONS if STRATEGIES[op].floats else PRECISIONS[:1]
    return list(product(precisions, LAYOUTS if op in IMAGE_OPS else LAYOUTS[:1]))


@st.composite
def op_cases(
    draw: st.DrawFn,
    op: str,
    precision: Precision,
    large: bool = False,
    layout: Layout = "buffer",
    few_rows: bool = False,
    strategy: OpStrategy | None = None,
) -> OpCase:
    """`fp32` runs floats and the op's other types; the others run models of floats and halves."""
    strategy, images = strategy or STRATEGIES[op], layout == "image"
    others = ["float16"] if precision != "fp32" else [] if images else list(strategy.other_types)
    floats = ["float32"] * (len(others) * 2 or 1) if strategy.floats else []
    choices = Choices(draw)
    dtype = np.dtype(choices.one_of(floats + others))
    call = strategy.draw(Drawer(draw, dtype, precision, large, images, few_rows))
    opset = call.opset or NEWEST_OPSET
    defaults = default_attributes(op, opset)
    given = {
        name: Input(value) if isinstance(value, np.ndarray) else value
        for name, value in call.attributes.items()
        if isinstance(value, np.ndarray) or value not in (None, defaults.get(name))
    }
    arrays = list(call.inputs)
    while arrays[-1] is None:
        arrays.pop()
    # With the first input fed, the op cannot be folded away on the host.
    inputs = [
        None if array is None else Input(array, constant=i > 0 and choices.flag())
        for i, array in enumerate(arrays)
    ]
    guarding = choices.one_of(get_args(Guarding))
    kind = InImagesCase if images and not call.leaves_images else OpCase
    return kind(op, opset, inputs, given, call.outputs, precision, guarding, layout)
