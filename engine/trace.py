"""Records what a driver is asked to do, with the data, so that it can be redone without clproof.

Each step is in the file before its call is made, so a trace outlives a crash.
"""

import mmap
import pickle
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from clproof.engine import handles
from clproof.engine.steps import (
    STATUS,
    Address,
    Reference,
    Source,
    Step,
    Table,
    Value,
    Variable,
    WaitList,
)
from clproof.reference.shapes import Array, DType

_MOST_STEPS = 20_000
_MOST_BYTES = 256 << 20
_PAGE = 4096
_LEAST_RUN = 64
_MOST_RUNS = 16
_MAKERS = {
    "build": ("cl_program", "program"),
    "clCreateBuffer": ("cl_mem", "buffer"),
    "clCreateCommandQueue": ("cl_command_queue", "queue"),
    "clCreateKernel": ("cl_kernel", "kernel"),
    "clCreateSubBuffer": ("cl_mem", "buffer"),
    "clEnqueueMapBuffer": ("unsigned char *", "map"),
    "clEnqueueMapImage": ("unsigned char *", "map"),
    "create_image": ("cl_mem", "image"),
    "fenced_memory": ("unsigned char *", "host"),
    "host_memory": ("unsigned char *", "host"),
}
_HELPERS = {"clBuildProgram": "build", "clCreateImage": "create_image"}
_LEFT_OUT = "left out"


@dataclass(frozen=True, eq=False)
class Host:
    """Host memory as an argument: one that the driver is `given` to read, or else to fill."""

    array: Array
    given: bool = True
    kept: bool = False
    """Whether the driver may still use it once the call has returned."""


@dataclass(frozen=True)
class Pointer:
    """The address of a handle or of a variable, as an argument."""

    to: handles.Handle | Variable


@dataclass
class Trace:
    steps: list[Step] = field(default_factory=list)
    flaw: str = ""
    """Why the steps are not all that happened."""


class Tracer:
    def __init__(self, file: BinaryIO) -> None:
        self.expecting = True
        """Whether cases should state their allowed results."""
        self.stores_maps = True
        """Whether all of a map for writing is stored when it ends. If not, the case says what."""
        self._file, self._lock = file, threading.RLock()
        self._variables: dict[handles.Handle, Variable] = {}
        self._counts: Counter[str] = Counter()
        self._made = threading.local()
        self._blocks: list[tuple[Array, Variable]] = []
        """These arrays are kept alive, so that no two of them share an address."""
        self._reads: dict[int, tuple[Array, int]] = {}
        self._unpacked: dict[int, Array] = {}
        self._steps, self._stopped = 0, False
        self._refusal: tuple[str, int, str] | None = None

    def call(self, function: str, *arguments: Any) -> int:
        """Record a step, and give its number."""
        function = _HELPERS.get(function, function)
        with self._lock:
            if self._stopped:
                return -1
            values = tuple(map(self._value, arguments))
            gives = self._variable(*_MAKERS[function]) if function in _MAKERS else None
            step = Step(function, values, gives)
            if gives and step.reaches_driver and function != "build":
                step = replace(step, arguments=(*values, Reference(STATUS)))
            if self._refusal and self._refusal[0] == function:
                _, earlier, refusal = self._refusal
                self._refusal = (function, earlier - 1, refusal) if earlier else None
                step = step if earlier else replace(step, refusal=refusal)
            for host in (each for each in arguments if isinstance(each, Host) and not each.given):
                self._reads[id(host.array)] = host.array, self._steps
            self._made.variable = gives
            self._write(step)
            self._steps += 1
            if self._steps > _MOST_STEPS or self._file.tell() > _MOST_BYTES:
                self.give_up(
                    f"it has over {_MOST_STEPS:,} calls or {_MOST_BYTES >> 20} MiB of data"
                )
            return self._steps - 1

    def failed(self, step: int, error: str | None) -> None:
        """None says that the call never reached the driver."""
        with self._lock:
            self._write((step, error or _LEFT_OUT))

    def made(self, handle: handles.Handle) -> None:
        """`handle` stands for what this thread's last call gave."""
        if not self._stopped and not isinstance(handle, handles.Event):
            self._variables[handle] = self._made.variable

    def must_refuse(self, call: str, refusal: str, earlier: int = 0) -> None:
        """The next call of this name, after `earlier` valid ones, must return an error."""
        self._refusal = _HELPERS.get(call, call), earlier, refusal

    def give_up(self, why: str) -> None:
        with self._lock:
            self._write(why)
            self._stopped = True
            self._blocks.clear()
            self._reads.clear()
            self.expecting = False

    def adopt(self, array: Array, exactly: bool = True) -> Address:
        """Host memory, which starts as bytes of 0xA5. `exactly` keeps its place within a page."""
        start = array.ctypes.data
        if _is_mapped(array):
            self.call("fenced_memory", array.nbytes, -(start + array.nbytes) % _PAGE)
        else:
            self.call("host_memory", array.nbytes, start % (_PAGE if exactly else 16))
        if not self._stopped:
            self._blocks.append((array, self._made.variable))
        return Address(getattr(self._made, "variable", STATUS))

    def address(self, array: Array) -> Address | None:
        """None, if no call has been given this memory."""
        start = array.ctypes.data
        for block, variable in reversed(self._blocks):
            if 0 <= (offset := start - block.ctypes.data) <= block.nbytes - array.nbytes:
                return Address(variable, offset)
        return None

    def store(self, target: Address, data: Array) -> None:
        """What the host writes, into its own memory or into a map."""
        flat = data.ravel("K")
        for start, count, values in pieces(flat):
            at = Address(target.base, target.offset + start * flat.itemsize)
            if values.size == count:
                self.call("memcpy", at, Table(values), values.nbytes)
            else:
                self.call("repeat", at, count * flat.itemsize, Table(values), values.nbytes)

    def expect(self, what: str, got: Array | Address, due: Array) -> None:
        """`got` is memory that the driver has filled. It must have the bits of `due`."""
        if address := self.result(got):
            for start, count, values in pieces(due.ravel()):
                arguments = address, start, count, Table(values, "due"), values.size
                self.call("expect_equal", what, type_name(due.dtype), *arguments)

    def result(self, got: Array | Address) -> Address | None:
        """Where a result lies, if anything is to be expected of it."""
        if not self.expecting:
            return None
        if isinstance(got, Address):
            return got
        return self.address(got) if got.flags.c_contiguous else None

    def pin(self, read: Array) -> None:
        """In place of the read that filled this array, write what it got.

        What follows then starts from the same values on every driver, however each has rounded.
        """
        with self._lock:
            self._write((self._reads[id(read)][1], Table(read.flatten())))

    @property
    def reads(self) -> list[tuple[Array, Array]]:
        """Each tensor that has been read, in order, and the array that the driver filled for it."""
        return [(self._unpacked.get(key, read), read) for key, (read, _) in self._reads.items()]

    def unpacked(self, pixels: Array, tensor: Array) -> None:
        if id(pixels) in self._reads:
            self._unpacked[id(pixels)] = tensor

    def variable(self, handle: handles.Handle) -> Variable:
        """A program or a kernel that is older than the trace is made when it is first used."""
        if handle not in self._variables:
            if isinstance(handle, handles.Program) and handle.source:
                self.call("build", Source(handle.source), handle.options)
            elif isinstance(handle, handles.Kernel) and handle.program:
                self.call("clCreateKernel", handle.program, handle.name)
            elif isinstance(handle, handles.Event):
                self._variables[handle] = self._variable("cl_event", "event")
            else:
                self.give_up("it uses an object that was made before it, or from a binary")
            self.made(handle)
        return self._variables.get(handle, STATUS)

    def knows(self, handle: handles.Handle) -> bool:
        return handle in self._variables

    def pitches(self, mapped: handles.Map | None = None) -> tuple[Variable, Variable]:
        """Those of this map of an image, or of the next one."""
        name = self.variable(mapped).name if mapped else f"map{self._counts['map'] + 1}"
        return Variable("size_t", f"{name}_row_pitch"), Variable("size_t", f"{name}_slice_pitch")

    def _value(self, argument: Any) -> Value:
        match argument:
            case handles.Handle():
                return self.variable(argument)
            case Pointer(to):
                return Reference(to if isinstance(to, Variable) else self.variable(to))
            case tuple():
                return WaitList(tuple(map(self.variable, argument))) if argument else None
            case Host():
                return self._host(argument)
            case np.ndarray():
                return Table(argument.flatten("K"))
            case np.integer():
                return int(argument)
        return argument

    def _host(self, host: Host) -> Value:
        array, address = host.array, self.address(host.array)
        if not address and host.given and not host.kept and array.size:
            flat = array.ravel("K")
            if next(pieces(flat))[2].size == flat.size:
                return Table(flat.copy())
        address = address or self.adopt(array, exactly=host.kept)
        if host.given:
            self.store(address, array)
        return address

    def _variable(self, type: str, stem: str) -> Variable:
        self._counts[stem] += 1
        return Variable(type, f"{stem}{self._counts[stem]}")

    def _write(self, entry: object) -> None:
        if not self._stopped:
            pickle.dump(entry, self._file)
            self._file.flush()


def read_trace(path: Path) -> Trace:
    """The file is a private one of this run's. A last entry that a crash cut off is left out."""
    trace = Trace()
    with path.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
        while True:
            match pickle.load(file):
                case Step() as step:
                    trace.steps.append(step)
                case (number, Table() as table):
                    trace.steps[number] = _as_write(trace.steps[number], table)
                case (number, error):
                    trace.steps[number] = replace(trace.steps[number], error=error)
                case flaw:
                    trace.flaw = flaw
    trace.steps = [step for step in trace.steps if step.error != _LEFT_OUT]
    return trace


def _as_write(read: Step, data: Table) -> Step:
    arguments = (data if isinstance(value, Address) else value for value in read.arguments)
    return Step(read.function.replace("Read", "Write"), tuple(arguments))


def type_name(dtype: DType) -> str:
    """As the C helpers take it."""
    return f"{dtype.kind.replace('b', 'u')}{8 * dtype.itemsize}"


def pieces(flat: Array) -> Iterator[tuple[int, int, Array]]:
    """The start, length and values of each part. For a long run, just the values that repeat."""
    period, bits = max(1, 4 // flat.itemsize), flat.view(f"u{flat.itemsize}")
    repeats = np.r_[False, bits[period:] == bits[:-period], False]
    runs = np.flatnonzero(repeats[1:] != repeats[:-1]).reshape(-1, 2)
    runs = runs[runs[:, 1] - runs[:, 0] >= _LEAST_RUN]
    longest = np.sort(np.argsort(runs[:, 0] - runs[:, 1], kind="stable")[:_MOST_RUNS])
    done = 0
    for first, last in runs[longest].tolist():
        start, end = max(first, done), last + period
        if start > done:
            yield done, start - done, flat[done:start]
        yield start, end - start, flat[start : start + period]
        done = end
    if done < flat.size:
        yield done, flat.size - done, flat[done:]


def _is_mapped(array: Array) -> bool:
    """Memory that was mapped for the purpose is the kind that ends at an unreadable page."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    return isinstance(base, memoryview) and isinstance(base.obj, mmap.mmap) and not base.readonly
