"""Det, of small matrices, since the bound of an elimination widens with each step."""

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy


def det(d: Drawer) -> Call:
    batch = [4096] if d.large else [d.length_or_zero(9) for _ in range(d.integer(0, 2))]
    return Call([d.tensor((*batch, *[d.length(6)] * 2))])


STRATEGIES = {"Det": OpStrategy(det, examples=12)}
