"""Circular and hyperbolic functions. Tanh is among the activations."""

import numpy as np

from clproof.reference.ops.elementwise import pointwise

OPS = {
    "Acos": pointwise(np.arccos),
    "Acosh": pointwise(np.arccosh),
    "Asin": pointwise(np.arcsin),
    "Asinh": pointwise(np.arcsinh),
    "Atan": pointwise(np.arctan),
    "Atanh": pointwise(np.arctanh),
    "Cos": pointwise(np.cos),
    "Cosh": pointwise(np.cosh),
    "Sin": pointwise(np.sin),
    "Sinh": pointwise(np.sinh),
    "Tan": pointwise(np.tan),
}
