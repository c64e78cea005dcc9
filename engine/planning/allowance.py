"""What the nodes of one kernel may compute on one device."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from clproof.engine.devices.device import Device
from clproof.engine.launch.epilogue import HEADS, LINKS
from clproof.engine.memory.storage import HALF, NATIVE, as_stored, storage_type
from clproof.reference.arithmetic import IMAGE_MEMORY, Arithmetic, Memory, buffer_memory
from clproof.reference.evaluation import compute
from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values, as_interval
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array


def stored_inputs(node: Node, values: Mapping[str, Values], precision: str) -> list[Values]:
    """The node's inputs as its kernel gets them, so that their rounding is held against no one."""
    op = OPS[node.op]

    def stored(position: int, value: Values) -> Values:
        if position in op.static or isinstance(value, Interval):
            return value
        return as_stored(value, storage_type(value.dtype, precision, wide=position in op.wide))

    return [stored(i, values[name]) if name else None for i, name in enumerate(node.inputs)]


@dataclass(frozen=True)
class Allowance:
    """What one device may do in one precision."""

    device: Device
    precision: str

    def memory(self, image: bool) -> Memory:
        if image:
            return IMAGE_MEMORY
        halves = self.device.half_arithmetic
        if self.precision == NATIVE and halves and not halves.denormals:
            return Memory(flushes_halves=True)
        return buffer_memory(self.device.arithmetic)

    def results(
        self, nodes: Sequence[Node], inputs: Mapping[str, Array], via_images: Collection[str]
    ) -> dict[str, Values]:
        """The last node's results before they are stored. Nothing is stored between the nodes.

        An epilogue in halves takes its kernel's result as a half. What it makes of `wide` inputs
        alone, such as a batch normalisation's factor, comes from the host in float. An op that is
        spelt out is all in float.
        """
        first = stored_inputs(nodes[0], inputs, self.precision)
        spelt_out, dtype = (
            any(n.op not in LINKS for n in nodes[1:]),
            getattr(first[0], "dtype", None),
        )
        arithmetic = self.device.arithmetic if spelt_out else self._arithmetic(nodes[0], first)
        in_halves = self.precision == NATIVE and nodes[0].op in HEADS and not spelt_out
        halves = in_halves and self.device.half_arithmetic
        values: dict[str, Values] = dict(inputs)
        for position, node in enumerate(nodes):
            if halves and position == 1:
                arithmetic, head = halves, nodes[0].outputs[0]
                values[head] = as_interval(values[head], halves)
            operands = stored_inputs(node, values, self.precision)
            for i, (name, x) in enumerate(zip(node.inputs, operands, strict=True)):
                if halves and position and i in OPS[node.op].wide:
                    operands[i] = Interval.load(x, self.device.arithmetic)
                elif name and name in via_images and i not in OPS[node.op].static:
                    operands[i] = Interval.load(x, arithmetic, IMAGE_MEMORY)
            results = compute(node, operands, arithmetic, self.memory(image=False), dtype)
            values |= zip(node.outputs, results, strict=False)
        return {name: values[name] for name in nodes[-1].outputs if name}

    def _arithmetic(self, node: Node, inputs: Sequence[Array | None]) -> Arithmetic:
        halves = all(x.dtype == HALF for x in inputs if x is not None)
        native = self.precision == NATIVE and OPS[node.op].native and halves
        return (native and self.device.half_arithmetic) or self.device.arithmetic
