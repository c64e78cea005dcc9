from math import prod

from peers import peaks

SCALES = {"Einsum": lambda case: 64 * prod(peaks(case))}
