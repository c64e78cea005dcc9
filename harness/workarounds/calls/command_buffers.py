"""Command buffers that the driver never sees: their commands are enqueued one after another."""

from clproof.engine.opencl.handles import Handle
from clproof.engine.opencl.transport import Call
from clproof.harness.workarounds.calls.kernels import KernelSubstitution
from clproof.harness.workarounds.calls.substitution import MARKER, Part, ended_by


class Unrecorded(KernelSubstitution):
    def __init__(self) -> None:
        super().__init__()
        self._queues: dict[Handle, Handle] = {}
        self._parts: dict[Handle, list[Part]] = {}

    def take(self, call: Call) -> None:
        if call.name == "clCreateCommandBufferKHR" and call.gives:
            self._queues[call.gives], self._parts[call.gives] = call["queues"][0], []
        elif "command_buffer" not in call.function.parameters:
            self.inner.make(call)
        elif call.function.is_command:
            recorded = call["command_buffer"]
            queue = call["queues"][0] if call["queues"] else self._queues[recorded]
            self.instead(call, self._parts[recorded] or [MARKER], queue)
        elif call.name.startswith("clCommand") and "Barrier" not in call.name:
            self._parts[call["command_buffer"]].append(self._part(call))
        elif ended := ended_by(call):
            del self._queues[ended]
            for part in self._parts.pop(ended):
                if part.name == "NDRangeKernel":
                    self.spend(part.arguments[0])

    def _part(self, call: Call) -> Part:
        """A launch keeps the arguments that it was recorded with, and a fill its pattern."""
        name = call.name.removeprefix("clCommand").removesuffix("KHR")
        first, *rest = call.arguments[3:-4]
        if name == "NDRangeKernel":
            first = self.fresh(self.kernels[first])
        elif name == "FillBuffer":
            rest[0] = rest[0].copy()
        return Part(name, (first, *rest))
