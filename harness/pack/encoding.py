"""A trace as a file for the runner.

All numbers are little-endian. A header of four 32-bit words (the format, and the counts of
variables, blobs and steps) is followed by the blobs, the steps, and the CRC-32 of all that.

- A blob is its padded length in 16 bytes, then its bytes and zeros up to a multiple of 16.
- A step is four words: the blob with its function's name, the variable that it gives or 0, the
  blob with its refusal plus 1 or 0, and the count of arguments.
- An argument is a 32-bit tag, a 32-bit variable or blob, and a 64-bit number.
"""

import hashlib
import struct
import zlib
from collections.abc import Sequence
from enum import IntEnum

from clproof.engine.steps import (
    CONTEXT,
    DEVICE,
    MEMORY_SIZE,
    QUEUE,
    STATUS,
    Address,
    Constants,
    Reference,
    Sizes,
    Source,
    Step,
    Table,
    Value,
    Variable,
    WaitList,
)
from clproof.harness.pack import FORMAT

_Tag = IntEnum("_Tag", "NUMBER VARIABLE REFERENCE BLOB SIZES EVENTS SOURCE", start=0)


def encode(steps: Sequence[Step]) -> tuple[bytes, dict[str, bytes]]:
    """The case's file, and its kernels by their paths, which many cases share."""
    encoder = _Encoder()
    steps = _releasing_programs(steps)
    body = b"".join(map(encoder.step, steps))
    header = struct.pack("<4I", FORMAT, len(encoder.slots), len(encoder.blobs), len(steps))
    padded = (blob + bytes(16 - len(blob) % 16) for blob in encoder.blobs)
    data = b"".join([header, *(struct.pack("<I12x", len(blob)) + blob for blob in padded), body])
    return data + struct.pack("<I", zlib.crc32(data)), encoder.kernels


def _releasing_programs(steps: Sequence[Step]) -> list[Step]:
    """The engine keeps its programs for later cases. The runner has its own way to do so."""
    releases = [Step("clReleaseProgram", (s.gives,)) for s in steps if s.function == "build"]
    return [*(step for step in steps if step.function != "clReleaseProgram"), *releases]


class _Encoder:
    def __init__(self) -> None:
        given = (None, CONTEXT, DEVICE, QUEUE, MEMORY_SIZE, STATUS)
        self.slots: dict[Variable | None, int] = {each: slot for slot, each in enumerate(given)}
        self.blobs: dict[bytes, int] = {}
        self.kernels: dict[str, bytes] = {}

    def step(self, step: Step) -> bytes:
        refusal = self._blob(step.refusal.encode()) + 1 if step.refusal else 0
        words = self._blob(step.function.encode()), self._slot(step.gives), refusal
        arguments = (struct.pack("<IIQ", *self._argument(value)) for value in step.arguments)
        return struct.pack("<4I", *words, len(step.arguments)) + b"".join(arguments)

    def _argument(self, value: Value) -> tuple[int, int, int]:
        match value:
            case None | int():
                return _Tag.NUMBER, 0, value or 0
            case Constants():
                return _Tag.NUMBER, 0, value.value
            case str():
                return _Tag.BLOB, self._blob(value.encode(errors="backslashreplace")), 0
            case Table(data):
                return _Tag.BLOB, self._blob(data.tobytes()), 0
            case Variable():
                return _Tag.VARIABLE, self._slot(value), 0
            case Address(base, offset):
                return _Tag.VARIABLE, self._slot(base), offset
            case Reference(variable):
                return _Tag.REFERENCE, self._slot(variable), 0
            case Sizes(values):
                return _Tag.SIZES, self._numbers(values), len(values)
            case WaitList(events):
                return _Tag.EVENTS, self._numbers([*map(self._slot, events)]), len(events)
            case Source(text):
                path = f"kernels/{hashlib.sha256(code := text.encode()).hexdigest()[:16]}.cl"
                self.kernels[path] = code
                return _Tag.SOURCE, self._blob(path.encode()), zlib.crc32(code)

    def _slot(self, variable: Variable | None) -> int:
        return self.slots.setdefault(variable, len(self.slots))

    def _blob(self, data: bytes) -> int:
        return self.blobs.setdefault(data, len(self.blobs))

    def _numbers(self, values: Sequence[int]) -> int:
        return self._blob(struct.pack(f"<{len(values)}Q", *values))
