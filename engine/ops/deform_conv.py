"""DeformConv: one work-item for each result."""

from typing import Any

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.geometry import in_3d
from clproof.reference.ops.deform_conv import deformed_window


def deform_conv(
    builder: Builder,
    x: Operand,
    w: Operand,
    offsets: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    **attributes: Any,
) -> Operand:
    shapes = (each.shape if each else None for each in (bias, mask))
    window = deformed_window(x.shape, w.shape, offsets.shape, *shapes, **attributes)
    y, box = builder.output((x.shape[0], w.shape[0], *window.positions), x.storage), in_3d(window)
    channels = x.shape[1], w.shape[0], w.shape[1], w.shape[0] // attributes["group"]
    builder.launch(
        "deform_conv", x.storage, y.size,
        x, w, offsets, bias or x, mask or x, y,
        box.image, box.positions, box.kernel, box.strides, box.dilations, box.before,
        channels, attributes["offset_group"], len(window.kernel), bool(bias), bool(mask),
    )  # fmt: skip
    return y


LAUNCHERS = {"DeformConv": deform_conv}
