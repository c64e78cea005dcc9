"""Recurrent layers."""

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.readers.paddle.converter import converts
from clproof.reference.readers.paddle.tensor import Tensor, concat

# ONNX's op, and where Paddle keeps each of its gates.
_CELLS = {
    "LSTM": ("LSTM", [0, 3, 1, 2]),
    "GRU": ("GRU", [1, 0, 2]),
    "RNN_TANH": ("RNN", [0]),
    "RNN_RELU": ("RNN", [0]),
}


@converts("rnn", "Input PreState WeightList SequenceLength", "Out DropoutState State")
def rnn(
    x: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    *,
    mode: str,
    hidden_size: int,
    num_layers: int,
    is_bidirec: bool,
) -> tuple[Tensor, None, list[Tensor]]:
    """Each direction of each layer has two matrices. All their biases follow, in the same order."""
    require_choice("mode", mode, _CELLS)
    (op, gates), directions = _CELLS[mode], 1 + is_bidirec
    require(len(weights) == 4 * num_layers * directions, "its weights do not fit its layers")

    def stacked(first: int) -> Tensor:
        each = (weights[first + 2 * direction] for direction in range(directions))
        ordered = [w.reshape(len(gates), -1).gather(gates).reshape(1, w.sizes()) for w in each]
        return concat(ordered, 0)

    finals = []
    for layer in range(num_layers):
        matrices = 2 * layer * directions
        biases = matrices + len(weights) // 2
        y, *last = x.ops(
            op,
            [x.dtype] * (1 + len(states)),
            stacked(matrices),
            stacked(matrices + 1),
            concat([stacked(biases), stacked(biases + 1)], 1),
            lengths and lengths.cast(np.int32),
            *(state.slice(0, layer * directions, (layer + 1) * directions) for state in states),
            hidden_size=hidden_size,
            direction="bidirectional" if is_bidirec else "forward",
            activations=["Relu"] * directions if mode == "RNN_RELU" else None,
            linear_before_reset=1 if op == "GRU" else None,
        )
        x = y.transpose(0, 2, 1, 3).reshape(x.sizes(0, 2), directions * hidden_size)
        finals.append(last)
    return x, None, [concat(layers, 0) for layers in zip(*finals, strict=True)]
