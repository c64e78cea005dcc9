"""Recurrent layers. Sequences are short and weights modest, or bounds would outgrow the values."""

from functools import partial
from math import sqrt
from typing import Any

import numpy as np

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.reference.recurrence import ACTIVATIONS, CELLS
from clproof.reference.shapes import Array, Shape

_LONGEST = 5
_FLAGS = {"GRU": "linear_before_reset", "LSTM": "input_forget"}


def _activations(d: Drawer, count: int) -> dict[str, Any]:
    names = [d.one_of(list(ACTIVATIONS)) for _ in range(count)]
    attributes: dict[str, Any] = {"activations": names}
    for position, name in enumerate(("activation_alpha", "activation_beta")):
        takers = sum(len(ACTIVATIONS[function][1]) > position for function in names)
        given = d.integer(0, takers) if d.rarely() else takers
        attributes[name] = [d.one_of([0.5, 0.25, 0.75, -0.375]) for _ in range(given)] or None
    return attributes


def recurrent(op: str, d: Drawer) -> Call:
    (gates, usual), random = CELLS[op], np.random.default_rng(d.integer(0, 2**16))
    if d.large:
        steps, batch, inputs, hidden = 3, 16 + d.length(9), 256 + d.length(65), 256 + d.length(17)
    else:
        steps, batch = d.one_of([3, 1, 2, 4, _LONGEST] * 5 + [0]), d.length_or_zero(5)
        inputs, hidden = d.length(33), d.length(33)
    direction = d.one_of(["forward", "bidirectional", "reverse"])
    directions, layout = 1 + (direction == "bidirectional"), int(d.rarely())
    state = (batch, directions, hidden) if layout else (directions, batch, hidden)

    def normal(shape: Shape, size: float = 1.0) -> Array:
        return (random.standard_normal(shape) * size).astype(d.dtype)

    def optional(shape: Shape) -> Array | None:
        return normal(shape, 0.5) if d.flag() else None

    x = (batch, steps, inputs) if layout else (steps, batch, inputs)
    lengths = (
        np.array([d.integer(0, steps) for _ in range(batch)], np.int32) if d.rarely(3) else None
    )
    tensors = [
        d.tensor(x) if d.rarely() else normal(x),
        normal((directions, gates * hidden, inputs), 1 / sqrt(inputs)),
        normal((directions, gates * hidden, hidden), min(1 / sqrt(hidden), 2 / hidden)),
        optional((directions, 2 * gates * hidden)),
        lengths,
        optional(state),
    ]
    if op == "LSTM":
        tensors += [optional(state), optional((directions, 3 * hidden))]
    attributes = {
        "direction": direction,
        "layout": layout,
        "hidden_size": None if d.rarely(10) else hidden,
        "clip": d.one_of([0.5, 2.0]) if d.rarely() else None,
        **({_FLAGS[op]: d.integer(0, 1)} if op in _FLAGS else {}),
        **(_activations(d, len(usual) * directions) if d.rarely(2) else {}),
    }
    outputs = d.one_of([3, 3, 2, 1] if op == "LSTM" else [2, 2, 1])
    return Call(tensors, attributes, outputs, opset=11 if not layout and d.rarely() else None)


STRATEGIES = {op: OpStrategy(partial(recurrent, op), examples=45) for op in CELLS}
