"""Recurrent layers."""

from dataclasses import replace

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.readers.paddle.converter import converts
from clproof.reference.readers.paddle.tensor import Tensor, concat, subgraph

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


@converts("viterbi_decode", "Input Transition Length", "Scores Path")
def viterbi(
    emissions: Tensor, transitions: Tensor, lengths: Tensor, *, include_bos_eos_tag: bool
) -> tuple[Tensor, Tensor]:
    """For each tag, the best path that ends in it is carried along, so no way back is needed."""
    builder, lengths = emissions.builder, lengths.cast(np.int64).unsqueeze(1)
    longest, scores = lengths.reduce("Max"), emissions.gather(0, 1)
    tags, times = emissions.size(2).arange().unsqueeze(1), longest.arange()
    scores = scores + transitions.gather(-1) if include_bos_eos_tag else scores
    paths = times.compare("Equal", 0).where(tags, 0).expand(scores.sizes(), longest)
    with builder.subgraph():
        count, going = (Tensor(builder, builder.fresh(), np.dtype(t), ()) for t in (np.int64, bool))
        best, ways = (replace(x, name=builder.fresh()) for x in (scores, paths))
        time, sums = count + 1, best.unsqueeze(2) + transitions
        before = sums.op("ArgMax", dtype=np.int64, axis=1, keepdims=0).unsqueeze(2)
        longer = ways.op("GatherElements", before.expand(ways.sizes()), axis=1)
        goes_on = time < lengths
        made = (
            going,
            goes_on.where(sums.reduce("Max", 1) + emissions.gather(time, 1), best),
            goes_on.unsqueeze(2).where(times.compare("Equal", time).where(tags, longer), ways),
        )
        body = subgraph([count, going, best, ways], made)
    scores, paths = (longest - 1).ops(
        "Loop", [scores.dtype, paths.dtype], np.array(True), scores, paths, body=body
    )
    scores = scores + transitions.gather(-2) if include_bos_eos_tag else scores
    last = scores.op("ArgMax", dtype=np.int64, axis=1)
    return scores.reduce("Max", 1), paths.op("GatherND", last, batch_dims=1)
