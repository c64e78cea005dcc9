"""Arguments that reach a kernel in a buffer, and not by value."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from clproof.engine.opencl import queries
from clproof.engine.opencl.constants import MEMORY_FLAGS
from clproof.engine.opencl.handles import CONTEXT, HANDLE_SIZE, Buffer, Handle
from clproof.engine.opencl.transport import Call
from clproof.engine.support.errors import DriverError
from clproof.harness.workarounds.calls.kernels import (
    KernelSubstitution,
    KnownKernel,
    Settings,
    own_text,
    with_kernel,
)
from clproof.harness.workarounds.calls.objects import flat
from clproof.harness.workarounds.calls.programs import Code
from clproof.harness.workarounds.calls.substitution import Part, changed

_OUTER = "clproof_outer"
_ALIGNMENT = 128
_SPACES = {0x119B: "__global", 0x119C: "__local", 0x119D: "__constant"}
_ACCESS = {0x11A0: "__read_only", 0x11A1: "__write_only", 0x11A2: "__read_write"}


@dataclass(frozen=True)
class _Parameter:
    type: str
    by_value: bool


class InBuffers(KernelSubstitution):
    """Another kernel loads the values, and calls the case's. The driver is never given them."""

    def __init__(self) -> None:
        super().__init__()
        self._parameters: dict[tuple[Code, str], list[_Parameter]] = {}

    def take(self, call: Call) -> None:
        if call.name == "clCommandNDRangeKernelKHR" and call["kernel"] in self.kernels:
            self._give_values(call["kernel"])
        if not (_is_value(call) and call["kernel"] in self.kernels):
            super().take(call)

    def launch(self, known: KnownKernel, call: Call) -> list[Part]:
        values = {at for at, setting in known.settings.items() if _is_value(setting)}
        parameters = self._declared(known) if values and known.code.source else []
        fits = values == {at for at, each in enumerate(parameters) if each.by_value}
        if values and fits and (part := self._through_outer(known, call, parameters)):
            return [part]
        self._give_values(known.handle)
        return []

    def _give_values(self, kernel: Handle) -> None:
        for setting in self.kernels[kernel].settings.values():
            if _is_value(setting):
                self.call(setting.name, kernel, *setting.arguments[1:])

    def _declared(self, known: KnownKernel) -> list[_Parameter]:
        """Empty, if the driver does not tell."""
        key = known.code, known.handle.name
        if key not in self._parameters:
            self._parameters[key] = []
            code = Code(own_text(known), f"{known.code.options} -cl-kernel-arg-info")
            if program := self.program(code):
                kernel = self.spend(self.new_kernel(program, known.handle.name))
                with suppress(DriverError):
                    count = queries.info(self.inner, "Kernel", "NUM_ARGS", kernel)
                    self._parameters[key] = [self._parameter(kernel, at) for at in range(count)]
        return self._parameters[key]

    def _parameter(self, kernel: Handle, index: int) -> _Parameter:
        type, space, access = (
            queries.info(self.inner, "KernelArg", key, kernel, index)
            for key in ("TYPE_NAME", "ADDRESS_QUALIFIER", "ACCESS_QUALIFIER")
        )
        qualifier = _ACCESS.get(access) or _SPACES.get(space, "")
        return _Parameter(f"{qualifier} {type}", not qualifier and type != "sampler_t")

    def _through_outer(
        self, known: KnownKernel, call: Call, parameters: list[_Parameter]
    ) -> Part | None:
        declared, passed, data = ["__global const uchar *clproof_values"], list[str](), bytearray()
        settings: Settings = {k: x for k, x in known.settings.items() if k >= len(parameters)}
        for index, parameter in enumerate(parameters):
            if not (setting := known.settings.get(index)):
                return None
            if parameter.by_value:
                passed.append(f"*(__global const {parameter.type} *)(clproof_values + {len(data)})")
                data += flat(setting["value"]).tobytes()
                data += bytes(-len(data) % _ALIGNMENT)
            else:
                settings[len(declared)] = changed(setting, index=len(declared))
                passed.append(f"clproof_{index}")
                declared.append(f"{parameter.type} clproof_{index}")
        group = self.required_group(known.handle)
        attribute = f"__attribute__((reqd_work_group_size{group}))" if group else ""
        outer = f"__kernel {attribute} void {_OUTER}({', '.join(declared)})"
        # A program that is to be cached defines the kernel's name as a macro.
        name = known.handle.name
        source = f"{own_text(known)}\n#undef {name}\n{outer} {{ {name}({', '.join(passed)}); }}\n"
        if not (twin := self.twin(known, Code(source, known.code.options), _OUTER)):
            return None
        given = MEMORY_FLAGS["COPY_HOST_PTR"], len(data), np.frombuffer(data, np.uint8)
        buffer = self.spend(self.create(Buffer(len(data)), "clCreateBuffer", CONTEXT, *given))
        settings[0] = Call.of("clSetKernelArg", twin.kernel, 0, HANDLE_SIZE, (buffer,))
        self.set(twin, settings)
        return with_kernel(call, twin.kernel)


def _is_value(setting: Call) -> bool:
    return setting.name == "clSetKernelArg" and isinstance(
        setting["value"], np.generic | np.ndarray
    )
