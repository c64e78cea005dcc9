"""Activations and broadcasting arithmetic."""

from clproof.conformance.strategies.drawing import INTEGERS, Call, Drawer, OpStrategy


def unary(d: Drawer) -> Call:
    return Call([d.tensor(d.shape())])


def binary(d: Drawer) -> Call:
    shape = d.shape(most_rank=6)
    shapes = [shape if d.large else d.broadcast_from(shape), d.broadcast_from(shape)]
    return Call([d.tensor(each) for each in d.permutation(shapes)])


def div(d: Drawer) -> Call:
    a, b = binary(d).inputs
    assert b is not None
    if d.dtype.kind != "f":
        # ONNX leaves integer division by zero undefined.
        b[b == 0] = 1
    return Call([a, b])


def clip(d: Drawer) -> Call:
    return Call([d.tensor(d.shape()), *(d.tensor(()) if d.flag() else None for _ in range(2))])


def hard_sigmoid(d: Drawer) -> Call:
    return Call([d.tensor(d.shape())], {"alpha": d.factor(0.2), "beta": d.factor(0.5)})


STRATEGIES = {
    "Add": OpStrategy(binary, INTEGERS),
    "Clip": OpStrategy(clip, INTEGERS),
    "Div": OpStrategy(div, INTEGERS),
    "HardSigmoid": OpStrategy(hard_sigmoid),
    "Mul": OpStrategy(binary, INTEGERS),
    "Relu": OpStrategy(unary, ("int32", "int64", "int8")),
    "Sigmoid": OpStrategy(unary),
}
