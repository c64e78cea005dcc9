"""A trace as launches that stand alone: each with its data, and what is allowed afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from clproof.engine.opencl.calls import LAUNCHES
from clproof.engine.opencl.constants import MEMORY_FLAGS, MEMORY_TYPE, QUEUE_PROPERTIES
from clproof.engine.opencl.lengths import pixel_bytes
from clproof.engine.opencl.trace import Ref, Step, Value
from clproof.harness.repro.checks import typed
from clproof.reference.shapes import Array

_MAX_BYTES = 1 << 20
_IDLE = ("clFlush", "clFinish", "clWait", "clGet", "clRelease", "clRetain", "need_", "assume_")
_QUEUED = ("clEnqueueRead", "clEnqueueWrite", LAUNCHES[0])
_OUT_OF_ORDER = QUEUE_PROPERTIES["OUT_OF_ORDER_EXEC_MODE_ENABLE"]


class Unstatable(Exception):
    """The trace does more than launch a kernel, or a format cannot say what it does."""


@dataclass(eq=False)
class Store:
    """Memory of the host or the device. A byte is known, or is `cell` of the `result` there."""

    data: Array
    result: Array
    """For each byte, the argument whose contents after a launch it has, from 1, or else 0."""
    cell: Array

    @classmethod
    def fresh(cls, size: int) -> "Store":
        if size > _MAX_BYTES:
            raise Unstatable("it has too much data")
        return cls(np.full(size, 0xA5, np.uint8), np.zeros(size, int), np.zeros(size, int))

    def __getitem__(self, span: slice) -> "Store":
        return Store(self.data[span], self.result[span], self.cell[span])

    def take(self, other: "Store") -> None:
        if other.data.size != self.data.size:
            raise Unstatable("a transfer leaves its memory")
        self.data[:], self.result[:], self.cell[:] = other.data, other.result, other.cell


@dataclass
class Allowed:
    """Of the elements that start at the bytes `cells`. `places` may name one more than once."""

    cells: Array
    places: Array
    low: Array
    high: Array
    exact: bool
    """Whether a NaN is due bit for bit."""
    check: int
    first: int
    """The index by which the expectation knows the first element."""


@dataclass
class Held:
    """A buffer or an image, as one launch gets it."""

    made: Step
    before: Array
    allowed: list[Allowed] = field(default_factory=list)
    shared: bool = False
    """Whether another argument has some of its memory."""


Argument: TypeAlias = "Held | Step | Array | int | None"
"""Memory, the step that makes a sampler, a value, the size of local memory, or a null pointer."""


@dataclass
class Launch:
    step: Step
    kernel: str
    arguments: dict[int, Argument]


class Launches:
    """It follows the steps, and raises `Unstatable` at one that no plain launch needs."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.source: str | None = None
        self.build: Step | None = None
        self.kernel = ""
        """The last that was made."""
        self.launches: list[Launch] = []
        self._made: dict[int, Step] = {}
        self._stores: dict[int, Store] = {}
        self._arguments: dict[Value, dict[int, Step]] = {}
        self._results: list[Held] = []
        self._checks = 0
        if len({step["queue"] for step in steps if step.name.startswith(_QUEUED)}) > 1:
            raise Unstatable("it has several queues")
        for step in steps:
            if step.refusal and step.name != "clBuildProgram":
                raise Unstatable("a call must be refused")
            if step.gives:
                self._made[step.gives.number] = step
            if not step.name.startswith(_IDLE):
                self._follow(step)

    def _follow(self, step: Step) -> None:
        made = step.gives.number if step.gives else 0
        match step.name:
            case "clCreateProgramWithSource" if self.source is None:
                self.source = "".join(step["strings"])
            case "clBuildProgram" if self.build is None:
                self.build = step
            case "clCreateKernel":
                self.kernel = step["name"]
            case "clSetKernelArg":
                self._arguments.setdefault(step["kernel"], {})[step["index"]] = step
            case "clCreateSampler":
                pass
            case "clCreateCommandQueue" if not step["properties"] & _OUT_OF_ORDER:
                pass
            case "host_memory" | "fenced_memory":
                self._stores[made] = Store.fresh(step["size"])
            case "clCreateBuffer" | "clCreateImage" if (
                not step["flags"] & MEMORY_FLAGS["USE_HOST_PTR"]
            ):
                size = step["size"] if step.name == "clCreateBuffer" else _image_size(step)
                self._stores[made] = Store.fresh(size)
                if step["host"] is not None:
                    self._stores[made].take(self._at(step["host"], size))
            case "clCreateSubBuffer":
                self._stores[made] = self._at(step["parent"] + step["region"][0], step["region"][1])
            case "memcpy":
                self._at(step["to"], step["size"]).take(self._at(step["data"], step["size"]))
            case "repeat":
                pattern = self._known(step["data"], step["period"])
                self._at(step["to"], step["size"]).take(self._at(np.resize(pattern, step["size"])))
            case "clEnqueueWriteBuffer" | "clEnqueueWriteImage":
                target = self._region(step)
                target.take(self._at(step["host"], target.data.size))
            case "clEnqueueReadBuffer" | "clEnqueueReadImage":
                source = self._region(step)
                self._at(step["host"], source.data.size).take(source)
            case "expect_equal" | "expect_within":
                self._expect(step)
            case name if name == LAUNCHES[0]:
                self._launch(step)
            case name:
                raise Unstatable(f"it has {name}")

    def _at(self, value: Value, size: int | None = None) -> Store:
        if isinstance(value, Ref) and value.number in self._stores:
            return self._stores[value.number][value.offset :][:size]
        if not isinstance(value, np.ndarray):
            raise Unstatable("it uses memory of another kind")
        store = Store.fresh(value.nbytes)
        store.data[:] = np.frombuffer(value.tobytes(), np.uint8)
        return store[:size]

    def _known(self, value: Value, size: int | None = None) -> Array:
        if (store := self._at(value, size)).result.any():
            raise Unstatable("one launch's results are the data of another")
        return store.data.copy()

    def _region(self, transfer: Step) -> Store:
        if "buffer" in transfer.function.parameters:
            return self._at(transfer["buffer"] + transfer["offset"], transfer["size"])
        width, height = self._made[transfer["image"].number]["description"][1:3]
        image = self._at(transfer["image"])
        row = image.data.size // height
        if transfer["region"][0] != width or transfer["row_pitch"] not in (0, row):
            raise Unstatable("it transfers parts of rows")
        return image[transfer["origin"][1] * row :][: transfer["region"][1] * row]

    def _launch(self, step: Step) -> None:
        settings = self._arguments.get(step["kernel"], {})
        arguments = {index: self._argument(settings[index]) for index in sorted(settings)}
        held = [each for each in arguments.values() if isinstance(each, Held)]
        stores = [self._at(each.made.gives) for each in held]
        for each, store in zip(held, stores, strict=True):
            each.shared = sum(np.shares_memory(store.data, other.data) for other in stores) > 1
            self._results.append(each)
            store.result[:], store.cell[:] = len(self._results), np.arange(store.data.size)
        self.launches.append(Launch(step, self._made[step["kernel"].number]["name"], arguments))

    def _argument(self, setting: Step) -> Argument:
        value = setting["value"]
        if value is None:
            return None if isinstance(setting["size"], Ref) else int(setting["size"])
        if not isinstance(value, tuple):
            data = self._known(value, setting["size"])
            return data.view(value.dtype) if isinstance(value, np.ndarray) else data
        if value[0] is None:
            return None
        made = self._made[value[0].number]
        return made if made.name == "clCreateSampler" else Held(made, self._known(value[0]))

    def _expect(self, step: Step) -> None:
        self._checks += 1
        type, count, exact = step["type"], step["count"], step.name == "expect_equal"
        size, first = int(type[1:]) // 8, step["first"] if exact else 0
        places = np.arange(count)
        if exact:
            low = high = np.resize(
                typed(self._known(step["due"], step["period"] * size), type), count
            )
        else:
            extent = (count + step["more"]) * size
            low, high = (typed(self._known(step[end], extent), type) for end in ("low", "high"))
            places = np.r_[places, step["places"] if step["more"] else []].astype(int)
        got = self._at(step["got"])[first * size :][: count * size]
        results, cells = got.result[::size], got.cell[::size]
        for number in np.unique(results[results > 0]):
            own = results[places] == number
            allowed = Allowed(cells, places[own], low[own], high[own], exact, self._checks, first)
            self._results[number - 1].allowed.append(allowed)


def _image_size(made: Step) -> int:
    type, width, height, _, _, row_pitch, *_, buffer = made["description"]
    if type != MEMORY_TYPE["IMAGE2D"] or row_pitch or buffer:
        raise Unstatable("it has another image than a plain one in 2-D")
    return int(width * height * pixel_bytes(made["format"]))
