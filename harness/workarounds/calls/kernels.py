"""Kernels whose arguments are known, so that another kernel can be launched in the place of one."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from clproof.engine.opencl.calls import LAUNCHES
from clproof.engine.opencl.constants import GROUP_INFO
from clproof.engine.opencl.handles import DEVICE, Handle, Kernel, Program
from clproof.engine.opencl.transport import Call
from clproof.harness.workarounds.calls.programs import Code, ProgramSubstitution
from clproof.harness.workarounds.calls.substitution import Part, ended_by, unchanged
from clproof.kernels import without_other_kernels
from clproof.reference.shapes import Shape

Settings: TypeAlias = dict[int, Call]
"""The last call that has set each argument, by its index, or each clSetKernelExecInfo key."""
_SETTERS = ("clSetKernelArg", "clSetKernelArgSVMPointer", "clSetKernelExecInfo")


@dataclass
class Twin:
    """It is used for as long as its original, so that a fault in that use still shows."""

    kernel: Kernel
    settings: Settings = field(default_factory=dict)


@dataclass
class KnownKernel:
    handle: Kernel
    program: Any
    code: Code
    settings: Settings = field(default_factory=dict)
    twins: dict[Code, Twin] = field(default_factory=dict)


class KernelSubstitution(ProgramSubstitution):
    def __init__(self) -> None:
        super().__init__()
        self.kernels: dict[Handle, KnownKernel] = {}
        self._programs: dict[Code, Program | None] = {}

    def make(self, call: Call) -> None:
        setting = _copied(call) if call.name in _SETTERS else None
        super().make(call)
        new = call.gives
        if setting and (known := self.kernels.get(call["kernel"])):
            known.settings[call.arguments[1]] = setting
        elif call.name == "clCreateKernel" and isinstance(new, Kernel):
            code = self.code.get(call["program"], Code(""))
            self.kernels[new] = KnownKernel(new, call["program"], code)
        elif isinstance(new, Kernel) and (known := self.kernels.get(call["kernel"])):
            self.kernels[new] = replace(known, handle=new, settings=dict(known.settings), twins={})
        elif (ended := ended_by(call)) in self.kernels:
            for twin in self.kernels.pop(ended).twins.values():
                self.spend(twin.kernel)

    def take(self, call: Call) -> None:
        known = self.kernels.get(call["kernel"]) if call.name in LAUNCHES else None
        if known and (parts := self.launch(known, call)):
            self.instead(call, parts)
        else:
            self.inner.make(call)

    def launch(self, known: KnownKernel, call: Call) -> list[Part]:
        """What to enqueue in its place, if anything."""
        return []

    def fresh(self, known: KnownKernel) -> Kernel:
        """A new kernel of the same program, with the same arguments."""
        kernel = self.new_kernel(known.program, known.handle.name)
        self.set(Twin(kernel), known.settings)
        return kernel

    def twin(self, known: KnownKernel, code: Code, name: str = "") -> Twin | None:
        """None, if the compiler rejects that code."""
        if code not in known.twins and (program := self.program(code)):
            known.twins[code] = Twin(self.new_kernel(program, name or known.handle.name))
        return known.twins.get(code)

    def program(self, code: Code) -> Program | None:
        if code not in self._programs:
            program = Program(code.options, code.source)
            self._programs[code] = program if self.built(program, code) else None
        return self._programs[code]

    def new_kernel(self, program: Program, name: str) -> Kernel:
        return self.create(Kernel(name, program.options, program), "clCreateKernel", program, name)

    def set(self, twin: Twin, settings: Settings) -> None:
        """Those that have changed."""
        for key, setting in settings.items():
            if twin.settings.get(key) is not setting:
                self.call(setting.name, twin.kernel, *setting.arguments[1:])
                twin.settings[key] = setting

    def required_group(self, kernel: Kernel) -> Shape | None:
        found = np.zeros(3, f"u{self.pointer_size}")
        key = GROUP_INFO["COMPILE_WORK_GROUP_SIZE"]
        self.call("clGetKernelWorkGroupInfo", kernel, DEVICE, key, found.nbytes, found, None)
        self.inner.settle()
        return tuple(found.tolist()) if found.any() else None


class FreshKernels(KernelSubstitution):
    """Each launch has a kernel of its own, whose arguments are set once."""

    def launch(self, known: KnownKernel, call: Call) -> list[Part]:
        if known.program not in self.code:
            return []
        return [with_kernel(call, self.spend(self.fresh(known)))]


def with_kernel(launch: Call, kernel: Kernel) -> Part:
    part = unchanged(launch)
    return replace(part, arguments=(kernel, *part.arguments[1:]))


def own_text(known: KnownKernel) -> str:
    return without_other_kernels(known.code.source, known.handle.name)


def _copied(call: Call) -> Call:
    """The case may reuse the memory of a value at once."""
    arguments = (x.copy("K") if isinstance(x, np.ndarray) else x for x in call.arguments)
    return Call(call.function, tuple(arguments))
