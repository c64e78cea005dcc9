"""Which slots of a stage can take turns in one piece of memory."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from clproof.engine.devices.device import Device
from clproof.engine.launch.builder import Operand
from clproof.engine.memory.allocator import Slot
from clproof.engine.memory.pixels import image_size
from clproof.engine.opencl.driver import Driver
from clproof.engine.planning.stage import Stage
from clproof.engine.support.errors import DriverError, TooLargeError
from clproof.reference.host_memory import available_bytes
from clproof.reference.room import FEW_BYTES


def owners(stage: Stage, reuses: bool) -> dict[Slot, Slot]:
    """For each slot, the one whose memory it uses: itself, or one that is done with by then."""
    uses = _uses(stage)
    last_use = {slot: index for index, slots in enumerate(uses) for slot in slots}
    owner: dict[Slot, Slot] = {}
    free: list[Slot] = []
    apart = lent(stage) if reuses else set()
    for index, slots in enumerate(uses):
        for slot in slots:
            if slot not in owner:
                shares = slot.scratch and slot not in apart
                fitting = [spare for spare in free if shares and _holds(spare, slot)]
                owner[slot] = min(fitting, key=lambda spare: spare.nbytes, default=slot)
                if fitting:
                    free.remove(owner[slot])
        if reuses:
            free += [owner[x] for x in dict.fromkeys(slots) if x.scratch and last_use[x] == index]
    return owner


def lent(stage: Stage) -> set[Slot]:
    """The slots that can lie in tensors: those that are fed, and those that a run gives."""
    results = (stage.results[name][0].slot for name in stage.kept)
    return stage.tensors | {slot for slot in results if slot.scratch}


def require_room(owner: Mapping[Slot, Slot], device: Device) -> None:
    needed, memory = sum(slot.nbytes for slot in set(owner.values())), device.global_memory
    if needed > memory:
        raise TooLargeError(
            f"at these shapes the model needs {needed:,} bytes; the device has {memory:,}"
        )


def require_host_room(stage: Stage, new: Iterable[Slot], driver: Driver) -> None:
    """For the results, and for the `new` slots too where the device's memory is its machine's.

    Such a driver grants any buffer, and the process is killed when a kernel first writes there.
    """
    needed = sum(y.size * dtype.itemsize for y, dtype in stage.results.values())
    on_device = sum(slot.nbytes for slot in new)
    if needed + on_device <= FEW_BYTES:
        return
    shared = on_device * _shares_the_hosts(driver)
    if not driver.device.via:
        needed += shared
    elif shared > (free := driver.process.free_memory()):
        raise TooLargeError(
            f"at these shapes the model needs {shared:,} bytes on {driver.device.via}; "
            f"{free:,} are free"
        )
    if needed > (free := available_bytes()):
        raise TooLargeError(
            f"at these shapes the model needs {needed:,} bytes of the host's memory; "
            f"{free:,} are free"
        )


def _shares_the_hosts(driver: Driver) -> bool:
    # OpenCL 2.0 deprecated the query.
    with suppress(DriverError):
        return driver.device.kind == "cpu" or bool(driver.query("HOST_UNIFIED_MEMORY"))
    return False


def _uses(stage: Stage) -> list[list[Slot]]:
    """The slots that must be whole at each moment. A snapshot reads before and after each group."""
    uses = []
    for group in stage.groups:
        before, after = (
            [s for x in side.values() if isinstance(x, Operand) and x.slot.scratch for s in x.slots]
            for side in (group.inputs, group.outputs)
        )
        steps = [[a for a in step.arguments if isinstance(a, Slot)] for step in group.steps]
        uses += [before, *steps, after]
    return [*uses, [slot for y, _ in stage.results.values() for slot in y.slots]]


def _holds(spare: Slot, slot: Slot) -> bool:
    if spare.image and slot.image:
        return (image_size(spare.shape), spare.storage) == (image_size(slot.shape), slot.storage)
    return spare.image == slot.image and spare.nbytes >= slot.nbytes
