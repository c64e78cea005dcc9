"""Programs whose sources are known, and other ways to make a program."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clproof.engine.opencl import queries
from clproof.engine.opencl.constants import PROGRAM_INFO
from clproof.engine.opencl.handles import CONTEXT, DEVICE, Handle
from clproof.engine.opencl.transport import Call
from clproof.engine.support.errors import DriverError
from clproof.harness.workarounds.calls.substitution import Substitution, answer, changed, ended_by

_MARK = b"\0the source follows\0"
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](.*)[">].*', re.MULTILINE)
_MAX_NESTING = 8


@dataclass(frozen=True)
class Code:
    """The source is empty if it is not known."""

    source: str
    options: str = ""


class ProgramSubstitution(Substitution):
    """It knows each program's source. A binary carries that along, to another process too."""

    uses_binaries = True

    def __init__(self) -> None:
        super().__init__()
        self.code: dict[Handle, Code] = {}
        self._binaries: dict[Handle, bytes] = {}

    def make(self, call: Call) -> None:
        if self._gives_binary(call):
            return
        call, source = self._without_source(call)
        super().make(call)
        if call.gives and call.name.startswith(("clCreateProgram", "clLinkProgram")):
            self.code[call.gives] = Code(source)
        elif call.name == "clBuildProgram" and (code := self.code.get(call["program"])):
            self.code[call["program"]] = replace(code, options=call["options"] or "")
            self._binaries.pop(call["program"], None)
        elif ended := ended_by(call):
            self.code.pop(ended, None)
            self._binaries.pop(ended, None)

    def built(self, program: Handle, code: Code) -> bool:
        """If the compiler rejects it, there is no program."""
        # An error of a call that was put off is not the compiler's.
        self.inner.settle()
        self.create(program, "clCreateProgramWithSource", CONTEXT, 1, (code.source,), None)
        try:
            options = code.options.replace("-Werror", "")
            self.call("clBuildProgram", program, 1, (DEVICE,), options, None, None)
            self.inner.settle()
        except DriverError:
            self.call("clReleaseProgram", program)
            return False
        return True

    def _gives_binary(self, call: Call) -> bool:
        if call.name != "clGetProgramInfo" or not self.code.get(call["program"], Code("")).source:
            return False
        if call["key"] == PROGRAM_INFO["BINARY_SIZES"]:
            answer(call, len(self._binary(call["program"])).to_bytes(self.pointer_size, "little"))
        elif call["key"] == PROGRAM_INFO["BINARIES"] and type(call["value"]) is tuple:
            call["value"][0][:] = np.frombuffer(self._binary(call["program"]), np.uint8)
            call.status = 0
        return call.status == 0

    def _binary(self, program: Any) -> bytes:
        if program not in self._binaries:
            own = queries.binary_of(self.inner, program) if self.uses_binaries else b"\0"
            self._binaries[program] = own and own + _MARK + self.code[program].source.encode()
        return self._binaries[program]

    def _without_source(self, call: Call) -> tuple[Call, str]:
        """The call for the driver, and the source of the program that it makes."""
        if call.name == "clCreateProgramWithSource":
            return call, "".join(call["strings"])
        if call.name != "clCreateProgramWithBinary":
            return call, ""
        own, mark, rest = call["binaries"][0].tobytes().rpartition(_MARK)
        if not mark:
            return call, ""
        source = rest.decode()
        if self.uses_binaries:
            loading = changed(call, lengths=(len(own),), binaries=(np.frombuffer(own, np.uint8),))
            return loading, source
        made = Call.of("clCreateProgramWithSource", CONTEXT, 1, (source,), None, gives=call.gives)
        return replace(made, recall=call.recall), source


class FromSource(ProgramSubstitution):
    """The driver neither gives a binary nor takes one."""

    uses_binaries = False

    def take(self, call: Call) -> None:
        self.inner.make(call)


class Unlinked(ProgramSubstitution):
    """A program of one unit is built at once. Link options only allow things, and are left out."""

    def __init__(self) -> None:
        super().__init__()
        self._units: dict[Handle, Code] = {}

    def take(self, call: Call) -> None:
        if call.name == "clCompileProgram":
            self._units[call["program"]] = Code(self._pasted(call), call["options"] or "")
        elif call.name == "clLinkProgram" and call.gives and call["count"] == 1:
            unit = self._units.get(call["programs"][0])
            if unit and "-create-library" in (call["options"] or ""):
                self._units[call.gives] = unit
            elif unit and unit.source and self.built(call.gives, unit):
                return
        elif ended := ended_by(call):
            self._units.pop(ended, None)
        self.inner.make(call)

    def _pasted(self, call: Call) -> str:
        # Of two headers with one name, the first counts.
        named = [*zip(call["header_names"] or (), call["headers"] or (), strict=True)][::-1]
        headers = {name: self.code[header].source for name, header in named}
        text = self.code[call["program"]].source
        for _ in range(_MAX_NESTING):
            text = _INCLUDE.sub(lambda match: headers.get(match[1], match[0]), text)
        return text
