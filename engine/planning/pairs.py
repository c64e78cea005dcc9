"""Find the convolutions that one kernel may run with the convolution before them."""

from collections.abc import Iterator, Mapping, Sequence

from clproof.reference.graph import Node


def pairs_in(
    nodes: Sequence[Node], links: Mapping[Node, Sequence[Node]], last_use: Mapping[str, float]
) -> Iterator[tuple[Node, Node]]:
    """Each Conv that is followed by its links, and then by a Conv in groups, which ends them.

    Whether the two are pointwise and depthwise shows only in their shapes.
    """
    for position, first in enumerate(nodes):
        if first.op != "Conv" or first.attributes["group"] != 1:
            continue
        between = [node.outputs[0] for node in (first, *links.get(first, ()))]
        end = position + len(between)
        for second in nodes[end : end + 1]:
            if (
                second.op == "Conv"
                and second.attributes["group"] > 1
                and second.inputs[0] == between[-1]
                and not {*second.inputs[1:]} & {*between}
                and all(last_use[name] <= end for name in between)
            ):
                yield first, second
