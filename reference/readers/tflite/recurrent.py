"""Recurrent layers, as a Scan of their steps, in floats.

ONNX's LSTM will not do: it cannot clip the cell, as that of every Keras model does, nor project.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from clproof.reference.errors import UnsupportedError
from clproof.reference.readers.tflite.control import typed
from clproof.reference.readers.tflite.node import Converter, Node

_TRANSPOSED = (1, 0)
_FLOAT = np.dtype(np.float32)
_NORM_EPSILON = 1e-8


@dataclass(frozen=True)
class _Cell:
    """`step` takes what the input gives each gate, and the states. The first is the output."""

    fed: list[str]
    states: list[str]
    step: Callable[[Sequence[str], Sequence[str]], list[str]]


def _affine(n: Node, x: str, weights: str | None, bias: str | None) -> str:
    y = n.op("MatMul", x, weights)
    return n.op("Add", y, bias) if bias else y


def _activated(n: Node, x: str) -> str:
    return n.activated(x, n.options["fused_activation_function"])


def _clipped(n: Node, x: str, option: str) -> str:
    limit = float(n.options[option])
    return n.op("Clip", x, -limit, limit) if limit > 0 else x


def _rnn(n: Node, first: int = 1) -> _Cell:
    """From `first`, its inputs are the weights, the recurrent weights, the bias and the state."""
    back = n.weights(first + 1, _TRANSPOSED)

    def step(fed: Sequence[str], states: Sequence[str]) -> list[str]:
        return [_activated(n, _affine(n, states[0], back, fed[0]))]

    fed = _affine(n, n.real(0), n.weights(first, _TRANSPOSED), n.weights(first + 2))
    return _Cell([fed], [n.real(first + 3)], step)


def _lstm(n: Node, first: int = 1, state: int = 18, norms: int | None = 20) -> _Cell:
    """From `first`, its inputs are 4 weights, 4 recurrent weights, 3 peepholes, 4 biases, and a
    projection with its bias. The gates are input, forget, cell and output; the first may be absent.
    """
    if n.options["kernel_type"] or n.options["diagonal_recurrent_tensors"]:
        raise UnsupportedError("clproof implements only the full kernel, with full matrices")
    gates = [gate for gate in range(4) if gate or n.has(first)]
    back = [n.weights(first + 4 + gate, _TRANSPOSED) for gate in range(4)]
    peepholes = [n.weights(first + 8), n.weights(first + 9), None, n.weights(first + 10)]
    biases = [n.weights(first + 11 + gate) for gate in range(4)]
    scales = [n.weights(norms + gate) if norms else None for gate in range(4)]
    projection = n.weights(first + 15, _TRANSPOSED), n.weights(first + 16)

    def step(fed: Sequence[str], states: Sequence[str]) -> list[str]:
        def total(gate: int, c: str) -> str:
            y = _affine(n, states[0], back[gate], fed[gates.index(gate)])
            if peepholes[gate]:
                y = n.op("Add", y, n.op("Mul", c, peepholes[gate]))
            if scales[gate]:
                y = n.op("LayerNormalization", y, scales[gate], biases[gate], epsilon=_NORM_EPSILON)
            return y

        c = states[1]
        keep = n.op("Sigmoid", total(1, c))
        take = n.op("Sigmoid", total(0, c)) if 0 in gates else n.op("Sub", 1.0, keep)
        new = n.op("Mul", take, _activated(n, total(2, c)))
        c = _clipped(n, n.op("Add", n.op("Mul", keep, c), new), "cell_clip")
        h = n.op("Mul", n.op("Sigmoid", total(3, c)), _activated(n, c))
        return [_clipped(n, _affine(n, h, *projection), "proj_clip") if projection[0] else h, c]

    fed = [
        _affine(n, n.real(0), n.weights(first + i, _TRANSPOSED), None if scales[i] else biases[i])
        for i in gates
    ]
    return _Cell(fed, [n.real(state), n.real(state + 1)], step)


def _swept(n: Node, cell: _Cell, backwards: bool = False) -> str:
    axis, count = 0 if n.options["time_major"] else 1, len(cell.fed)
    # The file's states have the batch that it was converted with, and every row of them is zero.
    batch = n.joined(n.shape(0, 1 - axis, 2 - axis), [1])
    initial = [
        n.op("Expand", n.op("Slice", state, [0], [1]), batch)
        if state in n.builder.constants
        else state
        for state in cell.states
    ]
    with n.builder.subgraph():
        states, fed = ([typed(n, _FLOAT) for _ in each] for each in (initial, cell.fed))
        new = cell.step([x.name for x in fed], [x.name for x in states])
        body = n.builder.graph([*states, *fed], [(y, typed(n, _FLOAT)) for y in (*new, new[0])])
    return n.builder.ops(
        "Scan", len(initial) + 1, *initial, *cell.fed, body=body, num_scan_inputs=count,
        scan_input_axes=[axis] * count, scan_input_directions=[int(backwards)] * count,
        scan_output_axes=[axis], scan_output_directions=[int(backwards)],
    )[-1]  # fmt: skip


def _one_step(make: Callable[[Node], _Cell]) -> Converter:
    def convert(n: Node) -> None:
        cell = make(n)
        n.give(cell.step(cell.fed, cell.states)[0], activate=False)

    return convert


def _one_way(make: Callable[[Node], _Cell]) -> Converter:
    return lambda n: n.give(_swept(n, make(n)), activate=False)


def _both_ways(
    forward: Callable[[Node], _Cell], backward: Callable[[Node], _Cell], auxiliary: int
) -> Converter:
    def convert(n: Node) -> None:
        if n.has(auxiliary):
            raise UnsupportedError("clproof does not implement its auxiliary input")
        both = [_swept(n, forward(n)), _swept(n, backward(n), backwards=True)]
        for y in [n.op("Concat", *both, axis=2)] if n.options["merge_outputs"] else both:
            n.give(y, activate=False)

    return convert


def _svdf(n: Node) -> None:
    """Its memory starts at zero, so only each filter's newest tap counts."""
    features = n.op("MatMul", n.real(0), n.weights(1, _TRANSPOSED))
    terms = n.op("Mul", features, n.op("Gather", n.weights(2), -1, axis=1))
    y = n.op("ReduceSum", n.op("Reshape", terms, [0, -1, n.options["rank"]]), [2], keepdims=0)
    n.give(n.op("Add", y, n.weights(3)) if n.has(3) else y)


CONVERTERS: dict[str, Converter] = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": _both_ways(
        partial(_lstm, state=35, norms=None), partial(_lstm, first=18, state=37, norms=None), 39
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": _both_ways(_rnn, partial(_rnn, first=5), 9),
    "LSTM": _one_step(_lstm),
    "RNN": _one_step(_rnn),
    "SVDF": _svdf,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _one_way(_lstm),
    "UNIDIRECTIONAL_SEQUENCE_RNN": _one_way(_rnn),
}
