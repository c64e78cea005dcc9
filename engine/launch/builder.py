"""What an op's launcher works with: operands, and a builder that records kernel launches."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import TypeAlias

import numpy as np

from clproof.engine.launch.epilogue import Chain, Epilogue
from clproof.engine.launch.runtime import NO_INT64, Runtime, has_int64
from clproof.engine.launch.variants import Knob, Question, Work
from clproof.engine.memory.allocator import Slot
from clproof.engine.memory.storage import (
    HALF,
    NATIVE,
    as_stored,
    c_name,
    storage_type,
    type_defines,
)
from clproof.engine.opencl.handles import Kernel
from clproof.engine.support.errors import DeviceLimitError, TooLargeError
from clproof.reference import UnsupportedError
from clproof.reference.graph import Node
from clproof.reference.shapes import MAX_ELEMENTS, Array, DType, Shape, format_shape

# A GPU starts small work-groups too slowly to keep its memory busy, but large ones leave compute
# units idle unless each has many work-items to run.
_GROUP_SIZES, _MANY_ITEMS = (64, 256), 1024
_BULK_ELEMENTS = 1 << 16
_INT = np.iinfo(np.int32)
_INT_MAX = _INT.max


@dataclass(eq=False)
class Operand:
    """A tensor on the device: a slot, seen with a shape. Only a plan's patch changes one."""

    shape: Shape
    slot: Slot
    counted: tuple[int, Slot] | None = None
    """An axis that may be shorter, and the slot with its length. The elements are packed."""

    @property
    def storage(self) -> DType:
        return self.slot.storage

    @property
    def size(self) -> int:
        return prod(self.shape)

    def reshaped(self, shape: Shape) -> "Operand":
        return replace(self, shape=shape)

    def cut(self, axis: int, count: "Operand") -> "Operand":
        """As a result whose length a kernel counts. Only the host can read it."""
        return replace(self, counted=(axis, count.slot))

    @property
    def slots(self) -> tuple[Slot, ...]:
        return (self.slot, self.counted[1]) if self.counted else (self.slot,)


# A tuple is an int2 or an int4; three numbers are padded to four.
Parameter: TypeAlias = Operand | int | float | tuple[int, ...]


@dataclass(eq=False)
class Launch:
    node: Node
    kernel: Kernel
    arguments: tuple[Slot | np.generic | Array, ...]
    size: int
    group: int
    source: tuple[str, str, Mapping[str, object]]
    """The kernel's file, name and macros."""


@dataclass(frozen=True)
class Copy:
    node: Node
    arguments: tuple[Slot, Slot]


Step: TypeAlias = Launch | Copy


@dataclass(frozen=True)
class Builder:
    """Records the steps of one node. `file` is the kernel file of the op's family."""

    runtime: Runtime
    precision: str
    node: Node
    file: str
    steps: list[Step]
    chain: Chain | None = None
    """The nodes after this one that its kernel may take on."""
    defines: Mapping[str, object] = field(default_factory=dict)
    trailing: tuple[Parameter, ...] = ()
    """Parameters that each launch gets after its own."""
    work: Callable[[], Work] | None = None
    """Describes the node to a tuner, once it is known what was fused into it."""
    fetch: Callable[[str], Operand] | None = None
    """Gives a value that a fused node reads, in a buffer."""
    dry: bool = False
    """Whether the steps are only to be compared, and need no kernels."""

    def using(self, file: str) -> "Builder":
        """A builder of the same node that launches another family's kernels."""
        return replace(self, file=file, defines={}, trailing=())

    def defining(self, name: str) -> "Builder":
        return replace(self, defines={**self.defines, name: 1})

    def fusing(
        self, y: Operand, channel_axis: int | None, in_order: bool = True, always: bool = False
    ) -> "Builder":
        """A builder whose kernels end in kernels/epilogue.cl, if the next nodes allow it.

        Only a kernel that writes a buffer `in_order` can read another tensor beside it. A kernel
        that is slow to build should `always` have an epilogue, if an empty one. An empty one is
        never in halves, so that an op by itself does not rest on the device's half arithmetic.
        """
        beside = in_order and not y.slot.image
        epilogue = self.chain and self.chain.take(y.shape, y.storage, channel_axis, beside)
        if not (epilogue or always):
            return self
        builder = self.defining("HALF_EPILOGUE") if epilogue and self.precision == NATIVE else self
        return builder.ending_in(epilogue or Epilogue())

    def ending_in(self, epilogue: Epilogue) -> "Builder":
        # Rusticl also reads the step after the last, and then the number that it names.
        program = self.constant([*epilogue.program, (0, 0, 0, 0)])
        numbers = self.constant(epilogue.numbers, np.float32)
        tensor = self.fetch(epilogue.tensor) if epilogue.tensor and self.fetch else numbers
        trailing = program, numbers, tensor, len(epilogue.program)
        return replace(self.defining("FUSED"), trailing=trailing)

    def storage(self, dtype: DType) -> DType:
        return storage_type(dtype, self.precision)

    def alarm(self, message: str) -> Operand:
        """An int that a kernel sets on bad data, so that the run ends with `message`."""
        zero = np.zeros(1, np.int32)
        message = f"{self.node}: {message}"
        return self.checked(Slot("an alarm", (1,), zero.dtype, data=zero, alarm=message))

    def wants(self, output: int) -> bool:
        return any(self.node.outputs[output : output + 1])

    def output(self, shape: Shape, storage: DType) -> Operand:
        return self.checked(Slot(f"the output of {self.node.op}", shape, storage))

    def constant(self, values: object, storage: DType | type[np.generic] = np.int32) -> Operand:
        """A table or a default that the launcher computed."""
        given = _ints(values) if np.dtype(storage) == _INT.dtype else np.asarray(values)
        data = as_stored(given, np.dtype(storage))
        return self.checked(Slot(f"a table of {self.node.op}", data.shape, data.dtype, data=data))

    def checked(self, slot: Slot) -> Operand:
        device = self.runtime.device
        if slot.storage.itemsize == 8 and not has_int64(device):
            raise DeviceLimitError(NO_INT64)
        limit = device.max_allocation
        if prod(slot.shape) > MAX_ELEMENTS or slot.nbytes > limit:
            raise TooLargeError(
                f"{slot.label} ({format_shape(slot.shape)}) is past the limit for one tensor: "
                f"{MAX_ELEMENTS:,} elements, and {limit:,} bytes on this device"
            )
        return Operand(slot.shape, slot)

    def converted(self, x: Operand, storage: DType) -> Operand:
        if x.storage == storage:
            return x
        y = self.output(x.shape, storage)
        self.using("cast").launch(f"to_{c_name(storage)}", x.storage, x.size, x, y)
        return y

    def copied(self, x: Operand, storage: DType | None = None) -> Operand:
        """Another `storage` of the same size takes the bits as they are."""
        y = self.output(x.shape, x.storage if storage is None else storage)
        if x.size:
            self.steps.append(Copy(self.node, (x.slot, y.slot)))
        return y

    def launch(
        self,
        name: str,
        storage: DType,
        items: int,
        *parameters: Parameter,
        defines: Mapping[str, object] | None = None,
        alone: bool = False,
    ) -> None:
        """Run a kernel of independent work-items. It gets `items` as its first argument.

        A work-item that loops over neighbours should be `alone` in its group: a CPU driver would
        otherwise gather a vector from the loops of several.
        """
        if items:
            widest = self.widest_group(name, storage, defines or {})
            device = self.runtime.device
            many = device.kind != "cpu" and items >= _MANY_ITEMS * device.compute_units
            plain = min(_GROUP_SIZES[many], widest)
            plain = 1 if alone or (defines or {}).get("WIDTH", 4) != 4 else plain
            (group,) = self.chosen("group", (plain,), lambda g: g[0] <= widest)
            groups = -(-items // group)
            self.launch_groups(
                name, storage, groups, group, items, *parameters, defines=defines or {}
            )

    def launch_groups(
        self,
        name: str,
        storage: DType,
        groups: int,
        group: int,
        *parameters: Parameter,
        defines: Mapping[str, object],
    ) -> None:
        """Run a kernel that needs work-groups of exactly `group` work-items."""
        if groups:
            arguments = tuple(map(_argument, (*parameters, *self.trailing)))
            source = self.file, name, self._all_defines(storage, defines)
            kernel = Kernel(name, "") if self.dry else self.runtime.kernel(*source)
            self.steps.append(Launch(self.node, kernel, arguments, groups * group, group, source))

    def chosen(self, knob: Knob, plain: Shape, fits: Callable[[Shape], bool]) -> Shape:
        """`plain`, unless a tuner knows better."""
        if not (self.runtime.chooser and self.work):
            return plain
        return self.runtime.chooser(Question(self.work(), knob, plain, fits))

    def in_bulk(self, elements: int) -> bool:
        """Whether each work-item should take a long stretch, as suits a CPU with so many to do."""
        return self.is_wide(elements >= _BULK_ELEMENTS)

    def is_wide(self, worth_it: bool = True) -> bool:
        """Whether to take vectors of 16, as a CPU does where they are `worth_it`."""
        plain = 16 if self.runtime.device.kind == "cpu" and worth_it and self.may_be_wide else 4
        return self.chosen("width", (plain,), lambda w: w == (4,) or self.may_be_wide) == (16,)

    @property
    def may_be_wide(self) -> bool:
        """llvmpipe has no vectors of its own, and can take minutes to compile wide ones."""
        device = self.runtime.device
        return device.kind != "cpu" or device.vector_width > 1 or device.simulated

    def fits(self, name: str, storage: DType, group: int, defines: Mapping[str, object]) -> bool:
        """Whether the device, and this kernel on it, allow work-groups of that size."""
        # A kernel that asks for more than the device has might not even build.
        allowed = group <= self.runtime.device.max_group_size
        return allowed and group <= self.widest_group(name, storage, defines)

    def widest_group(self, name: str, storage: DType, defines: Mapping[str, object]) -> int:
        return self.runtime.widest_group(self.file, name, self._all_defines(storage, defines))

    def _all_defines(self, storage: DType, defines: Mapping[str, object]) -> dict[str, object]:
        native = {"NATIVE_HALF": 1} if self.precision == NATIVE and storage == HALF else {}
        return {**type_defines(storage), **native, **self.defines, **defines}


def _argument(parameter: Parameter) -> Slot | np.generic | Array:
    if isinstance(parameter, Operand):
        return parameter.slot
    if isinstance(parameter, tuple):
        padded = parameter + (0,) * (len(parameter) == 3)
        return np.array(padded, np.int32) if max(map(abs, padded)) <= _INT_MAX else _ints(padded)
    if isinstance(parameter, float):
        return np.float32(parameter)
    return np.int32(parameter if abs(parameter) <= _INT_MAX else _ints(parameter))


def _ints(values: object) -> Array:
    """The numbers as a kernel takes them. One that would wrap round sends the node to the host."""
    array = np.asarray(values)
    for extreme in (array.min(), array.max()) if array.size else ():
        if extreme < _INT.min or extreme > _INT.max:
            raise UnsupportedError(f"its kernel counts in 32 bits, and would need {extreme:,}")
    return as_stored(array, _INT.dtype)
