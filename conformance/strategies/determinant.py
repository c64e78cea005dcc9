"""Det, of small matrices, since the bound of an elimination widens with each step."""

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy


def det(d: Drawer) -> Call:
    batch = [4096] if d.large else [d.length_or_zero(9) for _ in range(d.integer(0, 2))]
    x = d.tensor((*batch, *[d.length(6)] * 2))
    if d.flag():
        # Zeros force rows to change places, and a column of them leaves no pivot.
        x[(d.uniform(x.shape) < 0.2) | (d.uniform((*batch, 1, x.shape[-1])) < 0.05)] = 0
    return Call([x])


STRATEGIES = {"Det": OpStrategy(det, examples=12)}
