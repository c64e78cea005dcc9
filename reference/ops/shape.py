"""Ops that read a tensor's shape and none of its elements. The planner answers them."""

from dataclasses import replace
from math import prod

import numpy as np

from clproof.reference.ops.record import Op

OPS = {
    "OptionalHasElement": Op(
        lambda *given: np.array(bool(given)),
        upgrade=lambda node: replace(node, inputs=tuple(filter(None, node.inputs))),
    ),
    "Shape": Op(lambda x, start, end=None: np.array(x.shape[start:end], np.int64)),
    "Size": Op(lambda x: np.array(prod(x.shape), np.int64)),
}
