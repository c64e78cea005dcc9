"""The shapes and attributes of a recurrent layer, checked and made explicit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.interval import Values, where
from clproof.reference.shapes import Shape, format_shape, limited

# Each formula, and the defaults of the alpha and beta that it takes. kernels/recurrent.cl numbers
# them in this order.
ACTIVATIONS: dict[str, tuple[Callable[..., Values], tuple[float, ...]]] = {
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), ()),
    "Tanh": (np.tanh, ()),
    "Relu": (lambda x: np.maximum(x, 0), ()),
    "Affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "LeakyRelu": (lambda x, alpha: where(x < 0, alpha * x, x), (0.01,)),
    "ThresholdedRelu": (lambda x, alpha: where(x < alpha, 0.0, x), (1.0,)),
    "ScaledTanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1.0, 1.0)),
    "HardSigmoid": (lambda x, a, b: np.minimum(np.maximum(a * x + b, 0), 1), (0.2, 0.5)),
    "Elu": (lambda x, alpha: where(x < 0, alpha * np.expm1(x), x), (1.0,)),
    "Softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "Softplus": (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), ()),
}
# The gates of each op, and its default activations.
CELLS = {
    "GRU": (3, ("Sigmoid", "Tanh")),
    "LSTM": (4, ("Sigmoid", "Tanh", "Tanh")),
    "RNN": (1, ("Tanh",)),
}
_BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
_OPERANDS = ("W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")


class Activation(NamedTuple):
    name: str
    parameters: tuple[float, ...]

    def __call__(self, x: Values) -> Values:
        return ACTIVATIONS[self.name][0](x, *self.parameters)


@dataclass(frozen=True)
class Layer:
    gates: int
    steps: int
    batch: int
    inputs: int
    hidden: int
    batch_first: bool
    clip: float
    backwards: tuple[bool, ...]
    """For each direction, as are `activations`."""
    activations: tuple[tuple[Activation, ...], ...]

    @classmethod
    def of(
        cls,
        op: str,
        shapes: Sequence[Shape | None],
        *,
        direction: str,
        layout: int,
        hidden_size: int | None = None,
        clip: float = inf,
        activations: Sequence[str | bytes] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
    ) -> Layer:
        """`shapes` are those of the node's inputs."""
        x, r = shapes[0] or (), shapes[2] or ()
        require(len(x) == len(r) == 3, "X and R must have three dimensions")
        require_choice("direction", direction, _BACKWARDS)
        require(layout in (0, 1), f"layout is {layout}; expected 0 or 1")
        require(clip >= 0, f"clip is {clip}; expected at least 0")
        require(hidden_size in (None, r[2]), f"hidden_size is {hidden_size}, but R's is {r[2]}")
        (gates, usual), backwards = CELLS[op], _BACKWARDS[direction]
        chosen = _activations(activations, usual, len(backwards), activation_alpha, activation_beta)
        layer = cls(
            gates, x[layout], x[1 - layout], x[2], r[2], layout == 1, clip, backwards, chosen
        )
        for name, shape, wanted in zip(_OPERANDS, shapes[1:], layer.operands, strict=False):
            require(
                shape in (None, wanted),
                f"{name} is {format_shape(shape or ())}; expected {format_shape(wanted)}",
            )
        limited((layer.steps, layer.batch, len(backwards) * gates * layer.hidden))
        return layer

    @property
    def state(self) -> Shape:
        pair = (len(self.backwards), self.batch)
        return (*(pair[::-1] if self.batch_first else pair), self.hidden)

    @property
    def output(self) -> Shape:
        if self.batch_first:
            return (self.batch, self.steps, len(self.backwards), self.hidden)
        return (self.steps, *self.state)

    @property
    def operands(self) -> tuple[Shape, ...]:
        """The shapes of the inputs after X."""
        count, rows = len(self.backwards), self.gates * self.hidden
        weights = ((count, rows, self.inputs), (count, rows, self.hidden), (count, 2 * rows))
        return (*weights, (self.batch,), self.state, self.state, (count, 3 * self.hidden))

    @property
    def bad_lengths(self) -> str:
        return f"sequence_lens must lie between 0 and {self.steps}"


def _activations(
    given: Sequence[str | bytes],
    usual: tuple[str, ...],
    directions: int,
    *parameters: Sequence[float],
) -> tuple[tuple[Activation, ...], ...]:
    """Each function takes the next alpha and beta only if it has a use for them."""
    names = [n.decode(errors="replace") if isinstance(n, bytes) else n for n in given] or usual * 2
    each = len(usual)
    # RNN's default lists two, whatever the direction.
    require(
        len(names) in (each * directions, each * 2),
        f"activations names {len(names)} functions; expected {each * directions}",
    )
    spelling, queues = {n.lower(): n for n in ACTIVATIONS}, list(map(iter, parameters))
    chosen = []
    for name in (spelling.get(name.lower(), name) for name in names):
        require_choice("an activation", name, ACTIVATIONS)
        chosen.append(Activation(name, tuple(map(next, queues, ACTIVATIONS[name][1]))))
    return tuple(tuple(chosen[i * each : (i + 1) * each]) for i in range(directions))
