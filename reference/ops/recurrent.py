"""Recurrent layers. States stay in float from step to step, whatever the storage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.recurrence import Activation, Layer
from clproof.reference.shapes import Array, Shape
from clproof.reference.sums import dot
from clproof.reference.vagueness import unless_vague

# Bounds grow with each step. One wider than this could hide a swapped gate or a dropped bias.
_WIDEST = 2.0**-6


def _part(x: Values, index: Any) -> Values:
    return rearrange(lambda array: array[index], x)


def _affine(x: Values, weights: Values, bias: Values) -> Values:
    return dot(lambda a, b: a @ b.T, x, weights, bias, terms=x.shape[-1])


@dataclass(frozen=True)
class _Gates:
    """One direction's parameters, with what the input gives each gate at one step."""

    layer: Layer
    activations: tuple[Activation, ...]
    projected: Values
    r: Values
    r_bias: Values
    peepholes: Values

    def _rows(self, gate: int) -> slice:
        return slice(gate * self.layer.hidden, (gate + 1) * self.layer.hidden)

    def fed(self, gate: int) -> Values:
        return _part(self.projected, (..., self._rows(gate)))

    def fed_back(self, gate: int, h: Values) -> Values:
        return _affine(h, _part(self.r, self._rows(gate)), _part(self.r_bias, self._rows(gate)))

    def both(self, gate: int, h: Values) -> Values:
        return self.fed(gate) + self.fed_back(gate, h)

    def peeping(self, gate: int, h: Values, c: Values) -> Values:
        return self.activated(0, self.both(gate, h) + _part(self.peepholes, self._rows(gate)) * c)

    def activated(self, function: int, x: Values) -> Values:
        if self.layer.clip < inf:
            x = np.minimum(np.maximum(x, -self.layer.clip), self.layer.clip)
        return self.activations[function](x)


def _rnn(gates: _Gates, h: Values) -> tuple[Values]:
    return (gates.activated(0, gates.both(0, h)),)


def _gru(gates: _Gates, h: Values, *, linear_before_reset: int) -> tuple[Values]:
    update, reset = (gates.activated(0, gates.both(gate, h)) for gate in (0, 1))
    back = reset * gates.fed_back(2, h) if linear_before_reset else gates.fed_back(2, reset * h)
    return ((1 - update) * gates.activated(1, gates.fed(2) + back) + update * h,)


def _lstm(gates: _Gates, h: Values, c: Values, *, input_forget: int) -> tuple[Values, Values]:
    """The gates' order is input, output, forget, cell."""
    take = gates.peeping(0, h, c)
    keep = 1 - take if input_forget else gates.peeping(2, h, c)
    c = keep * c + take * gates.activated(1, gates.both(3, h))
    return gates.peeping(1, h, c) * gates.activations[2](c), c


def _zeros(shape: Shape, like: Values) -> Values:
    return rearrange(lambda array: np.zeros(shape, array.dtype), like)


def _either(first: Array, a: Values, b: Values) -> Values:
    return rearrange(lambda a, b: np.asarray(np.where(first, a, b)), a, b)


def _stacked(parts: list[Values], axis: int) -> Values:
    return rearrange(lambda *arrays: np.stack(arrays, axis), *parts)


def _sweep(
    cell: Callable[..., tuple[Values, ...]],
    gates: Callable[[Values], _Gates],
    projected: Values,
    states: list[Values],
    lengths: Array,
    backwards: bool,
) -> list[Values]:
    """One direction's outputs and last states. Past a sequence's end they are zero, and stay."""
    steps, outputs = range(projected.shape[0]), []
    zeros = _zeros(states[0].shape, projected)
    for time in steps[:: -1 if backwards else 1]:
        if_running = partial(_either, (time < lengths)[:, None])
        new = cell(gates(_part(projected, time)), *states)
        states = list(map(if_running, new, states))
        outputs.append(if_running(new[0], zeros))
    if not outputs:
        return [_zeros((0, *zeros.shape), zeros), *states]
    return [_stacked(outputs[:: -1 if backwards else 1], 0), *states]


def _run(
    op: str, cell: Callable[..., tuple[Values, ...]], x: Values, *given: Values, **attributes: Any
) -> Values:
    layer = Layer.of(op, [None if t is None else t.shape for t in (x, *given)], **attributes)
    padded = (*given, *[None] * len(layer.operands))
    w, r, bias, _, h, c, peepholes = (
        _zeros(shape, x) if tensor is None else tensor
        for tensor, shape in zip(padded, layer.operands, strict=False)
    )
    lengths = np.full(layer.batch, layer.steps) if padded[3] is None else padded[3]
    require(((lengths >= 0) & (lengths <= layer.steps)).all(), layer.bad_lengths)
    if layer.batch_first:
        x, h, c = (rearrange(lambda array: array.swapaxes(0, 1), t) for t in (x, h, c))
    rows, sweeps = layer.gates * layer.hidden, []
    for i, backwards in enumerate(layer.backwards):
        projected = _affine(x, _part(w, i), _part(bias, (i, slice(rows))))
        gates = partial(
            _Gates,
            layer,
            layer.activations[i],
            r=_part(r, i),
            r_bias=_part(bias, (i, slice(rows, None))),
            peepholes=_part(peepholes, i),
        )
        states = [_part(state, i) for state in ((h, c) if op == "LSTM" else (h,))]
        sweeps.append(_sweep(cell, gates, projected, states, lengths, backwards))
    results = [_stacked(list(parts), -3) for parts in zip(*sweeps, strict=True)]
    if layer.batch_first:
        results = [rearrange(lambda array: np.moveaxis(array, -2, 0), y) for y in results]
    return tuple(unless_vague(y, _WIDEST) for y in results)


def gru(*inputs: Values, linear_before_reset: int, **attributes: Any) -> Values:
    cell = partial(_gru, linear_before_reset=linear_before_reset)
    return _run("GRU", cell, *inputs, **attributes)


def lstm(*inputs: Values, input_forget: int, **attributes: Any) -> Values:
    return _run("LSTM", partial(_lstm, input_forget=input_forget), *inputs, **attributes)


OPS = {"GRU": Op(gru), "LSTM": Op(lstm), "RNN": Op(partial(_run, "RNN", _rnn))}
