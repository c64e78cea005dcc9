"""A bound so wide that it would pass nearly any fault must not count as a judgement."""

import numpy as np

from clproof.reference.arithmetic import FLOAT_MAX
from clproof.reference.interval import Interval, Values


def unless_vague(y: Values, widest: float = FLOAT_MAX) -> Values:
    """`y`, unjudged where its interval is wider than `widest`, or that share of a value above 1."""
    if not isinstance(y, Interval):
        return y
    size = np.where(np.isfinite(y.ideal), np.maximum(np.abs(y.ideal), 1), 1)
    return y.or_anything(y.high - y.low > widest * size)
